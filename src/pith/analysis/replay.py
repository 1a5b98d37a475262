"""A recorded session played through the real lifecycle, under other settings.

This takes the host's place: it sends the events and keeps the bill. Only the summaries are made up.
"""

from bisect import bisect_right
from collections.abc import Callable, Collection
from typing import NamedTuple

from pith.analysis.billing import Bill, PricedSession, added
from pith.analysis.replayed_context import PricedWriter, ReplayedContext
from pith.compaction.cost import REREAD_TOKENS
from pith.compaction.lifecycle import events
from pith.compaction.lifecycle.cold_return import pays_to_commit, pays_to_prepare
from pith.compaction.lifecycle.effects import StartJob
from pith.compaction.lifecycle.machine import step
from pith.compaction.lifecycle.states import Offered, Running, State
from pith.compaction.lifecycle.trigger import Action, decide
from pith.policy.policy import Policy

SUMMARY_SECONDS = 60


class Assumptions(NamedTuple):
    summary_seconds: float = SUMMARY_SECONDS
    reread_tokens: int = REREAD_TOKENS  # What the agent reads again after each compaction.


class Outcome(NamedTuple):
    bill: Bill
    compactions: int
    waited_seconds: float


class Replay:
    """`policy_for` is given a model's key. `stretch` holds the indexes of the requests to play.

    The user asks for a compaction before each request whose index is in `manual`.
    """

    def __init__(
        self,
        session: PricedSession,
        policy_for: Callable[[str], Policy],
        assumptions: Assumptions,
        stretch: range | None = None,
        manual: Collection[int] = (),
    ) -> None:
        self._session, self._requests = session, session.recording.requests
        self._policy_for, self._assumptions, self._manual = policy_for, assumptions, manual
        self._stretch = stretch or range(len(self._requests))
        start = self._billed_up_to = self._stretch.start
        self._now = ReplayedContext(session, start, policy_for(self._requests[start].model))
        self._state = State()
        self._bills: list[Bill] = []
        self._compactions = 0
        self._clock = self._job_ends_at = self._waited = 0.0
        # Requests that find the cache warm, or cold, whatever the recording says.
        self._is_warm = {start: False}

    def run(self) -> Outcome:
        session, now, end = self._session, self._now, self._stretch.stop
        # Nothing can happen before any other request, unless it is near the trigger.
        stops = sorted({*session.model_changes, *session.long_pauses, *self._manual, end})
        while (index := min(stops[bisect_right(stops, now.index)], now.next_near_trigger())) < end:
            now.move_to(index)
            self._play_up_to_request()
        self._bill_up_to(end)
        return Outcome(added(self._bills), self._compactions, self._waited)

    def _play_up_to_request(self) -> None:
        now = self._now
        before, request = self._requests[now.index - 1], self._requests[now.index]
        self._advance_clock(before.sent_at if before.ends_run else request.sent_at)
        if now.index in self._manual:
            self._demand(events.Demand(now, "manual"))
        self._follow_trigger()
        is_cold = before.ends_run and self._pass_absence(before.cache_used_at, request.sent_at)
        self._advance_clock(request.sent_at)
        if has_new_model := request.model != before.model:
            self._is_warm[now.index] = False
            now.take_up_model(self._policy_for(request.model))
        is_cold_return = before.ends_run and (is_cold or has_new_model)
        if is_cold_return and now.saves_cost and pays_to_commit(self._state, now, now.costs):
            self._demand(events.Demand(now, "threshold", is_cold_return=True))
        if has_new_model:
            self._follow_trigger()

    def _follow_trigger(self) -> None:
        now = self._now
        action = decide(self._state, now, pi_asks=now.tokens > now.budgets.pi_line)
        if action is Action.PREPARE:
            self._send(events.Prepare(now))
        elif action is Action.COMPACT:
            self._demand(events.Demand(now, "threshold"))

    def _pass_absence(self, cache_used_at: float, back_at: float) -> bool:
        """Prepare a summary if that pays, and return whether the cache is sure to have expired."""
        now, lifetime = self._now, self._now.profile.lifetime
        expires_at = cache_used_at + lifetime.at_least
        if now.saves_cost and expires_at < back_at:
            self._advance_clock(expires_at)
            if pays_to_prepare(self._state, now, now.costs):
                self._send(events.Prepare(now, "due"))
                if now.costs.forks:  # A fork reads the cache, which renews it.
                    cache_used_at = expires_at
                    if back_at - cache_used_at < lifetime.at_least:
                        self._is_warm.setdefault(now.index, True)
        return back_at - cache_used_at >= lifetime.at_most

    def _demand(self, demand: events.Demand) -> None:
        self._send(demand)
        while self._state.waiting:
            # A recording's clock may have been set back, and no wait is longer than a summary.
            self._waited += min(self._job_ends_at - self._clock, self._assumptions.summary_seconds)
            self._advance_clock(self._job_ends_at)
        if isinstance(offer := self._state.phase, Offered):
            now = self._now
            self._bill_up_to(now.index)
            now.compact(offer.summary, self._assumptions.reread_tokens)
            self._is_warm[now.index] = False
            self._compactions += 1
            self._send(events.Observed(now))

    def _advance_clock(self, seconds: float) -> None:
        self._clock = seconds
        if isinstance(running := self._state.phase, Running) and self._job_ends_at <= seconds:
            self._send(events.Finished(running.plan.job.id, ""))

    def _send(self, event: events.Event) -> None:
        self._state, effects = step(self._state, event)
        for effect in effects:
            # A job is paid for when it starts, whether or not it is ever used.
            if isinstance(effect, StartJob) and isinstance(effect.plan.writer, PricedWriter):
                self._bills.append(Bill(summaries=effect.plan.writer.dollars))
                self._job_ends_at = self._clock + self._assumptions.summary_seconds

    def _bill_up_to(self, end: int) -> None:
        session, removed = self._session, self._now.removed
        self._bills.append(session.bill(self._billed_up_to, end, removed))
        for index, is_warm in self._is_warm.items():
            if index < end:
                self._bills.append(session.correction(index, removed, is_warm=is_warm))
        self._billed_up_to, self._is_warm = end, {}
