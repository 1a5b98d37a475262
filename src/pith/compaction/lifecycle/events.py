"""What the control loop is told: what Pi does, what the user asks, and how a job goes."""

from dataclasses import dataclass
from typing import Literal

from pith.compaction.jobs import Content, Spent
from pith.compaction.lifecycle.state import Demand, Reason
from pith.errors import SummaryError


@dataclass(frozen=True)
class Event:
    """It asks for nothing but that the loop takes note of the snapshot."""


@dataclass(frozen=True)
class Decisive(Event):
    """It can lead to a job, so its snapshot must have the cuts."""


# Pi's events, in the order of a run


@dataclass(frozen=True)
class Changed(Event):
    """The session has begun, or its model or its branch has changed."""


@dataclass(frozen=True)
class RunStarting(Event):
    pass


@dataclass(frozen=True)
class Incoming(Event):
    """A prompt or another message is about to be sent. The snapshot counts it already."""


@dataclass(frozen=True)
class BeforeRequest(Decisive):
    """A request is about to be sent, and no event that can save a compaction comes before it."""


@dataclass(frozen=True)
class ToolCalled(Decisive):
    pass


@dataclass(frozen=True)
class LastMessage(Event):
    """A turn has its last message. The snapshot counts it already."""

    kind: Literal["results", "answer", "failure", "cut off"]
    sent_at: float = 0  # The turn's request was sent then.
    overflowed: bool = False
    error: str = ""


@dataclass(frozen=True)
class TurnEnded(Decisive):
    can_draft: bool = True  # The turn is complete, and no other extension has drafted a compaction.


@dataclass(frozen=True)
class Drafted(Event):
    """The offer has become a draft, which leaves a context of this size."""

    tokens_after: int


@dataclass(frozen=True)
class PiAsks(Decisive):
    """Pi's own hook has fired: for `/compact`, for Pi's threshold or for an overflow."""

    reason: Reason
    instructions: str = ""


@dataclass(frozen=True)
class Settled(Event):
    """Pi has had its chance to save the offer, or to compact by itself."""


@dataclass(frozen=True)
class BeforeRunEnds(Decisive):
    is_aborted: bool = False


@dataclass(frozen=True)
class RunEnded(Decisive):
    """The agent is idle, and nothing is queued."""


@dataclass(frozen=True)
class TimerFired(Decisive):
    pass


@dataclass(frozen=True)
class Closed(Event):
    """The session ends. A running job ends with it, and a finished summary stays."""


# The user and other extensions


@dataclass(frozen=True)
class CompactNow(Decisive):
    """A command or a program wants a compaction, without Pi's hook."""

    instructions: str = ""


@dataclass(frozen=True)
class Withdrawn(Event):
    """Whoever got the offer has saved it by now, or never will."""


@dataclass(frozen=True)
class Cancel(Event):
    """The user gives up the job and the summary. That holds after a resume too."""


@dataclass(frozen=True)
class WaitAborted(Event):
    """Whoever made the demand has stopped waiting, as by Escape."""


@dataclass(frozen=True)
class HandedOff(Decisive):
    """Other extensions have heard of the demand."""

    demand: Demand
    is_cancelled: bool = False


# Jobs


@dataclass(frozen=True)
class Connected(Event):
    """The job's model has been looked up."""

    job_id: str
    provider: str
    model: str
    thinking_level: str


@dataclass(frozen=True)
class RequestStarted(Event):
    request_id: str
    is_shared: bool  # It goes to the conversation's provider.


@dataclass(frozen=True)
class RequestEnded(Event):
    """Its job may have ended before it."""

    request_id: str
    spent: Spent
    error: str = ""


@dataclass(frozen=True)
class ForkEnded(Event):
    has_worked: bool  # It gave notes, and found its prompt in the cache.


@dataclass(frozen=True)
class Finished(Decisive):
    job_id: str
    result: Content | SummaryError
    duration_ms: int = 0
