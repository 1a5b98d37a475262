"""The notes that a session's compaction entries hold."""

from collections.abc import Iterable, Iterator
from itertools import takewhile
from typing import NamedTuple

import msgspec

from pith.compaction.history import is_correction, pith_details, standing_compactions
from pith.compaction.notes.notebook import Note, Notebook
from pith.session.branch import Branch
from pith.session.entries import MISFIT, CompactionEntry


class CoveringNotes(NamedTuple):
    notebook: Notebook
    end: int  # The notes cover the entries before this position.


def previous_notes(branch: Branch, start: int | None = None) -> CoveringNotes:
    """What the next checkpoint builds on: the latest notes, or anyone's latest summary.

    An `extractive` checkpoint has neither, so the one before it stands and its span is read again.
    `start` is where the context starts, if not where it does now.
    """
    unused = _next_number(branch.compactions)
    for compaction, end in _usable_compactions(branch, branch.start if start is None else start):
        notebook = _notebook_of(branch, compaction)
        notes = tuple(note for note in notebook.notes if note.id not in branch.forgotten)
        return CoveringNotes(Notebook(notes, (), (), unused, notebook.newest_from), end)
    return CoveringNotes(_as_notes("", unused), 0)


def summary_as_notes(branch: Branch, text: str) -> Notebook:
    """A text of any shape as one note, under a number that this branch has never used."""
    return _as_notes(text, _next_number(branch.compactions))


def all_notes(branch: Branch) -> Iterator[tuple[Note, bool]]:
    """Each note that was ever stored, whole, and whether a model has retired it."""
    notebooks = [
        _stored_notebook(compaction) for compaction, _ in _usable_compactions(branch, branch.start)
    ]
    whole: dict[int, Note] = {}
    retired: set[int] = set()
    # A note may have lost its middle later, so its earliest form replaces the others.
    for notebook in [previous_notes(branch).notebook, *filter(None, notebooks)]:
        whole |= {n.number: n for n in (*notebook.notes, *notebook.retired, *notebook.shed)}
        retired.update(note.number for note in notebook.retired)
    known = (whole[number] for number in sorted(whole))
    return ((note, note.number in retired) for note in known if note.id not in branch.forgotten)


def _notebook_of(branch: Branch, compaction: CompactionEntry) -> Notebook:
    """Its notes, or else its text as one note."""
    if notebook := _stored_notebook(compaction):
        return notebook
    narrative = pith_details(compaction).get("narrative")  # As format 1 has it.
    earlier = takewhile(lambda other: other is not compaction, branch.compactions)
    text = narrative if isinstance(narrative, str) else compaction.summary
    return _as_notes(text, _next_number(earlier))


def _as_notes(text: str, number: int) -> Notebook:
    empty = Notebook(next_number=number, newest_from=number)
    return empty.with_notes([("Summary", text.strip())]) if text.strip() else empty


def _next_number(compactions: Iterable[CompactionEntry]) -> int:
    """The first number that none of these has used. A summary without notes uses one."""
    number = 1
    for compaction in filter(_has_models_text, compactions):
        notebook = pith_details(compaction).get("notebook")
        stored = notebook.get("nextNumber") if isinstance(notebook, dict) else None
        number = max(number, stored) if isinstance(stored, int) else number + 1
    return number


def _has_models_text(compaction: CompactionEntry) -> bool:
    own = pith_details(compaction)
    return not is_correction(compaction) and (own.get("style") != "extractive" or "notebook" in own)


def _usable_compactions(branch: Branch, start: int) -> Iterator[tuple[CompactionEntry, int]]:
    """Those with a model's text, newest first, each with the position up to which it reaches.

    One is passed over if its text may repeat something that has since been removed or redacted.
    """
    positions, edits = branch.positions, branch.edits_before(len(branch))
    for compaction in standing_compactions(branch, start):
        own = pith_details(compaction)
        through = positions.get(str(own.get("through")))
        end = branch.first_kept(compaction) if through is None else through + 1
        is_edited = any(
            positions[edit.id] > positions[compaction.id] and positions[edit.target_id] < end
            for edit in edits
        )
        if _has_models_text(compaction) and not is_edited:
            yield compaction, end


def _stored_notebook(compaction: CompactionEntry) -> Notebook | None:
    try:
        return msgspec.convert(pith_details(compaction).get("notebook"), Notebook)
    except MISFIT:
        return None
