"""Shortening, quoting and fitting session text. Sizes are weights, as in `pith.session.tokens`."""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterable
from functools import cache, lru_cache

from pith.masking import mask
from pith.session.tokens import head, tail, weight

GAP = " […] "

# Masking sees this far past a cut, so that it knows a credential which the cut would split.
_MASK_MARGIN = 8000
_TERMINAL_CODES = re.compile(r"\x1b(?:\[[0-9;?]*[A-Za-z])?")
_SHORT = 2000

# A checkpoint is planned when its job starts, so this spares the commit most of the masking.
mask_short = lru_cache(maxsize=4096)(mask)


def excerpt(text: str, length: int) -> str:
    """Text made safe to show: masked, without colours, and at least `length` at each end."""
    reach = length + _MASK_MARGIN
    if len(text) <= 2 * reach:
        plain = _TERMINAL_CODES.sub("", text) if "\x1b" in text else text
        return mask_short(plain) if len(plain) <= _SHORT else mask(plain)
    start, end = excerpt(text[:reach], length), excerpt(text[-reach:], length)
    return f"{start[:length]}\n{GAP}\n{end[-length:]}"


def lazy_excerpt(text: str, length: int) -> Callable[[], str]:
    """An `excerpt` that is made at its first use, for a text that is then tried at many sizes."""
    return cache(lambda: excerpt(text, length))


def shortened(text: str, limit: int, start_share: float = 0.5) -> str:
    """`text` masked and within `limit`, less its middle."""
    return two_ends(excerpt(text, limit), limit, start_share)


def ending(text: str, limit: int) -> str:
    """The end of `text` within `limit`, from the start of a line or a word."""
    text = text.strip()
    if weight(text) <= limit:
        return text
    return "…" + _to_boundary(tail(text, limit - weight("…"))[::-1])[::-1]


def one_line(text: str, limit: int) -> str:
    """The start of `text` with no line break, so that it can never pass as a heading."""
    line = " ".join(text[: 8 * limit].split())
    return line if weight(line) <= limit else f"{head(line, limit - weight('…'))}…"


def two_ends(text: str, limit: int, start_share: float = 0.5) -> str:
    """`text` within `limit`, less its middle. It is cut between lines or words where it can be."""
    if weight(text) <= limit:
        return text
    room = limit - weight(GAP)
    if room <= 0:
        return ""
    start = _to_boundary(head(text, int(room * start_share)))
    end = _to_boundary(tail(text, room - weight(start))[::-1])[::-1]
    return f"{start}{GAP}{end}"


def _to_boundary(text: str) -> str:
    for separator in "\n ":
        if (index := text.rfind(separator, len(text) * 3 // 4)) >= 0:
            return text[:index]
    return text


def quoted(text: str) -> str:
    """Each line marked as someone else's, whatever kind of line break starts it."""
    return "\n".join([f"> {line}" for line in text.splitlines() if line.strip()])


def fenced(text: str) -> str:
    """`text` unchanged, in a fence that nothing in it can close."""
    longest = max(map(len, re.findall("```+", text)), default=2)
    fence = "`" * (longest + 1)
    return f"{fence}\n{text}\n{fence}"


def labelled(label: str, text: str) -> str:
    """`text` unchanged after a label: on its line, or in a fence if it has several lines."""
    if not text:
        return label
    return f"{label} {text}" if text.splitlines() == [text] else f"{label}\n{fenced(text)}"


def defused(summary: str) -> str:
    """Pi wraps a summary in `<summary>` tags, which nothing in it may close."""
    return re.sub(r"(?i)<(\s{0,8})/(?=\s{0,8}summary)", r"<\1\\", summary)


# Fitting a list of texts into a size: the longest lose their middles, then the oldest leave.

Passage = Callable[[int], str]
"""From a limit on the weight of its own text to what the checkpoint shows of it."""

_STEP = 1.15  # Between two limits that are tried.


def fit(newest_first: Iterable[Passage], room: int, shortest: int, longest: int) -> list[str]:
    """The newest passages within `room`, newest first, all under the same limit.

    None is shown while a later one is hidden, since the later one may revoke it.
    """
    taken: list[Passage] = []
    texts: list[str] = []
    left = room
    for passage in newest_first:
        text = passage(shortest)
        if (left := left - weight(text) - 1) < 0:
            return texts
        taken.append(passage)
        texts.append(text)

    def is_too_large(limit: int) -> bool:
        return spare_room(taken, room, limit) < 0

    limits = [longest]
    if is_too_large(longest):
        while (lower := int(limits[0] / _STEP)) > max(shortest, 0):
            limits.insert(0, lower)
        limits = limits[: bisect_right(limits, False, key=is_too_large)]
    return [passage(limits[-1]) for passage in taken] if limits else texts


def spare_room(passages: Iterable[Passage], room: int, limit: int) -> int:
    """What these leave of `room`. It is negative as soon as one does not fit."""
    for passage in passages:
        if (room := room - weight(passage(limit)) - 1) < 0:
            break
    return room


def total_weight(lines: Iterable[str]) -> int:
    return sum(weight(line) + 1 for line in lines)
