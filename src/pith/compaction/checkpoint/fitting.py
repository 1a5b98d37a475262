"""Fitting a list of texts into a size: the longest lose their middles, then the oldest leave."""

from bisect import bisect_right
from collections.abc import Callable, Iterable

from pith.session.tokens import weight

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
        left = room
        return any((left := left - weight(passage(limit)) - 1) < 0 for passage in taken)

    limits = [longest]
    if is_too_large(longest):
        while (lower := int(limits[0] / _STEP)) > shortest:
            limits.insert(0, lower)
        limits = limits[: bisect_right(limits, False, key=is_too_large)]
    return [passage(limits[-1]) for passage in taken] if limits else texts


def total_weight(lines: Iterable[str]) -> int:
    return sum(weight(line) + 1 for line in lines)
