"""When to prepare a summary and when to compact. This only reads the state and the snapshot.

1. Compaction is *urgent* when Pi asks for it or the context is full, and *due* when it is urgent,
   or the threshold is reached and the cooldown is over.
2. Before it is due, a background job starts at the prepare line.
3. When it is due, a finished summary is committed. Without one the agent goes on, unless it is
   urgent or there is no background work. Then excerpts are committed and the notes follow, or the
   agent waits if the policy does not allow that. With background work an exit never waits.
4. A compaction that would free too little is not attempted, so a threshold that cannot be met
   causes no loop.
5. During the back-off after a failure no job starts, and `onError` applies at once to a compaction
   that is needed, as opposed to one that would only save money.
6. A summary is written just before the prompt cache expires, if that is likely to pay. It is
   committed only if the next prompt finds the cache cold.
7. Beside a rival no summary is written before the rival has let the compaction pass. One that
   writes its own summaries is not asked for them just to save money.
"""

from enum import Enum, auto

from pith.budgets import SAVING_CAUSES, Cause, CutRule
from pith.loop.snapshot import AwaitedNotes, Sizes, Snapshot
from pith.loop.state import Demand, State
from pith.policy.policy import STYLES, OnError
from pith.summarize.jobs import Summary

MIN_GAIN_TOKENS = 500
# A run of this many turns has lasted about as long as a job does, and is likely to go on as long.
LONG_RUN_TURNS = 10


class Action(Enum):
    NOTHING = auto()
    PREPARE = auto()  # A job starts, and the agent goes on.
    COMPACT = auto()  # A summary is committed, and waited for if need be.
    FUTILE = auto()  # Compaction is due, but cannot get below the trigger.


def decide(state: State, snapshot: Snapshot, *, pi_asks: bool = False) -> Action:
    """`pi_asks` says that Pi's own threshold is reached, which a later one of Pith's overrules."""
    must_compact = is_urgent(snapshot, pi_asks=pi_asks)
    is_running, background = state.running is not None, works_in_background(state, snapshot)
    if not (must_compact or (_has_reached_threshold(snapshot) and _may_ask_rival(state, snapshot))):
        is_near = background and snapshot.tokens >= snapshot.budgets.prepare
        starts = is_near and is_worth_preparing(state, snapshot, "ahead")
        return Action.PREPARE if starts else Action.NOTHING
    ready = ready_summary(state, snapshot)
    if ready and (must_compact or not _saves_too_little(state, snapshot, ready)):
        return Action.COMPACT
    if background and _is_exiting(state, snapshot):
        return Action.NOTHING
    if not (state.running and not snapshot.excerpts_stand_for(state.running.plan.job)):
        droppable = snapshot.droppable_tokens("ahead" if background else "due", None)
        if not _frees_enough(snapshot, droppable):
            return Action.NOTHING if _gets_under_trigger(snapshot, droppable) else Action.FUTILE
        if state.back_off.turns_left:
            on_error = fallback(state, snapshot, cause_at_trigger(snapshot, pi_asks=pi_asks))
            return Action.NOTHING if on_error == "cancel" else Action.COMPACT
    if must_compact or not (background or _must_not_wait_to_save(state, snapshot)):
        return Action.COMPACT
    starts = background and not (is_running or _may_be_cut_short(state, snapshot))
    return Action.PREPARE if starts else Action.NOTHING


def is_urgent(snapshot: Snapshot, *, pi_asks: bool) -> bool:
    """Whether the agent cannot go on without a compaction."""
    return snapshot.is_full or (pi_asks and not snapshot.budgets.overrules_pi)


def cause_at_trigger(snapshot: Snapshot, *, pi_asks: bool) -> Cause:
    return "window" if is_urgent(snapshot, pi_asks=pi_asks) else snapshot.budgets.cause


def works_in_background(state: State, sizes: Sizes) -> bool:
    """Whether a job may run beside the conversation."""
    setup = sizes.setup
    has_to_share = state.server.takes_one_request or setup.prepares_only_when_idle
    return setup.wants_background and not (has_to_share or state.rival)


def ready_summary(state: State, snapshot: Snapshot) -> Summary | None:
    """The stored summary, if committing it would drop something."""
    return None if state.summary is None or has_notes_to_bring(state, snapshot) else state.summary


def is_free(state: State, snapshot: Snapshot) -> bool:
    """Whether nothing is under way that a new job would have to wait for."""
    return not (state.running or state.offer or has_notes_to_bring(state, snapshot))


def is_worth_preparing(state: State, snapshot: Snapshot, rule: CutRule) -> bool:
    """Whether a job may start that nobody waits for, and would cover enough."""
    summary = state.summary
    return (
        is_free(state, snapshot)
        and STYLES[snapshot.policy.style].uses_model
        and not _forbids_early_jobs(state, snapshot)
        and (summary is None or snapshot.is_outgrown(summary))
        and snapshot.droppable_tokens(rule, summary) >= _worthwhile_tokens(snapshot)
    )


