"""Values that are worked out from each entry of a branch, and remembered as the branch grows."""

from bisect import bisect_left
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Generic, TypeVar
from weakref import WeakKeyDictionary

from pith.session.branch import Branch

T = TypeVar("T")


@dataclass
class _Known(Generic[T]):
    revision: tuple[int, int]
    end: int = 0
    positions: list[int] = field(default_factory=list)
    values: list[T] = field(default_factory=list)


class PerEntry(Generic[T]):
    """`derive` gives the values for one position, and may read only the entries up to it."""

    def __init__(self, derive: Callable[[Branch, int], Iterable[T]]) -> None:
        self._derive = derive
        self._known: WeakKeyDictionary[Branch, _Known[T]] = WeakKeyDictionary()

    def before(self, branch: Branch, end: int) -> list[T]:
        # Only an edit or a forgetting changes what an earlier entry holds.
        revision = len(branch.edits), len(branch.forgotten)
        known = self._known.get(branch)
        if known is None or known.revision != revision:
            known = self._known[branch] = _Known(revision)
        for position in range(known.end, end):
            for value in self._derive(branch, position):
                known.positions.append(position)
                known.values.append(value)
            known.end = position + 1
        return known.values[: bisect_left(known.positions, end)]
