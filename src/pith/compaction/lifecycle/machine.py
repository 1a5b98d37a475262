"""The one function that changes a compaction's state. It does no I/O and reads no clock.

    Idle -> Running -> Ready -> Offered -> Idle        and LeftToPi

| From     | Event                       | To                                                     |
|----------|-----------------------------|--------------------------------------------------------|
| Idle     | Observed, a stored summary  | Ready                                                  |
| Idle     | Prepare                     | Running                                                |
| Idle     | Demand                      | Running, or Offered in a style without a model         |
| Running  | Demand                      | Running with the demand, or Offered an earlier summary |
| Running  | Finished                    | Ready, or Offered if there is a demand                 |
| Running  | Finished with an error      | Back; with a demand, see `_serve_after_failure`        |
| Running  | That, in Pi's hook          | LeftToPi, if `onError` is "default"                    |
| Running  | WaitAborted                 | Running if it began in the background, else back       |
| Running  | Stop, or Observed as stale  | Back                                                   |
| Ready    | Prepare                     | Running, to extend the summary                         |
| Ready    | Demand                      | Offered, or Running if the tail has grown too long     |
| Ready    | Observed as stale           | Idle                                                   |
| Offered  | Observed as saved           | Idle                                                   |
| Offered  | Declined                    | Ready, or Idle if it is stale                          |
| LeftToPi | Observed as saved, Declined | Idle                                                   |
| Any      | Cancel                      | Idle                                                   |

"Back" is Ready if the job had an earlier summary, and else Idle. Each job has one `StartJob` and
one `EndJob`. Its usage is either in `Bill` effects or on its compaction entry, never in both.

A revision or an undo (`corrections`) needs no job, and comes here as any other saved compaction.
"""

from dataclasses import replace
from typing import assert_never

from msgspec.structs import replace as changed

from pith.compaction.jobs import Job, Summary, summary_settings
from pith.compaction.lifecycle import effects, events
from pith.compaction.lifecycle.effects import Consequence, Effect, Outcome
from pith.compaction.lifecycle.events import Demand, Event
from pith.compaction.lifecycle.facts import CutRule, Facts, Plan
from pith.compaction.lifecycle.states import (
    BackOff,
    Idle,
    LeftToPi,
    Offered,
    Phase,
    Ready,
    Running,
    State,
)
from pith.compaction.lifecycle.trigger import cut_rule, fallback, is_good_enough, leaves_room
from pith.errors import SummaryError, SummaryTimeoutError
from pith.policy.policy import Policy

BACK_OFF_TURNS = (8, 16, 32, 64)

Step = tuple[State, list[Effect]]


def step(state: State, event: Event) -> Step:
    phase = state.phase
    match event:
        case events.Observed(now):
            return _observe(state, now)
        case events.TurnEnded():
            turns_left = max(state.back_off.turns_left - 1, 0)
            return replace(state, back_off=replace(state.back_off, turns_left=turns_left)), []
        case events.Prepare(now, rule):
            state, done = _observe(state, now)
            if isinstance(state.phase, Idle | Ready) and (plan := _plan(state, now, rule)):
                return _after(done, _start(state, plan, None))
            return state, done
        case Demand():
            state, done = _decline(state, event.now)
            return _after(done, _serve(state, event, event.at))
        case events.Connected(job_id, provider, model, level):
            if isinstance(phase, Running) and phase.plan.job.id == job_id:
                job = changed(phase.plan.job, provider=provider, model=model, thinking_level=level)
                return _with_job(state, phase, job), []
            return state, []
        case events.Spent():
            if isinstance(phase, Running) and (job := phase.plan.job).id == event.job_id:
                return _with_job(state, phase, changed(job, usage=job.usage + event.usage)), []
            return state, [effects.Bill(event)] if state.can_bill else []
        case events.Finished():
            if not (isinstance(phase, Running) and phase.plan.job.id == event.job_id):
                return state, []
            if isinstance(event.result, SummaryError):
                return _fail(state, phase, event, event.result)
            summary = Summary.of(phase.plan.job, event.result, event.duration_ms)
            return _succeed(state, phase, summary, event.at)
        case events.WaitAborted():
            if isinstance(phase, Running) and phase.began_in_background:
                return replace(state, phase=replace(phase, demand=None)), []
            return _stop(state)
        case events.Declined(now):
            return _decline(state, now)
        case events.Stop():
            return _stop(state)
        case events.Cancel(by_user):
            had_work = state.has_work
            state, done = _stop(state)
            state, done = _after(done, _drop_summary(state, "cancelled"))
            return state, [*done, effects.StoreCancel()] if by_user and had_work else done
        case _:
            assert_never(event)


# Keeping in step with the branch


