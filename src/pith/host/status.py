"""What Pith tells the user unasked: the footer, a line for each compaction, and warnings."""

from pathlib import PurePath

from pith.budgets import TYPICAL_SUMMARY_TOKENS
from pith.checkpoint.notebook import LINE_WEIGHT
from pith.display import dollars, duration, printable, short_tokens
from pith.host.models import PiSummarizer
from pith.host.session import PiSession
from pith.loop.effects import Consequence
from pith.loop.runner import Runner
from pith.loop.state import LeftToPi, Rival
from pith.policy.compat import StatusFormat
from pith.policy.policy import CURRENT_MODEL, STYLES
from pith.session.entries import CompactionEntry
from pith.session.messages import Usage
from pith.session.stored import details_of, tokens_before
from pith.session.tokens import CHARS_PER_TOKEN
from pith.summarize.model import WRITTEN_SHARE, Fork, Prompt, Request

CONSEQUENCES: dict[Consequence, str] = {
    "retry": "The history is unchanged, and Pith will try again.",
    "excerpts stay": "Excerpts stand in for the notes, and Pith will try again.",
    "earlier": "An earlier summary is used, with a longer tail.",
    "cancel": "The history is unchanged.",
    "default": "Pi's default compaction takes over.",
    "extractive": "A checkpoint made without a model takes its place.",
}
SHORTFALL = (
    "Excerpts stand in for the summarizer's notes, because {reason}. "
    "The next summary reads that history again. /compact-model chooses another model."
)
WARNINGS = {
    "futile": "Pith cannot bring the context under {trigger} tokens: the system prompt and the "
    "kept tail nearly fill that. It compacts once there is more to drop. Raise the threshold, or "
    "lower Pi's compaction.keepRecentTokens.",
    "overrules Pi": "Pith's threshold is later than Pi's, so Pith cancels Pi's attempts until "
    'then. A lower compaction.reserveTokens in Pi\'s settings ends the "cancelled" lines.',
    "one request": "The provider refused a second request at a time (429), so Pith turns "
    "background summaries off for this session.",
}


def status_parts(session: PiSession, runner: Runner, jobs: dict[str, PiSummarizer]) -> list[str]:
    """Such as `pith · compacts in 42k tokens · preparing 40%`, or empty if there is no segment."""
    setup, state, snapshot = session.setup, runner.state, runner.snapshot
    fill = snapshot if snapshot and snapshot.is_read else None
    cpt, policy = session.files.compat.cpt, session.policy
    if not session.is_active or (cpt and not cpt.show_status):
        return []
    if session.config_error:
        return ["pith", "invalid config"]
    parts = ["pith"]
    if cpt:
        tokens = fill.tokens if fill and fill.is_counted else None
        parts.append(_usage_text(tokens, session.state.limits.window, cpt.status))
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
    if fill and fill.has_excerpts and STYLES[policy.style].uses_model:
        parts.append("excerpts")
    return [*parts, word] if (word := activity(runner, jobs)) else parts


def activity(runner: Runner, jobs: dict[str, PiSummarizer]) -> str | None:
    """The state in a word or two."""
    state, snapshot = runner.state, runner.snapshot
    running, is_awaited = state.running, bool(snapshot and snapshot.awaited)
    if asides := jobs.keys() - {job.id for job in state.jobs}:
        return f"summarizing{jobs[asides.pop()].progress}"
    if isinstance(state.offer, LeftToPi) or (state.waiting and state.waiting.fallback_reason):
        return "default fallback"
    if running:
        word = "compacting" if running.demand else "notes" if is_awaited else "preparing"
        how_far = summarizer.progress if (summarizer := jobs.get(running.plan.job.id)) else ""
        return word + (how_far or (" to follow" if word == "notes" else ""))
    if is_awaited and snapshot and snapshot.setup.lets_notes_follow and not snapshot.was_cancelled:
        return "notes to follow"
    return "ready" if state.jobs else None


