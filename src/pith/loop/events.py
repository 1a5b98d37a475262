"""What the control loop is told: what Pi does, what the user asks, and how a job goes."""

from typing import Literal

from pith.errors import SummaryError
from pith.loop.state import Demand, Reason
from pith.session.messages import FrozenRecord
from pith.summarize.jobs import Content, Spent
from pith.summarize.model import ModelUsed


class Event(FrozenRecord, frozen=True, tag_field="method"):
    """It asks only that the loop takes note of the snapshot. Its tag lets Pi's bridge send it."""


class Decisive(Event, frozen=True):
    """It can lead to a job, so its snapshot must have the cuts."""


# Pi's events, in the order of a run


class Changed(Event, frozen=True):
    """The session has begun, a command has run, or the model or the branch has changed."""


class RunStarting(Event, frozen=True):
    pass


class Incoming(Event, frozen=True):
    """A prompt or another message is about to be sent. The snapshot counts it already."""


class BeforeRequest(Decisive, frozen=True):
    """A request is about to be sent, and no turn's end comes before it."""


class ToolCalled(Decisive, frozen=True):
    pass


class LastMessage(Event, frozen=True):
    """A turn has its last message. The snapshot counts it already."""

    kind: Literal["results", "answer", "failure", "cut off", "too many images"]
    sent_at: float = 0  # The turn's request was sent then.
    overflowed: bool = False
    error: str = ""


class TurnEnded(Decisive, frozen=True):
    can_draft: bool = True  # The turn is complete, and no other extension has drafted a compaction.


class Drafted(Event, frozen=True):
    """The offer has become a draft, which leaves a context of this size."""

    tokens_after: int


class PiAsks(Decisive, frozen=True):
    """Pi's own hook has fired: for `/compact`, for Pi's threshold or for an overflow."""

    reason: Reason
    instructions: str = ""


class Settled(Event, frozen=True):
    """Pi has had its chance to save the offer, or to compact by itself."""


class BeforeRunEnds(Decisive, frozen=True):
    is_aborted: bool = False


class RunEnded(Decisive, frozen=True):
    """The agent is idle, and nothing is queued."""


class TimerFired(Decisive, frozen=True):
    pass


class Closed(Event, frozen=True):
    """The session ends. A running job ends with it, and a finished summary stays."""


# The user and other extensions


class CompactNow(Decisive, frozen=True):
    """A command or a program wants a compaction, without Pi's hook."""

    instructions: str = ""


class Withdrawn(Event, frozen=True):
    """Whoever got the offer has saved it by now, or never will."""


class Cancel(Event, frozen=True):
    """The user gives up the job and the summary. That holds after a resume too."""


class WaitAborted(Event, frozen=True):
    """Whoever made the demand has stopped waiting, as by Escape."""


class HandedOff(Decisive, frozen=True):
    """Other extensions have heard of the demand."""

    demand: Demand
    is_cancelled: bool = False
    rival: str = ""  # This extension has cancelled it, or else has compacted by itself.


# Jobs


class RequestStarted(Event, frozen=True):
    job_id: str
    request_id: str
    model: ModelUsed  # A router, or a fork that keeps the effort, may depart from the plan.
    is_shared: bool  # It goes to the conversation's provider.


class RequestEnded(Event, frozen=True):
    """Its job may have ended before it."""

    request_id: str
    spent: Spent
    error: str = ""


class ForkEnded(Event, frozen=True):
    has_worked: bool  # It gave notes, and found its prompt in the cache.


class Finished(Decisive, frozen=True):
    job_id: str
    result: Content | SummaryError
    duration_ms: int = 0
