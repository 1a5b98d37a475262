"""One step of the loop, and what it can do to the life of a job.

A job is `running`, then its `summary` is stored, and then that is on `offer` until Pi has saved it.
The state holds at most one of each.

| The job is | By                        | It becomes                                              |
|------------|---------------------------|---------------------------------------------------------|
| Not begun  | `prepare`, `follow`       | Running, with nobody waiting                            |
| Not begun  | `serve`                   | Running, or on offer if it needs no model               |
| Running    | `serve`                   | Waited for, or it goes on beside an offer of excerpts   |
| Running    | `finish`                  | Stored, or on offer if someone waits                    |
| Running    | `finish` with an error    | Ended. If someone waits, see `_serve_after_failure`.    |
| Running    | `abort_wait`              | Ended, unless it began in the background                |
| Running    | `stop`, `observe` (stale) | Ended                                                   |
| Stored     | `prepare`                 | The base of a new job, which ends it by finishing       |
| Stored     | `serve`                   | On offer, or a base if its tail has grown too long      |
| Stored     | `bring_notes`             | On offer, as a revision of the excerpts in its place    |
| Stored     | `observe` (stale)         | Ended                                                   |
| On offer   | `observe` (saved)         | Ended                                                   |
| On offer   | `settle`                  | Stored, or ended if it is stale or cost nothing         |
| Any        | `cancel`                  | Ended                                                   |

Each job has one `StartJob` and one `EndJob`. Its usage is either in `Bill` effects or on its
compaction entry, never in both. A pin, a forget or an undo (`assembly`) needs no job.
"""

import dataclasses
from typing import Any

from msgspec.structs import replace

from pith.budgets import SAVING_CAUSES, Cause, CutRule
from pith.errors import SummaryError
from pith.loop import effects, events, trigger
from pith.loop.effects import Consequence, Effect, Outcome
from pith.loop.snapshot import AwaitedNotes, Plan, Snapshot
from pith.loop.state import BackOff, Demand, LeftToPi, Offered, Reason, Route, Running, State
from pith.policy.policy import STYLES, Policy
from pith.summarize.jobs import CutIds, Job, Spent, Summary, summary_settings

BACK_OFF_TURNS = (8, 16, 32, 64)


