"""The footer segment, such as `pith · deepseek-flash · compacts in 42k tokens · preparing`."""

from pith.compaction.lifecycle.snapshot import Setup, Snapshot
from pith.compaction.lifecycle.state import Demand, LeftToPi, Offered, Ready, Running, State
from pith.display import printable, short_tokens
from pith.host.session import PiSession
from pith.policy.compat.formats import StatusFormat
from pith.policy.policy import CURRENT_MODEL
from pith.policy.styles import STYLES


def status_parts(
    session: PiSession, setup: Setup, state: State, snapshot: Snapshot | None
) -> list[str]:
    """Empty where there is no segment. Parts that are not configured are left out."""
    fill = snapshot if snapshot and snapshot.is_read else None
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
    if (threshold := policy.threshold) and setup.is_automatic:
        is_share = threshold.unit == "percent"
        limit = threshold if is_share else f"{short_tokens(threshold.value)} tokens"
        parts.append(f"auto-compact @{limit} used")
    if state.rival:
        parts.append("left to another extension")
    elif fill and setup.is_automatic:
        left = round(fill.budgets.trigger - fill.tokens, -3)
        parts.append(f"compacts in {short_tokens(left)} tokens" if left > 0 else "compacts soon")
    return [*parts, word] if (word := activity(state)) else parts


def activity(state: State) -> str | None:
    """The state in a word or two."""
    match state.phase:
        case LeftToPi() | Running(demand=Demand(fallback_reason=str())):
            return "default fallback"
        case Running(demand=demand):
            return "compacting" if demand else "preparing"
        case Ready() | Offered():
            return "ready"
    return None


def usage_text(tokens: int | None, window: int, form: StatusFormat) -> str:
    if tokens is None:
        return "?"
    unit, side = form
    amount = tokens if side == "used" else max(0, window - tokens)
    return f"{amount / window:.0%}" if unit == "percent" else short_tokens(amount)
