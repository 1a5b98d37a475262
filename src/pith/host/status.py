"""The footer segment, such as `pith · 37% · deepseek-flash · auto-compact @20% used`."""

from pith.display import printable, short_tokens
from pith.host.live import Live
from pith.policy.compat.formats import StatusFormat
from pith.policy.policy import CURRENT_MODEL


def status_parts(live: Live, tokens: int | None, activity: str | None) -> list[str]:
    """Empty where there is no segment. Parts that are not configured are left out."""
    cpt, policy = live.files.compat.cpt, live.policy
    if not live.is_active or (cpt and not cpt.show_status):
        return []
    if live.config_error:
        return ["pith", "invalid config"]
    parts = ["pith"]
    if cpt:
        parts.append(usage_text(tokens, live.state.limits.window, cpt.status))
    if policy.model != CURRENT_MODEL and policy.style != "extractive":
        parts.append(printable(policy.model.partition("/")[2]))
    if (threshold := policy.threshold) and live.is_automatic:
        limit = threshold if threshold.unit == "percent" else short_tokens(threshold.value)
        parts.append(f"auto-compact @{limit} used")
    return [*parts, activity] if activity else parts


def usage_text(tokens: int | None, window: int, form: StatusFormat) -> str:
    if tokens is None:
        return "?"
    unit, side = form
    amount = tokens if side == "used" else max(0, window - tokens)
    return f"{amount / window:.0%}" if unit == "percent" else short_tokens(amount)
