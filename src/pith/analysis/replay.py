"""A tape played through the real trigger, under one policy. Only the summaries are made up."""

from bisect import bisect_left
from typing import NamedTuple

from pith.analysis.tape import Bill, Meter, Tape, added
from pith.compaction.budgets import TYPICAL_SUMMARY_TOKENS, Budgets
from pith.compaction.notes.question import expected_tokens
from pith.compaction.trigger import Action, JobState, Moment, Trigger
from pith.policy.formats import CHECKPOINT_STYLES
from pith.policy.policy import Policy

SUMMARY_SECONDS = 60


class Outcome(NamedTuple):
    bill: Bill
    compactions: int
    waited_seconds: float


class _Job(NamedTuple):
    first_kept: int  # The request whose prompt it covers.
    ready_at: float


class Replay:
    def __init__(
        self, tape: Tape, meter: Meter, policy: Policy, budgets: Budgets, summary_seconds: float
    ) -> None:
        self._tape, self._meter, self._policy, self._budgets = tape, meter, policy, budgets
        self._prompts = [request.prompt for request in tape.requests]
        has_model = policy.style != "extractive"
        self._background = has_model and bool(policy.background)
        self._seconds = summary_seconds * has_model
        self._trigger = Trigger()
        self._job: _Job | None = None
        self._bills: list[Bill] = []
        self._waited = 0.0
        self._compactions = 0
        # Since the latest compaction: its first request, what it covered, and what it removed.
        self._start = self._removed = 0
        self._covered: int | None = None

    def run(self) -> Outcome:
        budgets, end = self._budgets, len(self._prompts)
        # Below this line the trigger does nothing, so those requests are passed over.
        line = min(budgets.prepare if self._background else budgets.trigger, budgets.ceiling)
        index = 0
        while (index := bisect_left(self._prompts, line + self._removed, index + 1)) < end:
            moment = self._moment(index)
            pi_asks = moment.tokens > budgets.pi_line
            action = (self._trigger.at_pi_threshold if pi_asks else self._trigger.at_boundary)(
                moment
            )
            if action is Action.PREPARE:
                self._job = self._summarize(index)
            elif action is Action.COMPACT:
                self._commit(index, self._job or self._summarize(index))
        self._bills.append(self._meter.bill(self._start, end, self._removed))
        return Outcome(added(self._bills), self._compactions, self._waited)

    def _moment(self, index: int) -> Moment:
        job, state = self._job, JobState.NONE
        if job and job.ready_at > self._tape.requests[index].seconds:
            state = JobState.RUNNING
        elif job:
            tail = self._prompts[index] - self._prompts[job.first_kept]
            state = JobState.OUTGROWN if tail > 2 * self._budgets.tail else JobState.READY
        covered = self._latest_covered()
        start = self._tape.overhead if covered is None else self._prompts[covered]
        return Moment(
            budgets=self._budgets,
            tokens=self._prompts[index] - self._removed,
            droppable=self._prompts[self._cut(index)] - start,
            job=state,
            background=self._background,
            turns_since_compaction=index - self._start if self._compactions else None,
            cooldown_turns=self._policy.cooldown_turns,
        )

    def _latest_covered(self) -> int | None:
        return self._job.first_kept if self._job else self._covered

    def _cut(self, index: int) -> int:
        """The tail that `cutting` aims at, in the provider's tokens."""
        tail = self._budgets.tail
        growth = self._budgets.trigger - (self._prompts[index] - self._removed)
        if self._background and growth > 0:
            keep = max(tail // 2, tail - growth)
        else:
            keep = round(tail * min(self._tape.density, 2))
        earliest = self._latest_covered() or 0
        return bisect_left(self._prompts, self._prompts[index] - keep, earliest, index)

    def _summarize(self, index: int) -> _Job:
        """A job is paid for when it starts, whether or not it is ever used."""
        requests, cut, covered = self._tape.requests, self._cut(index), self._latest_covered()
        prices = requests[index].prices
        if self._policy.style == "pith":  # A fork reads the last request from the cache.
            dropped = self._prompts[cut] - (0 if covered is None else self._prompts[covered])
            written = expected_tokens(dropped, self._budgets.summary)
            cost = (self._prompts[index - 1] - self._removed) * prices.cache_read
            self._bills.append(Bill(summaries=(cost + written * prices.output) / 1e6))
        elif self._policy.style != "extractive":
            read, written = requests[cut].transcript, TYPICAL_SUMMARY_TOKENS
            if covered is not None:
                read += written - requests[covered].transcript
            cost = read * prices.input + written * prices.output
            self._bills.append(Bill(summaries=cost / 1e6))
        return _Job(cut, requests[index].seconds + self._seconds)

    def _commit(self, index: int, job: _Job) -> None:
        self._bills.append(self._meter.bill(self._start, index, self._removed))
        left = job.ready_at - self._tape.requests[index].seconds
        self._waited += min(max(left, 0), self._seconds)
        summary = TYPICAL_SUMMARY_TOKENS
        if self._policy.style in CHECKPOINT_STYLES:
            summary = round(self._budgets.summary * self._tape.density)
        dropped = self._prompts[job.first_kept] - self._tape.overhead
        self._removed = max(dropped - summary, 0)
        self._start, self._covered, self._job = index, job.first_kept, None
        self._compactions += 1
