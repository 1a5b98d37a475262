"""Finding the entries and notes that match a query, and the passage of each that shows why."""

import math
import re
from collections.abc import Iterator
from itertools import accumulate, islice
from typing import NamedTuple

from pith.compaction.notes.stored import all_notes
from pith.compaction.recall.documents import (
    Document,
    entry_document,
    note_document,
    searched_text,
    surroundings,
)
from pith.compaction.recall.opening import PAGE_TOKENS, pages
from pith.errors import SessionError
from pith.session.branch import Branch, Item
from pith.session.marks import is_own_shortening
from pith.session.per_entry import PerEntry
from pith.session.tokens import weight

HITS = 8

_MAX_WORDS, _MAX_PAIRS = 6, 16
_MAX_QUERY = 1000
_CANDIDATES_PER_HIT = 25  # This bounds the time when most matches are repeats.
_MATCHES_COMPARED = 200
# In characters. A line up to the longest is shown whole, and a shorter passage is continued.
_LONGEST_SIDE, _SHORTEST_SNIPPET = 320, 200
_SENTENCE_END = re.compile(r"[.!?](?=\s)|[。！？]")
# Scripts that put no space between words, or between a word and its ending.
_DENSE = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"


class Hit(NamedTuple):
    id: str  # With the page, as in `ab12cd34:2`, if the match is not on the first.
    kind: str
    snippet: str
    score: float
    page: int


def search(
    branch: Branch,
    query: str,
    limit: int = HITS,
    *,
    everything: bool = False,
    page_tokens: int = PAGE_TOKENS,
) -> list[Hit]:
    """The best matches among what has left the context, or with `everything` on the branch.

    Where several entries match with the same words, such as two reads of a file, the best stands
    for them all.
    """
    phrase = " ".join(query[:_MAX_QUERY].split()).strip("\"'`").strip()
    if not phrase:
        raise SessionError("recall needs a query with something to search for")
    notes, entries = _notes(branch, everything), _entries(branch, everything)
    texts = [*(_folded(note.text) for note in notes), *(entry.text for entry in entries)]
    terms = _terms(phrase)
    scores, rarest = _scores(texts, terms, phrase)
    best = sorted(scores, key=lambda index: (scores[index], index), reverse=True)
    hits: dict[str, Hit] = {}
    for index in best[: limit * _CANDIDATES_PER_HIT]:
        is_note = index < len(notes)
        document = notes[index] if is_note else entry_document(entries[index - len(notes)].item)
        match = _best_match(document.text, phrase, rarest[index], terms)
        snippet = _snippet(document.text, *match)
        if snippet not in hits:
            page = _page_at(branch, document, match[0], page_tokens)
            paged_id = f"{document.id}:{page}" if page > 1 else document.id
            hits[snippet] = Hit(paged_id, document.kind, snippet, round(scores[index], 3), page)
        if len(hits) == limit:
            break
    return list(hits.values())


class _Searchable(NamedTuple):
    item: Item
    text: bytes  # See `_folded`.


def _searchable_at(branch: Branch, position: int) -> Iterator[_Searchable]:
    if (message := branch.recorded(position)) is not None:
        item = Item(branch.entries[position].id, message)
        yield _Searchable(item, _folded(searched_text(message)))


_SEARCHABLE = PerEntry(_searchable_at)


def _folded(text: str) -> bytes:
    """With ASCII letters in lower case, which is several times faster than lowering all."""
    return text.encode("utf-8", "replace").lower()


def _entries(branch: Branch, everything: bool) -> list[_Searchable]:
    if everything:
        return _SEARCHABLE.before(branch, len(branch))
    shortened = {edit.target_id for edit in branch.edits if is_own_shortening(edit)}
    kept = [p for p in range(branch.start, len(branch)) if branch.entries[p].id in shortened]
    dropped = _SEARCHABLE.before(branch, branch.start)
    return dropped + [found for position in kept for found in _searchable_at(branch, position)]


def _notes(branch: Branch, everything: bool) -> list[Document]:
    checkpoint = branch.compaction.summary if branch.compaction and not everything else ""
    return [note_document(*pair) for pair in all_notes(branch) if pair[0].text not in checkpoint]