class Step:
    """It lives for one event, and collects the new state and the effects."""

    def __init__(self, state: State, snapshot: Snapshot, at: float) -> None:
        self.state, self.snapshot, self.at = state, snapshot, at
        self.effects: list[Effect] = []

    def set(self, **fields: Any) -> None:
        self.state = replace(self.state, **fields)

    def emit(self, effect: Effect) -> None:
        self.effects.append(effect)

    def has_emitted(self, *kinds: type[Effect]) -> bool:
        return any(isinstance(effect, kinds) for effect in self.effects)

    # Keeping in step with the branch

    def observe(self) -> None:
        """Notice a saved compaction, drop what no longer holds, and take up a stored summary."""
        snapshot, saved = self.snapshot, self.snapshot.latest_compaction
        match self.state.offer:
            case Offered() as offer if saved and saved.job_id == offer.summary.id:
                self._saved(offer)
            case LeftToPi(demand=demand, previous=previous) if saved != previous:
                self.set(offer=None)
                self.emit(effects.ReportCompaction(demand))
        running, summary = self.state.running, self.state.summary
        if running and not (running.demand or snapshot.holds(running.plan.job)):
            self.stop()
        if summary and not (self.state.offer or snapshot.holds(summary)):
            self._drop_summary("cancelled")
        stored = snapshot.stored_summary
        is_free = not self.state.jobs
        if is_free and stored and stored.id not in self.state.ended and snapshot.holds(stored):
            self.set(summary=stored)
        back_off = self.state.back_off
        if back_off.failures and back_off.settings != summary_settings(snapshot.policy):
            self.set(back_off=BackOff())
        if orphan := self.state.orphan:
            self.set(orphan=None)
            if orphan.job_id not in (saved and saved.job_id, stored and stored.id):
                self._bill(orphan)

    def settle(self) -> None:
        """An offer that has not been saved by now is kept for later, if it still holds."""
        self.observe()
        if summary := self._withdraw_offer():
            if summary.model and self.snapshot.holds(summary):
                self._store(summary)
            else:
                self._end(summary, "cancelled")
        self.observe()

    def _saved(self, offer: Offered) -> None:
        summary, is_revision = offer.summary, offer.demand.cause == "revision"
        self.set(offer=None)
        if (stored := self.state.summary) and stored.id == summary.id:
            self.set(summary=None)
        elif stored and stored.id == summary.extends:
            self._drop_summary("extended")
        # The entry has the usage, unless that was billed before.
        self._end(replace(summary, billed=True), "followed" if is_revision else "success")
        self.emit(effects.ReportNotes() if is_revision else effects.ReportCompaction(offer.demand))

    def _withdraw_offer(self) -> Summary | None:
        """Returns its summary for the caller to store or to end, unless it is stored already."""
        offer, summary = self.state.offer, self.state.summary
        self.set(offer=None)
        return offer.summary if isinstance(offer, Offered) and offer.summary != summary else None

    # Serving a demand

    def demand(self, cause: Cause, route: Route, instructions: str = "") -> None:
        """Other extensions hear of it first, and are shown the cut that it is likely to have."""
        demand = Demand(cause, route, self.at, instructions)
        job = next(
            (job for job in self.state.jobs if not self.snapshot.excerpts_stand_for(job)), None
        )
        cut = job.cut_ids if job else self.snapshot.cuts.get(cut_rule(demand))
        if cut or route == "hook":
            self.emit(effects.HandOff(demand, None if route == "hook" else cut))

    def serve(self, demand: Demand) -> None:
        state, snapshot, rule = self.state, self.snapshot, cut_rule(demand)
        if demand.instructions:  # Only a job that has read them will do.
            self.stop()
        ready = None if demand.instructions else trigger.ready_summary(state, snapshot)
        if ready and trigger.is_good_enough(state, snapshot, ready, demand):
            self.stop()
            self._offer(ready, demand)
        elif demand.cause in SAVING_CAUSES and trigger.works_in_background(state, snapshot):
            self.prepare(rule)
        elif trigger.lets_notes_follow(snapshot, demand):
            self._offer_excerpts_first(demand)
        elif (running := self.state.running) and not snapshot.excerpts_stand_for(running.plan.job):
            self.set(running=replace(running, demand=demand))
        elif demand.reason == "threshold" and state.back_off.turns_left:
            self._serve_after_failure(demand)
        else:
            self._serve_with(snapshot.policy, demand)

    def answer(self, demand: Demand | None = None) -> None:
        """Give the offer. Without one, the chance to save an entry goes to a revision, if any."""
        if isinstance(offer := self.state.offer, Offered):
            self.emit(effects.Answer(offer, retries_turn=offer.demand.reason == "overflow"))
        else:
            revises = self.snapshot.is_revision_due and not (demand and demand.route == "hook")
            self.emit(effects.Answer(revises=revises, leaves_to_pi=offer is not None))

    def abort_wait(self) -> None:
        if (running := self.state.running) and running.began_in_background:
            self.set(running=replace(running, demand=None))
        else:
            self.stop()

    def bring_notes(self) -> None:
        """Nothing leaves the context, so other extensions are not asked."""
        assert self.state.summary, "the notes must be there"
        self._offer(self.state.summary, Demand("revision", "entry", self.at))

    def _offer_excerpts_first(self, demand: Demand) -> None:
        """The job starts before the commit, while the last request can still be forked."""
        if demand.instructions and self.state.summary:
            self._drop_summary("cancelled")
            self.emit(effects.StoreCancel())  # Or a resume would take the old summary up again.
        state, snapshot = self.state, self.snapshot
        job = state.running and Summary.of(state.running.plan.job)
        is_usable = job and trigger.is_good_enough(state, snapshot, job, demand)
        cut = job.cut_ids if job and is_usable else self._new_cut(cut_rule(demand))
        if cut is None:
            self._offer_ready(demand)
            return
        if not job and trigger.may_start_at_commit(state, snapshot, demand):
            # This job also covers any earlier excerpts that no summary is ready for.
            awaited = None if state.summary else snapshot.awaited
            focus = f"{awaited.instructions if awaited else ''}\n\n{demand.instructions}".strip()
            self._run(self._plan(cut, snapshot.policy, focus), demand.reason)
        excerpts = dataclasses.replace(snapshot.policy, style="extractive")
        self._offer_at_once(self._plan(cut, excerpts), demand, notes_follow=True)

    def _serve_after_failure(self, demand: Demand) -> None:
        """A summary that is paid for comes first, even with a long tail. Then `onError` applies."""
        consequence, policy = self._consequence(demand), self.snapshot.policy
        fallback = replace(demand, fallback_reason=self.state.last_error)
        if consequence == "earlier":
            self._offer_ready(demand)
        elif consequence == "extractive":
            self._serve_with(dataclasses.replace(policy, style="extractive"), fallback)
        elif consequence == "default":
            self._drop_summary("cancelled")
            if demand.route == "hook":
                self.set(offer=LeftToPi(fallback, self.snapshot.latest_compaction))
            else:
                self._serve_with(Policy(), fallback)

    def _consequence(self, demand: Demand | None) -> Consequence:
        if demand is None:
            return "excerpts stay" if self.snapshot.awaited or self.state.offer else "retry"
        on_error = trigger.fallback(self.state, self.snapshot, demand.cause)
        ready = None if demand.instructions else trigger.ready_summary(self.state, self.snapshot)
        if ready and (on_error == "cancel" or trigger.leaves_room(ready, self.snapshot)):
            return "earlier"
        return on_error

    def _serve_with(self, policy: Policy, demand: Demand) -> None:
        """The demand gets a job of its own, unless that would cover nothing new."""
        self.stop()
        uses_model = STYLES[policy.style].uses_model
        instructions = demand.instructions if uses_model else ""
        if (cut := self._new_cut(cut_rule(demand), instructions)) is None:
            self._offer_ready(demand)
        elif uses_model:
            self._run(self._plan(cut, policy, instructions), demand.reason, demand)
        else:
            self._offer_at_once(self._plan(cut, policy), demand)

    def _offer_at_once(self, plan: Plan, demand: Demand, *, notes_follow: bool = False) -> None:
        self.emit(effects.StartJob(plan, demand.reason, self.snapshot.pi_tokens))
        summary = Summary.of_excerpts(plan.job, plan.base)
        self._offer(summary, demand, plan.policy, notes_follow=notes_follow)

    def _offer_ready(self, demand: Demand) -> None:
        if ready := trigger.ready_summary(self.state, self.snapshot):
            self.stop()
            self._offer(ready, demand)

    def _offer(
        self,
        summary: Summary,
        demand: Demand,
        policy: Policy | None = None,
        *,
        notes_follow: bool = False,
    ) -> None:
        policy, waited_ms = policy or self.snapshot.policy, round(1000 * (self.at - demand.at))
        self.set(offer=Offered(summary, policy, demand, max(waited_ms, 0), notes_follow))

    # Starting jobs

    def prepare(self, rule: CutRule) -> None:
        if trigger.is_free(self.state, self.snapshot) and (cut := self._new_cut(rule)):
            self._run(self._plan(cut, self.snapshot.policy), "threshold")

    def follow(self, awaited: AwaitedNotes) -> None:
        """Start the job for notes that are overdue, as after a resume or a failure."""
        self._run(self._plan(awaited.cut, self.snapshot.policy, awaited.instructions), "threshold")

    def _new_cut(self, rule: CutRule, instructions: str = "") -> CutIds | None:
        """None if a job with this cut would cover nothing new."""
        base = None if instructions else self.state.summary
        is_new = base is None or self.snapshot.droppable_tokens(rule, base)
        return self.snapshot.cuts.get(rule) if is_new else None

    def _plan(self, cut: CutIds, policy: Policy, instructions: str = "") -> Plan:
        state = self.state
        self.set(next_job_number=state.next_job_number + 1)
        job_id = f"{state.next_job_number % 2**64:016x}"
        base = None if instructions else state.summary
        fork_at = None if state.forks.to_skip else self.at
        return self.snapshot.plan(job_id, cut, policy, base, instructions, fork_at)

    def _run(self, plan: Plan, reason: Reason, demand: Demand | None = None) -> None:
        forks = replace(self.state.forks, to_skip=max(self.state.forks.to_skip - 1, 0))
        self.set(running=Running(plan, reason, demand, demand is None), forks=forks)
        self.emit(effects.StartJob(plan, reason, self.snapshot.pi_tokens))

    # While a job runs, and when it ends

    def name_model(self, event: events.RequestStarted) -> None:
        if running := self._running(event.job_id):
            self._update(running, running.plan.job.with_model(*event.model))

    def spend(self, spent: Spent) -> None:
        if running := self._running(spent.job_id):
            job = running.plan.job
            self._update(running, replace(job, usage=job.usage + spent.usage))
        else:
            self._bill(spent)

    def finish(self, event: events.Finished) -> None:
        if (running := self._running(event.job_id)) is None:
            return
        self.set(running=None)
        if isinstance(event.result, SummaryError):
            self._fail(running, event.result, event.duration_ms)
        else:
            self._succeed(running, Summary.of(running.plan.job, event.result, event.duration_ms))

    def stop(self) -> None:
        """The running job ends. A finished summary stays."""
        if running := self.state.running:
            self.set(running=None)
            self._end(Summary.of(running.plan.job), "cancelled")

    def cancel(self) -> None:
        self.stop()
        if offered := self._withdraw_offer():
            self._end(offered, "cancelled")
        self._drop_summary("cancelled")

    def _succeed(self, running: Running, summary: Summary) -> None:
        demand, policy, snapshot = running.demand, running.plan.policy, self.snapshot
        if not (demand and demand.fallback_reason):
            self.set(back_off=BackOff())
        if not snapshot.holds(summary, policy):
            self._end(summary, "cancelled")
            return
        self._drop_summary("extended" if running.plan.base else "cancelled")
        if demand is None:
            self._store(summary)
        elif not running.began_in_background or trigger.is_good_enough(
            self.state, snapshot, summary, demand
        ):
            self._offer(summary, demand, policy)
        else:  # The wait began long after the job, which is too old already.
            self._store(summary)
            self.serve(demand)

    def _fail(self, running: Running, error: SummaryError, duration_ms: int) -> None:
        demand, before, first = running.demand, self.state.back_off, len(self.effects)
        was_fallback = bool(demand and demand.fallback_reason)
        back_off = BackOff(
            settings=before.settings if was_fallback else summary_settings(running.plan.policy),
            failures=before.failures + 1,
            turns_left=turns_of_rest(before.failures),
            fallback_failed=was_fallback,
        )
        self.set(back_off=back_off, last_error=str(error))
        self._end(Summary.of(running.plan.job, "", duration_ms), effects.outcome_of(error))
        if demand:  # The earlier summary may have gone stale during the wait.
            self.observe()
        tells_user = not before.failures or (demand or running).reason == "manual"
        report = effects.ReportFailure(running.plan, error, self._consequence(demand), tells_user)
        self.effects.insert(first, report)  # The log has the error before the job's end.
        if demand:
            self._serve_after_failure(demand)

    def _running(self, job_id: str) -> Running | None:
        running = self.state.running
        return running if running and running.plan.job.id == job_id else None

    def _update(self, running: Running, job: Job) -> None:
        self.set(running=replace(running, plan=running.plan._replace(job=job)))

    def _drop_summary(self, outcome: Outcome) -> None:
        if summary := self.state.summary:
            self.set(summary=None)
            self._end(summary, outcome)

    def _store(self, summary: Summary) -> None:
        stored = replace(summary, billed=self.state.can_bill)
        self._bill(summary.spent)
        self.set(summary=stored)
        self.emit(effects.StoreSummary(stored))

    def _end(self, summary: Summary, outcome: Outcome) -> None:
        if not summary.billed:
            self._bill(summary.spent)
        self.set(ended=self.state.ended | {summary.id})
        self.emit(effects.EndJob(summary, outcome, summary.duration_ms))

    def _bill(self, spent: Spent) -> None:
        if self.state.can_bill and spent.usage.context_tokens:
            self.emit(effects.Bill(spent))


def turns_of_rest(earlier_attempts: int) -> int:
    return BACK_OFF_TURNS[min(earlier_attempts, len(BACK_OFF_TURNS) - 1)]


def cut_rule(demand: Demand) -> CutRule:
    return "due" if demand.reason == "threshold" else "forced"
