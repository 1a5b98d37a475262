"""The notes that a session's compaction entries hold."""

from collections.abc import Iterable, Iterator
from itertools import chain, takewhile
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from pith.compaction.details import details_of, own_summary, standing_compactions
from pith.compaction.file_texts import loaded_skills
from pith.compaction.notes.notebook import KEPT, Note, Notebook
from pith.compaction.pins import pin_remover
from pith.session.branch import Branch
from pith.session.entries import MISFIT, CompactionEntry


class CoveringNotes(NamedTuple):
    notebook: Notebook
    end: int  # The notes cover the entries before this position.


def previous_notes(branch: Branch, start: int | None = None) -> CoveringNotes:
    """What the next checkpoint builds on: the latest notes, or anyone's latest summary.

    An `extractive` checkpoint adds neither, so its span is read again. `start` is where the
    context starts, if not where it does now.
    """
    start = branch.start if start is None else start
    notebook, end = _latest_notes(branch, start)
    return CoveringNotes(without_forgotten(branch, with_skills(branch, notebook, start)), end)


def _latest_notes(branch: Branch, start: int) -> CoveringNotes:
    unused = _next_number(branch.compactions)
    notebook, end = _as_notes("", unused), 0
    if latest := next(_usable_compactions(branch, start), None):
        stored, end = _notebook_of(branch, latest), _end_of_notes(branch, latest)
        whole = {note.number: note for note in stored.shed}  # These were shown without a middle.
        notes = tuple(whole.get(note.number, note) for note in stored.notes)
        notebook = Notebook(notes, (), (), unused, stored.newest_from)
    return CoveringNotes(notebook, end)


def has_backlog(branch: Branch) -> bool:
    """Whether some history has left the context that no notes cover."""
    latest = next(_usable_compactions(branch, branch.start), None)
    return (_end_of_notes(branch, latest) if latest else 0) < branch.start


def shed_notes(branch: Branch, start: int | None = None) -> Iterator[Note]:
    """The notes that have left for lack of room, those that left last first."""
    retired: set[int] = set()
    for compaction in _usable_compactions(branch, branch.start if start is None else start):
        if (notebook := _stored_notebook(compaction)) is None:
            return  # A summary of another kind has taken the place of all earlier notes.
        retired.update(note.number for note in notebook.retired)
        waiting = (note for note in reversed(notebook.shed) if note.number not in retired)
        yield from _remembered(branch, waiting)


def summary_as_notes(branch: Branch, text: str) -> Notebook:
    """A text of any shape as one note, under a number that this branch has never used."""
    return _as_notes(text, _next_number(branch.compactions))


def all_notes(branch: Branch, *, new_skills: bool = True) -> Iterator[tuple[Note, bool]]:
    """Each note that was ever stored, whole, and whether a model has retired it.

    `new_skills` adds those for skills that no notebook has yet, which takes a pass over the branch.
    """
    latest = previous_notes(branch) if new_skills else _latest_notes(branch, branch.start)
    whole: dict[int, Note] = {}
    retired: set[int] = set()
    # A note may have lost its middle later, so its earliest form replaces the others.
    stored = map(_stored_notebook, _usable_compactions(branch, branch.start))
    for notebook in [latest.notebook, *filter(None, stored)]:
        whole |= {n.number: n for n in (*notebook.notes, *notebook.retired, *notebook.shed)}
        retired.update(note.number for note in notebook.retired)
    known = _remembered(branch, (whole[number] for number in sorted(whole)))
    return ((note, note.number in retired) for note in known)


def note_texts(branch: Branch) -> Iterator[tuple[str, str]]:
    """The id and the text of each note in every form that it has had, even if it is forgotten."""
    for compaction in filter(_holds_notes, branch.compactions):
        notebook = _notebook_of(branch, compaction)
        yield from ((n.id, n.text) for n in (*notebook.notes, *notebook.retired, *notebook.shed))