def _observe(state: State, now: Facts) -> Step:
    """Notice a saved compaction, drop what no longer holds, and take up a stored summary."""
    done: list[Effect] = []
    saved = now.latest_compaction
    match state.phase:
        case Offered(summary=summary, demand=demand) if saved and saved.job_id == summary.id:
            # The entry carries whatever usage has not been billed.
            state, done = _end(
                replace(state, phase=Idle()), changed(summary, billed=True), "success"
            )
            done.append(effects.ReportCompaction(demand))
        case LeftToPi(demand=demand, previous=previous) if saved != previous:
            state, done = replace(state, phase=Idle()), [effects.ReportCompaction(demand)]
        case Offered(demand=Demand(route="requests")) if not state.offer_for(now):
            state, done = _drop_summary(state, "cancelled")
        case Running(demand=None, plan=plan) if not now.holds(plan.job, now.policy):
            state, done = _stop(state)
    if isinstance(state.phase, Ready) and not now.holds(state.phase.summary, now.policy):
        state, done = _after(done, _drop_summary(state, "cancelled"))
    if isinstance(state.phase, Idle) and (stored := now.stored_summary()):
        is_usable = stored.id not in state.ended and now.holds(stored, now.policy)
        state = replace(state, phase=Ready(stored)) if is_usable else state
    if state.back_off.failures and state.back_off.settings != summary_settings(now.policy):
        state = replace(state, back_off=BackOff())
    return state, done


def _decline(state: State, now: Facts) -> Step:
    """An offer that has not been saved by now is kept for later, if it still holds."""
    state, done = _observe(state, now)
    match state.phase:
        case LeftToPi():
            return replace(state, phase=Idle()), done
        case Offered(summary=summary, is_stored=is_stored):
            if not (summary.model and now.holds(summary, now.policy)):
                return _after(done, _drop_summary(state, "cancelled"))
            if is_stored:
                return replace(state, phase=Ready(summary)), done
            return _after(done, _store(state, summary))
    return state, done


# Serving a demand


def _serve(state: State, demand: Demand, at: float) -> Step:
    now, summary = demand.now, state.summary
    if demand.instructions:  # Only a job that has read them will do.
        state, done = _stop(state)
        plan = _plan(state, now, "forced", instructions=demand.instructions)
        return _after(done, _start(state, plan, demand)) if plan else (state, done)
    if summary and is_good_enough(summary, demand):
        state, done = _stop(state)
        return _after(done, _offer_stored(state, demand, at))
    if isinstance(state.phase, Running):
        return replace(state, phase=replace(state.phase, demand=demand)), []
    if demand.reason == "threshold" and state.back_off.turns_left:
        return _serve_after_failure(state, demand, at)
    if plan := _plan(state, now, cut_rule(demand.reason)):
        return _start(state, plan, demand)
    return _offer_stored(state, demand, at) if summary else (state, [])


def _serve_after_failure(state: State, demand: Demand, at: float) -> Step:
    """A summary that is paid for comes first, even with a long tail. Then `onError` applies."""
    now = demand.now
    consequence = _consequence(state, demand)
    if consequence == "earlier":
        return _offer_stored(state, demand, at)
    if consequence == "cancel":
        return state, []
    demand = replace(demand, fallback_reason=state.last_error)
    if consequence == "extractive":
        plan = _plan(state, now, cut_rule(demand.reason), replace(now.policy, style="extractive"))
        if plan is None:
            return _offer_stored(state, demand, at) if state.summary else (state, [])
        return _start(state, plan, demand, at)
    state, done = _drop_summary(state, "cancelled")
    if demand.route == "hook":
        return replace(state, phase=LeftToPi(demand, now.latest_compaction)), done
    plan = _plan(state, now, cut_rule(demand.reason), Policy(), demand.instructions)
    return _after(done, _start(state, plan, demand)) if plan else (state, done)


def _consequence(state: State, demand: Demand | None) -> Consequence:
    if demand is None:
        return "retry"
    on_error = fallback(state, demand.now, demand.cause)
    summary = None if demand.instructions else state.summary
    if summary and (on_error == "cancel" or leaves_room(summary, demand.now)):
        return "earlier"
    return on_error


def _offer_stored(state: State, demand: Demand, at: float) -> Step:
    assert isinstance(state.phase, Ready)
    waited_ms = round(1000 * (at - demand.at))
    offer = Offered(state.phase.summary, demand.now.policy, demand, True, waited_ms)
    return replace(state, phase=offer), []


def _offer_new(state: State, summary: Summary, policy: Policy, demand: Demand, at: float) -> Step:
    done: list[Effect] = []
    # Requests may use it for a long time before it is saved, and an exit must not lose it.
    if is_stored := (demand.route == "requests" and bool(summary.model)):
        state, done = _store(state, summary)
        summary = state.summary or summary
    offer = Offered(summary, policy, demand, is_stored, round(1000 * (at - demand.at)))
    return replace(state, phase=offer), done


