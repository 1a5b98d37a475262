"""How texts rank for a query, and which passage of a text shows why."""

import json
import math
import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from functools import cache, lru_cache
from heapq import nlargest
from itertools import islice
from operator import itemgetter
from typing import Generic, NamedTuple, TypeVar

from pith.errors import SessionError
from pith.recall import documents
from pith.session.tokens import weight

T = TypeVar("T")

_MAX_WORDS, _MAX_PAIRS = 6, 16
_MAX_QUERY = 1000
# These scripts put no space between words, or between a word and its ending.
_DENSE = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
_ESCAPED_LETTER = re.compile(rb"\\u(?!00[0-7])")
_MARKS = "\u0300-\u036f"  # Each puts an accent on the letter before it.
_ACCENTED = re.compile("[\u00c0-\u01ff\u0218-\u021b\u1e00-\u1eff]")
_ACCENT_STARTS = b"\xc3\xc4\xc5\xc6\xc7\xc8\xcc\xcd\xe1"  # UTF-8 begins all of those so.
_ACCENTED_BYTES = re.compile(rb"[%b][\x80-\xbf]{1,2}" % _ACCENT_STARTS)
_STROKED = str.maketrans("øłđħı", "oldhi")
# The words alone score at most 1, so a match of the whole phrase outranks any match of its words.
_PHRASE_BONUS, _EXACT_BONUS = 1, 2
TOP_SCORE = 1 + _EXACT_BONUS
_SHORT_BYTES = 500  # A longer text scores less, since it holds many words by chance.


def folded(text: str) -> bytes:
    """Only Latin letters are put in lower case, which is several times faster than lowering all."""
    encoded = text.encode("utf-8", "replace").lower()
    return encoded if len(encoded) == len(text) else _unaccented(encoded)


def _unaccented(text: bytes) -> bytes:
    if text.isascii() or not any(map(text.__contains__, _ACCENT_STARTS)):
        return text
    return _ACCENTED_BYTES.sub(lambda match: _plain_bytes(match[0]), text)


@lru_cache(maxsize=4096)
def _plain_bytes(letter: bytes) -> bytes:
    text = letter.decode(errors="replace")
    return b"" if unicodedata.combining(text[0]) else _ACCENTED.sub(_plain, text).encode()


def _plain(letter: re.Match[str]) -> str:
    return unicodedata.normalize("NFD", letter[0])[0].lower().translate(_STROKED)


class Ranked(NamedTuple, Generic[T]):
    value: T
    score: float
    rarest: str  # This is the rarest of the query's terms that the text holds.


class _Match(NamedTuple):
    held: int  # It has a bit for each term that the text holds.
    length_penalty: float
    bonus: int


