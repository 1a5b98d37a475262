"""A set of numbered notes, and how it is made to fit a size."""

from collections.abc import Iterable
from typing import Literal, get_args

from msgspec.structs import replace

from pith.compaction.text import fenced, two_ends
from pith.masking import mask
from pith.session.messages import FrozenRecord
from pith.session.tokens import weight

Heading = Literal["Instructions", "Goal", "Decisions", "Learned", "Failed", "Done", "Open"]
# A summary is a text of any shape that is kept whole: someone else's, or a reply with no headings.
Section = Heading | Literal["Summary"]

HEADINGS: tuple[Heading, ...] = get_args(Heading)
REWRITTEN: tuple[Section, ...] = ("Goal", "Open")  # Each reply writes these anew.
_SHOWING_ORDER: tuple[Section, ...] = ("Summary", *HEADINGS)
_SHEDDING_ORDER = ("Done", "Learned", "Failed", "Decisions", "Summary", "Instructions", *REWRITTEN)
_OUTDATED = " (at an earlier point)"
_FRAME_WEIGHT = 40  # Enough for a note's id and its fence, or for a heading.


class Note(FrozenRecord, frozen=True):
    number: int
    section: Section
    text: str

    @property
    def id(self) -> str:
        return f"n{self.number}"

    @property
    def line(self) -> str:
        """The note as a checkpoint shows it."""
        if self.section == "Summary":
            return f"- {self.id}\n{fenced(self.text)}"
        return f"- {self.id} {self.text}"

    @property
    def weight(self) -> int:
        return weight(self.line) + 1


class Notebook(FrozenRecord, frozen=True):
    """`retired` and `shed` hold the notes that have left since the previous compaction."""

    notes: tuple[Note, ...] = ()
    retired: tuple[Note, ...] = ()  # A model called these wrong or outdated.
    shed: tuple[Note, ...] = ()  # There was no room for these.
    next_number: int = 1
    newest_from: int = 1  # The first number that the latest reply was given.

    def with_notes(self, texts: Iterable[tuple[Section, str]]) -> "Notebook":
        """With more notes, numbered on from the last."""
        added = [
            Note(number, section, mask(text))
            for number, (section, text) in enumerate(texts, self.next_number)
        ]
        return replace(self, notes=(*self.notes, *added), next_number=self.next_number + len(added))

    def markdown(self, *, is_current: bool = True) -> str:
        """`is_current` says that the notes reach up to the messages that follow them."""
        parts = []
        for section in _SHOWING_ORDER:
            if notes := [note for note in self.notes if note.section == section]:
                is_outdated = not is_current or notes[-1].number < self.newest_from
                age = _OUTDATED if is_outdated and section in (*REWRITTEN, "Summary") else ""
                parts.append("\n".join([f"## {section}{age}", *(note.line for note in notes)]))
        return "\n\n".join(parts)

    def within(self, room: int) -> "Notebook":
        """What is left when the Markdown may weigh `room`. The rest moves to `shed`.

        A note that would fill more than half of the room loses its middle. Then whole notes
        leave, section by section and oldest first.
        """
        room -= _FRAME_WEIGHT * len({note.section for note in self.notes})
        excess = sum(note.weight for note in self.notes) - room
        kept = {note.number: note for note in self.notes}
        shed: dict[int, Note] = {}
        for note in self.notes:
            if excess > 0 and note.weight > room // 2:
                limit = max(room // 2, note.weight - excess) - _FRAME_WEIGHT
                cut = replace(note, text=two_ends(note.text, limit))
                excess -= note.weight - cut.weight
                kept[note.number], shed[note.number] = cut, note
        for note in sorted(self.notes, key=lambda note: _SHEDDING_ORDER.index(note.section)):
            if excess > 0 or not kept[note.number].text:
                excess -= kept.pop(note.number).weight
                shed[note.number] = note
        return replace(self, notes=tuple(kept.values()), shed=(*self.shed, *shed.values()))
