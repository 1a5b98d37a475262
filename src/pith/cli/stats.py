"""`pith stats`."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path

from pith.analysis.stats import Spread, Stats, stats
from pith.cli import output
from pith.cli.page import UNKNOWN, Page, local_time
from pith.display import counted, dollars, duration
from pith.host.log import rotated


def run(log: Path, days: int | None, *, as_json: bool) -> None:
    since = (datetime.now(UTC) - timedelta(days=days)).isoformat() if days else ""
    found = stats(_lines(log), since)
    if as_json:
        output.show_json(found)
    elif found.first and found.last:
        page = Page()
        period = f"{local_time(found.first)} to {local_time(found.last)}"
        page.line(f"{counted(found.totals.attempts, 'attempt')}, {period}", "bold")
        _totals(page, found)
        _groups(page, found)
        _failures(page, found)
    else:
        period = f" in the last {counted(days, 'day')}" if days else ""
        output.show(f"No compaction was logged{period} in {log}")


def _lines(log: Path) -> Iterator[str]:
    for path in filter(Path.is_file, [rotated(log), log]):
        with path.open(encoding="utf-8", errors="replace") as file:
            yield from file


def _spread(spread: Spread | None) -> str:
    if spread is None:
        return UNKNOWN
    return ", ".join(
        f"{name} {duration(getattr(spread, name))}" for name in Spread.__struct_fields__
    )


def _totals(page: Page, found: Stats) -> None:
    totals = found.totals
    page.bullets(
        [
            "Outcomes: " + ", ".join(f"{count} {name}" for name, count in totals.outcomes.items()),
            f"Waited: {_spread(totals.waited_ms)}",
            f"Summarizing: {_spread(totals.duration_ms)}",
            f"Cost: {dollars(totals.cost)}, of which {dollars(totals.unused_cost)} was not used",
        ]
    )


def _groups(page: Page, found: Stats) -> None:
    page.heading("By style and model")
    rows = [
        [
            group.style or UNKNOWN,
            group.model or UNKNOWN,
            f"{totals.outcomes.get('success', 0)}/{totals.attempts}",
            duration(totals.waited_ms.median) if totals.waited_ms else UNKNOWN,
            dollars(totals.cost),
        ]
        for group in found.groups
        if (totals := group.totals).attempts
    ]
    page.table(["style", "model", "used", "median wait", "cost"], rows, left=["style", "model"])


def _failures(page: Page, found: Stats) -> None:
    if found.failures:
        page.heading("Latest failures")
        page.bullets(
            [
                f"{local_time(failure.timestamp)} {failure.model or UNKNOWN}: "
                f"{failure.message[:300]}{' (fell back)' * failure.fallback}"
                for failure in found.failures
            ]
        )
