"""What the lifecycle is told."""

from dataclasses import dataclass
from typing import Literal

from pith.compaction.budgets import Cause
from pith.compaction.jobs import Content
from pith.compaction.lifecycle.facts import CutRule, Facts
from pith.errors import SummaryError
from pith.session.messages import Usage

Reason = Literal["manual", "threshold", "overflow"]
# How an offer reaches Pi: as the answer to its hook, as an entry to save, or in place of the
# history in each request until there is a chance to save it.
Route = Literal["hook", "entry", "requests"]


def is_urgent(now: Facts, *, pi_asks: bool) -> bool:
    """Whether the agent cannot go on without a compaction."""
    return now.is_full or (pi_asks and not now.budgets.overrules_pi)


@dataclass(frozen=True)
class Observed:
    """The branch or the policy may have changed."""

    now: Facts


@dataclass(frozen=True)
class TurnEnded:
    pass


@dataclass(frozen=True)
class Prepare:
    """A job should start in the background."""

    now: Facts
    rule: CutRule = "ahead"


@dataclass(frozen=True)
class Demand:
    """Someone needs a compaction, and waits until there is an offer or there can be none."""

    now: Facts
    reason: Reason
    instructions: str = ""
    route: Route = "entry"
    at: float = 0  # In seconds, on any clock that the other events share.
    handoff_entry_id: object = None  # What another extension wants recorded on the entry.
    is_cold_return: bool = False
    # Set once the summarizer has failed, and `onError` is serving the demand.
    fallback_reason: str | None = None

    @property
    def cause(self) -> Cause:
        if self.is_cold_return:
            return "cold return"
        if self.reason != "threshold":
            return self.reason
        is_for_room = is_urgent(self.now, pi_asks=self.route == "hook")
        return "window" if is_for_room else self.now.budgets.cause


@dataclass(frozen=True)
class Connected:
    """The job's model has been looked up."""

    job_id: str
    provider: str
    model: str
    thinking_level: str


@dataclass(frozen=True)
class Spent:
    """A request has ended. Its job may have ended before it."""

    job_id: str
    provider: str
    model: str
    usage: Usage


@dataclass(frozen=True)
class Finished:
    job_id: str
    result: Content | SummaryError
    duration_ms: int = 0
    at: float = 0


@dataclass(frozen=True)
class WaitAborted:
    """Whoever made the demand has stopped waiting, as by Escape."""


@dataclass(frozen=True)
class Declined:
    """Pi has had its chance to save the offer, or to compact by itself."""

    now: Facts


@dataclass(frozen=True)
class Stop:
    """The running job must end. A finished summary stays."""


@dataclass(frozen=True)
class Cancel:
    """All work is given up. If the user asked for that, it holds after a resume too."""

    by_user: bool


Event = (
    Observed
    | TurnEnded
    | Prepare
    | Demand
    | Connected
    | Spent
    | Finished
    | WaitAborted
    | Declined
    | Stop
    | Cancel
)
