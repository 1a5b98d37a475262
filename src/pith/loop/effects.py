"""What the control loop asks to have done."""

from typing import Literal

from msgspec import Struct

from pith.errors import SummaryError, SummaryTimeoutError
from pith.loop.snapshot import Plan
from pith.loop.state import Demand, Offered, Reason, Rival
from pith.summarize.jobs import CutIds, Job, Spent, Summary

# A job has "followed" if its notes took the place of excerpts, which is no further compaction.
Outcome = Literal["success", "followed", "extended", "cancelled", "failed", "timeout"]
# What follows a failure. With the first two nobody waits, so Pith tries again later. Someone who
# waits gets an earlier summary, or else what `onError` says.
Consequence = Literal["retry", "excerpts stay", "earlier", "cancel", "default", "extractive"]


def outcome_of(error: SummaryError) -> Outcome:
    return "timeout" if isinstance(error, SummaryTimeoutError) else "failed"


class Effect(Struct, frozen=True):
    pass


class Answer(Effect, frozen=True):
    """This goes back to whoever sent the event, or has been waiting. An event may get none."""

    offer: Offered | None = None
    revises: bool = False  # The summary in the context is to be written again.
    leaves_to_pi: bool = False
    retries_turn: bool = False
    leaves_out_images: bool = False
    blocks_call: bool = False
    message: str = ""  # It follows the compaction, in the user's role.
    delay_seconds: float = 0


class HandOff(Effect, frozen=True):
    """Other extensions may object to the demand. The event `HandedOff` must follow."""

    demand: Demand
    cut: CutIds | None  # It is None inside Pi's hook, which has its own.


class SetTimer(Effect, frozen=True):
    """It replaces the timer that is set. With None, there is no timer."""

    at: float | None


class Prime(Effect, frozen=True):
    """The server reads the context now, so that the next prompt finds it cached. Or it stops."""

    starts: bool


class StartJob(Effect, frozen=True):
    plan: Plan
    reason: Reason
    tokens_before: int


class EndJob(Effect, frozen=True):
    """Every job that starts gets exactly one. Its requests, if any are open, are cancelled."""

    job: Job
    outcome: Outcome
    duration_ms: int = 0


class Bill(Effect, frozen=True):
    """Usage that no compaction entry will carry is added to the session's totals."""

    spent: Spent


class StoreSummary(Effect, frozen=True):
    summary: Summary


class StoreCancel(Effect, frozen=True):
    pass


class SendMessage(Effect, frozen=True):
    text: str


class ReportFailure(Effect, frozen=True):
    plan: Plan
    error: SummaryError
    consequence: Consequence
    tells_user: bool  # It is False for a repeat that the user did not ask for.


class ReportCompaction(Effect, frozen=True):
    """The branch's latest compaction has met this demand."""

    demand: Demand


class ReportNotes(Effect, frozen=True):
    """The branch's latest compaction entry has put notes in the place of excerpts."""


class ReportRival(Effect, frozen=True):
    rival: Rival


class Warn(Effect, frozen=True):
    topic: Literal["futile", "overrules Pi", "one request", "invalid config"]
    trigger_tokens: int = 0
