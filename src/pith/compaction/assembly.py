"""From a summary to the fields of its compaction entry."""

import time
from typing import Any

import msgspec

from pith.compaction.checkpoint.page import pins_appendix, write_checkpoint
from pith.compaction.file_lists import file_lists
from pith.compaction.jobs import FORMAT, Summary
from pith.compaction.lifecycle.states import Offered
from pith.compaction.notes.stored import previous_notes
from pith.compaction.pins import pin_remover
from pith.compaction.situation import Situation
from pith.policy.styles import STYLES
from pith.session.messages import Record, Usage


class Compaction(Record, omit_defaults=True):
    """As Pi takes it from an extension."""

    summary: str
    first_kept_entry_id: str
    tokens_before: int
    details: dict[str, Any]
    usage: Usage | None = None  # Only what the session's totals do not hold yet.

    @property
    def tokens_after(self) -> int:
        return int(self.details["pith"]["tokensAfter"])


def summary_text(
    now: Situation, summary: Summary, instructions: str = ""
) -> tuple[str, dict[str, Any]]:
    """What the agent will read, and what `details.pith` must hold for the next compaction."""
    branch, first_kept = now.branch, summary.cut(now.branch).first_kept
    cap_tokens, recall = now.budgets.summary, now.has_recall
    # These say whether the summary needs a revision, and let one be written alike.
    own: dict[str, Any] = {"corrections": branch.corrections, "capTokens": cap_tokens}
    if not STYLES[summary.style].is_checkpoint:
        text = pin_remover(branch)(summary.text) + file_lists(branch, first_kept).appendix()
        return text + pins_appendix(branch, first_kept, cap_tokens), own | {"pinsAt": len(text)}
    notes = summary.notes(branch) if summary.notebook or summary.text else previous_notes(branch)
    text, notebook = write_checkpoint(
        branch, first_kept, notes, cap_tokens=cap_tokens, recall=recall, instructions=instructions
    )
    own["recall"] = recall
    if notebook.next_number > 1:
        own["notebook"] = msgspec.to_builtins(notebook)
        own["through"] = branch.entries[notes.end - 1].id if notes.end else None
    return text, own | ({"shortfall": summary.shortfall} if summary.shortfall else {})


def assemble(now: Situation, offer: Offered) -> Compaction:
    started = time.monotonic()
    branch, summary, demand = now.branch, offer.summary, offer.demand
    first_kept = summary.cut(branch).first_kept
    text, notes = summary_text(now, summary, demand.instructions)
    files = file_lists(branch, first_kept)
    own = {
        "version": FORMAT,
        "id": summary.id,
        "style": summary.style,
        "cause": demand.cause,
        **({"extends": summary.extends} if summary.extends else {}),
        **notes,
        "tokensAfter": branch.tokens_with(text, first_kept),
        "usage": msgspec.to_builtins(summary.usage),
        "fallback": demand.fallback_reason is not None,
        "waitedMs": offer.waited_ms + round(1000 * (time.monotonic() - started)),
    }
    if demand.instructions:
        own["instructions"] = demand.instructions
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
    usage = summary.usage if summary.usage.context_tokens and not summary.billed else None
    return Compaction(text, summary.first_kept_entry_id, branch.pi_tokens(), details, usage)