# Starting and ending jobs


def _plan(
    state: State, now: Facts, rule: CutRule, policy: Policy | None = None, instructions: str = ""
) -> Plan | None:
    job_id = f"{state.next_job_number % 2**64:016x}"
    base = None if instructions else state.summary
    return now.plan(job_id, policy or now.policy, rule, base, instructions)


def _start(state: State, plan: Plan, demand: Demand | None, at: float | None = None) -> Step:
    earlier = state.summary
    state = replace(state, next_job_number=state.next_job_number + 1)
    started: list[Effect] = [effects.StartJob(plan, demand.reason if demand else "threshold")]
    if plan.writer is not None:
        return replace(state, phase=Running(plan, earlier, demand, demand is None)), started
    assert demand, "a style without a model has nothing to prepare"
    summary = Summary.of(plan.job)
    if earlier:  # Its notes stand, and excerpts cover the rest.
        summary = changed(
            summary,
            text=earlier.text,
            notebook=earlier.notebook,
            notes_end_entry_id=earlier.notes_end_entry_id or earlier.first_kept_entry_id,
        )
    state, done = _after(started, _drop_summary(state, "extended"))
    return _after(done, _offer_new(state, summary, plan.policy, demand, at or demand.at))


def _succeed(state: State, running: Running, summary: Summary, at: float) -> Step:
    demand = running.demand
    outcome: Outcome = "cancelled" if demand and demand.instructions else "extended"
    state, done = _drop_summary(replace(state, phase=_back(running)), outcome)
    if not (demand and demand.fallback_reason):
        state = replace(state, back_off=BackOff())
    if demand is None:
        return _after(done, _store(state, summary))
    if not demand.now.holds(summary, running.plan.policy):
        return _after(done, _end(state, summary, "cancelled"))
    if not running.began_in_background or is_good_enough(summary, demand):
        return _after(done, _offer_new(state, summary, running.plan.policy, demand, at))
    state, done = _after(done, _store(state, summary))
    return _after(done, _serve(state, demand, at))


def _fail(state: State, running: Running, event: events.Finished, error: SummaryError) -> Step:
    demand, before = running.demand, state.back_off
    was_fallback = bool(demand and demand.fallback_reason)
    back_off = BackOff(
        settings=before.settings if was_fallback else summary_settings(running.plan.policy),
        failures=before.failures + 1,
        turns_left=BACK_OFF_TURNS[min(before.failures, len(BACK_OFF_TURNS) - 1)],
        fallback_failed=was_fallback,
    )
    state = replace(state, phase=_back(running), back_off=back_off, last_error=str(error))
    outcome: Outcome = "timeout" if isinstance(error, SummaryTimeoutError) else "failed"
    state, done = _end(state, Summary.of(running.plan.job, "", event.duration_ms), outcome)
    if demand:  # The earlier summary may have gone stale during the wait.
        state, done = _after(done, _observe(state, demand.now))
    tells_user = not before.failures or bool(demand and demand.reason == "manual")
    done.insert(
        0, effects.ReportFailure(running.plan, error, _consequence(state, demand), tells_user)
    )
    return _after(done, _serve_after_failure(state, demand, event.at)) if demand else (state, done)


def _stop(state: State) -> Step:
    if not isinstance(running := state.phase, Running):
        return state, []
    return _end(replace(state, phase=_back(running)), Summary.of(running.plan.job), "cancelled")


def _drop_summary(state: State, outcome: Outcome) -> Step:
    """For a state in which no job is running."""
    summary, state = state.summary, replace(state, phase=Idle())
    return _end(state, summary, outcome) if summary else (state, [])


def _store(state: State, summary: Summary) -> Step:
    stored = changed(summary, billed=state.can_bill)
    return replace(state, phase=Ready(stored)), [
        *_bills(state, summary),
        effects.StoreSummary(stored),
    ]


def _end(state: State, summary: Summary, outcome: Outcome) -> Step:
    ended = effects.EndJob(summary, outcome, summary.duration_ms)
    return replace(state, ended=state.ended | {summary.id}), [*_bills(state, summary), ended]


def _bills(state: State, summary: Summary) -> list[Effect]:
    if summary.billed or not state.can_bill or not summary.usage.context_tokens:
        return []
    return [effects.Bill(events.Spent(summary.id, summary.provider, summary.model, summary.usage))]


def _back(running: Running) -> Phase:
    return Ready(running.earlier) if running.earlier else Idle()


def _with_job(state: State, running: Running, job: Job) -> State:
    return replace(state, phase=replace(running, plan=running.plan._replace(job=job)))


def _after(done: list[Effect], later: Step) -> Step:
    """A later step, with the effects of the earlier ones in front of its own."""
    return later[0], [*done, *later[1]]
