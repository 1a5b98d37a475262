"""A recorded session played through the real lifecycle, under one policy.

Only the summaries are made up. A job's cut is the index of the first request that it keeps.
"""

from bisect import bisect_left
from typing import NamedTuple

from pith.analysis.tape import Bill, Meter, Tape, added
from pith.compaction.budgets import TYPICAL_SUMMARY_TOKENS, Budgets
from pith.compaction.jobs import Job, Summary
from pith.compaction.lifecycle import events
from pith.compaction.lifecycle.effects import StartJob
from pith.compaction.lifecycle.facts import CutRule, Plan, SavedCompaction
from pith.compaction.lifecycle.machine import step
from pith.compaction.lifecycle.states import Offered, Running, State
from pith.compaction.lifecycle.trigger import Action, decide
from pith.compaction.notes.question import expected_tokens
from pith.compaction.summarizer import Summarizer
from pith.policy.policy import Policy
from pith.policy.styles import STYLES

SUMMARY_SECONDS = 60


class Outcome(NamedTuple):
    bill: Bill
    compactions: int
    waited_seconds: float


class _PricedOrder(NamedTuple):
    dollars: float

    async def write(self, summarizer: Summarizer) -> str:
        raise NotImplementedError("a replay asks no model")


class Replay:
    """It is also the lifecycle's `Facts`, for the moment before the request at `_index`."""

    exiting = was_cancelled = False

    def __init__(
        self, tape: Tape, meter: Meter, policy: Policy, budgets: Budgets, summary_seconds: float
    ) -> None:
        self.policy, self.budgets = policy, budgets
        self.latest_compaction: SavedCompaction | None = None
        self._style = STYLES[policy.style]
        self.background = self._style.uses_model and bool(policy.background)
        self._tape, self._meter, self._summary_seconds = tape, meter, summary_seconds
        self._prompts = [request.prompt for request in tape.requests]
        self._state = State()
        self._bills: list[Bill] = []
        self._index = self._compactions = 0
        self._waited = self._ready_at = 0.0
        # Since the latest compaction: its first request, its cut, and the tokens that it removed.
        self._start = self._removed = 0
        self._covered: int | None = None

    def run(self) -> Outcome:
        budgets, end = self.budgets, len(self._prompts)
        # Below this line the trigger does nothing, so those requests are passed over.
        line = min(budgets.prepare if self.background else budgets.trigger, budgets.ceiling)
        while (index := bisect_left(self._prompts, line + self._removed, self._index + 1)) < end:
            self._index, seconds = index, self._tape.requests[index].seconds
            if self._ready_at <= seconds:
                self._finish_job()
            action = decide(self._state, self, pi_asks=self.tokens > budgets.pi_line)
            if action is Action.PREPARE:
                self._send(events.Prepare(self))
            elif action is Action.COMPACT:
                self._send(events.Demand(self, "threshold"))
                while self._state.waiting:
                    self._waited += min(self._ready_at - seconds, self._summary_seconds)
                    self._finish_job()
                self._save_offer()
        self._bills.append(self._meter.bill(self._start, end, self._removed))
        return Outcome(added(self._bills), self._compactions, self._waited)

    def _send(self, event: events.Event) -> None:
        self._state, effects = step(self._state, event)
        for effect in effects:
            # A job is paid for when it starts, whether or not it is ever used.
            if isinstance(effect, StartJob) and isinstance(effect.plan.order, _PricedOrder):
                self._bills.append(Bill(summaries=effect.plan.order.dollars))
                self._ready_at = self._tape.requests[self._index].seconds + self._summary_seconds

    def _finish_job(self) -> None:
        if isinstance(running := self._state.phase, Running):
            self._send(events.Finished(running.plan.job.id, ""))

    def _save_offer(self) -> None:
        if isinstance(offer := self._state.phase, Offered):
            self._bills.append(self._meter.bill(self._start, self._index, self._removed))
            self._removed = max(self._prompts[self._index] - self.tokens_after(offer.summary), 0)
            self._start, self._covered = self._index, _cut_of(offer.summary)
            self._compactions += 1
            self.latest_compaction = SavedCompaction(offer.summary.id, offer.summary.id)
            self._send(events.Observed(self))

    # The facts

    @property
    def tokens(self) -> int:
        return self._prompts[self._index] - self._removed

    @property
    def is_full(self) -> bool:
        return self.tokens >= self.budgets.ceiling

    @property
    def turns_since_compaction(self) -> int | None:
        return self._index - self._start if self._compactions else None

    def stored_summary(self) -> None:
        return None

    def holds(self, job: Job, policy: Policy) -> bool:
        return True

    def tail_tokens(self, job: Job) -> int:
        return self._prompts[self._index] - self._prompts[_cut_of(job)]

    def tokens_after(self, summary: Summary) -> int:
        size = TYPICAL_SUMMARY_TOKENS
        if self._style.is_checkpoint:
            size = round(self.budgets.summary * self._tape.density)
        return self._tape.overhead + size + self.tail_tokens(summary)

    def droppable_tokens(self, rule: CutRule, base: Summary | None) -> int:
        covered = _cut_of(base) if base else self._covered
        start = self._tape.overhead if covered is None else self._prompts[covered]
        return self._prompts[self._cut(rule, covered)] - start

    def plan(
        self, job_id: str, policy: Policy, rule: CutRule, base: Summary | None, instructions: str
    ) -> Plan | None:
        if (dropped := self.droppable_tokens(rule, base)) <= 0:
            return None
        covered = _cut_of(base) if base else self._covered
        cut = self._cut(rule, covered)
        job = Job(job_id, policy.style, str(cut), str(cut), basis="")
        order = _PricedOrder(self._price(covered, cut, dropped)) if self._style.uses_model else None
        return Plan(job, policy, order, self.tokens)

    def _cut(self, rule: CutRule, covered: int | None) -> int:
        """The tail that `cutting` aims at, in the provider's tokens."""
        tail, growth = self.budgets.tail, self.budgets.trigger - self.tokens
        if rule == "ahead" and growth > 0:
            keep = max(tail // 2, tail - growth)
        else:
            keep = round(tail * min(self._tape.density, 2))
        prompts, index = self._prompts, self._index
        return bisect_left(prompts, prompts[index] - keep, covered or 0, index)

    def _price(self, covered: int | None, cut: int, dropped: int) -> float:
        requests = self._tape.requests
        prices = requests[self._index].prices
        if self._style.request == "notes":  # A fork reads the last request from the cache.
            read = self._prompts[self._index - 1] - self._removed
            written = expected_tokens(dropped, self.budgets.summary)
            return (read * prices.cache_read + written * prices.output) / 1e6
        read = requests[cut].transcript
        if covered is not None:
            read += TYPICAL_SUMMARY_TOKENS - requests[covered].transcript
        return (read * prices.input + TYPICAL_SUMMARY_TOKENS * prices.output) / 1e6


def _cut_of(job: Job) -> int:
    return int(job.first_kept_entry_id)
