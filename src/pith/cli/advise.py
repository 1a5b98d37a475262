"""`pith advise`."""

import json
import math
from functools import cache
from pathlib import Path

from rich.text import Text
from typer import BadParameter

from pith.analysis.advice import CLOSE_ENOUGH, Advice, Check, Row, Setup, advise
from pith.analysis.replay import SUMMARY_SECONDS
from pith.analysis.tape import CACHE_SECONDS, Prices, Tape, record
from pith.cli import output
from pith.cli.locate import find_session, sessions_in
from pith.cli.page import Cell, Page, bar
from pith.cli.settings import Settings
from pith.display import counted, dollars, short_tokens
from pith.errors import SessionError
from pith.policy.places import COMPACTION
from pith.session.file import read_session

_CHECKS = 5
_PARTS = (
    ("cache reads", "█", "cyan"),
    ("cache writes", "▓", "magenta"),
    ("output", "▒", "green"),
    ("summaries", "░", "yellow"),
)


def run(
    names: list[str],
    settings: Settings,
    window: int | None,
    prices: str | None,
    summary_seconds: int | None,
    *,
    as_json: bool,
) -> None:
    given = None if prices is None else _parse_prices(prices)
    advice = advise(
        _read_tapes(_find(names, settings), given),
        cache(lambda model: Setup(settings.policy(model), settings.pi(model))),
        window=window,
        summary_seconds=SUMMARY_SECONDS if summary_seconds is None else summary_seconds,
    )
    if as_json:
        output.show_json(advice)
        return
    page = Page()
    replayed = f"{counted(advice.sessions, 'session')}, {advice.requests:,} requests"
    page.line(f"Replayed {replayed}", "bold")
    _table(page, advice)
    _plot(page, [row for row in advice.rows if row.style == advice.recommended.style])
    if advice.checks:
        _trust(page, advice.checks)
    page.heading("Assumed")
    page.bullets(advice.assumptions)
    page.heading("Not modelled")
    page.bullets(advice.not_modelled)
    _recommendation(page, advice, settings.places.path(COMPACTION))


def _parse_prices(text: str) -> Prices:
    try:
        prices = Prices(*map(float, text.split(",")))
        if all(0 <= price < math.inf for price in prices):
            return prices
    except (TypeError, ValueError):
        pass
    raise BadParameter("give four prices, such as 3,15,0.3,3.75", param_hint="--prices")


def _find(names: list[str], settings: Settings) -> list[Path]:
    """Each file once, however often it was named."""
    paths = [] if names else [find_session(None, settings)]
    for name in names:
        is_folder = name and Path(name).is_dir()
        paths += sessions_in(Path(name), settings) if is_folder else [find_session(name, settings)]
    return list({path.resolve(): path for path in paths}.values())


def _read_tapes(paths: list[Path], prices: Prices | None) -> dict[str, Tape]:
    tapes, progress = {}, output.Progress()
    try:
        for number, path in enumerate(paths, 1):
            progress.show(f"Reading session {number} of {len(paths)}", fleeting=True)
            try:
                if tape := record(read_session(path).branch(), prices):
                    tapes[str(path)] = tape
            except SessionError as error:
                if len(paths) == 1 or not path.is_file():
                    raise
                output.note(f"Left out {path}: {error}")
    finally:
        progress.end()
    if not tapes:
        raise SessionError("there is nothing to replay: no model has answered in these sessions")
    return tapes


def _threshold(row: Row) -> str:
    return "Pi's" if row.threshold_tokens is None else short_tokens(row.threshold_tokens)


def _parts(row: Row) -> list[float]:
    return [row.cache_reads, row.cache_writes, row.output, row.summaries]


def _wait(seconds: float) -> str:
    return f"{seconds:.0f} s" if seconds < 120 else f"{seconds / 60:,.0f} min"


def _table(page: Page, advice: Advice) -> None:
    def cells(name: str, row: Row) -> list[Cell]:
        texts = [name, _threshold(row), dollars(row.cost), *map(dollars, _parts(row))]
        texts += f"{row.compactions:,}", _wait(row.waited_seconds)
        return [Text(text, "bold green" if row is advice.recommended else "") for text in texts]

    rows = [cells(row.style + " *" * (row is advice.recommended), row) for row in advice.rows]
    rows += [cells("your config", advice.current)] if advice.current else []
    parts = ["reads", "writes", "output", "summaries"]
    headers = ["style", "threshold", "cost", *parts, "compactions", "waited"]
    page.line()
    page.table(headers, rows, left=["style"], optional=["output", "summaries", "writes", "reads"])
    page.paragraph("* is recommended. pith summarizes in the background; native is stock Pi.")


def _plot(page: Page, rows: list[Row]) -> None:
    page.heading(f"Cost by threshold, {rows[0].style} style")
    top = max(row.cost for row in rows) or 1
    label_width = len(dollars(top))
    for row in rows:
        parts = [(cost / top, *part[1:]) for cost, part in zip(_parts(row), _PARTS, strict=True)]
        label = f"{_threshold(row):>5} {dollars(row.cost):>{label_width}} "
        page.line(Text(label) + bar(parts, page.width - len(label)))
    page.line(Text("  ").join(Text.assemble((sign, style), f" {n}") for n, sign, style in _PARTS))


def _trust(page: Page, checks: list[Check]) -> None:
    def cells(name: str, own: list[Check]) -> list[Cell]:
        recorded = sum(check.recorded for check in own)
        blind = sum(check.predicted for check in own)
        informed = sum(check.predicted_with_misses for check in own)
        misses = sum(check.unforeseen_misses for check in own)
        errors = [f"{cost / recorded - 1:+z.0%}" for cost in (blind, informed)]
        assumed = "" if all(check.is_priced for check in own) else "~"
        return [name, assumed + dollars(recorded), errors[0], f"{misses:,}", errors[1]]

    page.heading("How far the cost model can be trusted")
    worst = sorted(checks, key=lambda check: -abs(check.predicted - check.recorded))[:_CHECKS]
    rows = [cells(_short_name(check.session), [check]) for check in worst]
    rows += [cells(f"all {len(checks)}", checks)] if len(checks) > 1 else []
    page.table(["session", "recorded", "blind", "misses", "replay"], rows, left=["session"])
    page.paragraph(
        "blind: the error from message sizes, times and prices alone, with a cache that lasts "
        f"{CACHE_SECONDS // 60} minutes. misses: cache misses that no pause or compaction "
        "explains. replay: the error once they are counted, as they are above."
        + " ~ is at assumed prices."
        * any(not check.is_priced for check in checks)
    )


def _short_name(path: str) -> str:
    """Pi names a file `time_id.jsonl`, and the start of the id is enough to open it."""
    return Path(path).stem.rpartition("Z_")[2][:24]


def _recommendation(page: Page, advice: Advice, path: Path) -> None:
    best, current = advice.recommended, advice.current
    page.heading("Recommended")
    when = (
        "No earlier threshold that leaves room to work saves enough to be worth more cuts."
        if best.threshold_tokens is None
        else f"{_threshold(best)} is the latest threshold within {CLOSE_ENOUGH - 1:.0%} of the "
        "lowest cost, among those that leave room to work."
    )
    versus = (
        f"against {dollars(current.cost)} and {_wait(current.waited_seconds)} with your config"
        if current
        else "once you switch automatic compaction on"
    )
    page.paragraph(
        f"The {best.style} style: {dollars(best.cost)} and {_wait(best.waited_seconds)} of "
        f"waiting, {versus}. {when}"
    )
    page.line(f"For {path}:")
    output.show(json.dumps(advice.config, indent=2))
