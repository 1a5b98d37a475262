"""A recorded session played through the real control loop, under other settings.

This takes Pi's place: it sends Pi's events and keeps the bill. Only the summaries are made up.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from typing import NamedTuple

from pith.analysis.bill import Bill, PricedSession, added
from pith.budgets import CutRule, tail_ahead
from pith.loop import effects, events
from pith.loop.control import step, watched
from pith.loop.cost import REREAD_TOKENS, CacheUse
from pith.loop.snapshot import AwaitedNotes, Mark, Plan, SavedCompaction, Snapshot
from pith.loop.state import Offered, State
from pith.loop.trigger import quiet_tokens
from pith.policy.policy import STYLES, Policy
from pith.summarize.jobs import CutIds, Job, Summary


class Assumptions(NamedTuple):
    summary_seconds: float = 60
    reread_tokens: int = REREAD_TOKENS  # The agent reads so many again after each compaction.


class Outcome(NamedTuple):
    bill: Bill
    compactions: int
    waited_seconds: float


class Replay:
    """`policies` has one for each model. `stretch` holds the indexes of the requests to play.

    The user asks for a compaction before each request whose index is in `manual`.
    """

    def __init__(
        self,
        session: PricedSession,
        policies: Mapping[str, Policy],
        assumptions: Assumptions,
        stretch: range | None = None,
        manual: Collection[int] = (),
    ) -> None:
        self._session, self._requests = session, session.recording.requests
        self._policies, self._assumptions, self._manual = policies, assumptions, manual
        self._stretch = stretch or range(len(self._requests))
        start = self._billed_up_to = self._stretch.start
        self._context = _Context(session, start, policies[self._requests[start].model])
        self._state = State()
        self._snapshot: Snapshot | None = None  # It serves until the context changes.
        self._bills: list[Bill] = []
        self._compactions = 0
        self._clock = self._job_ends_at = self._waited = 0.0
        # These requests find so many tokens in the cache, whatever the recording says.
        self._cached = {start: 0}

    def run(self) -> Outcome:
        session, context, end = self._session, self._context, self._stretch.stop
        # Nothing can happen before any other request, unless it is near the trigger.
        stops = sorted({*session.model_changes, *session.long_pauses, *self._manual, end})
        while True:
            index = min(stops[bisect_right(stops, context.index)], context.next_near_trigger())
            if index >= end:
                break
            context.index = index
            self._play_up_to_request()
        self._bill_up_to(end)
        if end in self._manual:  # No request has followed it yet, but its summary is paid for.
            context.index, self._snapshot = end - 1, None
            self._send(events.PiAsks("manual"))
        return Outcome(added(self._bills), self._compactions, self._waited)

    def _play_up_to_request(self) -> None:
        context = self._context
        before, request = self._requests[context.index - 1], self._requests[context.index]
        self._use_cache(before.cache_used_at)
        self._advance_clock(before.sent_at if before.ends_run else request.sent_at)
        self._send(events.LastMessage("answer" if before.ends_run else "results"))
        self._send_if_watched("turn_end", events.TurnEnded())
        if self._look().pi_will_ask:
            self._send(events.PiAsks("threshold"))
        if context.index in self._manual:
            self._send(events.PiAsks("manual"))
        if before.ends_run:
            self._send(events.RunEnded())
            self._pass_absence(request.sent_at)
        if request.model != before.model:
            self._cached[context.index] = 0
            context.take_up_model(self._policies[request.model])
            context.cache, self._snapshot = CacheUse(before.sent_at, is_other_model=True), None
            self._send(events.Changed())
        if before.ends_run:
            self._send(events.Incoming())
        self._send_if_watched("context", events.BeforeRequest())

    def _pass_absence(self, back_at: float) -> None:
        timer_at, context = self._state.timer_at, self._context
        if timer_at is not None and timer_at < back_at:
            self._advance_clock(timer_at)
            self._send(events.TimerFired())
            if (running := self._state.running) and running.plan.may_fork:
                self._use_cache(timer_at)  # A fork reads the cache, which renews it.
                if context.cache.is_request_warm(context.setup.lifetime, back_at):
                    warm = self._session.prompts[context.index - 1] - context.removed
                    self._cached.setdefault(context.index, warm)
        self._advance_clock(back_at)

    def _use_cache(self, at: float) -> None:
        self._context.cache, self._snapshot = CacheUse(at, at), None

    def _advance_clock(self, at: float) -> None:
        self._clock = at
        if (running := self._state.running) and self._job_ends_at <= at:
            self._send(events.Finished(running.plan.job.id, ""))

    def _look(self) -> Snapshot:
        self._snapshot = self._snapshot or self._context.snapshot(self._state.jobs)
        return self._snapshot

    def _send_if_watched(self, name: str, event: events.Event) -> None:
        if name in watched(self._state, self._context.setup):
            self._send(event)

    def _send(self, event: events.Event) -> None:
        snapshot = self._look()
        self._state, caused = step(self._state, event, snapshot, self._clock)
        for effect in caused:
            match effect:
                case effects.HandOff(demand):
                    self._send(events.HandedOff(demand))
                case effects.StartJob(plan) if STYLES[plan.policy.style].uses_model:
                    # It is paid for now, whether or not it is ever used.
                    self._bills.append(Bill(summaries=self._context.price(plan, snapshot)))
                    self._job_ends_at = self._clock + self._assumptions.summary_seconds
                case effects.Answer(offer) if offer:
                    self._save(offer, snapshot)
        if self._state.waiting:
            # A recording's clock may have been set back, and no wait is longer than a summary.
            self._waited += min(self._job_ends_at - self._clock, self._assumptions.summary_seconds)
            self._advance_clock(self._job_ends_at)

    def _save(self, offer: Offered, snapshot: Snapshot) -> None:
        context, index = self._context, self._context.index
        self._bill_up_to(index)
        if offer.demand.cause != "revision":  # Notes that follow only cost the cache.
            context.cut(offer.summary, snapshot, self._assumptions.reread_tokens)
            self._compactions += 1
        context.save(offer)
        kept = self._session.cached_after_compaction(index)
        self._cached[index] = min(kept, self._cached.get(index, kept))
        self._snapshot = None
        self._send(events.Settled())

    def _bill_up_to(self, end: int) -> None:
        session, removed = self._session, self._context.removed
        self._bills.append(session.bill(self._billed_up_to, end, removed))
        for index, tokens in self._cached.items():
            if index < end:
                self._bills.append(session.correction(index, removed, tokens))
        self._billed_up_to = end
        self._cached = {index: tokens for index, tokens in self._cached.items() if index >= end}


class _Context:
    """The loop's snapshots of the context just before the request at `index`.

    In place of an entry's id, a cut has the index of the first request that it keeps.
    """

    def __init__(self, session: PricedSession, start: int, policy: Policy) -> None:
        self._session, self._prompts = session, session.prompts
        self._recording = session.recording
        self.index, self.removed = start, session.recording.requests[start].removed
        self.cache = CacheUse()
        self._latest: SavedCompaction | None = None
        self._compacted_at: int | None = None
        self._summary_tokens = 0
        # These are the first request in the context, and the first that no model has summarized.
        self._first_kept = self._first_unread = self._start = start
        self.take_up_model(policy)

    def take_up_model(self, policy: Policy) -> None:
        """From here on, the model is that of the present request, under this policy."""
        self.setup = self._session.profile_at(self.index).under(policy)
        self._quiet_tokens = quiet_tokens(self._sizes())

    def next_near_trigger(self) -> int:
        """The index of the next request at which the loop may act."""
        least = 0 if self._awaits_notes else self._quiet_tokens + self.removed
        return bisect_left(self._prompts, least, self.index + 1)

    @property
    def _awaits_notes(self) -> bool:
        return self._first_unread < self._first_kept

    def snapshot(self, jobs: Iterable[Job]) -> Snapshot:
        sizes, here, first = self._sizes(), str(self.index), str(self._first_kept)
        budgets = sizes.budgets
        # Pi counts a tail at four characters a token, and Pith as the provider does.
        whole_tail = round(budgets.tail * min(sizes.density, 2))
        tails: dict[CutRule, int] = {"due": whole_tail, "forced": whole_tail}
        tails["ahead"] = tail_ahead(budgets, sizes.tokens) or whole_tail
        cuts = {rule: cut for rule, tail in tails.items() if (cut := self._cut(tail))}
        ids = {here, first}.union(*cuts.values(), *(job.entry_ids for job in jobs))
        return replace(
            sizes,
            cuts=cuts,
            marks={name: Mark(int(name), self._tail_tokens(int(name))) for name in ids},
            pi_will_ask=sizes.tokens > budgets.pi_line and "due" in cuts,
            awaited=AwaitedNotes(CutIds(first, first), "") if self._awaits_notes else None,
            # A fork cannot show history that has left the context.
            forkable_leaf_id=None if self._awaits_notes else here,
        )

    def price(self, plan: Plan, snapshot: Snapshot) -> float:
        """The dollars for the job's summary."""
        start = int(plan.base.first_kept_entry_id) if plan.base else self._first_unread
        cut = int(plan.job.first_kept_entry_id)
        dropped = self._prompts[cut] - self._tokens_before(start)
        if STYLES[plan.policy.style].request != "notes":
            requests = self._recording.requests
            dropped -= requests[cut].abridged_away - requests[start].abridged_away
        costs = snapshot.cost_model(can_fork=plan.may_fork)
        return costs.summary(snapshot.tokens, max(dropped, 0) + self._summary_tokens)

    def cut(self, summary: Summary, snapshot: Snapshot, reread_tokens: int) -> None:
        """The agent then reads `reread_tokens` again, but at most half of what the cut freed."""
        self._first_kept = int(summary.first_kept_entry_id)
        size = snapshot.cost_model(can_fork=False).summary_tokens
        self._summary_tokens = round(size * snapshot.density)
        fixed = self._recording.overhead + self._summary_tokens
        freed = max(snapshot.tokens - fixed - snapshot.tail_tokens(summary), 0)
        self.removed += freed - min(reread_tokens, freed // 2)
        self._compacted_at = self.index

    def save(self, offer: Offered) -> None:
        summary = offer.summary
        self._latest = SavedCompaction(summary.id, summary.id)
        end_id = summary.notes_end_entry_id if offer.notes_follow else summary.first_kept_entry_id
        self._first_unread = int(end_id or self._first_unread)

    def _tokens_before(self, index: int) -> int:
        """The uncompacted size of all that a cut at this request drops, with the overhead."""
        if index == self._start:
            return self._recording.overhead + self._recording.requests[index].removed
        return self._prompts[index]

    def _sizes(self) -> Snapshot:
        tokens = self._prompts[self.index] - self.removed
        history = max(self._prompts[self.index] - self._tokens_before(self._first_kept), 0)
        since = None if self._compacted_at is None else self.index - self._compacted_at
        return Snapshot(
            setup=self.setup,
            tokens=tokens,
            pi_tokens=tokens,
            overhead_tokens=self._recording.overhead,
            history_tokens=history,
            growth_tokens=history / max(self.index - self._first_kept, 1),
            density=self._recording.density,
            turns_since_compaction=since,
            latest_compaction=self._latest,
            cache=self.cache,
        )

    def _cut(self, tail_tokens: int) -> CutIds | None:
        kept_from = self._prompts[self.index] - tail_tokens
        index = bisect_left(self._prompts, kept_from, self._first_kept, self.index)
        drops_something = self._prompts[index] > self._tokens_before(self._first_kept)
        return CutIds(str(index), str(index)) if drops_something else None

    def _tail_tokens(self, index: int) -> int:
        return self._prompts[self.index] - self._prompts[index]