def with_skills(branch: Branch, notebook: Notebook, end: int) -> Notebook:
    """With a note for each skill that was loaded before `end`, and has not left since."""
    for path, skill in loaded_skills(branch, end).items():
        if known := next((note for note in notebook.kept if note.text == path), None):
            again = (
                known if known.id in branch.forgotten else replace(known, loaded_by=skill.entry_id)
            )
            notes = tuple(again if note is known else note for note in notebook.notes)
            notebook = replace(notebook, notes=notes)
        elif not _has_left(branch, notebook, skill.entry_id):
            notebook = notebook.with_notes([(KEPT, path)], loaded_by=skill.entry_id)
    return notebook


def without_forgotten(branch: Branch, notebook: Notebook) -> Notebook:
    """A forgotten skill counts as retired, since it would otherwise be taken for a new one."""
    skills = [note for note in notebook.kept if note.loaded_by and note.id in branch.forgotten]
    return replace(
        notebook,
        notes=tuple(_remembered(branch, notebook.notes)),
        retired=(*notebook.retired, *skills),
        shed=tuple(_remembered(branch, notebook.shed)),
    )


def _remembered(branch: Branch, notes: Iterable[Note]) -> Iterator[Note]:
    """Less the notes that the user has forgotten, and the copies of forgotten pins."""
    without_pins = pin_remover(branch)
    for note in notes:
        if note.id not in branch.forgotten and (text := without_pins(note.text)):
            yield note if text == note.text else replace(note, text=text)


def _has_left(branch: Branch, notebook: Notebook, loaded_by: str) -> bool:
    """Whether the note for this loading of a skill has been retired or forgotten."""
    loaded_at = branch.positions.get(loaded_by, -1)
    later = (c for c in branch.compactions if branch.positions[c.id] > loaded_at)
    return any(
        note.loaded_by == loaded_by
        for each in chain([notebook], filter(None, map(_stored_notebook, later)))
        for note in [*each.retired, *(n for n in each.kept if n.id in branch.forgotten)]
    )


def _notebook_of(branch: Branch, compaction: CompactionEntry) -> Notebook:
    """Its notes, or else its text as one note."""
    if notebook := _stored_notebook(compaction):
        return notebook
    narrative = details_of(compaction).narrative
    earlier = takewhile(lambda other: other is not compaction, branch.compactions)
    text = own_summary(compaction) if narrative is None else narrative
    return _as_notes(text, _next_number(earlier))


def _end_of_notes(branch: Branch, compaction: CompactionEntry) -> int:
    through = details_of(compaction).through
    if through is None:
        return 0
    position = branch.positions.get(str(through))
    return branch.first_kept(compaction) if position is None else position + 1


def _as_notes(text: str, number: int) -> Notebook:
    empty = Notebook(next_number=number, newest_from=number)
    return empty.with_notes([("Summary", text.strip())]) if text.strip() else empty


def _next_number(compactions: Iterable[CompactionEntry]) -> int:
    """The first number that none of these has used. A summary without notes uses one."""
    number = 1
    for compaction in filter(_holds_notes, compactions):
        stored = (details_of(compaction).notebook or {}).get("nextNumber")
        number = max(number, stored) if isinstance(stored, int) else number + 1
    return number


def _holds_notes(compaction: CompactionEntry) -> bool:
    own = details_of(compaction)
    return not own.is_correction and (own.style != "extractive" or own.notebook is not None)


def _usable_compactions(branch: Branch, start: int) -> Iterator[CompactionEntry]:
    """Those that hold notes or a summary, newest first.

    One is passed over if its text may repeat something that has since been removed or redacted.
    """
    positions, edits = branch.positions, branch.edits_before(len(branch))
    for compaction in filter(_holds_notes, standing_compactions(branch, start)):
        own, first_kept = positions[compaction.id], branch.first_kept(compaction)
        if not any(positions[e.id] > own and positions[e.target_id] < first_kept for e in edits):
            yield compaction


def _stored_notebook(compaction: CompactionEntry) -> Notebook | None:
    try:
        return msgspec.convert(details_of(compaction).notebook, Notebook)
    except MISFIT:
        return None
