"""Finding the narrative that the next checkpoint builds on."""

from typing import Any, NamedTuple

from pith.session.branch import Branch
from pith.session.entries import CompactionEntry
from pith.session.marks import is_own_shortening


class Narrative(NamedTuple):
    text: str | None
    end: int  # It covers the positions before this one.


def previous_narrative(branch: Branch) -> Narrative:
    """The latest that a model wrote: Pith's own, or anyone's summary.

    An `extractive` checkpoint has none, so the one before it stands and its span is read again.
    """
    for compaction in reversed(branch.compactions):
        own = pith_details(compaction)
        if own.get("style") == "extractive":
            continue
        text, through = own.get("narrative"), branch.positions.get(str(own.get("through")))
        if isinstance(text, str) and through is not None:
            narrative = Narrative(text, through + 1)
        else:
            narrative = Narrative(compaction.summary, branch.first_kept(compaction))
        if not _is_edited_since(branch, compaction, narrative.end):
            return narrative
    return Narrative(None, 0)


def pith_details(compaction: CompactionEntry) -> dict[str, Any]:
    own = compaction.details.get("pith") if isinstance(compaction.details, dict) else None
    return own if isinstance(own, dict) else {}


def _is_edited_since(branch: Branch, compaction: CompactionEntry, end: int) -> bool:
    """Whether the narrative may repeat something that has since been removed or redacted."""
    written_at = branch.positions[compaction.id]
    return any(
        branch.positions[edit.id] > written_at
        and branch.positions.get(edit.target_id, end) < end
        and not is_own_shortening(edit)
        for edit in branch.edits
    )