def _terms(phrase: str) -> list[str]:
    """The longest words of a query, and for dense scripts pairs of characters from all over it."""
    words, pairs = [], []
    for dense, word in re.findall(rf"([{_DENSE}]+)|([^\W{_DENSE}]+)", phrase.lower()):
        if word:
            words.append(word)
        else:
            pairs += [dense[i : i + 2] for i in range(max(len(dense) - 1, 1))]
    longest = sorted(dict.fromkeys(words), key=weight, reverse=True)[:_MAX_WORDS]
    spread = pairs[:: len(pairs) // _MAX_PAIRS + 1]
    return [*longest, *dict.fromkeys(spread)] or [phrase.lower()]


def _scores(
    texts: list[bytes], terms: list[str], phrase: str
) -> tuple[dict[int, float], dict[int, str]]:
    """The score of each text that matches at all, and the rarest term in it."""
    if not all(c.isascii() or c.lower() == c.upper() for c in phrase):
        texts = [text.decode().lower().encode() for text in texts]
    holders = {}
    for term in terms:
        needle = _folded(term)
        holders[term] = [index for index, text in enumerate(texts) if needle in text]
    scores: dict[int, float] = {}
    rarest: dict[int, str] = {}
    total = 0.0
    for term in sorted(terms, key=lambda term: len(holders[term])):
        rarity = math.log(1 + len(texts) / (1 + len(holders[term])))
        total += rarity
        for index in holders[term]:
            scores[index] = scores.get(index, 0) + rarity
            rarest.setdefault(index, term)
    # A match of the whole phrase, whatever its spacing, outranks any match of its words.
    whole = re.compile(rb"\s+".join(map(re.escape, _folded(phrase.lower()).split())))
    exact = re.compile(rb"(?<!\w)%b(?!\w)" % whole.pattern)
    for index, score in scores.items():
        text = texts[index]
        # A long text holds many words by chance.
        scores[index] = score / total / (1 + math.log1p(len(text) / 1000) / 8)
        if score == total and (match := whole.search(text)):
            scores[index] += 2 if exact.search(text, match.start()) else 1
    return scores, rarest


def _best_match(text: str, phrase: str, rarest: str, terms: list[str]) -> tuple[int, int]:
    """Where the whole phrase is, or else the rarest term with most of the others near it."""
    if match := re.search(r"\s+".join(map(re.escape, phrase.split())), text, re.IGNORECASE):
        return match.span()

    def terms_near(span: tuple[int, int]) -> int:
        near = text[max(span[0] - _SHORTEST_SNIPPET // 2, 0) : span[1] + _SHORTEST_SNIPPET // 2]
        return sum(term in near.lower() for term in terms)

    matches = islice(re.finditer(re.escape(rarest), text, re.IGNORECASE), _MATCHES_COMPARED)
    return max((match.span() for match in matches), key=terms_near, default=(0, 0))


def _snippet(text: str, start: int, end: int) -> str:
    """The line around a match, or the sentence in a long line, and what follows a short one."""
    before = text[max(start - _LONGEST_SIDE, 0) : start]
    if "\n" in before or start <= _LONGEST_SIDE:
        before = before.rpartition("\n")[2]
    else:
        *earlier, sentence = _SENTENCE_END.split(before)
        before = sentence if earlier else f"…{before[len(before) // 2 :]}"
    wanted = max(_SHORTEST_SNIPPET - len(before) - (end - start), 0)
    after = text[end : end + wanted + _LONGEST_SIDE]
    if (line_end := after.find("\n", wanted)) >= 0:
        after = after[:line_end]
    elif end + len(after) < len(text):
        stop = _SENTENCE_END.search(after, wanted)
        after = after[: stop.end()] if stop else f"{after}…"
    return " ".join(f"{before}{text[start:end]}{after}".split())


def _page_at(branch: Branch, document: Document, offset: int, page_tokens: int) -> int:
    before, after = surroundings(branch, document.id)
    ends = accumulate(map(len, pages(before + document.text + after, page_tokens)))
    return 1 + sum(end <= len(before) + offset for end in ends)
