"""What the lifecycle asks to have done."""

from dataclasses import dataclass
from typing import Literal

from pith.compaction.jobs import Job, Summary
from pith.compaction.lifecycle.events import Demand, Reason, Spent
from pith.compaction.lifecycle.facts import Plan
from pith.errors import SummaryError

Outcome = Literal["success", "extended", "cancelled", "failed", "timeout"]
# What follows a failure: a later attempt, the use of an earlier summary, or what `onError` says.
Consequence = Literal["retry", "earlier", "cancel", "default", "extractive"]


@dataclass(frozen=True)
class StartJob:
    plan: Plan
    reason: Reason


@dataclass(frozen=True)
class EndJob:
    """Every job that starts gets exactly one. Its requests, if any are open, are cancelled."""

    job: Job
    outcome: Outcome
    duration_ms: int = 0


@dataclass(frozen=True)
class Bill:
    """Usage that no compaction entry will carry is added to the session's totals."""

    spent: Spent


@dataclass(frozen=True)
class StoreSummary:
    summary: Summary


@dataclass(frozen=True)
class StoreCancel:
    pass


@dataclass(frozen=True)
class ReportFailure:
    plan: Plan
    error: SummaryError
    consequence: Consequence
    tells_user: bool  # False for a repeat that the user did not ask for.


@dataclass(frozen=True)
class ReportCompaction:
    """The branch's latest compaction has met this demand."""

    demand: Demand


Effect = StartJob | EndJob | Bill | StoreSummary | StoreCancel | ReportFailure | ReportCompaction
