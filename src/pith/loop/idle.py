"""What the control loop does between the end of a run and the next prompt.

A local server is free then. It writes the summary that the next run is likely to need, the summary
is committed, and the server reads the new context, so that the next prompt waits for none of it.

Notes that were to follow are committed as soon as they are written, on any server.

For a hosted model with `saveCost`, a timer marks the last chance to fork before the cache expires.
"""

from msgspec.structs import replace

from pith.budgets import CutRule
from pith.loop import effects, trigger
from pith.loop.step import Step


def begin(s: Step, is_automatic: bool) -> None:
    snapshot, setup = s.snapshot, s.snapshot.setup
    _set_timer(s, None)
    if not is_automatic or setup.is_headless:
        return
    needs_summary = setup.prepares_only_when_idle and trigger.next_run_needs_summary(snapshot)
    # A summary that is committed at once has no time for its tail to grow.
    rule: CutRule = "due" if setup.uses_idle_time and not setup.policy.threshold else "ahead"
    if snapshot.awaited and setup.lets_notes_follow:
        return  # Those notes come first.
    if snapshot.turns_since_compaction == 0 and setup.uses_idle_time:
        prime(s)
    elif needs_summary and trigger.is_worth_preparing(s.state, snapshot, rule):
        s.prepare(rule)
    elif trigger.allows_cold_return(snapshot):
        _set_timer(s, snapshot.cache.last_chance_at(setup.lifetime))
    else:
        commit_soon(s)


def end(s: Step) -> None:
    """A prompt has come, and idle work must not hold it up."""
    _set_timer(s, None)
    if s.state.server.may_be_priming:
        _set_priming(s, False)


def commit_soon(s: Step, delay_seconds: float = 0) -> None:
    """Pi is not listening when a job ends, so the commit is left to a timer."""
    state, snapshot, setup = s.state, s.snapshot, s.snapshot.setup
    can_commit = setup.can_save and not (state.run.is_active or setup.is_headless)
    has_notes = trigger.may_bring_notes(state, snapshot)
    if can_commit and (has_notes or trigger.commits_while_idle(state, snapshot)):
        _set_timer(s, s.at + delay_seconds)


def timer_fired(s: Step) -> None:
    """Each refresh by Pi's cache warmer moves the moment, so this waits until Pi has stopped."""
    moment = s.snapshot.cache.last_chance_at(s.snapshot.setup.lifetime)
    _set_timer(s, None)
    if trigger.may_bring_notes(s.state, s.snapshot):
        s.bring_notes()
        s.answer()
    elif moment is not None and moment > s.at:
        _set_timer(s, moment)
    elif trigger.commits_while_idle(s.state, s.snapshot):
        s.demand("idle", "entry")
    elif moment is not None and trigger.pays_to_prepare_for_return(s.state, s.snapshot, s.at):
        s.prepare("due")


def prime(s: Step) -> None:
    """Have the server read the new context, unless that would bypass an extension's filter."""
    setup = s.snapshot.setup
    is_busy = s.state.run.is_active or s.state.jobs
    if setup.uses_idle_time and not (is_busy or setup.has_request_filter):
        _set_priming(s, True)


def _set_priming(s: Step, starts: bool) -> None:
    s.set(server=replace(s.state.server, may_be_priming=starts))
    s.emit(effects.Prime(starts))


def _set_timer(s: Step, at: float | None) -> None:
    if at is not None or s.state.timer_at is not None:
        s.set(timer_at=at)
        s.emit(effects.SetTimer(at))
