"""The states of a compaction. Only `machine.step` makes one from another."""

from dataclasses import dataclass

from pith.compaction.jobs import Summary
from pith.compaction.lifecycle.events import Demand
from pith.compaction.lifecycle.facts import Facts, Plan, SavedCompaction
from pith.policy.policy import Policy


@dataclass(frozen=True)
class Idle:
    """There is no job and no summary."""


@dataclass(frozen=True)
class Running:
    """A model is writing a summary."""

    plan: Plan
    earlier: Summary | None  # A stored summary, which the job extends or will replace.
    demand: Demand | None  # Set while someone waits.
    began_in_background: bool


@dataclass(frozen=True)
class Ready:
    """A summary is finished, paid for and stored in the session."""

    summary: Summary


@dataclass(frozen=True)
class Offered:
    """A summary is on its way to Pi. It counts only once its entry is seen on the branch."""

    summary: Summary
    policy: Policy  # The configured one, or the fallback.
    demand: Demand
    is_stored: bool
    waited_ms: int


@dataclass(frozen=True)
class LeftToPi:
    """The summarizer failed inside Pi's hook, and `onError` lets Pi's own compaction go on."""

    demand: Demand
    previous: SavedCompaction | None


Phase = Idle | Running | Ready | Offered | LeftToPi


@dataclass(frozen=True)
class BackOff:
    """After a failure, no attempt is made unasked for some turns."""

    settings: tuple[object, ...] = ()  # Those that failed. Other settings get a fresh start.
    failures: int = 0  # In a row.
    turns_left: int = 0
    fallback_failed: bool = False


@dataclass(frozen=True, kw_only=True)
class State:
    phase: Phase = Idle()
    back_off: BackOff = BackOff()
    last_error: str | None = None
    ended: frozenset[str] = frozenset()  # Stored summaries that must not be taken up again.
    next_job_number: int = 0  # It starts at random, so that ids differ between sessions.
    can_bill: bool = True  # Before Pi 1.8.0, only a compaction entry can carry usage.

    @property
    def summary(self) -> Summary | None:
        """The finished summary, if there is one."""
        match self.phase:
            case Running(earlier=summary) | Ready(summary=summary) | Offered(summary=summary):
                return summary
        return None

    def offer_for(self, now: Facts) -> Offered | None:
        """The offer, unless what its summary read has changed."""
        offer = self.phase
        return (
            offer if isinstance(offer, Offered) and now.holds(offer.summary, offer.policy) else None
        )

    @property
    def has_work(self) -> bool:
        """Whether there is a job or a summary to cancel."""
        return isinstance(self.phase, Running | Ready | Offered)

    @property
    def waiting(self) -> Demand | None:
        return self.phase.demand if isinstance(self.phase, Running) else None