def progress_text(request: Request | None, characters: int) -> str:
    """How far a job is, judged by the usual length of the reply to its present request."""
    lines = request.asked_lines if isinstance(request, Prompt | Fork) else 0
    usual = lines * WRITTEN_SHARE * LINE_WEIGHT or TYPICAL_SUMMARY_TOKENS * CHARS_PER_TOKEN
    start, end = request.span if isinstance(request, Prompt) else (0, 1)
    share = start + (end - start) * min(characters / usual, 0.99)
    return f" {min(share, 0.99):.0%}" if share else ", thinking"


def _usage_text(tokens: int | None, window: int, form: StatusFormat) -> str:
    if tokens is None:
        return "?"
    unit, side = form
    amount = tokens if side == "used" else max(0, window - tokens)
    return f"{amount / window:.0%}" if unit == "percent" else short_tokens(amount)


# A saved compaction in one line

_CAUSES = {
    "manual": "on request",
    "overflow": "after an overflow",
    "window": "the window was filling",
    "threshold": "at your threshold",
    "idle": "while the server was idle",
    "handover": "handed over from the session before",
    "cost": "cheaper than carrying it",
    "price step": "before a price step",
    "cold return": "the cache had expired",
}
_CORRECTIONS = {"undo": "You undid a compaction", "revision": "You revised the checkpoint"}


def report_line(entry: CompactionEntry, notes: CompactionEntry | None = None) -> str:
    """`notes` is the revision that has brought this compaction's notes, if they followed."""
    before, own = short_tokens(tokens_before(entry)), details_of(entry)
    if own.tokens_after is None:
        return f"{'Another extension' if entry.from_hook else 'Pi'} compacted {before} tokens"
    sizes = f"{before} → {short_tokens(own.tokens_after)} tokens"
    if correction := _CORRECTIONS.get(own.cause or ""):
        return f"{correction}: {sizes}"
    is_pending = own.notes_follow and notes is None
    written = ["excerpts ahead of the notes"] if is_pending else _authorship(notes or entry)
    parts = [f"Pith compacted {sizes}", _CAUSES.get(own.cause or ""), *written]
    return " · ".join(filter(None, [*parts, f"waited {duration(own.waited_ms or 0)}"]))


def notes_line(entry: CompactionEntry) -> str:
    """For the revision that has put notes in the place of excerpts."""
    took = f"written in {duration(entry.details['durationMs'])}"
    return " · ".join(filter(None, ["Pith's notes have come", *_authorship(entry)[1:], took]))


def _authorship(entry: CompactionEntry) -> list[str]:
    """The style, the model and the cost."""
    own, provider, model = details_of(entry), *map(entry.details.get, ("provider", "model"))
    style = f"{own.style} with excerpts" if own.shortfall else str(own.style)
    return [style, f"{provider}/{model}" if model else "no model", _spent(own.usage or Usage())]


def with_way_back(session: PiSession, text: str) -> str:
    """Pi's terminal drops the earlier conversation from the screen at each compaction entry."""
    branch = session.cache.current()
    has_left = session.hello.mode == "tui" and any(map(branch.recorded, range(branch.start)))
    return f"{text}\n/pith history shows the earlier conversation." if has_left else text


def _spent(usage: Usage) -> str:
    """A free model and a subscription have no cost, so their tokens are given."""
    if usage.cost.total:
        return dollars(usage.cost.total)
    return f"used {short_tokens(usage.context_tokens)} tokens" if usage.context_tokens else ""


# An extension that competes with Pith for compactions


def extension_name(path: str) -> str:
    """The name of its npm package if it is in one, and else its path."""
    parts = PurePath(path).parts[::-1]
    if "node_modules" not in parts:
        return path
    inside = parts[: parts.index("node_modules")][::-1]
    return "/".join(inside[: 2 if inside[0].startswith("@") else 1])


def rival_text(rival: Rival) -> str:
    if rival.cancels:
        return (
            f"The extension {rival.name} cancelled a compaction. Pith pays for no further summary "
            "until it lets one pass."
        )
    return (
        f"The extension {rival.name} writes the summaries, so Pith pays for none, and keeps no "
        "notes. To get Pith's, remove that extension or turn its compaction off."
    )
