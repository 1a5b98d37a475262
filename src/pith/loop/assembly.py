"""The fields of a compaction entry: for a new summary, a revision or an undo.

Pi's entries never change, so a revision and an undo are each a new compaction entry. A revision
has the same cut as the one before it, and an undo has an earlier cut.
"""

import time
from typing import Any

import msgspec
from msgspec.structs import replace

from pith.checkpoint.calls import file_lists
from pith.checkpoint.notebook import previous_notes, shed_notes
from pith.checkpoint.page import pins_appendix, write_checkpoint
from pith.checkpoint.pins import pin_remover, pins
from pith.display import short_tokens
from pith.errors import SessionError
from pith.loop.snapshot import Setup, Sizes
from pith.loop.state import Offered
from pith.policy.policy import STYLES
from pith.session.branch import Branch
from pith.session.entries import CompactionEntry
from pith.session.messages import Cost, Record, Usage
from pith.session.stored import (
    FORMAT,
    Details,
    details_of,
    is_correction,
    own_summary,
    standing_compactions,
)
from pith.summarize.jobs import Summary

_NOTHING_DROPPED = "The user undid a compaction, so nothing is left out. All messages follow."


class Compaction(Record, omit_defaults=True):
    """Pi takes a compaction from an extension in this shape."""

    summary: str
    first_kept_entry_id: str
    tokens_before: int
    details: dict[str, Any]  # Its key "pith" holds a `Details`.
    usage: Usage | None = None  # This is only what the session's totals do not hold yet.

    @property
    def own(self) -> Details:
        own: Details = self.details["pith"]
        return own

    @property
    def tokens_after(self) -> int:
        return self.own.tokens_after or 0

    def with_tokens_after(self, tokens: int) -> "Compaction":
        return replace(
            self, details=self.details | {"pith": replace(self.own, tokens_after=tokens)}
        )


def summary_text(
    branch: Branch, sizes: Sizes, summary: Summary, instructions: str = ""
) -> tuple[str, Details]:
    """What the agent will read, and what the entry must hold for the next compaction."""
    first_kept = _first_kept(branch, summary)
    cap_tokens, recall = sizes.budgets.summary, sizes.setup.has_recall
    own = Details(corrections=branch.corrections, cap_tokens=cap_tokens)
    if not STYLES[summary.style].is_checkpoint:
        text = pin_remover(branch)(summary.text) + file_lists(branch, first_kept).appendix()
        return text + pins_appendix(branch, first_kept, cap_tokens), replace(own, pins_at=len(text))
    notes = summary.notes(branch)
    text, notebook = write_checkpoint(
        branch, first_kept, notes, cap_tokens=cap_tokens, recall=recall, instructions=instructions
    )
    own = replace(own, recall=recall, shortfall=summary.shortfall or None)
    if notebook.next_number == 1:
        return text, own
    through = branch.entries[notes.end - 1].id if notes.end else None
    return text, replace(own, notebook=msgspec.to_builtins(notebook), through=through)


def assemble(branch: Branch, sizes: Sizes, offer: Offered) -> Compaction:
    started = time.monotonic()
    summary, demand = offer.summary, offer.demand
    text, own = summary_text(branch, sizes, summary, demand.instructions)
    first_kept = _first_kept(branch, summary)
    files = file_lists(branch, first_kept)
    has_unread_history = summary.cut(branch).first_kept < first_kept and not summary.shortfall
    own = replace(
        own,
        version=FORMAT,
        id=summary.id,
        style=summary.style,
        cause=demand.cause,
        extends=summary.extends,
        notes_follow=offer.notes_follow or has_unread_history or None,
        instructions=demand.instructions or None,
        tokens_after=branch.tokens_with(text, first_kept),
        usage=paid_usage(summary, sizes.setup),
        fallback=demand.fallback_reason is not None,
        waited_ms=offer.waited_ms + round(1000 * (time.monotonic() - started)),
    )
    details = {
        "readFiles": files.read,
        "modifiedFiles": files.modified,
        "compactModel": True,
        "provider": summary.provider,
        "model": summary.model,
        "thinkingLevel": summary.thinking_level,
        "reason": demand.reason,
        "durationMs": summary.duration_ms,
        "pith": own,
    }
    if demand.handoff_entry_id is not None:
        details["handoffEntryId"] = demand.handoff_entry_id
    first_kept_id = branch.entries[first_kept].id
    return Compaction(text, first_kept_id, branch.pi_tokens(), details, unbilled_usage(summary))


def _first_kept(branch: Branch, summary: Summary) -> int:
    """Notes that follow may stop before the cut that has been made meanwhile."""
    return max(summary.cut(branch).first_kept, branch.start)


