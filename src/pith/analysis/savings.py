"""What Pith's compactions have cost and saved: in one session, and in all that the log names.

For the saving, a session's requests are priced twice by the one cost model: as they were sent, and
as stock Pi would have sent them. Nothing shows which of them only read a file again after a cut,
so both sides pay for those, and the saving is somewhat overstated.
"""

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from itertools import pairwise
from statistics import median
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from pith.analysis.bill import PricedSession, Profile, guessed_limits, recorded_prices
from pith.analysis.recording import (
    conversation_model,
    piths_spending,
    recording_of,
    spending,
    used_jobs,
)
from pith.analysis.replay import Assumptions, Replay
from pith.budgets import Limits, PiSettings
from pith.display import dollars, short_tokens
from pith.loop.cost import Prices
from pith.policy.policy import Policy
from pith.session.branch import Branch
from pith.session.messages import Cost, Record, Usage
from pith.session.stored import details_of
from pith.summarize.providers import Lifetime

RECENT_FAILURES = 5
# Except at a cold return, the request after a compaction cannot show whether stock Pi would have
# found the cache. Taking the longest likely lifetime gives stock Pi the benefit of that doubt.
_LONGEST_LIFETIME = Lifetime(1800, 1800)
# At these prices every token costs one, so a bill counts the tokens that were read and written.
_ONE_EACH = Prices(1e6, 1e6, 1e6, 1e6)


class Savings(NamedTuple):
    """These are in dollars, unless `of_tokens` is set."""

    spent: float  # Pith's summaries cost this.
    unused: float  # No compaction has used this part of `spent`.
    # This is an estimate against stock Pi, after `spent`. It may be negative, and is None where
    # the prices do not allow one.
    saved: float | None
    of_tokens: float | None = None  # Stock Pi would have read and written so many.


def session_savings(
    branch: Branch, prices: Prices, limits: Limits, pi: PiSettings, model: str | None = None
) -> Savings:
    """`prices` and `limits` are those of `model`, which by default is the session's latest.

    Requests to any other model are priced as the session recorded them. With no prices, the
    figures are in tokens.
    """
    paid, in_tokens = piths_spending(branch), not prices.is_known
    spent, unused = (paid.tokens, 0) if in_tokens else (paid.cost, paid.unused)
    is_compacted = any(details_of(entry).is_piths for entry in branch.compactions)
    if (recording := recording_of(branch) if is_compacted else None) is None:
        return Savings(spent, unused, -spent, 0 if in_tokens else None)
    model, profiles = model or conversation_model(branch), {}
    for key, requests in recording.by_model.items():
        own = prices if key == model else recorded_prices(requests) or Prices()
        own = _ONE_EACH if in_tokens else own
        if own.is_known and not own.cache_read and any(r.usage.cache_read for r in requests):
            return Savings(spent, unused, None)
        window = limits if key == model else guessed_limits(recording.largest_contexts[key])
        profiles[key] = Profile(Policy(), window, pi, prices=own, lifetime=_LONGEST_LIFETIME)
    session, count = PricedSession(recording, profiles), len(recording.requests)
    # Someone else's compaction would have happened without Pith too, so both sides start level
    # after each.
    others = [index for index, details in recording.compactions.items() if not details.is_piths]
    saved = sum(_saved(session, *stretch) for stretch in pairwise(sorted({0, *others, count})))
    stock = session.as_recorded(0, count) + saved if in_tokens else None
    return Savings(spent, unused, saved - spent, stock)


def _saved(session: PricedSession, start: int, end: int) -> float:
    """Stock Pi's bill for these requests and its summaries, less the bill for them as sent."""
    compactions = session.recording.compactions.items()
    causes = {i: own.cause for i, own in compactions if own.is_piths and start <= i <= end}
    if not causes:
        return 0
    manual = [index for index, cause in causes.items() if cause == "manual"]
    stock, assumed = dict.fromkeys(session.profiles, Policy()), Assumptions(reread_tokens=0)
    outcome = Replay(session, stock, assumed, range(start, end), manual).run()
    return outcome.bill.total - session.as_recorded(start, end)


def savings_line(savings: Savings) -> str:
    spent, unused, saved, of_tokens = savings
    if not (spent or saved):
        return "Pith has spent nothing on summaries, and has saved nothing yet."
    cost = f"Summaries cost {dollars(spent)}{unused_text(unused)}."
    if saved is None:
        return f"{cost} Without a cache price, the saving is unknown."
    if of_tokens is None:
        return f"{cost} {saving_text(saved)}."
    text = f"Summaries used {short_tokens(spent)} tokens."
    if not of_tokens:
        return text
    share = f"{abs(saved) / of_tokens:.0%} {'more' if saved < 0 else 'fewer'}"
    return f"{text} With them, the session took an estimated {share} tokens than under stock Pi."


def unused_text(cost: float) -> str:
    return f", of which {dollars(cost)} was not used" if cost else ""


def saving_text(saved: float) -> str:
    if saved < 0:
        return f"In all, Pith cost an estimated {dollars(-saved)} more than stock Pi"
    return f"Net of summaries, Pith saved an estimated {dollars(saved)} against stock Pi"


# The log has several lines for each attempt at a summary.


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


def stats(log: Iterable[str], read: Callable[[str], Branch | None], since: str = "") -> Stats:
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
