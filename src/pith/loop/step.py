"""One step of the loop, and what it can do to the life of a job.

    Idle -> Running -> Ready -> Offered -> Idle        and LeftToPi

| From     | By                           | To                                                     |
|----------|------------------------------|--------------------------------------------------------|
| Idle     | `observe`, a stored summary  | Ready                                                  |
| Idle     | `prepare`                    | Running                                                |
| Idle     | `serve`                      | Running, or Offered in a style without a model         |
| Running  | `serve`                      | Running with the demand, or Offered an earlier summary |
| Running  | `finish`                     | Ready, or Offered if there is a demand                 |
| Running  | `finish` with an error       | Back; with a demand, see `_serve_after_failure`        |
| Running  | That, in Pi's hook           | LeftToPi, if `onError` is "default"                    |
| Running  | `abort_wait`                 | Running if it began in the background, else back       |
| Running  | `stop`, `observe` as stale   | Back                                                   |
| Ready    | `prepare`                    | Running, to extend the summary                         |
| Ready    | `serve`                      | Offered, or Running if the tail has grown too long     |
| Ready    | `observe` as stale           | Idle                                                   |
| Offered  | `observe` as saved           | Idle                                                   |
| Offered  | `settle`                     | Ready, or Idle if it is stale                          |
| LeftToPi | `observe` as saved, `settle` | Idle                                                   |
| Any      | `cancel`                     | Idle                                                   |

"Back" is Ready if the job had an earlier summary, and else Idle. Each job has one `StartJob` and
one `EndJob`. Its usage is either in `Bill` effects or on its compaction entry, never in both.

A revision or an undo (`corrections`) needs no job, and comes here as any other saved compaction.
"""

import dataclasses
from typing import Any

from msgspec.structs import replace

