"""What counts from the very start of a session: the user's words, skills and files."""

from collections.abc import Sequence
from typing import TypeVar

from msgspec import Struct

from pith.compaction.ledger.facts import Facts
from pith.compaction.ledger.speech import Speech

V = TypeVar("V")


class Totals(Struct):
    """A fold over the positions before `end`. Each table is in order of last occurrence."""

    end: int = 0
    # Of a repeated message the last stands, as it may undo what was said in between.
    said: dict[str, Speech] = {}
    skills: dict[str, str] = {}
    changed: dict[str, Facts] = {}
    read: dict[str, Facts] = {}

    def advance(self, facts: Sequence[Facts], end: int) -> None:
        for fact in facts[self.end : max(end, 0)]:
            if fact.speech:
                _put_last(self.said, fact.speech.text, fact.speech)
            if fact.skill:
                _put_last(self.skills, *fact.skill)
            for path, changes in fact.touches:
                _put_last(self.changed if changes else self.read, path, fact)
            self.end += 1

    def at(self, facts: Sequence[Facts], end: int) -> "Totals":
        """The totals of the positions before `end`. These are left as they are."""
        tables = self.said.copy(), self.skills.copy(), self.changed.copy(), self.read.copy()
        totals = Totals(self.end, *tables) if self.end <= end else Totals()
        totals.advance(facts, end)
        return totals


def _put_last(table: dict[str, V], key: str, value: V) -> None:
    table.pop(key, None)
    table[key] = value