def next_run_needs_summary(snapshot: Snapshot) -> bool:
    """Whether a run as long as the longest of the last few would reach the trigger.

    One very long run is no reason to give up a context that fills less than half of its room.
    """
    budgets = snapshot.budgets
    run_tokens = min(snapshot.longest_run_tokens, (budgets.trigger - snapshot.overhead_tokens) // 2)
    return snapshot.tokens >= min(budgets.prepare, budgets.trigger - run_tokens)


def commits_while_idle(state: State, snapshot: Snapshot) -> bool:
    """Whether the user's own server should read a compacted context now, and not in mid-run.

    A threshold that the user has set turns this off.
    """
    ready, setup = ready_summary(state, snapshot), snapshot.setup
    is_wanted = setup.uses_idle_time and not (setup.policy.threshold or state.rival)
    if not (is_wanted and ready and is_free(state, snapshot)) or state.run.is_active:
        return False
    frees = snapshot.tokens - snapshot.tokens_after(ready) >= _worthwhile_tokens(snapshot)
    is_due = next_run_needs_summary(snapshot) and snapshot.tokens >= snapshot.floor_after_undo
    return is_due and frees and not snapshot.is_outgrown(ready)


def fallback(state: State, snapshot: Snapshot, cause: Cause) -> OnError:
    """What stands in for a summarizer that has failed.

    Saving money is not worth giving up the notes, so such a compaction has no fallback.
    """
    has_none = state.back_off.fallback_failed or cause in SAVING_CAUSES
    return "cancel" if has_none else snapshot.policy.on_error


def is_good_enough(state: State, snapshot: Snapshot, summary: Summary, demand: Demand) -> bool:
    """Whether a finished summary can be committed as it is.

    A long tail is worth a wait if someone expects one anyway, if it leaves no room, or if there
    is no background work and the wait would only come a few turns later.
    """
    if snapshot.excerpts_stand_for(summary):
        return False
    if demand.cause == "cost" and _saves_too_little(state, snapshot, summary):
        return False
    if not snapshot.is_outgrown(summary):
        return True
    is_small = snapshot.tokens_after(summary) < snapshot.budgets.prepare
    lasts = is_small or works_in_background(state, snapshot)
    return demand.reason == "threshold" and lasts and leaves_room(summary, snapshot)


def leaves_room(summary: Summary, snapshot: Snapshot) -> bool:
    return snapshot.tokens_after(summary) < snapshot.budgets.ceiling


# Notes that follow


def lets_notes_follow(snapshot: Snapshot, demand: Demand) -> bool:
    """Whether excerpts may meet this demand. After a headless command, Pi exits."""
    is_last_chance = snapshot.setup.is_headless and demand.reason == "manual"
    is_needed = demand.cause not in SAVING_CAUSES
    return snapshot.setup.lets_notes_follow and is_needed and not is_last_chance


def may_start_at_commit(state: State, snapshot: Snapshot, demand: Demand) -> bool:
    """A server that takes one request at a time is free only if no turn is about to follow."""
    if demand.reason == "manual":
        return True
    is_run_over = state.run.is_active and state.run.has_answered
    return not state.back_off.turns_left and (works_in_background(state, snapshot) or is_run_over)


def overdue_notes(state: State, snapshot: Snapshot, *, is_idle: bool) -> AwaitedNotes | None:
    """The notes that are awaited, if no job is writing them and one may start now."""
    has_server = is_idle or works_in_background(state, snapshot)
    may_start = has_server and not (
        state.jobs or state.offer or _forbids_early_jobs(state, snapshot)
    )
    return snapshot.awaited if snapshot.setup.lets_notes_follow and may_start else None


def has_notes_to_bring(state: State, snapshot: Snapshot) -> bool:
    return state.summary is not None and snapshot.excerpts_stand_for(state.summary)


def may_bring_notes(state: State, snapshot: Snapshot) -> bool:
    return has_notes_to_bring(state, snapshot) and not (state.running or state.offer)


# The cold return


def allows_cold_return(sizes: Sizes) -> bool:
    """A threshold that the user has set turns every other early trigger off."""
    is_on = sizes.setup.is_automatic and sizes.saves_cost
    return is_on and not sizes.policy.threshold and sizes.tokens >= sizes.floor_after_undo


def pays_to_prepare_for_return(state: State, snapshot: Snapshot, at: float) -> bool:
    """Whether a summary that is written now, just before the cache expires, is likely to pay."""
    if not (allows_cold_return(snapshot) and is_worth_preparing(state, snapshot, "due")):
        return False
    can_fork = snapshot.warm_leaf_id(at) is not None and not state.forks.to_skip
    costs = snapshot.cost_model(can_fork=can_fork)
    tokens = snapshot.tokens_after(state.summary) if state.summary else snapshot.tokens
    dropped = snapshot.droppable_tokens("due", state.summary)
    return costs.is_worth_preparing_for_return(tokens, dropped)


def is_cold_return(state: State, snapshot: Snapshot, at: float) -> bool:
    """Whether the next request finds the cache cold, and is cheaper after a compaction."""
    is_cold = snapshot.cache.is_cold(snapshot.setup.lifetime, at)
    if state.rival or not (is_cold and allows_cold_return(snapshot)):
        return False
    costs = snapshot.cost_model(can_fork=False)
    if ready := ready_summary(state, snapshot):
        return costs.cold_return_saving(snapshot.tokens) > 0 and leaves_room(ready, snapshot)
    return not (state.jobs or costs.style.uses_model) and snapshot.tokens > 1.5 * costs.tokens_after


# What a driver may leave out, because the loop would do nothing


def is_too_small_to_act(unread: Sizes) -> bool:
    """Whether a prompt can go out before the session is read. `tokens` must be an upper bound."""
    may_be_cold_return = allows_cold_return(unread) and unread.tokens >= 2 * unread.budgets.tail
    return not (unread.is_full or may_be_cold_return)


def quiet_tokens(snapshot: Snapshot) -> int:
    """The end of a turn leads to nothing below this size, however slowly the context grows."""
    costs = snapshot.cost_model(can_fork=snapshot.setup.expects_fork)
    budgets = costs.early_budgets(0) if snapshot.saves_cost else costs.budgets
    first_line = budgets.prepare if works_in_background(State(), snapshot) else budgets.trigger
    return min(first_line, budgets.ceiling)


def _is_exiting(state: State, snapshot: Snapshot) -> bool:
    return snapshot.setup.is_headless and state.run.has_answered


def _may_be_cut_short(state: State, snapshot: Snapshot) -> bool:
    """A headless Pi exits when its run ends. Only a threshold justifies a job in a short one."""
    is_short = state.run.turns < LONG_RUN_TURNS and not snapshot.policy.threshold
    return snapshot.setup.is_headless and (is_short or state.run.has_answered)


def _forbids_early_jobs(state: State, snapshot: Snapshot) -> bool:
    """These start before the trigger, or for overdue notes. At the trigger, `decide` rules."""
    is_held_back = state.back_off.turns_left or snapshot.was_cancelled or state.rival
    return bool(is_held_back) or _may_be_cut_short(state, snapshot)


def _must_not_wait_to_save(state: State, snapshot: Snapshot) -> bool:
    """Someone who has asked for background work, and cannot have it, pays rather than waits."""
    is_wanted = snapshot.setup.wants_background
    return is_wanted and snapshot.budgets.cause in SAVING_CAUSES and not state.rival


def _may_ask_rival(state: State, snapshot: Snapshot) -> bool:
    if (rival := state.rival) is None:
        return True
    return not rival.turns_left if rival.cancels else snapshot.budgets.cause not in SAVING_CAUSES


def _saves_too_little(state: State, snapshot: Snapshot, summary: Summary) -> bool:
    """Whether a summary from an earlier pause keeps so long a tail that it should be extended."""
    budgets = snapshot.budgets
    covered = snapshot.tokens - snapshot.tail_tokens(summary)
    is_early = budgets.cause == "cost" and covered + 1.5 * budgets.tail < budgets.trigger
    can_extend = snapshot.droppable_tokens("due", summary) >= _worthwhile_tokens(snapshot)
    return is_early and can_extend and not state.back_off.turns_left


def _has_reached_threshold(snapshot: Snapshot) -> bool:
    threshold, turns = snapshot.budgets.threshold, snapshot.turns_since_compaction
    has_cooled = turns is None or turns >= snapshot.policy.cooldown_turns
    return threshold is not None and snapshot.tokens >= threshold and has_cooled


def _gets_under_trigger(snapshot: Snapshot, droppable: int) -> bool:
    return snapshot.tokens - droppable < snapshot.budgets.trigger


def _frees_enough(snapshot: Snapshot, droppable: int) -> bool:
    if snapshot.turns_since_compaction is None:
        return droppable > 0
    if _gets_under_trigger(snapshot, droppable):
        return droppable > min(snapshot.budgets.tail // 2, snapshot.budgets.trigger // 5)
    return droppable >= _worthwhile_tokens(snapshot)


def _worthwhile_tokens(snapshot: Snapshot) -> int:
    return max(snapshot.budgets.tail // 2, MIN_GAIN_TOKENS)
