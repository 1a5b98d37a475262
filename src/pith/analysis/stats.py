"""The statistics of the log, which has several lines for each attempt at a summary."""

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from statistics import median

import msgspec
from msgspec.structs import replace

from pith.analysis.savings import session_savings
from pith.analysis.timeline import spending, used_jobs
from pith.budgets import Limits, PiSettings
from pith.loop.cost import Prices
from pith.session.branch import Branch
from pith.session.messages import Cost, Record, Usage

RECENT_FAILURES = 5


class _LoggedSession(Record):
    file: str
    model: str
    prices: Prices
    window: int
    max_output: int
    reserve_tokens: int
    keep_recent_tokens: int


class _Error(Record):
    message: str = ""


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
    stop_reason: str | None = None
    error: _Error | None = None
    fallback: bool = False
    duration_ms: float | None = None
    waited_ms: float | None = None


class _Attempt:
    def __init__(self) -> None:
        self.start = self.end = self.failure = _Line("", "", "")
        self.usage = Usage()
        self.unreported = 0  # So many requests began, and have not reported all that they used.

    @property
    def model(self) -> str | None:
        return f"{self.start.provider}/{self.start.model}" if self.start.model else None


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
    unused_cost: float
    attempts_with_unknown_usage: int  # These were cut off, so `tokens` and `cost` may be too low.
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


def stats_of(log: Iterable[str], read: Callable[[str], Branch | None], since: str = "") -> Stats:
    """`read` is given a session's path, and `since` is an ISO timestamp in UTC."""
    lines = [line for line in map(_parsed, log) if line and line.timestamp >= since]
    attempts = _attempts(lines)
    bases = {job_id: own.start.extends for job_id, own in attempts.items()}
    # An old log does not say which job extended a summary, so that one is taken to have been used.
    unlinked = attempts.keys() - bases.values()
    committed = [
        job_id
        for job_id, own in attempts.items()
        if own.end.outcome in ("success", "followed")
        or (own.end.outcome == "extended" and job_id in unlinked)
    ]
    used = used_jobs(committed, bases)
    groups: dict[tuple[str | None, str | None], dict[str, _Attempt]] = defaultdict(dict)
    for job_id, own in attempts.items():
        groups[own.end.style, own.model][job_id] = own
    failures = [
        Failure(own.failure.timestamp, own.model, error.message, own.failure.fallback)
        for own in attempts.values()
        if (error := own.failure.error)
    ]
    return Stats(
        first=min((line.timestamp for line in lines), default=None),
        last=max((line.timestamp for line in lines), default=None),
        totals=_totals(attempts, used),
        saving=_saving([own.start.session for own in attempts.values()], read),
        groups=[Group(*key, _totals(own, used)) for key, own in groups.items()],
        failures=failures[-RECENT_FAILURES:],
    )


def _parsed(line: str) -> _Line | None:
    try:
        return msgspec.convert(json.loads(line), _Line)
    except (ValueError, RecursionError):
        return None


def _attempts(lines: Iterable[_Line]) -> dict[str, _Attempt]:
    """Excerpts and the notes that took their place are one attempt, under the id of the notes."""
    attempts: dict[str, _Attempt] = defaultdict(_Attempt)
    excerpts: dict[str | None, str] = {}  # These are the latest that each session committed.
    for line in lines:
        attempt = attempts[line.compaction_id]
        file = attempt.start.session.file if attempt.start.session else None
        match line.event:
            case "compaction_start":
                attempt.start = line
            case "request_start":
                attempt.unreported += 1
            case "request_end" if usage := line.usage:
                attempt.usage += (
                    replace(usage, cost=Cost()) if attempt.start.subscription else usage
                )
                attempt.unreported -= line.stop_reason != "aborted"
            case "compaction_error":
                attempt.failure = line
            case "compaction_end" if line.outcome == "followed" and file in excerpts:
                commit = attempts.pop(excerpts.pop(file)).end
                attempt.end = replace(commit, style=line.style, duration_ms=line.duration_ms)
            case "compaction_end" if attempt.end.outcome != "success":
                attempt.end = line
                if (line.outcome, line.style) == ("success", "extractive"):
                    excerpts[file] = line.compaction_id
    return attempts


def _totals(attempts: dict[str, _Attempt], used: set[str]) -> Totals:
    ends = [own.end for own in attempts.values()]
    committed = [end for end in ends if end.outcome == "success"]
    paid = spending({job_id: own.usage for job_id, own in attempts.items()}, used)
    return Totals(
        attempts=len(attempts),
        outcomes=dict(Counter(end.outcome or "unfinished" for end in ends).most_common()),
        causes=dict(Counter(end.cause or "unknown" for end in committed).most_common()),
        tokens=paid.tokens,
        cost=paid.cost,
        unused_cost=paid.unused,
        attempts_with_unknown_usage=sum(own.unreported > 0 for own in attempts.values()),
        waited_ms=_spread(end.waited_ms for end in committed),
        duration_ms=_spread(end.duration_ms for end in committed),
    )


def _spread(values: Iterable[float | None]) -> Spread | None:
    known = [value for value in values if value is not None]
    return Spread(median(known), max(known), sum(known)) if known else None


def _saving(named: list[_LoggedSession | None], read: Callable[[str], Branch | None]) -> Saving:
    saved, missing = [], 0
    for own in {session.file: session for session in named if session}.values():
        if (branch := read(own.file)) is None:
            missing += 1
        elif own.prices.is_known:
            limits = Limits(own.window, own.max_output)
            settings = PiSettings(True, own.reserve_tokens, own.keep_recent_tokens)
            estimate = session_savings(branch, own.prices, limits, settings, own.model).saved
            saved += [] if estimate is None else [estimate]
    return Saving(sum(saved) if saved else None, len(saved), missing, named.count(None))
