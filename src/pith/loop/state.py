"""The state of the control loop. It holds only plain values, and only `control.step` changes it."""

import math
from typing import Literal

from msgspec import Struct

from pith.budgets import Cause
from pith.loop.snapshot import Plan, SavedCompaction
from pith.policy.policy import Policy
from pith.summarize.jobs import Job, Spent, Summary

Reason = Literal["manual", "threshold", "overflow"]
# An offer reaches Pi as the answer to its hook, or as an entry to save.
Route = Literal["hook", "entry"]
# These events cost Pi time, so they are sent only while the loop watches them.
Watchable = Literal[
    "turn_end", "turn_start", "agent_end", "agent_before_settle", "tool_call", "context"
]


class Demand(Struct, frozen=True):
    """Someone needs a compaction, and waits until there is an offer or there can be none."""

    cause: Cause
    route: Route
    at: float
    instructions: str = ""
    handoff_entry_id: object = None  # Another extension wants this recorded on the entry.
    fallback_reason: str | None = None  # The summarizer has failed, and `onError` is serving it.

    @property
    def reason(self) -> Reason:
        """Pi and other extensions are told this. To them, all other causes are a threshold."""
        return self.cause if self.cause in ("manual", "overflow") else "threshold"


class Running(Struct, frozen=True):
    """A model is writing a summary."""

    plan: Plan
    reason: Reason  # It was started for this.
    demand: Demand | None  # It is set while someone waits.
    began_in_background: bool


class Offered(Struct, frozen=True):
    """A summary is on its way to Pi. It counts only once its entry is seen on the branch."""

    summary: Summary
    policy: Policy
    demand: Demand
    waited_ms: int = 0
    notes_follow: bool = False  # It has excerpts in place of the notes that a job is to write.


class LeftToPi(Struct, frozen=True):
    """The summarizer failed inside Pi's hook, and `onError` lets Pi's own compaction go on."""

    demand: Demand
    previous: SavedCompaction | None


class BackOff(Struct, frozen=True):
    """After a failure, no attempt is made unasked for some turns."""

    settings: tuple[object, ...] = ()  # Only these have failed, so others may try at once.
    failures: int = 0
    turns_left: int = 0
    fallback_failed: bool = False


class Rival(Struct, frozen=True, rename="camel"):
    """Another extension has cancelled the latest compaction, or has written its summary."""

    name: str
    cancels: bool
    times: int = 1
    turns_left: int = 0  # After a cancel, only an urgent compaction is tried for so long.


class Forks(Struct, frozen=True):
    """After each fork in a row that fails or misses the cache, twice as many jobs send none."""

    failures: int = 0
    to_skip: int = 0


class Run(Struct, frozen=True):
    """How far the agent has come with the present prompt."""

    is_active: bool = False
    turns: int = 0
    has_answered: bool = False  # The latest message is a final answer.
    is_mid_run: bool = False  # The last turn ended in tool results, so another will follow.
    has_compacted: bool = False  # That happened in the middle of the run, since the last turn.
    blocks_calls: bool | None = None  # This is decided at the first call of a turn.
    failure: Literal["busy", "overflow", "images"] | None = None  # Pith mends it as the run ends.
    may_mend_overflow: bool = True


class Server(Struct, frozen=True):
    """Whether the provider takes a job's request and a turn's at the same time."""

    takes_one_request: bool = False
    has_served_both: bool = False
    may_be_priming: bool = False  # It has been sent the compacted context ahead of a prompt.
    # These describe the latest request of a job.
    request_id: str | None = None
    is_shared: bool = False  # It went to the conversation's provider.
    started_at: float = 0
    ended_at: float = math.inf


class State(Struct, frozen=True, kw_only=True):
    running: Running | None = None
    summary: Summary | None = None  # It is finished, paid for and stored in the session.
    offer: Offered | LeftToPi | None = None
    back_off: BackOff = BackOff()
    rival: Rival | None = None
    forks: Forks = Forks()
    run: Run = Run()
    server: Server = Server()
    due: frozenset[Watchable] = frozenset()  # These events are wanted once.
    timer_at: float | None = None  # Idle work is due then.
    last_error: str | None = None
    ended: frozenset[str] = frozenset()  # These stored summaries must not be taken up again.
    orphan: Spent | None = None  # An engine that was killed had not billed this yet.
    next_job_number: int = 0  # It starts at random, so that ids differ between sessions.
    can_bill: bool = True  # Before Pi 1.8.0, only a compaction entry can carry usage.

    @property
    def jobs(self) -> list[Job]:
        """Those that have begun and not ended: stored, running or on offer."""
        offered = self.offer.summary if isinstance(self.offer, Offered) else None
        jobs = [self.summary, self.running and self.running.plan.job, offered]
        return list({job.id: job for job in jobs if job}.values())

    @property
    def unbilled(self) -> Spent | None:
        """The usage that only this state knows of. It must outlive the engine."""
        for job in self.jobs:
            if job.usage.context_tokens and not (isinstance(job, Summary) and job.billed):
                return job.spent
        return self.orphan

    @property
    def waiting(self) -> Demand | None:
        return self.running.demand if self.running else None
