"""The notes that a session's compaction entries hold."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec

from pith.compaction.notes.notebook import Note, Notebook
from pith.session.branch import Branch
from pith.session.entries import MISFIT, CompactionEntry


class CoveringNotes(NamedTuple):
    notebook: Notebook
    end: int  # The notes cover the entries before this position.


def pith_details(compaction: CompactionEntry) -> dict[str, Any]:
    own = compaction.details.get("pith") if isinstance(compaction.details, dict) else None
    return own if isinstance(own, dict) else {}


def previous_notes(branch: Branch) -> CoveringNotes:
    """What the next checkpoint builds on: the latest notes, or anyone's latest summary.

    An `extractive` checkpoint has neither, so the one before it stands and its span is read again.
    """
    for compaction, end in _usable_compactions(branch):
        if notebook := _stored_notebook(compaction):
            return CoveringNotes(msgspec.structs.replace(notebook, retired=(), shed=()), end)
        narrative = pith_details(compaction).get("narrative")  # As format 1 has it.
        text = narrative if isinstance(narrative, str) else compaction.summary
        return CoveringNotes(summary_as_notes(branch, text), end)
    return CoveringNotes(summary_as_notes(branch, ""), 0)


def summary_as_notes(branch: Branch, text: str) -> Notebook:
    """A text of any shape as one note, under a number that this branch has never used."""
    latest = next(filter(None, map(_stored_notebook, reversed(branch.compactions))), Notebook())
    empty = Notebook(next_number=latest.next_number, latest_reply=latest.next_number)
    return empty.with_notes([("Summary", text.strip())]) if text.strip() else empty


def all_notes(branch: Branch) -> Iterator[tuple[Note, bool]]:
    """Each note that was ever stored, whole, and whether a model has retired it."""
    notebooks = [_stored_notebook(compaction) for compaction, _ in _usable_compactions(branch)]
    whole: dict[int, Note] = {}
    retired: set[int] = set()
    # A note may have lost its middle later, so its earliest form replaces the others.
    for notebook in [previous_notes(branch).notebook, *filter(None, notebooks)]:
        whole |= {n.number: n for n in (*notebook.notes, *notebook.retired, *notebook.shed)}
        retired.update(note.number for note in notebook.retired)
    return ((whole[number], number in retired) for number in sorted(whole))


def _usable_compactions(branch: Branch) -> Iterator[tuple[CompactionEntry, int]]:
    """Those with a model's text, newest first, each with the position up to which it reaches.

    One is passed over if its text may repeat something that has since been removed or redacted.
    """
    positions, edits = branch.positions, branch.edits_before(len(branch))
    for compaction in reversed(branch.compactions):
        own = pith_details(compaction)
        through = positions.get(str(own.get("through")))
        end = branch.first_kept(compaction) if through is None else through + 1
        is_edited = any(
            positions[edit.id] > positions[compaction.id] and positions[edit.target_id] < end
            for edit in edits
        )
        has_text = own.get("style") != "extractive" or "notebook" in own
        if has_text and not is_edited:
            yield compaction, end


def _stored_notebook(compaction: CompactionEntry) -> Notebook | None:
    try:
        return msgspec.convert(pith_details(compaction).get("notebook"), Notebook)
    except MISFIT:
        return None
