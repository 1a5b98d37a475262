"""The lifecycle's `Facts`, answered from the sizes of recorded requests.

A job's cut is the index of the first request that it keeps.
"""

from bisect import bisect_left
from typing import NamedTuple

from pith.analysis.billing import PricedSession
from pith.compaction.budgets import TYPICAL_SUMMARY_TOKENS
from pith.compaction.jobs import Job, Summary
from pith.compaction.lifecycle.facts import CutRule, Plan, SavedCompaction
from pith.compaction.summarizer import Summarizer
from pith.policy.policy import Policy
from pith.policy.styles import STYLES


class PricedWriter(NamedTuple):
    """It stands in for a job's work, of which a replay needs only the price."""

    dollars: float

    async def write(self, summarizer: Summarizer) -> str:
        raise NotImplementedError("a replay asks no model")


class ReplayedContext:
    """The context just before the request at `index`."""

    exiting = was_cancelled = False

    def __init__(self, session: PricedSession, start: int, policy: Policy) -> None:
        self._session, self._prompts = session, session.prompts
        self._overhead = session.recording.overhead
        self.index = start
        self.removed = session.recording.requests[start].removed
        self.latest_compaction: SavedCompaction | None = None
        self._compacted_at: int | None = None
        # The first request that no summary covers, and the uncompacted size of all before it.
        self._first_kept, self._covered_tokens = start, self._overhead + self.removed
        self.take_up_model(policy)

    def take_up_model(self, policy: Policy) -> None:
        """From here on, the model is that of the present request, under this policy."""
        self.policy, self.profile = policy, self._session.profile_at(self.index)
        self.costs = self.profile.cost_model(policy, self._overhead)
        self.background = self.costs.style.uses_model and bool(policy.background)
        self.saves_cost = policy.save_cost and self.profile.prices.is_known
        # A context that does not grow has the earliest lines, so nothing happens below these.
        earliest = self.costs.early_budgets(0) if self.saves_cost else self.costs.budgets
        first_line = earliest.prepare if self.background else earliest.trigger
        self._quiet_below = min(first_line, earliest.ceiling)
        self.move_to(self.index)

    def next_near_trigger(self) -> int:
        """The index of the next request that is large enough for the trigger to act."""
        return bisect_left(self._prompts, self._quiet_below + self.removed, self.index + 1)

    def move_to(self, index: int) -> None:
        self.index, self.budgets = index, self.costs.budgets
        if self.saves_cost:
            added = self._prompts[index] - self._covered_tokens
            turns = index - self._first_kept
            self.budgets = self.costs.early_budgets(max(added, 0) / max(turns, 1))

    def compact(self, summary: Summary, reread_tokens: int) -> None:
        """The agent then reads `reread_tokens` again, but at most half of what the cut freed."""
        freed = max(self.tokens - self.tokens_after(summary), 0)
        self.removed += freed - min(reread_tokens, freed // 2)
        self._first_kept = _cut_of(summary)
        self._covered_tokens = self._prompts[self._first_kept]
        self._compacted_at = self.index
        self.latest_compaction = SavedCompaction(summary.id, summary.id)

    # The facts

    @property
    def tokens(self) -> int:
        return self._prompts[self.index] - self.removed

    @property
    def is_full(self) -> bool:
        return self.tokens >= self.budgets.ceiling

    @property
    def turns_since_compaction(self) -> int | None:
        return None if self._compacted_at is None else self.index - self._compacted_at

    def stored_summary(self) -> None:
        return None

    def holds(self, job: Job, policy: Policy) -> bool:
        return True

    def tail_tokens(self, job: Job) -> int:
        return self._prompts[self.index] - self._prompts[_cut_of(job)]

    def tokens_after(self, summary: Summary) -> int:
        size = TYPICAL_SUMMARY_TOKENS
        if STYLES[summary.style].is_checkpoint:
            size = round(self.budgets.summary * self._session.recording.density)
        return self._overhead + size + self.tail_tokens(summary)

    def droppable_tokens(self, rule: CutRule, base: Summary | None) -> int:
        covered = self._prompts[_cut_of(base)] if base else self._covered_tokens
        return self._prompts[self._cut(rule, base)] - covered

    def plan(
        self, job_id: str, policy: Policy, rule: CutRule, base: Summary | None, instructions: str
    ) -> Plan | None:
        if (dropped := self.droppable_tokens(rule, base)) <= 0:
            return None
        cut = str(self._cut(rule, base))
        writer = PricedWriter(self.costs.summary(self.tokens, dropped))
        job = Job(job_id, policy.style, cut, cut, basis="")
        return Plan(job, policy, writer if self.costs.style.uses_model else None, self.tokens)

    def _cut(self, rule: CutRule, base: Summary | None) -> int:
        """The cut that keeps the tail which `cutting` aims at, in the provider's tokens."""
        tail, growth = self.budgets.tail, self.budgets.trigger - self.tokens
        if rule == "ahead" and growth > 0:
            keep = max(tail // 2, tail - growth)
        elif rule == "ahead" and self.budgets.cause == "cost":
            keep = tail // 2
        else:
            keep = round(tail * min(self._session.recording.density, 2))
        earliest = _cut_of(base) if base else self._first_kept
        return bisect_left(self._prompts, self._prompts[self.index] - keep, earliest, self.index)


def _cut_of(job: Job) -> int:
    return int(job.first_kept_entry_id)
