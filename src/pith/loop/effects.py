"""What the control loop asks to have done."""

from typing import Literal

from msgspec import Struct

from pith.errors import SummaryError, SummaryTimeoutError
from pith.loop.snapshot import Plan
from pith.loop.state import Demand, Offered, Reason, Rival
from pith.summarize.jobs import Job, Spent, Summary

# A job has "followed" if its notes took the place of excerpts, which is no further compaction.
Outcome = Literal["success", "followed", "extended", "cancelled", "failed", "timeout"]
# A failure is followed by a later attempt, with the history or with excerpts in the meantime, by
# the use of an earlier summary, or by `onError`.
Consequence = Literal["retry", "excerpts stay", "earlier", "cancel", "default", "extractive"]


def outcome_of(error: SummaryError) -> Outcome:
    return "timeout" if isinstance(error, SummaryTimeoutError) else "failed"


class Answer(Struct, frozen=True):
    """It answers the event, or the one that has been waiting. An event may get none."""

    offer: Offered | None = None
    revises: bool = False  # The summary in the context is to be written again.
    leaves_to_pi: bool = False
    retries_turn: bool = False
    leaves_out_images: bool = False
    blocks_call: bool = False
    message: str = ""  # It follows the compaction, in the user's role.
    delay_seconds: float = 0


class HandOff(Struct, frozen=True):
    """Other extensions may object to the demand. The event `HandedOff` must follow."""

    demand: Demand
    first_kept_entry_id: str | None  # These are None inside Pi's hook, which has its own cut.
    turn_start_entry_id: str | None


class SetTimer(Struct, frozen=True):
    """It replaces the timer that is set. With None, there is no timer."""

    at: float | None


class Prime(Struct, frozen=True):
    """The server reads the context now, so that the next prompt finds it cached. Or it stops."""

    starts: bool


class StartJob(Struct, frozen=True):
    plan: Plan
    reason: Reason
    tokens_before: int


class EndJob(Struct, frozen=True):
    """Every job that starts gets exactly one. Its requests, if any are open, are cancelled."""

    job: Job
    outcome: Outcome
    duration_ms: int = 0


class Bill(Struct, frozen=True):
    """Usage that no compaction entry will carry is added to the session's totals."""

    spent: Spent


class StoreSummary(Struct, frozen=True):
    summary: Summary


class StoreCancel(Struct, frozen=True):
    pass


class SendMessage(Struct, frozen=True):
    text: str


class ReportFailure(Struct, frozen=True):
    plan: Plan
    error: SummaryError
    consequence: Consequence
    tells_user: bool  # It is False for a repeat that the user did not ask for.


class ReportCompaction(Struct, frozen=True):
    """The branch's latest compaction has met this demand."""

    demand: Demand


class ReportNotes(Struct, frozen=True):
    """The branch's latest compaction entry has put notes in the place of excerpts."""


class ReportRival(Struct, frozen=True):
    rival: Rival


class Warn(Struct, frozen=True):
    topic: Literal["futile", "overrules Pi", "one request", "invalid config"]
    trigger_tokens: int = 0


Effect = (
    Answer
    | HandOff
    | SetTimer
    | Prime
    | StartJob
    | EndJob
    | Bill
    | StoreSummary
    | StoreCancel
    | SendMessage
    | ReportFailure
    | ReportCompaction
    | ReportNotes
    | ReportRival
    | Warn
)
