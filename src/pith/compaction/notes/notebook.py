"""A set of numbered notes, and its Markdown."""

from collections.abc import Iterable
from typing import Literal, get_args

from msgspec.structs import replace

from pith.compaction.text import fenced, mask_short
from pith.session.messages import FrozenRecord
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


def frame_weight(section: Section) -> int:
    """The most that a section takes beside its notes."""
    return weight(_section_text(section, [], is_outdated=True)) + 2


def _section_text(section: Section, lines: list[str], is_outdated: bool) -> str:
    age = _OUTDATED if is_outdated and section in (*REWRITTEN, "Summary") else ""
    warning = [_MAY_BE_DONE] if is_outdated and section == "Open" else []
    return "\n".join([f"## {section}{age}", *lines, *warning])