class Ranking:
    """It takes texts in batches, and keeps the best `size` by the rarities known so far.

    Of texts that are equal or score the same, the earliest batch's last one wins.
    """

    def __init__(self, query: str, size: int) -> None:
        self._may_be_escaped = not query.isascii()
        query = folded(query[:_MAX_QUERY].lower()).decode()
        self.phrase = " ".join(query.split()).strip("\"'`").strip()
        if not self.phrase:
            raise SessionError("recall needs a query with something to search for")
        self.terms = _terms(self.phrase)
        self._all_terms = 2 ** len(self.terms) - 1
        self._size = size
        cased = (c for c in self.phrase if not c.isascii() and c.lower() != c.upper())
        self._capital_starts = {letter.upper().encode()[0] for letter in cased}
        first, *rest = map(re.escape, self.phrase.encode().split())
        following = b"".join(rb"\s+" + word for word in rest)
        self._whole = re.compile(first + following)
        # A pattern that starts with a literal is found many times faster, so it looks behind later.
        self._exact = re.compile(rb"%b(?<!\w%b)%b(?!\w)" % (first, first, following))
        self._texts = 0
        self._holders = [0] * len(self.terms)
        self._share = cache(self._share_of)
        self._best: dict[bytes, tuple[_Match, documents.Document]] = {}

    def add(self, texts: Sequence[bytes], document_at: Callable[[int], documents.Document]) -> None:
        """The texts are `folded`. `document_at` is asked only for the few that are kept."""
        texts = self._lowered(texts)
        held_by, holders = self._held_by(texts)
        self._texts += len(texts)
        self._holders = [known + new for known, new in zip(self._holders, holders, strict=True)]
        self._share.cache_clear()
        scored = [(self._score(match), text, match, -1) for text, (match, _) in self._best.items()]
        floor = self.floor
        scored += [(self._score(m), texts[i], m, i) for i, m in self._above(texts, held_by, floor)]
        self._best = {
            text: self._best[text] if index < 0 else (match, document_at(index))
            for _, text, match, index in nlargest(self._size, scored, key=itemgetter(0))
        }

    @property
    def floor(self) -> float:
        """A text must score more than this to be kept."""
        scores = [self._score(match) for match, _ in self._best.values()]
        return min(scores) if len(scores) == self._size else 0

    def best(self) -> Iterator[Ranked[documents.Document]]:
        return (self._ranked(value, match) for match, value in self._best.values())

    def rate(self, texts: Sequence[str], floor: float) -> Iterator[Ranked[str]]:
        """The texts that are new and score above `floor`. The ranking stays as it is."""
        lowered = self._lowered(list(map(folded, texts)))
        above = self._above(lowered, self._held_by(lowered)[0], floor)
        return (self._ranked(texts[index], match) for index, match in above)

    def hopeful_lines(self, lines: list[bytes], floor: float) -> list[bytes]:
        """The lines of JSON that hold enough terms for a text in them to score above `floor`.

        The rarest term goes first, since most lines are out as soon as they lack it.
        """
        lowered = self._lowered([_unaccented(line.lower()) for line in lines])
        groups = {self._all_terms: list(range(len(lines)))}  # The key has the terms still possible.
        for bit in self._by_rarity():
            needle = folded(json.dumps(self.terms[bit], ensure_ascii=False)[1:-1])
            for held, group in list(groups.items()):
                having = [index for index in group if needle in lowered[index]]
                groups[held], without = having, held & ~(1 << bit)
                if len(having) < len(group) and self._ceiling(without) > floor:
                    groups[without] = list(set(group) - set(having)) if having else group
        hopeful = {index for group in groups.values() for index in group}
        if self._may_be_escaped:  # Pi writes other letters as they are, but JSON need not.
            hopeful.update(i for i, line in enumerate(lines) if _ESCAPED_LETTER.search(line))
        return [lines[index] for index in hopeful]

    def _lowered(self, texts: Sequence[bytes]) -> Sequence[bytes]:
        """Lowering all letters is slow, so it is for texts that may have the query's capitals."""
        for byte in self._capital_starts:
            texts = [t.decode(errors="replace").lower().encode() if byte in t else t for t in texts]
        return texts

    def _held_by(self, texts: Sequence[bytes]) -> tuple[list[int], list[int]]:
        """Which terms each text holds, and how many texts hold each term."""
        held_by, counts = [0] * len(texts), []
        for bit, needle in enumerate(map(folded, self.terms)):
            holders = [index for index, text in enumerate(texts) if needle in text]
            counts.append(len(holders))
            for index in holders:
                held_by[index] |= 1 << bit
        return held_by, counts

    def _above(
        self, texts: Sequence[bytes], held_by: list[int], floor: float
    ) -> Iterator[tuple[int, _Match]]:
        hopeful = {held for held in set(held_by) if self._ceiling(held) > floor}
        seen = set(self._best)
        for index in reversed([index for index, held in enumerate(held_by) if held in hopeful]):
            text, held = texts[index], held_by[index]
            penalty = 1 + math.log(max(len(text) / _SHORT_BYTES, 1)) / 8
            score, has_all = self._share(held) / penalty, held == self._all_terms
            if score + _EXACT_BONUS * has_all > floor and text not in seen:
                seen.add(text)
                bonus = self._bonus(text) if has_all else 0
                if score + bonus > floor:
                    yield index, _Match(held, penalty, bonus)

    def _share_of(self, held: int) -> float:
        """How much of the query these terms are, with the rare ones counting for more."""
        rarities = [math.log(1 + (self._texts or 1) / (1 + count)) for count in self._holders]
        return sum(r for bit, r in enumerate(rarities) if held >> bit & 1) / sum(rarities)

    def _ceiling(self, held: int) -> float:
        return TOP_SCORE if held == self._all_terms else self._share(held)

    def _bonus(self, text: bytes) -> int:
        if not (match := self._whole.search(text)):
            return 0
        return _EXACT_BONUS if self._exact.search(text, match.start()) else _PHRASE_BONUS

    def _score(self, match: _Match) -> float:
        return self._share(match.held) / match.length_penalty + match.bonus

    def _by_rarity(self) -> list[int]:
        return sorted(range(len(self.terms)), key=self._holders.__getitem__)

    def _ranked(self, value: T, match: _Match) -> Ranked[T]:
        rarest = next(self.terms[bit] for bit in self._by_rarity() if match.held >> bit & 1)
        return Ranked(value, self._score(match), rarest)


def _terms(phrase: str) -> list[str]:
    """The longest words of a query, and for dense scripts pairs of characters from all over it."""
    words, pairs = [], []
    for dense, word in re.findall(rf"([{_DENSE}]+)|([^\W{_DENSE}]+)", phrase):
        if word:
            words.append(word)
        else:
            pairs += [dense[i : i + 2] for i in range(max(len(dense) - 1, 1))]
    longest = sorted(dict.fromkeys(words), key=weight, reverse=True)[:_MAX_WORDS]
    spread = pairs[:: len(pairs) // _MAX_PAIRS + 1]
    return [*longest, *dict.fromkeys(spread)] or [phrase]


# The passage of a text that shows why it matches a query.

_MATCHES_COMPARED = 200
# These count characters. A line up to the longest is shown whole, and a short one is continued.
_LONGEST_SIDE, _SHORTEST_SNIPPET = 320, 200
_SENTENCE_END = re.compile(r"[.!?](?=\s)|[。！？]")


def best_match(text: str, phrase: str, rarest: str, terms: list[str]) -> tuple[int, int]:
    """Where the whole phrase is, or else the rarest term with most of the others near it."""
    text = text if text.isascii() else _ACCENTED.sub(_plain, text)  # No offset changes.
    between = "" if text.isascii() or not re.search(f"[{_MARKS}]", text) else f"[{_MARKS}]*"

    def pattern(word: str) -> str:
        return between.join(map(re.escape, word))

    if match := re.search(r"\s+".join(map(pattern, phrase.split())), text, re.IGNORECASE):
        return match.span()

    def terms_near(span: tuple[int, int]) -> int:
        near = text[max(span[0] - _SHORTEST_SNIPPET // 2, 0) : span[1] + _SHORTEST_SNIPPET // 2]
        return sum(map(near.lower().__contains__, terms))

    matches = islice(re.finditer(pattern(rarest), text, re.IGNORECASE), _MATCHES_COMPARED)
    return max((match.span() for match in matches), key=terms_near, default=(0, 0))


def snippet_at(text: str, start: int, end: int) -> str:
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