def paid_usage(summary: Summary, setup: Setup) -> Usage:
    return summary.usage if setup.summarizer_is_metered else replace(summary.usage, cost=Cost())


def unbilled_usage(summary: Summary) -> Usage | None:
    return summary.usage if summary.usage.context_tokens and not summary.billed else None


def needs_revision(branch: Branch, sizes: Sizes) -> bool:
    """Whether the summary in the context predates a pin or a forget, or could hold more notes."""
    if (latest := branch.compaction) is None:
        return False
    if (details_of(latest).corrections or 0) == branch.corrections:
        return _has_room_for_shed_notes(branch, sizes)
    has_old_pins = pin_remover(branch)(latest.summary) != latest.summary
    has_appendix = is_correction(latest) or own_summary(latest) != latest.summary
    return shows_forgetting(branch) or has_appendix or has_old_pins or bool(pins(branch))


def shows_forgetting(branch: Branch) -> bool:
    """Whether the summary in the context is a checkpoint, from which code can take things out."""
    source = _source(branch, branch.start)
    return source is not None and _is_checkpoint(source)


def revision(branch: Branch, sizes: Sizes) -> Compaction | None:
    """The summary with today's pins and forgetting, if it lacks them."""
    return (
        _rewritten(branch, sizes, branch.start, "revision")
        if needs_revision(branch, sizes)
        else None
    )


def undo(branch: Branch, sizes: Sizes) -> Compaction:
    """The compaction entry that brings back what the latest one dropped."""
    if not branch.has_history(0, branch.start):
        raise SessionError("there is no compaction to undo")
    earlier = _source(branch, branch.start - 1)
    restored = _rewritten(branch, sizes, branch.first_kept(earlier) if earlier else 0, "undo")
    limit = min(sizes.budgets.ceiling, sizes.window_trigger)
    if restored.tokens_after + branch.margin(restored.tokens_after) >= limit:
        raise SessionError(
            f"the history would make {short_tokens(restored.tokens_after)} tokens, and this "
            f"model is compacted at {short_tokens(limit)}; choose one with a larger window first"
        )
    return restored


def _has_room_for_shed_notes(branch: Branch, sizes: Sizes) -> bool:
    """This happens after a change to a model with a larger window."""
    budgets = sizes.budgets
    gain = budgets.summary - _cap_in_force(branch, sizes)
    if gain <= 0 or not (STYLES[sizes.policy.style].is_checkpoint and shows_forgetting(branch)):
        return False
    return sizes.tokens + gain * branch.scale.density < budgets.prepare and any(shed_notes(branch))


def _cap_in_force(branch: Branch, sizes: Sizes, start: int | None = None) -> int:
    standing = standing_compactions(branch, branch.start if start is None else start)
    caps = (details_of(compaction).cap_tokens for compaction in standing)
    return next(filter(None, caps), sizes.budgets.summary)


def _source(branch: Branch, start: int) -> CompactionEntry | None:
    """The compaction that wrote the summary for a context that starts here, or before."""
    return next((c for c in standing_compactions(branch, start) if not is_correction(c)), None)


def _is_checkpoint(compaction: CompactionEntry) -> bool:
    name = details_of(compaction).style
    return any(style.is_checkpoint and style.name == name for style in STYLES.values())


def _rewritten(branch: Branch, sizes: Sizes, first_kept: int, cause: str) -> Compaction:
    """It stores no notes of its own, so a note that gives way to a pin comes back without it."""
    source = _source(branch, first_kept)
    may_grow = cause == "revision" and _has_room_for_shed_notes(branch, sizes)
    cap_tokens = sizes.budgets.summary if may_grow else _cap_in_force(branch, sizes, first_kept)
    pins_at = None
    if source and _is_checkpoint(source):
        recall, notes = details_of(source).recall, previous_notes(branch, first_kept)
        recall = sizes.setup.has_recall if recall is None else recall
        text, _ = write_checkpoint(branch, first_kept, notes, cap_tokens=cap_tokens, recall=recall)
    else:
        text = pin_remover(branch)(own_summary(source)) if source else _NOTHING_DROPPED
        pins_at = len(text)
        text += pins_appendix(branch, first_kept, cap_tokens)
    own = Details(
        version=FORMAT,
        cause=cause,
        corrections=branch.corrections,
        cap_tokens=cap_tokens,
        pins_at=pins_at,
        tokens_after=branch.tokens_with(text, first_kept),
    )
    listed = source.details if source and isinstance(source.details, dict) else {}
    details = {key: listed.get(key, []) for key in ("readFiles", "modifiedFiles")} | {"pith": own}
    return Compaction(text, branch.entries[first_kept].id, branch.pi_tokens(), details)
