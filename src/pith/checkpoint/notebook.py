"""Numbered notes: their Markdown, how they are made to fit, and what a branch holds of them."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, takewhile
from typing import Literal, NamedTuple, get_args

import msgspec
from msgspec.structs import replace

from pith.checkpoint.calls import loaded_skills
from pith.checkpoint.pins import pin_remover
from pith.checkpoint.quoting import fenced, mask_short, shortened
from pith.session.branch import Branch
from pith.session.entries import MISFIT, CompactionEntry
from pith.session.messages import FrozenRecord
from pith.session.stored import details_of, latest_with_new_cut, own_summary, standing_compactions
from pith.session.tokens import weight

Heading = Literal["Instructions", "Goal", "Decisions", "Learned", "Failed", "Done", "Open"]
# A summary is a text of any shape that is kept whole, such as one that Pi wrote. The text of a
# note under "Kept texts" is a path, and the checkpoint copies that file's text from the session.
Section = Heading | Literal["Summary", "Kept texts"]

HEADINGS: tuple[Heading, ...] = get_args(Heading)
REWRITTEN: tuple[Section, ...] = ("Goal", "Open")  # Each reply writes these anew.
KEPT: Section = "Kept texts"
LINE_WEIGHT = 160  # This is the usual size of a note.

_OUTDATED = " (at an earlier point)"
_MAY_BE_DONE = "Any of this may have been done since. Check before you act on it."

_ESSENTIAL: tuple[Section, ...] = ("Instructions", *REWRITTEN)
_ESSENTIAL_SHARE = 0.2
# When sections take turns, these get so many times the room of another.
_TURNS: dict[Section, int] = {"Instructions": 4, "Decisions": 2, "Learned": 2}
_LABEL_WEIGHT = 40  # This is enough for a note's id and its fence.


class Note(FrozenRecord, frozen=True, omit_defaults=True):
    number: int
    section: Section
    text: str
    loaded_by: str = ""  # For a skill, this is the id of the entry that loaded it.

    @property
    def id(self) -> str:
        return f"n{self.number}"

    @property
    def line(self) -> str:
        """The note as a checkpoint shows it."""
        return f"- {self.id}{self.body}"

    @property
    def body(self) -> str:
        # Notes are stored as they were written, so that a wrong mask destroys nothing.
        text = mask_short(self.text)
        return f"\n{fenced(text)}" if self.section == "Summary" else f" {text}"

    @property
    def weight(self) -> int:
        return weight(self.line) + 1


class Notebook(FrozenRecord, frozen=True):
    """`retired` and `shed` hold the notes that have left since the previous compaction."""

    notes: tuple[Note, ...] = ()
    retired: tuple[Note, ...] = ()  # A model called these wrong or outdated.
    shed: tuple[Note, ...] = ()  # These lacked room. The last is the first to come back.
    next_number: int = 1
    newest_from: int = 1  # The latest reply's notes have this number or a higher one.

    @property
    def written(self) -> list[Note]:
        """The notes that a model wrote, as opposed to the kept texts."""
        return [note for note in self.notes if note.section != KEPT]

    @property
    def kept(self) -> list[Note]:
        return [note for note in self.notes if note.section == KEPT]

    def whole(self, notes: Iterable[Note]) -> tuple[Note, ...]:
        """A note that is shown without its middle has its whole text in `shed`."""
        shed = {note.number: note for note in self.shed}
        return tuple(shed.get(note.number, note) for note in notes)

    def with_notes(self, texts: Iterable[tuple[Section, str]], loaded_by: str = "") -> "Notebook":
        """With more notes, numbered on from the last."""
        added = [
            Note(number, section, text, loaded_by)
            for number, (section, text) in enumerate(texts, self.next_number)
        ]
        return replace(self, notes=(*self.notes, *added), next_number=self.next_number + len(added))

    def markdown(
        self, *, is_current: bool = True, with_kept: bool = False, with_ids: bool = True
    ) -> str:
        """`is_current` says that the notes reach up to the messages that follow them."""
        parts = []
        sections: tuple[Section, ...] = ("Summary", *HEADINGS)
        for section in (*sections, KEPT) if with_kept else sections:
            if notes := [note for note in self.notes if note.section == section]:
                is_outdated = not is_current or notes[-1].number < self.newest_from
                lines = [note.line if with_ids else f"-{note.body}" for note in notes]
                parts.append(_section_text(section, lines, is_outdated))
        return "\n\n".join(parts)


def _frame_weight(section: Section) -> int:
    """The most that a section takes beside its notes."""
    return weight(_section_text(section, [], is_outdated=True)) + 2


def _section_text(section: Section, lines: list[str], is_outdated: bool) -> str:
    age = _OUTDATED if is_outdated and section in (*REWRITTEN, "Summary") else ""
    warning = [_MAY_BE_DONE] if is_outdated and section == "Open" else []
    return "\n".join([f"## {section}{age}", *lines, *warning])


def fitted(notebook: Notebook, room: int, shed_earlier: Iterable[Note] = ()) -> Notebook:
    """The notes whose Markdown weighs at most `room`. The stalest move to `shed`.

    If all fit, shed notes come back: first its own, and then `shed_earlier`, in that order.
    A note that would fill more than half of the room loses its middle, and is shed whole as well.
    """
    shed = {note.number: note for note in notebook.shed}
    notes = [shed.pop(note.number, note) for note in notebook.written]
    frames = sum(map(_frame_weight, {note.section for note in notes}))
    excess = frames + sum(note.weight for note in notes) - room
    page, full_sections, leaving = _Page(room), set(), []
    for note in _by_worth(notes, notebook.newest_from, room):
        shown = note
        if excess > 0 and note.weight > room // 2:
            limit = max(room // 2, note.weight - excess) - _LABEL_WEIGHT
            shown = replace(note, text=shortened(note.text, limit))
        # No note is shown while a later one of its section is hidden, which may revoke it.
        if note.section in full_sections or not page.add(shown):
            full_sections.add(note.section)
        if note.section in full_sections or shown is not note:
            leaving.append(note)
    if not leaving:
        _bring_back(page, notebook, chain(reversed(shed.values()), shed_earlier))
    still_shed = [note for note in shed.values() if note.number not in page.notes]
    staying = (*(page.notes[number] for number in sorted(page.notes)), *notebook.kept)
    return replace(notebook, notes=staying, shed=(*still_shed, *reversed(leaving)))


class _Page:
    """The notes that have found a place, and the weight that is left."""

    def __init__(self, room: int) -> None:
        self.notes: dict[int, Note] = {}
        self.left = room
        self._sections: set[Section] = set()

    def add(self, note: Note) -> bool:
        size = note.weight + (0 if note.section in self._sections else _frame_weight(note.section))
        if size > self.left or not note.text:
            return False
        self.left -= size
        self.notes[note.number] = note
        self._sections.add(note.section)
        return True


def _by_worth(notes: list[Note], newest_from: int, room: int) -> list[Note]:
    """Instructions, Goal and Open come first, up to a fifth of the room each. The other notes of
    the latest reply follow, and then older ones. Within a group, sections take turns, newest first.
    """
    taken: Counter[Section] = Counter()
    ranks = {}
    for note in reversed(notes):
        is_essential = note.section in _ESSENTIAL and taken[note.section] < room * _ESSENTIAL_SHARE
        group = 1 if is_essential else 2 if note.number >= newest_from else 3
        ranks[note.number] = group, taken[note.section] / _TURNS.get(note.section, 1)
        taken[note.section] += note.weight
    return sorted(notes, key=lambda note: ranks[note.number])


def _bring_back(page: _Page, notebook: Notebook, candidates: Iterable[Note]) -> None:
    known = {note.number for note in (*notebook.notes, *notebook.retired)}
    texts = {note.text for note in notebook.notes}
    for note in candidates:
        is_superseded = note.section in REWRITTEN and note.number < notebook.newest_from
        if note.number in known or note.text in texts or is_superseded:
            continue
        if not page.add(note) and page.left < LINE_WEIGHT:
            return
        known.add(note.number)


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
    if (latest := next(_usable_compactions(branch, start), None)) is None:
        return CoveringNotes(_as_notes("", unused), 0)
    stored = _notebook_of(branch, latest)
    notebook = Notebook(stored.whole(stored.notes), (), (), unused, stored.newest_from)
    return CoveringNotes(notebook, _end_of_notes(branch, latest))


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


def renumbered(branch: Branch, notebook: Notebook, first_new: int) -> Notebook:
    """A compaction that was made while a job ran may have given the job's numbers to skills."""
    if (shift := _next_number(branch.compactions) - first_new) <= 0:
        return notebook

    def moved(number: int) -> int:
        return number + shift if number >= first_new else number

    groups = notebook.notes, notebook.retired, notebook.shed
    notes, retired, shed = (tuple(replace(n, number=moved(n.number)) for n in g) for g in groups)
    return Notebook(notes, retired, shed, moved(notebook.next_number), moved(notebook.newest_from))


def lasting_ids(compaction: CompactionEntry) -> set[str]:
    """The notes of this entry that a later job neither repeats nor writes anew."""
    notebook = _stored_notebook(compaction) or Notebook()
    return {note.id for note in notebook.notes if note.section not in REWRITTEN}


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


def first_new_number(branch: Branch) -> int:
    """The notes from this number on came with the latest compaction, or have followed it."""
    latest = latest_with_new_cut(branch)
    return _next_number(takewhile(lambda other: other is not latest, branch.compactions))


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
    return own.notebook is not None or not (own.is_correction or own.style == "extractive")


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
