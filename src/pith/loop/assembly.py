"""From a summary to the fields of its compaction entry."""

import time
from typing import Any

import msgspec
from msgspec.structs import replace

from pith.checkpoint.calls import file_lists
from pith.checkpoint.page import pins_appendix, write_checkpoint
from pith.checkpoint.pins import pin_remover
from pith.loop.snapshot import Setup, Sizes
from pith.loop.state import Offered
from pith.policy.policy import STYLES
from pith.session.branch import Branch
from pith.session.messages import Cost, Record, Usage
from pith.session.stored import FORMAT, Details
from pith.summarize.jobs import Summary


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
