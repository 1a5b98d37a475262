"""The facts of a branch, kept in step with it as it grows, moves and is edited."""

from pith.compaction.ledger.calls import call_of, is_reply
from pith.compaction.ledger.facts import Facts
from pith.compaction.ledger.page import REACH_ENTRIES, compose
from pith.compaction.ledger.totals import Totals
from pith.session.branch import Branch
from pith.session.entries import ContextEdit, Entry, MessageEntry
from pith.session.messages import ToolResult

_SLICE_CHARACTERS = 40_000


class Ledger:
    """One serves a session for as long as it is open, whichever branch it is handed."""

    def __init__(self) -> None:
        # `_facts[p]` is of `_entries[p]` under `_edits`.
        self._entries: list[Entry] = []
        self._facts: list[Facts] = []
        self._edits: list[ContextEdit] = []
        # It stays behind any likely cut, so that a checkpoint has only a short way left to fold.
        self._totals = Totals()

    def warm(self, branch: Branch, budget_entries: int = 50) -> bool:
        """Read some entries ahead of need, fewer if they are large. True if more remain."""
        self._follow(branch)
        characters = 0
        for _ in range(min(budget_entries, len(branch) - len(self._facts))):
            fact = self._extend(branch)
            if fact.speech:
                fact.speech.prepare()
                characters += fact.speech.weight
            if fact.position >= len(branch) - 2 * REACH_ENTRIES:
                characters += fact.reading.characters
            if characters > _SLICE_CHARACTERS:
                break
        self._totals.advance(self._facts, len(self._facts) - REACH_ENTRIES)
        return len(self._facts) < len(branch)

    def checkpoint(
        self,
        branch: Branch,
        first_kept: int,
        *,
        cap_tokens: int,
        narrative: str | None = None,
        narrative_end: int = 0,
        recall: bool = False,
    ) -> str:
        """What stands in for every entry before `first_kept`, within `cap_tokens`.

        `narrative` is a model's account of the positions before `narrative_end`. `recall` says
        that the agent has the recall tool.
        """
        self._follow(branch)
        while len(self._facts) < len(branch):
            self._extend(branch)
        # What Pith shortened is whole in the facts but not in the context.
        edited = {edit.target_id for edit in branch.edits}
        kept = [f for f in self._facts[first_kept:] if f.speech or f.id not in edited]
        return compose(
            self._totals.at(self._facts, first_kept),
            self._facts[max(first_kept - REACH_ENTRIES, 0) : first_kept],
            kept,
            cap_tokens=cap_tokens,
            narrative=narrative or "",
            narrative_end=narrative_end,
            recall=recall,
        )

    def _extend(self, branch: Branch) -> Facts:
        position = len(self._facts)
        self._entries.append(branch.entries[position])
        self._facts.append(_facts_at(branch, position))
        return self._facts[-1]

    def _follow(self, branch: Branch) -> None:
        """Forget what is not true of `branch`. In a tree, a shared entry has a shared past."""
        shared = min(len(self._entries), len(branch))
        while shared and self._entries[shared - 1] != branch.entries[shared - 1]:
            shared -= 1
        del self._entries[shared:], self._facts[shared:]
        self._unfold(shared)

        same = min(len(self._edits), len(branch.edits))
        while same and self._edits[same - 1] != branch.edits[same - 1]:
            same -= 1
        for edit in self._edits[same:] + branch.edits[same:]:
            self._refresh(branch, branch.positions.get(edit.target_id, shared))
        self._edits[same:] = branch.edits[same:]

    def _refresh(self, branch: Branch, edited: int) -> None:
        """Read an entry again, and the results that hold its calls."""
        self._unfold(edited)
        for position in range(edited, len(self._facts)):
            if position > edited and is_reply(branch.entries[position]):
                return
            self._facts[position] = _facts_at(branch, position)

    def _unfold(self, position: int) -> None:
        if position < self._totals.end:
            self._totals = Totals()


def _facts_at(branch: Branch, position: int) -> Facts:
    entry = branch.entries[position]
    items = branch.history(position, position + 1)
    message = items[0].message if items else None
    call = call_of(branch, position)
    match message, entry:
        case None, MessageEntry(message=ToolResult(is_error=failed)) if call:
            # An edit removed the result, but the call was made.
            message = ToolResult(tool_name=call.name, is_error=failed)
    return Facts(entry.id, position, message, call, branch.cwd)
