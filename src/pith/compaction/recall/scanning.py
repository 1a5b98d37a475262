"""One query's pass over branches, which keeps the entries and notes that match best."""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple

from pith.compaction.recall.documents import (
    Document,
    Reached,
    entry_document,
    note_documents,
    searched_text,
)
from pith.compaction.recall.passages import best_match, snippet_at
from pith.compaction.recall.ranking import TOP_SCORE, Ranking, folded
from pith.session.branch import Branch
from pith.session.marks import is_own_shortening
from pith.session.per_entry import PerEntry

_CANDIDATES_PER_HIT = 25  # This bounds the time when most matches are repeats.


class Passage(NamedTuple):
    document: Document
    score: float
    offset: int
    snippet: str


class Scan:
    """Unless it is for `everything`, it passes over what the context of `present` holds."""

    def __init__(self, query: str, limit: int, present: Branch, *, everything: bool) -> None:
        self.ranking = Ranking[Document](query, limit * _CANDIDATES_PER_HIT)
        self._limit = limit
        self._passage_in = lru_cache(limit * _CANDIDATES_PER_HIT)(self._find_passage)
        self._passages: list[Passage] | None = None
        self._everything = everything
        self._checkpoint = _checkpoint(present) if len(present) else None

    def add(self, reached: Reached) -> None:
        branch = reached.branch
        # Where there is no present session, each is searched as if it were the present one.
        is_present = reached.session is None or self._checkpoint is None
        end = branch.start if is_present and not self._everything else len(branch)
        shown = "" if self._everything else _checkpoint(branch) if is_present else self._checkpoint
        # Only the present branch is searched again, so only its texts are worth remembering.
        texts = _texts(branch, range(end)) if reached.session else _TEXTS.before(branch, end)
        shortened = {edit.target_id for edit in branch.edits if is_own_shortening(edit)}
        kept = [p for p in range(end, len(branch)) if branch.entries[p].id in shortened]
        notes = [note for note in note_documents(reached) if note.text not in (shown or "")]
        positions = [*range(end), *kept]

        def document_at(index: int) -> Document:
            if index < len(notes):
                return notes[index]
            document = entry_document(reached, positions[index - len(notes)])
            assert document, "an entry without a message has no text to match"
            return document

        note_texts = [folded(note.text) for note in notes]
        self.ranking.add([*note_texts, *texts, *_texts(branch, kept)], document_at)
        self._passages = None

    @property
    def passages(self) -> list[Passage]:
        """Where several documents match with the same words, the best stands for them all."""
        if self._passages is None:
            found: dict[str, Passage] = {}
            for document, score, rarest in self.ranking.best():
                offset, snippet = self._passage_in(document.text, rarest)
                found.setdefault(snippet, Passage(document, score, offset, snippet))
                if len(found) == self._limit:
                    break
            self._passages = list(found.values())
        return self._passages

    @property
    def floor(self) -> float:
        """A text must score more than this to become a hit."""
        return self.passages[-1].score if len(self.passages) == self._limit else self.ranking.floor

    @property
    def is_settled(self) -> bool:
        """Whether nothing can change the hits any more, as soon happens with a common word."""
        return self.floor == TOP_SCORE

    def would_take(self, texts: list[str]) -> bool:
        """Whether the hits would change if a branch with these texts were added."""
        shown = {passage.snippet: passage.score for passage in self.passages}
        return any(
            score > shown.get(self._passage_in(text, rarest)[1], 0)
            for text, score, rarest in self.ranking.rate(texts, self.floor)
        )

    def _find_passage(self, text: str, rarest: str) -> tuple[int, str]:
        start, end = best_match(text, self.ranking.phrase, rarest, self.ranking.terms)
        return start, snippet_at(text, start, end)


def _texts(branch: Branch, positions: Iterable[int]) -> list[bytes]:
    return list(map(folded, map(searched_text, map(branch.recorded, positions))))


def _text_at(branch: Branch, position: int) -> Iterator[bytes]:
    yield folded(searched_text(branch.recorded(position)))


_TEXTS = PerEntry(_text_at)


def _checkpoint(branch: Branch) -> str:
    return branch.compaction.summary if branch.compaction else ""