from pith.budgets import Cause
from pith.errors import SummaryError, SummaryTimeoutError
from pith.loop import effects, events, trigger
from pith.loop.effects import Consequence, Effect, Outcome
from pith.loop.snapshot import CutRule, Snapshot
from pith.loop.state import (
    BackOff,
    Demand,
    Idle,
    LeftToPi,
    Offered,
    Plan,
    Ready,
    Reason,
    Route,
    Running,
    State,
)
from pith.policy.policy import CURRENT_MODEL, STYLES, Policy
from pith.summarize.jobs import Job, Spent, Summary, summary_settings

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

    # Keeping in step with the branch

    def observe(self) -> None:
        """Notice a saved compaction, drop what no longer holds, and take up a stored summary."""
        snapshot, saved = self.snapshot, self.snapshot.latest_compaction
        match self.state.phase:
            case Offered(summary=summary, demand=demand) if saved and saved.job_id == summary.id:
                self.set(phase=Idle())
                self._end(replace(summary, billed=True), "success")  # Its entry has the usage.
                self.emit(effects.ReportCompaction(demand))
            case LeftToPi(demand=demand, previous=previous) if saved != previous:
                self.set(phase=Idle())
                self.emit(effects.ReportCompaction(demand))
            case Offered(summary=summary, policy=policy, demand=Demand(route="requests")):
                if not snapshot.holds(summary, policy):
                    self._drop_summary("cancelled")
            case Running(demand=None, plan=plan) if not snapshot.holds(plan.job, snapshot.policy):
                self.stop()
        phase, stored = self.state.phase, snapshot.stored_summary
        if isinstance(phase, Ready) and not snapshot.holds(phase.summary, snapshot.policy):
            self._drop_summary("cancelled")
        is_free = (
            isinstance(self.state.phase, Idle) and stored and stored.id not in self.state.ended
        )
        if is_free and stored and snapshot.holds(stored, snapshot.policy):
            self.set(phase=Ready(stored))
        if (back_off := self.state.back_off).failures:
            is_same = back_off.settings == summary_settings(snapshot.policy)
            self.set(back_off=back_off if is_same else BackOff())
        if orphan := self.state.orphan:
            self.set(orphan=None)
            if orphan.job_id not in (saved and saved.job_id, stored and stored.id):
                self._bill(orphan)

    def settle(self) -> None:
        """An offer that has not been saved by now is kept for later, if it still holds."""
        self.observe()
        match self.state.phase:
            case LeftToPi():
                self.set(phase=Idle())
            case Offered(summary=summary, is_stored=is_stored):
                if not (summary.model and self.snapshot.holds(summary, self.snapshot.policy)):
                    self._drop_summary("cancelled")
                elif is_stored:
                    self.set(phase=Ready(summary))
                else:
                    self._store(summary)

    # Serving a demand

    def demand(self, reason: Reason, cause: Cause, route: Route, instructions: str = "") -> None:
        """Other extensions hear of it first, and are shown the cut that it is likely to have."""
        demand, jobs = Demand(reason, cause, route, self.at, instructions), self.state.jobs
        cut = jobs[0].entry_ids[:2] if jobs else self.snapshot.cuts.get(cut_rule(demand))
        if route == "hook":
            self.emit(effects.HandOff(demand, None, None))
        elif cut:
            self.emit(effects.HandOff(demand, *cut))

    def serve(self, demand: Demand) -> None:
        state, summary = self.state, self.state.summary
        if demand.instructions:  # Only a job that has read them will do.
            self.stop()
            self._start("forced", demand, instructions=demand.instructions)
        elif summary and trigger.is_good_enough(state, self.snapshot, summary, demand):
            self.stop()
            self._offer_stored(demand)
        elif isinstance(state.phase, Running):
            self.set(phase=replace(state.phase, demand=demand))
        elif demand.reason == "threshold" and state.back_off.turns_left:
            self._serve_after_failure(demand)
        elif not self._start(cut_rule(demand), demand):
            self._offer_stored(demand)

    def abort_wait(self) -> None:
        if isinstance(running := self.state.phase, Running) and running.began_in_background:
            self.set(phase=replace(running, demand=None))
        else:
            self.stop()

    def _serve_after_failure(self, demand: Demand) -> None:
        """A summary that is paid for comes first, even with a long tail. Then `onError` applies."""
        consequence, rule = self._consequence(demand), cut_rule(demand)
        fallback = replace(demand, fallback_reason=self.state.last_error)
        if consequence == "earlier":
            self._offer_stored(demand)
        elif consequence == "extractive":
            if not self._start(
                rule, fallback, dataclasses.replace(self.snapshot.policy, style="extractive")
            ):
                self._offer_stored(fallback)
        elif consequence == "default":
            self._drop_summary("cancelled")
            if demand.route == "hook":
                self.set(phase=LeftToPi(fallback, self.snapshot.latest_compaction))
            else:
                self._start(rule, fallback, Policy(), demand.instructions)

    def _consequence(self, demand: Demand | None) -> Consequence:
        if demand is None:
            return "retry"
        on_error = trigger.fallback(self.state, self.snapshot, demand.cause)
        summary = None if demand.instructions else self.state.summary
        if summary and (on_error == "cancel" or trigger.leaves_room(summary, self.snapshot)):
            return "earlier"
        return on_error

    def _offer_stored(self, demand: Demand) -> None:
        if isinstance(phase := self.state.phase, Ready):
            self._offer(phase.summary, self.snapshot.policy, demand, is_stored=True)

    def _offer_new(self, summary: Summary, policy: Policy, demand: Demand) -> None:
        # Requests may use it for a long time before it is saved, and an exit must not lose it.
        if is_stored := (demand.route == "requests" and bool(summary.model)):
            summary = self._store(summary)
        self._offer(summary, policy, demand, is_stored=is_stored)

    def _offer(self, summary: Summary, policy: Policy, demand: Demand, *, is_stored: bool) -> None:
        waited_ms = max(round(1000 * (self.at - demand.at)), 0)
        sizes = self.snapshot.pi_tokens, self.snapshot.tail_tokens(summary)
        self.set(phase=Offered(summary, policy, demand, is_stored, waited_ms, *sizes))

    # Starting jobs

    def prepare(self, rule: CutRule) -> None:
        if isinstance(self.state.phase, Idle | Ready):
            self._start(rule, None)

    def _start(
        self,
        rule: CutRule,
        demand: Demand | None,
        policy: Policy | None = None,
        instructions: str = "",
    ) -> bool:
        """False if the job would cover nothing new."""
        state, earlier = self.state, self.state.summary
        if (plan := self._plan(rule, policy or self.snapshot.policy, instructions)) is None:
            return False
        self.set(next_job_number=state.next_job_number + 1)
        if demand and demand.reason != "manual" and self.snapshot.setup.costs_only_time:
            plan = plan._replace(is_brief=True)
        reason = demand.reason if demand else "threshold"
        self.emit(effects.StartJob(plan, reason, self.snapshot.pi_tokens))
        if STYLES[plan.policy.style].uses_model:
            forks = replace(state.forks, to_skip=max(state.forks.to_skip - 1, 0))
            self.set(phase=Running(plan, earlier, demand, demand is None), forks=forks)
            return True
        assert demand, "a style without a model has nothing to prepare"
        summary = Summary.of(plan.job)
        if earlier:  # Its notes stand, and excerpts cover the rest.
            end_id = earlier.notes_end_entry_id or earlier.first_kept_entry_id
            summary = replace(
                summary, text=earlier.text, notebook=earlier.notebook, notes_end_entry_id=end_id
            )
        self._drop_summary("extended")
        self._offer_new(summary, plan.policy, demand)
        return True

    def _plan(self, rule: CutRule, policy: Policy, instructions: str) -> Plan | None:
        snapshot, style = self.snapshot, STYLES[policy.style]
        base = None if instructions else self.state.summary
        if (cut := snapshot.cuts.get(rule)) is None:
            return None
        if base and not snapshot.droppable_tokens(rule, base):
            return None
        forks = style.request == "notes" and trigger.fork_leaf_id(self.state, snapshot, self.at)
        key = snapshot.setup.model_key if policy.model == CURRENT_MODEL else policy.model
        provider, _, model = (key if key and style.uses_model else "").partition("/")
        job = Job(
            f"{self.state.next_job_number % 2**64:016x}",
            policy.style,
            *cut,
            basis="",
            last_read_entry_id=forks or (base.last_read_entry_id if base else None),
            extends=base.id if base else None,
            provider=provider,
            model=model,
        )
        job = replace(job, basis=snapshot.basis_of(job, policy))
        return Plan(job, policy, base, instructions, may_fork=bool(forks))

    # While a job runs, and when it ends

    def update_job(self, job_id: str, **fields: Any) -> None:
        if running := self._running(job_id):
            plan = running.plan._replace(job=replace(running.plan.job, **fields))
            self.set(phase=replace(running, plan=plan))

    def spend(self, spent: Spent) -> None:
        if running := self._running(spent.job_id):
            self.update_job(spent.job_id, usage=running.plan.job.usage + spent.usage)
        else:
            self._bill(spent)

    def finish(self, event: events.Finished) -> None:
        if (running := self._running(event.job_id)) is None:
            return
        self._go_back(running)
        if isinstance(event.result, SummaryError):
            self._fail(running, event.result, event.duration_ms)
        else:
            self._succeed(running, Summary.of(running.plan.job, event.result, event.duration_ms))

    def stop(self) -> None:
        """The running job ends. A finished summary stays."""
        if isinstance(running := self.state.phase, Running):
            self._go_back(running)
            self._end(Summary.of(running.plan.job), "cancelled")

    def cancel(self) -> None:
        self.stop()
        self._drop_summary("cancelled")

    def _succeed(self, running: Running, summary: Summary) -> None:
        demand, policy, snapshot = running.demand, running.plan.policy, self.snapshot
        self._drop_summary("cancelled" if demand and demand.instructions else "extended")
        if not (demand and demand.fallback_reason):
            self.set(back_off=BackOff())
        if demand is None:
            self._store(summary)
        elif not snapshot.holds(summary, policy):
            self._end(summary, "cancelled")
        elif running.began_in_background:
            # The wait may have begun long after the job, which may then be too old already.
            if trigger.is_good_enough(self.state, snapshot, summary, demand):
                self._offer_new(summary, policy, demand)
            else:
                self._store(summary)
                self.serve(demand)
        else:
            self._offer_new(summary, policy, demand)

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
        outcome: Outcome = "timeout" if isinstance(error, SummaryTimeoutError) else "failed"
        self._end(Summary.of(running.plan.job, "", duration_ms), outcome)
        if demand:  # The earlier summary may have gone stale during the wait.
            self.observe()
        tells_user = not before.failures or bool(demand and demand.reason == "manual")
        report = effects.ReportFailure(running.plan, error, self._consequence(demand), tells_user)
        self.effects.insert(first, report)  # The log has the error before the job's end.
        if demand:
            self._serve_after_failure(demand)

    def _running(self, job_id: str) -> Running | None:
        phase = self.state.phase
        return phase if isinstance(phase, Running) and phase.plan.job.id == job_id else None

    def _go_back(self, running: Running) -> None:
        self.set(phase=Ready(running.earlier) if running.earlier else Idle())

    def _drop_summary(self, outcome: Outcome) -> None:
        """No job may be running."""
        summary = self.state.summary
        if not isinstance(self.state.phase, Idle):
            self.set(phase=Idle())
        if summary:
            self._end(summary, outcome)

    def _store(self, summary: Summary) -> Summary:
        stored = replace(summary, billed=self.state.can_bill)
        if not summary.billed:
            self._bill(summary.spent)
        self.set(phase=Ready(stored))
        self.emit(effects.StoreSummary(stored))
        return stored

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
