"""What each event leads to. `step` does no I/O and reads no clock.

An ordinary turn costs one cheap event, `LastMessage`. Pi's slower events are watched only when that
one finds something due, or while the state needs them. A compaction then takes these steps:

    an event finds it due -> HandOff -> HandedOff -> (a job runs) -> Answer, with an offer
    -> Pi saves the entry -> a later snapshot shows it -> ReportCompaction

Idle time has its own rules, in `idle`. Four more things are decided here.

- Notes that follow. Where the offer had only excerpts, the job goes on or is started again, and its
  notes are offered as a revision at the next chance.
- Rivals. Another extension may cancel a compaction, or write its summary.
- Recovery. Pith mends a turn that was refused because of its own job, and an overflow in a window
  so small that Pi finds nothing to compact.
- Continuing. A run ends cleanly only when a whole batch of tool calls is blocked. So with
  `continueAfterCompact` off, a compaction that is due waits for the next batch and blocks it.
"""

import math
import re
from typing import Any

from msgspec.structs import replace

from pith.loop import effects, events, idle, trigger
from pith.loop.effects import Answer, Effect
from pith.loop.snapshot import Setup, Snapshot
from pith.loop.state import Forks, Offered, Reason, Rival, Route, Run, Server, State, Watchable
from pith.loop.step import Step, turns_of_rest
from pith.loop.trigger import Action
from pith.summarize.model import is_rate_limit

RETRY_SECONDS = 0.5  # An idle Pi that could not save the notes is offered them again after this.
HANG_UP_SECONDS = 0.25  # A provider needs this long to notice that a request was cancelled.

_CHANCES_TO_FOLLOW = (
    events.Changed | events.LastMessage | events.RunEnded | events.Settled | events.Withdrawn
)
# Most 429s are about a limit for a minute or a day. Taking turns would not avoid those.
_ALLOWANCE = re.compile(
    r"(?i)tokens?\b|\b(per|a|/) ?(min|hour|day|second)|\b[TR]P[MD]\b|quota|credit|usage limit"
)


def step(
    state: State, event: events.Event, snapshot: Snapshot, at: float
) -> tuple[State, list[Effect]]:
    """`at` is the time, in Unix seconds. The same arguments always give the same result."""
    s = Step(state, snapshot, at)
    if not _handle_job_event(s, event):
        _handle_pi_event(s, event, is_on=_follow_branch(s))
    if (demand := state.waiting) and not s.state.waiting:
        s.answer(demand)
    if snapshot.awaited and snapshot.setup.mode == "on":
        _let_notes_follow(s, event)
    if s.has_emitted(effects.ReportCompaction, effects.ReportNotes):
        idle.prime(s)
    return s.state, s.effects


def watched(state: State, setup: Setup) -> list[Watchable]:
    wanted = set(state.due)
    if isinstance(state.offer, Offered):
        wanted |= {"turn_start", "agent_end"}
    if setup.may_stop_run:
        wanted.add("tool_call")
    if state.run.failure:
        wanted.add("agent_before_settle")
    return sorted(wanted)


def _handle_job_event(s: Step, event: events.Event) -> bool:
    """These events are served under any config, since a command can compact without one."""
    match event:
        case events.CompactNow(instructions):
            s.observe()
            s.demand("manual", "entry", instructions)
        case events.HandedOff():
            _handed_off(s, event)
        case events.RequestStarted(request_id=request_id, is_shared=is_shared):
            s.name_model(event)
            server = replace(s.state.server, request_id=request_id, is_shared=is_shared)
            s.set(server=replace(server, started_at=s.at, ended_at=math.inf))
        case events.RequestEnded():
            _request_ended(s, event)
        case events.ForkEnded(has_worked):
            failures = s.state.forks.failures
            s.set(forks=Forks() if has_worked else Forks(failures + 1, 2**failures))
        case events.Finished():
            s.finish(event)
            idle.commit_soon(s)
        case events.Withdrawn():
            s.settle()
        case events.WaitAborted():
            s.abort_wait()
        case events.Closed():
            s.stop()
        case _:
            return False
    return True


