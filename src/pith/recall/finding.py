"""One query's pass over branches, and the hits that result."""

from collections.abc import Iterable
from functools import lru_cache
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

from pith.recall import documents
from pith.recall.ranking import TOP_SCORE, Ranking, best_match, folded, snippet_at
from pith.session.branch import Branch, PerEntry
from pith.session.entries import is_own_shortening
from pith.session.file import entries_in

HITS = 8
_CANDIDATES_PER_HIT = 25  # This bounds the time when most matches are repeats.


class Passage(NamedTuple):
    document: documents.Document
    score: float
    offset: int
    snippet: str


class Scan:
    """Unless it is for `everything`, it passes over what the context of `present` holds."""

    def __init__(self, query: str, limit: int, present: Branch, *, everything: bool) -> None:
        self.ranking = Ranking(query, limit * _CANDIDATES_PER_HIT)
        self._limit = limit
        self._passage_in = lru_cache(limit * _CANDIDATES_PER_HIT)(self._find_passage)
        self._passages: list[Passage] | None = None
        self._everything = everything
        self._checkpoint = _checkpoint(present) if len(present) else None

    def add(self, reached: documents.Reached) -> None:
        branch = reached.branch
        # Where there is no present session, each is searched as if it were the present one.
        is_present = reached.session is None or self._checkpoint is None
        end = branch.start if is_present and not self._everything else len(branch)
        shown = "" if self._everything else _checkpoint(branch) if is_present else self._checkpoint
        # Only the present branch is searched again, so only its texts are worth remembering.
        texts = _texts(branch, range(end)) if reached.session else _TEXTS.before(branch, end)
        shortened = {edit.target_id for edit in branch.edits if is_own_shortening(edit)}
        kept = [p for p in range(end, len(branch)) if branch.entries[p].id in shortened]
        notes = [n for n in documents.note_documents(reached) if n.text not in (shown or "")]
        positions = [*range(end), *kept]

        def document_at(index: int) -> documents.Document:
            if index < len(notes):
                return notes[index]
            document = documents.entry_document(reached, positions[index - len(notes)])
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

    def would_take(self, path: Path, lines: list[bytes]) -> bool:
        """Whether the hits might change if a session with these lines were added."""
        entries = entries_in(path, self.ranking.hopeful_lines(lines, self.floor))
        texts = [text for entry in entries for text in documents.texts_of(entry)]
        shown = {passage.snippet: passage.score for passage in self.passages}
        return any(
            score > shown.get(self._passage_in(text, rarest)[1], 0)
            for text, score, rarest in self.ranking.rate(texts, self.floor)
        )

    def _find_passage(self, text: str, rarest: str) -> tuple[int, str]:
        start, end = best_match(text, self.ranking.phrase, rarest, self.ranking.terms)
        return start, snippet_at(text, start, end)


def _texts(branch: Branch, positions: Iterable[int]) -> list[bytes]:
    return list(map(folded, map(documents.searched_text, map(branch.recorded, positions))))


_TEXTS = PerEntry(lambda branch, at: [folded(documents.searched_text(branch.recorded(at)))])


def _checkpoint(branch: Branch) -> str:
    return branch.compaction.summary if branch.compaction else ""


class Hit(NamedTuple):
    id: str  # It has the page, as in `ab12cd34:2`, if the match is not on the first.
    kind: str
    snippet: str
    score: float
    page: int
    source: str = ""  # This is the file or the command that the text came from.
    seconds: float = 0  # This is when it was written, in Unix time. A note has 0.
    session: documents.OtherSession | None = None


def search(
    reach: Branch | documents.Reach,
    query: str,
    limit: int = HITS,
    *,
    everything: bool = False,
    page_tokens: int = documents.PAGE_TOKENS,
) -> list[Hit]:
    """The best matches among what is not in the context, or with `everything` in it as well.

    Where several entries match with the same words, such as two reads of a file or the copies in
    a fork, the best stands for them all.
    """
    passages = best_passages(documents.reach_of(reach), query, limit, everything)
    return [hit_of(passage, page_tokens) for passage in passages]


def best_passages(
    reach: documents.Reach, query: str, limit: int, everything: bool
) -> list[Passage]:
    scan = Scan(query, limit, reach.branch, everything=everything)
    for reached in reach.lineage():
        scan.add(reached)
    others = reach.others(scan.would_take)
    # With a common word the hits soon all have the top score, and nothing can change them.
    while scan.floor != TOP_SCORE and (other := next(others, None)):
        scan.add(other)
    return [each._replace(document=each.document.checked()) for each in scan.passages]


def hit_of(passage: Passage, page_tokens: int) -> Hit:
    document, score, offset, snippet = passage
    ends = accumulate(map(len, documents.pages(document.opened, page_tokens)))
    page = 1 + sum(end <= len(document.before) + offset for end in ends)
    paged_id = f"{document.id}:{page}" if page > 1 else document.id
    about = document.source_at(offset), document.seconds, document.session
    return Hit(paged_id, document.kind, snippet, round(score, 3), page, *about)
