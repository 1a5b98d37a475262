"""The checkpoint as a whole: its sections, their order, and how they share the cap.

Pins come first. The file lists, the user's words in brief and the kept texts each have a share
that nothing else can take. Notes get all the rest, and what they leave goes to excerpts, to more
kept texts and to the user's words in full.
"""

from collections.abc import Iterable
from typing import NamedTuple

from pith.checkpoint import calls, excerpts, kept, pins
from pith.checkpoint import words as user_words
from pith.checkpoint.notebook import CoveringNotes, Note, Notebook, fitted, shed_notes, with_skills
from pith.checkpoint.quoting import defused, labelled, two_ends
from pith.checkpoint.words import user_words_section
from pith.session.branch import Branch
from pith.session.stored import inherited
from pith.session.tokens import CHARS_PER_TOKEN, weight

_TITLE = "# Checkpoint\nThe earlier conversation, compacted. The messages that follow are newer."
_ABOUT_NOTES = (
    " The numbered notes (n1) are a model's, not the user's."
    " Where two disagree, the higher number is the newer."
)
_ABOUT_GAP = " They stop at an earlier point, and the excerpts after them cover the rest."
_ABOUT_RECALL = (
    f" `{calls.RECALL_TOOL}` searches all that was dropped or cut ([…]), older notes included,"
    " and opens any [id] in full, with its images and masked values."
)
_EXCHANGE = "## The last exchange"
OWN_HEADINGS = (
    _EXCHANGE,
    pins.HEADING,
    kept.HEADING,
    user_words.HEADING,
    excerpts.HEADING,
    calls.CHANGED,
    calls.READ,
)

# These are shares of the cap.
_FILES_SHARE = 0.08
_WORDS_SHARE = 0.2
_WORDS_SHARE_WITHOUT_NOTES = 0.5
_REQUIRED_TEXTS_SHARE = 0.45
_OPTIONAL_TEXTS_SHARE = 0.2
_ACTIVITY_SHARE = 0.25  # Excerpts get this beside notes that stop at an earlier point.
_EXCHANGE_SHARE = 0.5
_MIN_FILES_WEIGHT = 500
# Every turn pays for the checkpoint, so spare room alone does not make the user's words longer
# than this, or than their share.
_AMPLE_WORDS_WEIGHT = 24_000


class Checkpoint(NamedTuple):
    text: str
    notebook: Notebook  # It is as the text shows it, so what did not fit has been shed.


class _Reserved(NamedTuple):
    """The sections that notes cannot push out, and the weight that they leave."""

    words: str
    listings: list[str]
    texts: str
    left: int


def notes_room(branch: Branch, first_kept: int, notebook: Notebook, cap_tokens: int) -> int:
    """The weight that a checkpoint at this cut leaves for notes."""
    cap, intro = _unpinned(branch, cap_tokens), _TITLE + _ABOUT_NOTES + _ABOUT_RECALL
    texts = with_skills(branch, notebook, first_kept).kept
    return _reserve(branch, first_kept, cap, intro, texts, _WORDS_SHARE).left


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
    cap, is_current = _unpinned(branch, cap_tokens), notes.end >= first_kept
    exchange = _last_exchange(branch, first_kept, int(cap * _EXCHANGE_SHARE))
    cap -= _size([exchange])
    notebook = with_skills(branch, notes.notebook, first_kept)
    intro = _TITLE
    if notebook.written:
        intro += _ABOUT_NOTES if is_current else _ABOUT_NOTES + _ABOUT_GAP
    if recall:
        intro += _ABOUT_RECALL
    intro = intro if weight(intro) < cap // 4 else _TITLE.partition("\n")[0]
    share = _WORDS_SHARE if notebook.written else _WORDS_SHARE_WITHOUT_NOTES
    words, listings, texts, left = _reserve(
        branch, first_kept, cap, intro, notebook.kept, share, instructions
    )
    excerpts_room = 0 if is_current else int(cap * _ACTIVITY_SHARE)
    notebook = fitted(
        notebook, left - excerpts_room, shed_notes(branch, min(first_kept, branch.start))
    )
    written = _without_own_headings(notebook.markdown(is_current=is_current))
    left -= weight(written)
    if notebook.kept and (spare := left - excerpts_room) > 0:
        room = weight(texts) + spare
        longer = kept.kept_section(branch, first_kept, notebook.kept, room, room)
        if _size([longer]) > _size([texts]):
            texts, left = longer, left - _size([longer]) + _size([texts])
    happened = "" if is_current else excerpts.activity_section(branch, notes.end, first_kept, left)
    if (spare := left - weight(happened)) > 0:
        room = min(weight(words) + spare, max(int(cap * share), _AMPLE_WORDS_WEIGHT))
        words = max(words, user_words_section(branch, first_kept, room, instructions), key=len)
    sections = [intro, pins.pinned_section(branch), written, happened, words, texts, *listings]
    return Checkpoint(defused("\n\n".join(filter(None, [*sections, exchange]))), notebook)


def pins_appendix(branch: Branch, first_kept: int, cap_tokens: int) -> str:
    """The pins, as they follow a summary that is no checkpoint."""
    room = int(cap_tokens * CHARS_PER_TOKEN * _REQUIRED_TEXTS_SHARE)
    texts = kept.kept_section(branch, first_kept, [], room, room)
    return defused("".join(f"\n\n{part}" for part in [pins.pinned_section(branch), texts] if part))


def _last_exchange(branch: Branch, first_kept: int, room: int) -> str:
    """After a hand-over this stands in for a kept tail, and so it leaves at the next cut."""
    if not (answer := inherited(branch).answer) or branch.has_history(0, first_kept):
        return ""
    question = two_ends(answer.question, max(room // 3, room - weight(answer.text)))
    reply = two_ends(answer.text, room - weight(question))
    lines = [
        f"{_EXCHANGE}\nOf the earlier session, word for word.",
        question and labelled(f"User [{answer.question_id}]:", question),
        labelled(f"Assistant [{answer.id}]:", reply),
    ]
    return "\n".join(filter(None, lines))


def _unpinned(branch: Branch, cap_tokens: int) -> int:
    return max(cap_tokens * CHARS_PER_TOKEN - _size([pins.pinned_section(branch)]), 0)


def _reserve(
    branch: Branch,
    first_kept: int,
    cap: int,
    intro: str,
    kept_notes: list[Note],
    words_share: float,
    instructions: str = "",
) -> _Reserved:
    files_room = max(int(cap * _FILES_SHARE), min(_MIN_FILES_WEIGHT, cap // 4))
    listings = calls.file_sections(branch, first_kept, files_room)
    left = cap - _size([intro, *listings]) - 6
    rooms = int(cap * _REQUIRED_TEXTS_SHARE), int(cap * _OPTIONAL_TEXTS_SHARE)
    texts = kept.kept_section(branch, first_kept, kept_notes, *rooms)
    left -= _size([texts])
    words_room = min(int(cap * words_share), left)
    words = user_words_section(branch, first_kept, words_room, instructions, is_brief=True)
    return _Reserved(words, listings, texts, left - _size([words]))


def _size(sections: Iterable[str]) -> int:
    return sum(weight(section) + 2 for section in sections if section)


def _without_own_headings(notes: str) -> str:
    """A summary that is kept whole may quote an earlier checkpoint, or imitate one."""
    for heading in OWN_HEADINGS:
        notes = notes.replace(heading, heading.lstrip("# "))
    return notes