def _handle_pi_event(s: Step, event: events.Event, *, is_on: bool) -> None:
    is_automatic = is_on and s.snapshot.setup.is_automatic
    match event:
        case events.Changed() if is_automatic and s.snapshot.is_full:
            _want(s, "context")
        case events.RunStarting():
            s.set(run=Run(is_active=True, is_mid_run=s.state.run.is_mid_run))
        case events.Incoming():
            _incoming(s, is_automatic)
        case events.BeforeRequest():
            s.set(due=s.state.due - {"context"})
            if is_on and s.snapshot.setup.can_save:
                _before_request(s, is_automatic)
        case events.ToolCalled() if is_automatic:
            _tool_called(s)
        case events.LastMessage():
            _last_message(s, event, is_on)
        case events.TurnEnded(can_draft):
            s.set(due=s.state.due - {"turn_end", "context"})
            if is_on and can_draft:
                _turn_ended(s, is_automatic)
        case events.Drafted(tokens_after):
            s.emit(Answer(message=_continue_after_compaction(s, tokens_after)))
        case events.PiAsks(reason, instructions):
            _pi_asks(s, reason, instructions)
        case events.Settled() if is_on:
            s.settle()
        case events.BeforeRunEnds(is_aborted):
            _before_run_ends(s, may_retry=is_automatic and not is_aborted)
        case events.RunEnded():
            _set_run(s, is_active=False)
            idle.begin(s, is_automatic)
        case events.TimerFired() if is_on and s.state.timer_at is not None:
            idle.timer_fired(s)
        case events.Cancel() if s.state.jobs:
            s.cancel()
            s.emit(effects.StoreCancel())


def _follow_branch(s: Step) -> bool:
    """Bring the state up to date, and say whether compaction is Pith's."""
    snapshot, mode = s.snapshot, s.snapshot.setup.mode
    # An invalid config must not discard work, but a compaction under way is still reported.
    if snapshot.is_read and (mode == "on" or s.state.offer):
        offer = s.state.offer
        s.observe()
        if isinstance(offer, Offered):
            _continue_after_hook(s, offer)
    if mode == "stock":
        s.cancel()
    is_on = mode == "on" and snapshot.is_read
    if is_on and snapshot.is_revision_due:
        _want(s, "context", "turn_end")
    return is_on


def _let_notes_follow(s: Step, event: events.Event) -> None:
    """Commit the awaited notes if they are written, or else start their job.

    Only some events start it, so that a job which has made way for an exit or a prompt stays away.
    """
    if trigger.has_notes_to_bring(s.state, s.snapshot):
        _want(s, "context", "turn_end")
        if s.state.timer_at is None:
            idle.commit_soon(s, RETRY_SECONDS if isinstance(event, events.Withdrawn) else 0)
    elif isinstance(event, _CHANCES_TO_FOLLOW):
        # Pi also compacts just before a prompt, and the server must then stay free.
        is_idle = not (s.state.run.is_active or s.has_emitted(effects.ReportCompaction))
        if awaited := trigger.overdue_notes(s.state, s.snapshot, is_idle=is_idle):
            s.follow(awaited)


# Before a request


def _incoming(s: Step, is_automatic: bool) -> None:
    _set_run(s, has_answered=False, is_active=True)
    idle.end(s)
    is_unawaited = s.state.running and not s.state.waiting
    if is_unawaited and not trigger.works_in_background(s.state, s.snapshot):
        s.stop()  # The server must be free for the conversation's request.
        s.emit(Answer(delay_seconds=HANG_UP_SECONDS))
    if is_automatic and (s.snapshot.is_full or trigger.is_cold_return(s.state, s.snapshot, s.at)):
        _want(s, "context")


def _before_request(s: Step, is_automatic: bool) -> None:
    s.settle()
    if is_automatic and s.snapshot.is_full:
        _act(s, trigger.decide(s.state, s.snapshot), "entry")
    elif is_automatic and trigger.is_cold_return(s.state, s.snapshot, s.at):
        s.demand("cold return", "entry")
    else:
        _act(s, Action.NOTHING, "entry")


# The end of a turn


def _tool_called(s: Step) -> None:
    if s.state.run.blocks_calls is None:
        is_due = s.state.run.has_compacted or trigger.decide(s.state, s.snapshot) is Action.COMPACT
        _set_run(s, blocks_calls=s.snapshot.setup.may_stop_run and is_due)
    s.emit(Answer(blocks_call=bool(s.state.run.blocks_calls)))


