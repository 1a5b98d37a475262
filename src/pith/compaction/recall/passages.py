"""The passage of a text that shows why it matches a query."""

import re
from itertools import islice

_MATCHES_COMPARED = 200
# These count characters. A line up to the longest is shown whole, and a short one is continued.
_LONGEST_SIDE, _SHORTEST_SNIPPET = 320, 200
_SENTENCE_END = re.compile(r"[.!?](?=\s)|[。！？]")


def best_match(text: str, phrase: str, rarest: str, terms: list[str]) -> tuple[int, int]:
    """Where the whole phrase is, or else the rarest term with most of the others near it."""
    if match := re.search(r"\s+".join(map(re.escape, phrase.split())), text, re.IGNORECASE):
        return match.span()

    def terms_near(span: tuple[int, int]) -> int:
        near = text[max(span[0] - _SHORTEST_SNIPPET // 2, 0) : span[1] + _SHORTEST_SNIPPET // 2]
        return sum(map(near.lower().__contains__, terms))

    matches = islice(re.finditer(re.escape(rarest), text, re.IGNORECASE), _MATCHES_COMPARED)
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
