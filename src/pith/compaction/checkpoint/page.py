"""The checkpoint as a whole: its sections, their order, and how they share the cap."""

from typing import NamedTuple

from pith.compaction import pins
from pith.compaction.calls import RECALL_TOOL
from pith.compaction.checkpoint import activity, files, user_words
from pith.compaction.notes.notebook import Notebook
from pith.compaction.notes.stored import CoveringNotes
from pith.compaction.text import defused
from pith.session.branch import Branch
from pith.session.tokens import CHARS_PER_TOKEN, weight

_TITLE = "# Checkpoint\nThe earlier conversation, compacted. The messages that follow are newer."
_ABOUT_NOTES = " The numbered notes (n1) are a model's, not the user's."
_ABOUT_GAP = " They stop at an earlier point, and the excerpts after them cover the rest."
_ABOUT_RECALL = (
    f" `{RECALL_TOOL}` searches all that was dropped or cut ([…]), older notes included, and opens"
    " any [id] in full, with its images and masked values."
)
_OWN_HEADINGS = (
    pins.HEADING,
    user_words.HEADING,
    activity.HEADING,
    files.SKILLS,
    files.CHANGED,
    files.READ,
)

# Shares of the cap. What one section does not need goes to the others.
_FILES_SHARE = 0.1
_WORDS_SHARE = 0.3
_WORDS_SHARE_WITHOUT_NOTES = 0.5
_ACTIVITY_SHARE = 0.25  # Beside notes that stop at an earlier point.
_MIN_FILES_ROOM = 500


class Checkpoint(NamedTuple):
    text: str
    notebook: Notebook  # As it is shown: what did not fit has been shed.


def notes_room(branch: Branch, first_kept: int, cap_tokens: int) -> int:
    """The weight that a checkpoint at this cut leaves for notes."""
    cap = max(cap_tokens * CHARS_PER_TOKEN - _size([pins.pinned_section(branch)]), 0)
    words, listings = _reserved(branch, first_kept, cap, _WORDS_SHARE)
    return cap - _size([_TITLE + _ABOUT_NOTES + _ABOUT_RECALL, words, *listings])


def write_checkpoint(
    branch: Branch,
    first_kept: int,
    notes: CoveringNotes,
    *,
    cap_tokens: int,
    recall: bool,
    instructions: str = "",
) -> Checkpoint:
    """What stands in for every entry before `first_kept`, within `cap_tokens`.

    `recall` says that the agent has the recall tool, and `instructions` are those of this
    `/compact`. Only pins can exceed the cap, if they alone do.
    """
    pinned = pins.pinned_section(branch)
    cap = max(cap_tokens * CHARS_PER_TOKEN - _size([pinned]), 0)
    is_current = notes.end >= first_kept
    intro = _TITLE
    if notes.notebook.notes:
        intro += _ABOUT_NOTES if is_current else _ABOUT_NOTES + _ABOUT_GAP
    if recall:
        intro += _ABOUT_RECALL
    intro = intro if weight(intro) < cap // 4 else _TITLE.partition("\n")[0]
    words_share = _WORDS_SHARE if notes.notebook.notes else _WORDS_SHARE_WITHOUT_NOTES
    words, listings = _reserved(branch, first_kept, cap, words_share, instructions)
    left = cap - _size([intro, words, *listings]) - 4
    notebook = notes.notebook.within(left if is_current else left - int(cap * _ACTIVITY_SHARE))
    written = _without_own_headings(notebook.markdown(is_current=is_current))
    left -= weight(written)
    happened = "" if is_current else activity.activity_section(branch, notes.end, first_kept, left)
    if (spare := left - weight(happened)) > 0:
        words = (
            user_words.user_words_section(branch, first_kept, weight(words) + spare, instructions)
            or words
        )
    text = "\n\n".join(filter(None, [intro, pinned, written, happened, words, *listings]))
    return Checkpoint(defused(text), notebook)


def _reserved(
    branch: Branch, first_kept: int, cap: int, words_share: float, instructions: str = ""
) -> tuple[str, list[str]]:
    """The user's words and the file lists, within the room that nothing else can take from them."""
    files_room = max(int(cap * _FILES_SHARE), min(_MIN_FILES_ROOM, cap // 4))
    return (
        user_words.user_words_section(branch, first_kept, int(cap * words_share), instructions),
        files.file_sections(branch, first_kept, files_room),
    )


def _size(sections: list[str]) -> int:
    return sum(weight(section) + 2 for section in sections if section)


def _without_own_headings(notes: str) -> str:
    """A summary that is kept whole may quote an earlier checkpoint, or imitate one."""
    for heading in _OWN_HEADINGS:
        notes = notes.replace(heading, heading.lstrip("# "))
    return notes