def _last_message(s: Step, event: events.LastMessage, is_on: bool) -> None:
    snapshot, run, back_off = s.snapshot, s.state.run, s.state.back_off
    has_failed = event.kind not in ("results", "answer")
    # A turn whose calls were blocked ends the run, although it has results.
    is_mid_run = event.kind == "results" and not run.blocks_calls
    _set_run(s, turns=run.turns + 1, has_compacted=False, blocks_calls=None)
    _set_run(s, is_mid_run=is_mid_run, has_answered=not (is_mid_run or has_failed))
    if back_off.turns_left:
        s.set(back_off=replace(back_off, turns_left=back_off.turns_left - 1))
    if (rival := s.state.rival) and rival.turns_left:
        s.set(rival=replace(rival, turns_left=rival.turns_left - 1))
    if is_on and has_failed:
        # Nothing is drafted here, since that would stop Pi from compacting and trying again.
        _turn_failed(s, event)
    elif is_on:
        _turn_succeeded(s, event)
        is_near = snapshot.tokens >= snapshot.budgets.prepare or snapshot.is_full
        if snapshot.setup.is_automatic and is_near:
            _want(s, "turn_end")


def _turn_ended(s: Step, is_automatic: bool) -> None:
    snapshot = s.snapshot
    s.settle()
    if snapshot.pi_will_ask and not snapshot.budgets.overrules_pi and is_automatic:
        s.answer()  # Pi's hook is answered instead, so that its events fire.
        return
    action = trigger.decide(s.state, snapshot) if is_automatic else Action.NOTHING
    stops_run_first = snapshot.setup.may_stop_run and s.state.run.is_mid_run
    if action is Action.COMPACT and stops_run_first and not snapshot.is_full:
        action = Action.NOTHING
    _act(s, action, "entry")


def _pi_asks(s: Step, reason: Reason, instructions: str) -> None:
    snapshot, mode = s.snapshot, s.snapshot.setup.mode
    if reason == "overflow" and s.state.run.failure == "images":
        return  # A summary would not help, and the images leave before the run ends.
    # Pi's own recovery works here, so Pith must not try the turn again as well.
    _set_run(s, failure=None, may_mend_overflow=False)
    if mode == "invalid":
        if reason != "threshold":
            s.emit(effects.Warn("invalid config"))
    elif mode == "stock":
        s.demand(reason, "hook")
    elif reason == "manual" or (reason == "overflow" and snapshot.policy.enabled):
        s.demand(reason, "hook", instructions)
    elif snapshot.policy.enabled:
        action = trigger.decide(s.state, snapshot, pi_asks=True)
        if snapshot.budgets.overrules_pi and action in (Action.NOTHING, Action.PREPARE):
            s.emit(effects.Warn("overrules Pi"))
        _act(s, action, "hook")


# From a decision to its answer


def _act(s: Step, action: Action, route: Route) -> None:
    if action is Action.COMPACT:
        s.demand(trigger.cause_at_trigger(s.snapshot, pi_asks=route == "hook"), route)
        return
    if route != "hook" and trigger.may_bring_notes(s.state, s.snapshot):
        s.bring_notes()
    elif action is Action.PREPARE:
        s.prepare("ahead")
    elif action is Action.FUTILE:
        s.emit(effects.Warn("futile", s.snapshot.budgets.trigger))
    if route != "hook":
        s.answer()


def _handed_off(s: Step, event: events.HandedOff) -> None:
    demand, is_hook = event.demand, event.demand.route == "hook"
    if event.rival:
        _yield_to_rival(s, event)
    if event.is_cancelled or (demand.cause == "idle" and s.state.run.is_active):
        s.emit(Answer(revises=not is_hook and s.snapshot.is_revision_due))
    elif event.rival or (is_hook and s.snapshot.setup.mode == "stock"):
        s.emit(Answer(leaves_to_pi=is_hook, retries_turn=demand.reason == "overflow"))
    else:
        s.set(rival=None)
        s.settle()
        s.serve(demand)
        if not s.state.waiting:
            s.answer(demand)


