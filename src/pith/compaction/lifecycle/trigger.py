"""When to prepare a summary and when to compact. This only reads the state.

1. Compaction is *urgent* when Pi asks for it or the context is full, and *due* when it is urgent,
   or the threshold is reached and the cooldown is over.
2. Before it is due, a background job starts at the prepare line.
3. When it is due, a finished summary is committed. A running job is waited for only if it is
   urgent. Without background work the agent always waits, and with it an exit never does.
4. A compaction that would free too little is not attempted, so a threshold that cannot be met
   causes no loop.
5. During the back-off after a failure no job starts, and `onError` applies at once to a compaction
   that is needed, as opposed to one that would only save money.
"""

from enum import Enum, auto

from pith.compaction.budgets import SAVING_CAUSES, Cause
from pith.compaction.jobs import Summary
from pith.compaction.lifecycle.events import Demand, Reason, is_urgent
from pith.compaction.lifecycle.facts import CutRule, Facts
from pith.compaction.lifecycle.states import Idle, Ready, Running, State
from pith.policy.styles import STYLES
from pith.policy.values import OnError

MIN_GAIN_TOKENS = 500


class Action(Enum):
    NOTHING = auto()
    PREPARE = auto()  # Start a job and let the agent go on.
    COMPACT = auto()  # Commit a summary, waiting for it if need be.
    FUTILE = auto()  # Compaction is due, but cannot get below the trigger.


def decide(state: State, now: Facts, *, pi_asks: bool = False) -> Action:
    """`pi_asks` says that Pi's own threshold is reached, which a later one of Pith's overrules."""
    must_compact = is_urgent(now, pi_asks=pi_asks)
    is_running = isinstance(state.phase, Running)
    if not (must_compact or _has_reached_threshold(now)):
        is_near = now.background and now.tokens >= now.budgets.prepare
        starts = is_near and is_worth_preparing(state, now, "ahead")
        return Action.PREPARE if starts else Action.NOTHING
    if state.summary:
        return Action.COMPACT
    if now.background and now.exiting:
        return Action.NOTHING
    if not is_running:
        droppable = now.droppable_tokens("ahead" if now.background else "due", None)
        if not _frees_enough(now, droppable):
            return Action.NOTHING if _gets_under_trigger(now, droppable) else Action.FUTILE
        if state.back_off.turns_left:
            cause = "window" if must_compact else now.budgets.cause
            return Action.NOTHING if fallback(state, now, cause) == "cancel" else Action.COMPACT
    if must_compact or not now.background:
        return Action.COMPACT
    return Action.NOTHING if is_running else Action.PREPARE


def is_worth_preparing(state: State, now: Facts, rule: CutRule) -> bool:
    """Whether a job may start that nobody waits for, and would cover enough."""
    summary = state.summary
    return (
        isinstance(state.phase, Idle | Ready)
        and STYLES[now.policy.style].uses_model
        and not (now.exiting or state.back_off.turns_left or now.was_cancelled)
        and (summary is None or _is_outgrown(summary, now))
        and now.droppable_tokens(rule, summary) >= _worthwhile_tokens(now)
    )


def fallback(state: State, now: Facts, cause: Cause) -> OnError:
    """What stands in for a summarizer that has failed.

    Saving money is not worth giving up the notes, so such a compaction has no fallback.
    """
    has_none = state.back_off.fallback_failed or cause in SAVING_CAUSES
    return "cancel" if has_none else now.policy.on_error


def cut_rule(reason: Reason) -> CutRule:
    return "due" if reason == "threshold" else "forced"


def is_good_enough(summary: Summary, demand: Demand) -> bool:
    """Whether a finished summary can be committed as it is.

    A long tail is worth a wait if someone expects one anyway, if it leaves no room, or if there
    is no background work and the wait would only come a few turns later.
    """
    now = demand.now
    if not _is_outgrown(summary, now):
        return True
    lasts = now.background or now.tokens_after(summary) < now.budgets.prepare
    return demand.reason == "threshold" and lasts and leaves_room(summary, now)


def leaves_room(summary: Summary, now: Facts) -> bool:
    return now.tokens_after(summary) < now.budgets.ceiling


def _is_outgrown(summary: Summary, now: Facts) -> bool:
    return now.tail_tokens(summary) > 2 * now.budgets.tail


def _has_reached_threshold(now: Facts) -> bool:
    threshold, turns = now.budgets.threshold, now.turns_since_compaction
    has_cooled = turns is None or turns >= now.policy.cooldown_turns
    return threshold is not None and now.tokens >= threshold and has_cooled


def _gets_under_trigger(now: Facts, droppable: int) -> bool:
    return now.tokens - droppable < now.budgets.trigger


def _frees_enough(now: Facts, droppable: int) -> bool:
    if now.turns_since_compaction is None:
        return droppable > 0
    if _gets_under_trigger(now, droppable):
        return droppable > min(now.budgets.tail // 2, now.budgets.trigger // 5)
    return droppable >= _worthwhile_tokens(now)


def _worthwhile_tokens(now: Facts) -> int:
    return max(now.budgets.tail // 2, MIN_GAIN_TOKENS)
