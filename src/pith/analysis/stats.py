"""Waits, costs, savings and failures, from the lines of the log."""

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from statistics import median

import msgspec

from pith.analysis.savings import session_savings
from pith.analysis.spending import used_jobs
from pith.budgets import Limits, PiSettings
from pith.loop.cost import Prices
from pith.session.branch import Branch
from pith.session.messages import Record, Usage

RECENT_FAILURES = 5


class _Error(Record):
    message: str = ""


class _LoggedSession(Record):
    file: str
    model: str
    prices: Prices
    window: int
    max_output: int
    reserve_tokens: int
    keep_recent_tokens: int


class _Line(Record):
    timestamp: str
    compaction_id: str
    event: str
    provider: str | None = None
    model: str | None = None
    style: str | None = None
    outcome: str | None = None
    cause: str | None = None
    extends: str | None = None
    subscription: bool = False
    session: _LoggedSession | None = None
    usage: Usage | None = None
    error: _Error | None = None
    fallback: bool = False
    duration_ms: float | None = None
    waited_ms: float | None = None


class Spread(Record):
    median: float
    longest: float
    total: float


class Totals(Record):
    attempts: int
    outcomes: dict[str, int]  # An "unfinished" attempt is still running, or Pi ended first.
    causes: dict[str, int]  # Only committed attempts count here. Old logs give "unknown".
    tokens: int
    cost: float
    unused_cost: float  # This went to attempts that no compaction used, even through a later one.
    waited_ms: Spread | None  # These two cover only the committed attempts.
    duration_ms: Spread | None


class Group(Record):
    style: str | None
    model: str | None
    totals: Totals


class Failure(Record):
    timestamp: str
    model: str | None
    message: str
    fallback: bool


class Saving(Record):
    """The sum of `session_savings` over the sessions that the log names."""

    estimate: float | None  # This is None if no session has an estimate.
    sessions: int  # This many sessions have an estimate.
    missing_sessions: int  # The files of this many sessions cannot be read.
    attempts_without_session: int  # These come from an old log, or Pi did not save their session.


class Stats(Record):
    first: str | None
    last: str | None
    totals: Totals
    saving: Saving
    groups: list[Group]
    failures: list[Failure]  # Only the latest are listed, oldest first.


@dataclass
class _Attempt:
    start: _Line | None = None
    end: _Line | None = None
    error: _Line | None = None
    cost: float = 0
    tokens: int = 0
    is_used: bool = False

    @property
    def model(self) -> str | None:
        return (
            f"{self.start.provider}/{self.start.model}" if self.start and self.start.model else None
        )

    @property
    def outcome(self) -> str:
        return (self.end and self.end.outcome) or "unfinished"


def stats(lines: Iterable[str], read: Callable[[str], Branch | None], since: str = "") -> Stats:
    """`read` is given a session's path, and `since` is an ISO timestamp in UTC.

    Lines that cannot be read are passed over.
    """
    attempts: dict[str, _Attempt] = defaultdict(_Attempt)
    times = []
    for line in _parsed(lines):
        if line.timestamp < since:
            continue
        times.append(line.timestamp)
        attempt = attempts[line.compaction_id]
        match line.event:
            case "compaction_start":
                attempt.start = line
            case "request_end" if line.usage:
                is_paid = not (attempt.start and attempt.start.subscription)
                attempt.cost += line.usage.cost.total if is_paid else 0
                attempt.tokens += line.usage.context_tokens
            case "compaction_error":
                attempt.error = line
            case "compaction_end" if attempt.outcome != "success":
                attempt.end = line
    _mark_used(attempts)
    groups: dict[tuple[str | None, str | None], list[_Attempt]] = defaultdict(list)
    for attempt in attempts.values():
        groups[attempt.end.style if attempt.end else None, attempt.model].append(attempt)
    failures = [
        Failure(report.timestamp, attempt.model, report.error.message, report.fallback)
        for attempt in attempts.values()
        if (report := attempt.error) and report.error
    ]
    return Stats(
        first=min(times, default=None),
        last=max(times, default=None),
        totals=_totals(list(attempts.values())),
        saving=_saving(list(attempts.values()), read),
        groups=[Group(style, model, _totals(own)) for (style, model), own in groups.items()],
        failures=failures[-RECENT_FAILURES:],
    )


def _parsed(lines: Iterable[str]) -> Iterator[_Line]:
    for line in lines:
        try:
            yield msgspec.convert(json.loads(line), _Line)
        except (ValueError, RecursionError, msgspec.ValidationError):
            continue


def _mark_used(attempts: dict[str, _Attempt]) -> None:
    bases = {job_id: own.start.extends for job_id, own in attempts.items() if own.start}
    extended = set(bases.values())
    # An old log does not say which job extended a summary, so that one is taken to have been used.
    committed = [
        job_id
        for job_id, own in attempts.items()
        if own.outcome == "success" or (own.outcome == "extended" and job_id not in extended)
    ]
    for job_id in used_jobs(committed, bases) & attempts.keys():
        attempts[job_id].is_used = True


def _saving(attempts: list[_Attempt], read: Callable[[str], Branch | None]) -> Saving:
    named = [own.start.session for own in attempts if own.start and own.start.session]
    latest = {session.file: session for session in named}
    saved, missing = [], 0
    for own in latest.values():
        if (branch := read(own.file)) is None:
            missing += 1
        elif own.prices.is_known:
            limits = Limits(own.window, own.max_output)
            settings = PiSettings(True, own.reserve_tokens, own.keep_recent_tokens)
            estimate = session_savings(branch, own.prices, limits, settings, own.model).saved
            saved += [] if estimate is None else [estimate]
    return Saving(
        estimate=sum(saved) if saved else None,
        sessions=len(saved),
        missing_sessions=missing,
        attempts_without_session=len(attempts) - len(named),
    )


def _totals(attempts: list[_Attempt]) -> Totals:
    committed = [a.end for a in attempts if a.end and a.outcome == "success"]
    return Totals(
        attempts=len(attempts),
        outcomes=dict(Counter(attempt.outcome for attempt in attempts).most_common()),
        causes=dict(Counter(end.cause or "unknown" for end in committed).most_common()),
        tokens=sum(attempt.tokens for attempt in attempts),
        cost=sum(attempt.cost for attempt in attempts),
        unused_cost=sum(attempt.cost for attempt in attempts if not attempt.is_used),
        waited_ms=_spread([end.waited_ms for end in committed]),
        duration_ms=_spread([end.duration_ms for end in committed]),
    )


def _spread(values: list[float | None]) -> Spread | None:
    known = [value for value in values if value is not None]
    return Spread(median(known), max(known), sum(known)) if known else None
