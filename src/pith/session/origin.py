"""The entry by which a session says that it continues another, and what it has inherited."""

from contextlib import suppress

import msgspec
from msgspec.structs import replace

from pith.errors import SessionError
from pith.session.branch import Branch
from pith.session.entries import MISFIT
from pith.session.messages import FrozenRecord

ORIGIN_ENTRY = "pith-origin"


class Said(FrozenRecord, frozen=True, omit_defaults=True):
    """One of the user's messages in an earlier session, with credentials masked."""

    id: str
    text: str
    question: str = ""  # A short message answered this.
    question_id: str = ""


class InheritedText(FrozenRecord, frozen=True, omit_defaults=True):
    """A kept file. It has no text if the earlier session could not prove one."""

    text: str | None = None
    patches: tuple[str, ...] = ()
    skill: str = ""
    source_ids: tuple[str, ...] = ()  # These entries showed or changed it.


class Origin(FrozenRecord, frozen=True, omit_defaults=True):
    """Later checkpoints are written from this too, so they do not need the earlier session."""

    session_id: str
    leaf_id: str  # This was the old session's leaf at the hand-over.
    first_message: str = ""  # The user typed it, although Pi is told that Pith has sent it.
    words: tuple[Said, ...] = ()
    words_left_out: int = 0
    texts: dict[str, InheritedText] = msgspec.field(default_factory=dict)
    changed: tuple[str, ...] = ()
    read: tuple[str, ...] = ()


def origin_of(branch: Branch) -> Origin | None:
    for entry in branch.custom_since(0, ORIGIN_ENTRY):
        try:
            return msgspec.convert(entry.data, Origin)
        except MISFIT:
            raise SessionError(f"the {ORIGIN_ENTRY} entry of a session is damaged") from None
    return None


def inherited(branch: Branch) -> Origin:
    """Less what the user has forgotten since. A damaged entry must not stop a compaction."""
    origin, forgotten = Origin("", ""), branch.forgotten
    with suppress(SessionError):
        origin = origin_of(branch) or origin
    if not forgotten:
        return origin
    words = (
        replace(said, question="") if said.question_id in forgotten else said
        for said in origin.words
        if said.id not in forgotten
    )
    texts = {
        path: text if forgotten.isdisjoint(text.source_ids) else InheritedText(skill=text.skill)
        for path, text in origin.texts.items()
    }
    return replace(origin, words=tuple(words), texts=texts)
