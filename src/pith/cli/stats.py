"""`pith stats`."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path

from pith.analysis.savings import saving_text, spending_text
from pith.analysis.stats import Failure, Saving, Spread, Stats, stats
from pith.cli import output
from pith.cli.printout import UNKNOWN, Printout, local_time
from pith.display import counted, dollars, duration, short_tokens
from pith.errors import SessionError
from pith.host.log import rotated
from pith.session.branch import Branch
from pith.session.file import read_session


def run(log: Path, days: int | None, *, as_json: bool) -> None:
    since = (datetime.now(UTC) - timedelta(days=days)).isoformat() if days else ""
    found = stats(_lines(log), _read_branch, since)
    if as_json:
        output.show_json(found)
    elif found.first and found.last:
        printout = Printout()
        period = f"{local_time(found.first)} to {local_time(found.last)}"
        printout.line(f"{counted(found.totals.attempts, 'attempt')}, {period}", "bold")
        _totals(printout, found)
        _groups(printout, found)
        _failures(printout, found)
    else:
        period = f" in the last {counted(days, 'day')}" if days else ""
        output.show(f"No compaction was logged{period} in {log}")


def _lines(log: Path) -> Iterator[str]:
    for path in filter(Path.is_file, [rotated(log), log]):
        with path.open(encoding="utf-8", errors="replace") as file:
            yield from file


def _read_branch(file: str) -> Branch | None:
    try:
        return read_session(Path(file)).branch() if Path(file).is_file() else None
    except (SessionError, OSError):
        return None


def _spread(spread: Spread | None) -> str:
    if spread is None:
        return UNKNOWN
    return ", ".join(
        f"{name} {duration(getattr(spread, name))}" for name in Spread.__struct_fields__
    )


def _counts(counts: dict[str, int]) -> str:
    return ", ".join(f"{name} {count}" for name, count in counts.items()) or UNKNOWN


def _totals(printout: Printout, found: Stats) -> None:
    totals = found.totals
    printout.bullets(
        [
            f"{spending_text(totals.cost, totals.unused_cost)}."
            if totals.cost
            else f"Summaries used {short_tokens(totals.tokens)} tokens.",
            _saving(found.saving),
            f"Outcomes: {_counts(totals.outcomes)}",
            f"Causes: {_counts(totals.causes)}",
            f"Waited: {_spread(totals.waited_ms)}",
            f"Summarizing: {_spread(totals.duration_ms)}",
        ]
    )


def _saving(saving: Saving) -> str:
    if saving.estimate is None:
        sentences = ["No session has an estimate of what Pith saved."]
    else:
        sentences = [f"{saving_text(saving.estimate)}, in {counted(saving.sessions, 'session')}."]
    if saving.missing_sessions:
        sentences.append(f"{counted(saving.missing_sessions, 'session')} could not be read.")
    if unnamed := saving.attempts_without_session:
        sentences.append(f"The log names no session for {counted(unnamed, 'attempt')}.")
    return " ".join(sentences)


def _groups(printout: Printout, found: Stats) -> None:
    printout.heading("By style and model")
    rows = [
        [
            group.style or UNKNOWN,
            group.model or UNKNOWN,
            f"{totals.outcomes.get('success', 0)}/{totals.attempts}",
            duration(totals.waited_ms.median) if totals.waited_ms else UNKNOWN,
            dollars(totals.cost) if totals.cost else f"{short_tokens(totals.tokens)} tokens",
        ]
        for group in found.groups
        if (totals := group.totals).attempts
    ]
    printout.table(
        ["style", "model", "committed", "median wait", "cost"], rows, left=["style", "model"]
    )


def _failures(printout: Printout, found: Stats) -> None:
    if found.failures:
        printout.heading("Latest failures")
        printout.bullets(list(map(_failure, found.failures)))


def _failure(failure: Failure) -> str:
    text = f"{local_time(failure.timestamp)} {failure.model or UNKNOWN}: {failure.message[:300]}"
    return f"{text} (fell back)" if failure.fallback else text
