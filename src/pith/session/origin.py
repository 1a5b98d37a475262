"""The entry by which a session says that it continues another, and what it has inherited."""

import msgspec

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


class InheritedText(FrozenRecord, frozen=True, omit_defaults=True):
    """A kept file. It has no text if the earlier session could not prove one."""

    text: str | None = None
    patches: tuple[str, ...] = ()
    skill: str = ""


class Origin(FrozenRecord, frozen=True, omit_defaults=True):
    """Later checkpoints are written from this too, so they do not need the earlier session."""

    session_id: str
    leaf_id: str  # This was the old session's leaf at the hand-over.
    first_message: str = ""  # The user typed it, although Pi is told that Pith has sent it.
    words: tuple[Said, ...] = ()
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
    """It is empty without an origin. A damaged one must not stop a compaction."""
    try:
        return origin_of(branch) or Origin("", "")
    except SessionError:
        return Origin("", "")