def _yield_to_rival(s: Step, event: events.HandedOff) -> None:
    """Remember the rival, unless what it did may have been meant for one command alone."""
    times = s.state.rival.times if s.state.rival else 0
    rival = Rival(event.rival, event.is_cancelled, times + 1, turns_of_rest(times))
    if not rival.cancels:
        s.cancel()
    if event.demand.reason != "manual" or not (rival.cancels or event.demand.instructions):
        s.stop()
        s.set(rival=rival)
        s.emit(effects.ReportRival(rival))


# Continuing


def _continue_after_compaction(s: Step, tokens_after: int) -> str:
    """The user's `continuePrompt`, if the compaction fell in the middle of a run and made room."""
    snapshot, is_mid_run = s.snapshot, s.state.run.is_mid_run
    if isinstance(offer := s.state.offer, Offered) and offer.demand.cause == "revision":
        return ""
    _set_run(s, has_compacted=is_mid_run)
    goes_on = is_mid_run and not snapshot.setup.may_stop_run
    prompt = snapshot.policy.continue_prompt
    return prompt if goes_on and tokens_after < snapshot.budgets.trigger and prompt.strip() else ""


def _continue_after_hook(s: Step, offer: Offered) -> None:
    """A draft brings its own message along. After Pi's hook, it has to be sent."""
    saved, demand = s.snapshot.latest_compaction, offer.demand
    is_saved = saved and saved.job_id == offer.summary.id
    if saved and is_saved and (demand.route, demand.reason) == ("hook", "threshold"):
        message = _continue_after_compaction(s, saved.tokens_after or 0)
        s.effects += [effects.SendMessage(message)] if message else []


# Recovery


def _turn_succeeded(s: Step, event: events.LastMessage) -> None:
    _set_run(s, failure=None, may_mend_overflow=True)
    server = s.state.server
    if server.request_id and server.started_at < event.sent_at and server.ended_at == math.inf:
        s.set(server=replace(server, has_served_both=True))


def _turn_failed(s: Step, event: events.LastMessage) -> None:
    snapshot, server = s.snapshot, s.state.server
    # A reply may be cut short for other reasons than a full window.
    is_crowded = event.kind == "failure" or snapshot.tokens > snapshot.budgets.usable // 2
    if event.kind == "too many images":
        _set_run(s, failure="images")
    elif event.overflowed and is_crowded and s.state.run.may_mend_overflow:
        _set_run(s, failure="overflow", may_mend_overflow=False)
    elif server.ended_at > event.sent_at and _is_clash(server, event.error):
        _give_way(s)
        _set_run(s, failure=None if snapshot.setup.pi_retries else "busy")


def _request_ended(s: Step, event: events.RequestEnded) -> None:
    """A provider that takes one request at a time refuses the job's, if a turn's came first."""
    s.spend(event.spent)
    if (server := s.state.server).request_id == event.request_id:
        s.set(server=replace(server, ended_at=s.at))
        is_unawaited = s.state.running and not s.state.waiting
        if is_unawaited and s.state.run.is_active and _is_clash(server, event.error):
            _give_way(s)


def _is_clash(server: Server, error: str) -> bool:
    """Whether a request may have been refused for being the second at a time."""
    return server.is_shared and is_rate_limit(error) and not _ALLOWANCE.search(error)


def _give_way(s: Step) -> None:
    """End the job. A provider that has served two requests at once gets a second chance."""
    s.stop()
    if (server := s.state.server).has_served_both:
        s.set(server=replace(server, has_served_both=False))
    else:
        s.set(server=replace(server, takes_one_request=True))
        s.emit(effects.Warn("one request"))


def _before_run_ends(s: Step, *, may_retry: bool) -> None:
    failure = s.state.run.failure
    _set_run(s, failure=None)
    if may_retry and failure == "overflow":
        s.demand("overflow", "entry")
    elif may_retry and failure == "images":
        s.emit(Answer(retries_turn=True, leaves_out_images=True))
    elif may_retry and failure == "busy":
        s.emit(Answer(retries_turn=True, delay_seconds=HANG_UP_SECONDS))


def _set_run(s: Step, **fields: Any) -> None:
    s.set(run=replace(s.state.run, **fields))


def _want(s: Step, *names: Watchable) -> None:
    s.set(due=s.state.due | set(names))
