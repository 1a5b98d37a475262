"""Making notes fit a size. The stalest leave first, and come back when there is room again.

Notes get their place in this order:

1. Instructions, Goal and Open, up to a fifth of the room each.
2. The other notes of the latest reply.
3. Older notes.
4. Notes that have been shed before, by code or on the summarizer's advice.

Within each of the first three groups the sections take turns, newest note first.
"""

from collections import Counter
from collections.abc import Iterable
from itertools import chain

from msgspec.structs import replace

from pith.compaction.notes.notebook import (
    LINE_WEIGHT,
    REWRITTEN,
    Note,
    Notebook,
    Section,
    frame_weight,
)
from pith.compaction.text import shortened

_ESSENTIAL: tuple[Section, ...] = ("Instructions", *REWRITTEN)
_ESSENTIAL_SHARE = 0.2
# When sections take turns, these get so many times the room of another.
_TURNS: dict[Section, int] = {"Instructions": 4, "Decisions": 2, "Learned": 2}
_LABEL_WEIGHT = 40  # This is enough for a note's id and its fence.


def fitted(notebook: Notebook, room: int, shed_earlier: Iterable[Note] = ()) -> Notebook:
    """The notes whose Markdown weighs at most `room`. The others move to `shed`.

    `shed_earlier` has what earlier compactions shed, in the order in which it should come back.
    A note that would fill more than half of the room loses its middle, and is shed whole as well.
    """
    shed = {note.number: note for note in notebook.shed}
    notes = [shed.pop(note.number, note) for note in notebook.written]
    frames = sum(map(frame_weight, {note.section for note in notes}))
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
        size = note.weight + (0 if note.section in self._sections else frame_weight(note.section))
        if size > self.left or not note.text:
            return False
        self.left -= size
        self.notes[note.number] = note
        self._sections.add(note.section)
        return True


def _by_worth(notes: list[Note], newest_from: int, room: int) -> list[Note]:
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
