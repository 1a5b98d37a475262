"""The footer segment, such as `pith · deepseek-flash · compacts in 42k tokens · preparing`."""

from typing import NamedTuple

from pith.display import printable, short_tokens
from pith.host.pi_session import PiSession
from pith.policy.compat.formats import StatusFormat
from pith.policy.policy import CURRENT_MODEL
from pith.policy.styles import STYLES


class Fill(NamedTuple):
    """How full the context is."""

    tokens: int
    trigger: int
    is_counted: bool  # False right after a compaction, when no provider has counted it yet.


def status_parts(session: PiSession, fill: Fill | None, activity: str | None) -> list[str]:
    """Empty where there is no segment. Parts that are not configured are left out."""
    cpt, policy = session.files.compat.cpt, session.policy
    if not session.is_active or (cpt and not cpt.show_status):
        return []
    if session.config_error:
        return ["pith", "invalid config"]
    parts = ["pith"]
    if cpt:
        tokens = fill.tokens if fill and fill.is_counted else None
        parts.append(usage_text(tokens, session.state.limits.window, cpt.status))
    if policy.model != CURRENT_MODEL and STYLES[policy.style].uses_model:
        parts.append(printable(policy.model.partition("/")[2]))
    if (threshold := policy.threshold) and session.is_automatic:
        is_share = threshold.unit == "percent"
        limit = threshold if is_share else f"{short_tokens(threshold.value)} tokens"
        parts.append(f"auto-compact @{limit} used")
    if fill and session.is_automatic:
        left = round(fill.trigger - fill.tokens, -3)
        parts.append(f"compacts in {short_tokens(left)} tokens" if left > 0 else "compacts soon")
    return [*parts, activity] if activity else parts


def usage_text(tokens: int | None, window: int, form: StatusFormat) -> str:
    if tokens is None:
        return "?"
    unit, side = form
    amount = tokens if side == "used" else max(0, window - tokens)
    return f"{amount / window:.0%}" if unit == "percent" else short_tokens(amount)
