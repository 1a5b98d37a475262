"""When to compact: a state machine with no I/O. Moments go in, actions come out.

1. Compaction is *urgent* when Pi asks for it or the context is at the ceiling, and *due* when it is
   urgent or the user's threshold is reached and the cooldown is over.
2. Before it is due, a background job starts at the prepare line.
3. When it is due, a finished job is committed. An unfinished one is waited for only if it is
   urgent. Without background work the agent always waits; with it, an exit never does.
4. A compaction that would free too little is not attempted, so a threshold that cannot be met
   causes no loop.
5. After a failure no attempt is made for some turns, twice as many after each further failure.
   Meanwhile `onError` applies at once.
"""

from dataclasses import dataclass
from enum import Enum, auto

from pith.compaction.budgets import Budgets

BACK_OFF_TURNS = (8, 16, 32, 64)
MIN_GAIN_TOKENS = 500


class Action(Enum):
    NOTHING = auto()
    PREPARE = auto()  # Start a job and let the agent go on.
    COMPACT = auto()  # Commit a summary, waiting for it if need be.
    FALL_BACK = auto()  # Compaction is due, but the summarizer has just failed.
    FUTILE = auto()  # Compaction is due, but cannot get below the trigger.


class JobState(Enum):
    NONE = auto()
    RUNNING = auto()
    READY = auto()
    OUTGROWN = auto()  # Ready, but its tail has grown past twice the budget.


@dataclass(frozen=True, kw_only=True)
class Moment:
    budgets: Budgets
    tokens: int
    droppable: int  # The tokens that a job started now would cover.
    margin: int = 0  # What Pi adds to `tokens` when it limits the next reply.
    job: JobState = JobState.NONE
    background: bool = False
    turns_since_compaction: int | None = None  # None before the first compaction.
    cooldown_turns: int = 1
    exiting: bool = False  # A headless run has given its final answer.


@dataclass
class Trigger:
    failures: int = 0
    turns_to_wait: int = 0
    held: bool = False  # The user cancelled a job; start none early until the next compaction.

    def turn_ended(self) -> None:
        self.turns_to_wait = max(0, self.turns_to_wait - 1)

    def failed(self) -> None:
        self.turns_to_wait = BACK_OFF_TURNS[min(self.failures, len(BACK_OFF_TURNS) - 1)]
        self.failures += 1

    def recovered(self) -> None:
        self.failures = self.turns_to_wait = 0

    def at_boundary(self, moment: Moment, *, pi_will_ask: bool = False) -> Action:
        """At the end of a turn. Where Pi is about to ask, its own hook is answered instead."""
        if pi_will_ask and not moment.budgets.overrules_pi:
            return Action.NOTHING
        return self._decide(moment, urgent=moment.tokens + moment.margin >= moment.budgets.ceiling)

    def at_pi_threshold(self, moment: Moment) -> Action:
        if moment.budgets.overrules_pi:
            return self.at_boundary(moment)
        return self._decide(moment, urgent=True)

    def _decide(self, moment: Moment, *, urgent: bool) -> Action:
        if not (urgent or _threshold_reached(moment)):
            return Action.PREPARE if self._may_start_early(moment) else Action.NOTHING
        if moment.job in (JobState.READY, JobState.OUTGROWN):
            return Action.COMPACT
        if moment.background and moment.exiting:
            return Action.NOTHING
        if moment.job is JobState.NONE:
            if not _frees_enough(moment):
                return Action.NOTHING if _relieves(moment) else Action.FUTILE
            if self.turns_to_wait:
                return Action.FALL_BACK
        if urgent or not moment.background:
            return Action.COMPACT
        return Action.PREPARE if moment.job is JobState.NONE else Action.NOTHING

    def _may_start_early(self, moment: Moment) -> bool:
        return (
            moment.background
            and moment.job in (JobState.NONE, JobState.OUTGROWN)
            and moment.tokens >= moment.budgets.prepare
            and moment.droppable >= max(moment.budgets.tail // 2, MIN_GAIN_TOKENS)
            and not (moment.exiting or self.held or self.turns_to_wait)
        )


def _threshold_reached(moment: Moment) -> bool:
    threshold, turns = moment.budgets.threshold, moment.turns_since_compaction
    cooled = turns is None or turns >= moment.cooldown_turns
    return threshold is not None and moment.tokens >= threshold and cooled


def _relieves(moment: Moment) -> bool:
    return moment.tokens - moment.droppable < moment.budgets.trigger


def _frees_enough(moment: Moment) -> bool:
    if moment.turns_since_compaction is None:
        return moment.droppable > 0
    budgets = moment.budgets
    if _relieves(moment):
        return moment.droppable > min(budgets.tail // 2, budgets.trigger // 5)
    return moment.droppable >= max(budgets.tail // 2, MIN_GAIN_TOKENS)
