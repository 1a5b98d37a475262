"""What Pith records in a session for later checkpoints, and what follows from it.

Each compaction entry has `Details`, as `details.pith`. A session that continues another starts with
an `Origin`.
"""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import msgspec
from msgspec import UNSET, UnsetType
from msgspec.structs import replace

from pith.errors import SessionError
from pith.session.branch import Branch
from pith.session.entries import MISFIT, CompactionEntry
from pith.session.messages import FrozenRecord, Usage

FORMAT = 4  # This is the version of `Details`, and of a stored summary.


class Details(FrozenRecord, frozen=True, omit_defaults=True):
    """Earlier formats lack some fields, and a compaction that Pith did not make lacks all."""

    version: int | None = None
    id: str | None = None
    style: str | None = None
    cause: str | None = None
    extends: str | None = None
    instructions: str | None = None
    # These hold the notes. Few readers need them, so the notebook types them on demand.
    notebook: dict[str, Any] | None = None
    through: str | UnsetType | None = UNSET
    shortfall: str | None = None
    notes_follow: bool | None = None  # Excerpts stand in until a revision brings the notes.
    narrative: str | None = None  # Format 1 has this in place of notes.
    # These say whether the summary needs a revision, and let one be written alike.
    corrections: int | None = None
    cap_tokens: int | None = None
    recall: bool | None = None
    pins_at: int | None = None
    # These are the figures of the report line.
    tokens_before: int | None = None  # Format 3 has this where Pi saved the entry a turn late.
    tokens_after: int | None = None
    usage: Usage | None = None
    fallback: bool | None = None
    waited_ms: int | None = None

    @property
    def is_piths(self) -> bool:
        return self != _NO_DETAILS

    @property
    def is_correction(self) -> bool:
        """A revision or an undo only shows again what an earlier compaction made."""
        return self.cause in ("revision", "undo")

    @property
    def has_excerpts(self) -> bool:
        return self.style == "extractive" or bool(self.shortfall)

    @property
    def brings_notes(self) -> bool:
        """Whether this is the revision that puts a job's notes in the place of excerpts."""
        return self.cause == "revision" and self.id is not None


_NO_DETAILS = Details()


def details_of(compaction: CompactionEntry) -> Details:
    """A field that does not have its type is left out, and the others still count."""
    own = compaction.details.get("pith") if isinstance(compaction.details, dict) else None
    if not isinstance(own, dict):
        return _NO_DETAILS
    if (details := _typed(own)) is None:
        details = _typed({key: value for key, value in own.items() if _typed({key: value})})
    return details or _NO_DETAILS


def tokens_before(compaction: CompactionEntry) -> int:
    return details_of(compaction).tokens_before or compaction.tokens_before


def own_summary(compaction: CompactionEntry) -> str:
    """Its text, less the pins that Pith put after a summary that is no checkpoint."""
    return compaction.summary[: details_of(compaction).pins_at]


def standing_compactions(branch: Branch, start: int) -> Iterator[CompactionEntry]:
    """Those that drop nothing from position `start` on and have not been undone, newest first.

    Notes that came after a further compaction outlast its undo, since they stop before its history.
    """
    for compaction in reversed(branch.compactions):
        if (first_kept := branch.first_kept(compaction)) <= start:
            start = first_kept
            yield compaction
        elif _brings_notes_before(branch, details_of(compaction), start):
            yield compaction


def _brings_notes_before(branch: Branch, own: Details, start: int) -> bool:
    return own.brings_notes and branch.positions.get(str(own.through), start) < start


def is_correction(compaction: CompactionEntry) -> bool:
    return details_of(compaction).is_correction


def standing_summaries(branch: Branch) -> Iterator[CompactionEntry]:
    """Those that brought something new, and that have not been undone, newest first."""
    standing = standing_compactions(branch, branch.start)
    return (c for c in standing if not is_correction(c) or details_of(c).brings_notes)


def notes_that_followed(branch: Branch) -> dict[str, CompactionEntry]:
    """For the id of a compaction that was made with excerpts, the revision that has its notes."""
    standing, notes = [], {}
    for entry in branch.compactions:
        if not (own := details_of(entry)).is_correction:
            standing.append(entry.id)
        elif own.cause == "undo":
            del standing[-1:]
        elif own.brings_notes and standing:
            # If more notes are still to follow, these are those of the compaction before the last.
            notes[standing[-2 if own.notes_follow and standing[1:] else -1]] = entry
    return notes


def latest_with_new_cut(branch: Branch) -> CompactionEntry | None:
    """The latest compaction that is not a revision, which keeps the cut of the one before it."""
    return next((c for c in branch.compactions[::-1] if details_of(c).cause != "revision"), None)


def position_of_new_cut(branch: Branch) -> int:
    return branch.positions[latest.id] if (latest := latest_with_new_cut(branch)) else 0


def size_after_undo(branch: Branch) -> int | None:
    """The context's size right after an undo, unless it has been compacted again since."""
    details = details_of(latest) if (latest := latest_with_new_cut(branch)) else _NO_DETAILS
    return details.tokens_after if details.cause == "undo" else None


def _typed(fields: dict[str, Any]) -> Details | None:
    try:
        return msgspec.convert(fields, Details)
    except MISFIT:
        return None


ORIGIN_ENTRY = "pith-origin"


class Said(FrozenRecord, frozen=True, omit_defaults=True):
    """A message of an earlier session, with credentials masked."""

    id: str
    text: str
    question: str = ""  # It answered this.
    question_id: str = ""
    seconds: float = 0  # This is when it was said, in Unix time.


class InheritedText(FrozenRecord, frozen=True, omit_defaults=True):
    """A kept file. It has no text if the earlier session could not prove one."""

    text: str | None = None
    skill: str = ""
    source_ids: tuple[str, ...] = ()  # These entries showed or changed it.


class Origin(FrozenRecord, frozen=True, omit_defaults=True):
    """Later checkpoints are written from this too, so they do not need the earlier session."""

    session_id: str
    leaf_id: str  # This was the old session's leaf at the hand-over.
    words: tuple[Said, ...] = ()
    words_left_out: int = 0
    answer: Said | None = None  # This was the agent's last.
    texts: dict[str, InheritedText] = msgspec.field(default_factory=dict)
    changed: tuple[str, ...] = ()
    read: tuple[str, ...] = ()

    @property
    def entry_ids(self) -> set[str]:
        """The entries of earlier sessions from which something here was copied."""
        messages = [*self.words, *filter(None, [self.answer])]
        ids = {each for said in messages for each in (said.id, said.question_id) if each}
        return ids.union(*(text.source_ids for text in self.texts.values()))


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

    def remembered(said: Said | None) -> Said | None:
        if said is None or said.id in forgotten:
            return None
        return replace(said, question="") if said.question_id in forgotten else said

    words = tuple(filter(None, map(remembered, origin.words)))
    texts = {
        path: text if forgotten.isdisjoint(text.source_ids) else InheritedText(skill=text.skill)
        for path, text in origin.texts.items()
    }
    return replace(origin, words=words, answer=remembered(origin.answer), texts=texts)
