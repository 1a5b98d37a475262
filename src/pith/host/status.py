"""The footer segment, such as `pith · 37% · deepseek-flash · auto-compact @20% used`."""

from pith.display import printable, short_tokens
from pith.host.pi_session import PiSession
from pith.policy.compat.formats import StatusFormat
from pith.policy.policy import CURRENT_MODEL
from pith.policy.styles import STYLES


def status_parts(session: PiSession, tokens: int | None, activity: str | None) -> list[str]:
    """Empty where there is no segment. Parts that are not configured are left out."""
    cpt, policy = session.files.compat.cpt, session.policy
    if not session.is_active or (cpt and not cpt.show_status):
        return []
    if session.config_error:
        return ["pith", "invalid config"]
    parts = ["pith"]
    if cpt:
        parts.append(usage_text(tokens, session.state.limits.window, cpt.status))
    if policy.model != CURRENT_MODEL and STYLES[policy.style].uses_model:
        parts.append(printable(policy.model.partition("/")[2]))
    if (threshold := policy.threshold) and session.is_automatic:
        limit = threshold if threshold.unit == "percent" else short_tokens(threshold.value)
        parts.append(f"auto-compact @{limit} used")
    return [*parts, activity] if activity else parts


def usage_text(tokens: int | None, window: int, form: StatusFormat) -> str:
    if tokens is None:
        return "?"
    unit, side = form
    amount = tokens if side == "used" else max(0, window - tokens)
    return f"{amount / window:.0%}" if unit == "percent" else short_tokens(amount)
