"""`pith inspect`."""

from pathlib import Path

import msgspec

from pith.analysis.timeline import CompactionFigures, Share, Timeline, timeline
from pith.cli import output
from pith.cli.page import UNKNOWN, Cell, Page, bar, local_time
from pith.display import counted, dollars, duration, short_tokens
from pith.session.file import read_session

_SHARES = 10


def run(path: Path, *, as_json: bool) -> None:
    found = timeline(read_session(path).branch())
    if as_json:
        output.show_json({"session": str(path), **msgspec.to_builtins(found)})
        return
    page = Page()
    page.line(str(path), "bold")
    facts = [found.model, counted(len(found.requests), "request")]
    facts += (
        counted(len(found.compactions), "compaction"),
        dollars(found.cost) if found.cost else "",
    )
    page.paragraph(" · ".join(filter(None, facts)))
    if found.requests:
        _plot(page, found)
    if found.contents:
        _contents(page, found.contents, found.tokens)
    if found.compactions:
        _compactions(page, found.compactions)


def _plot(page: Page, found: Timeline) -> None:
    points = found.requests
    legend = ", ▼ compaction" if found.compactions else ""
    page.heading(f"Context at each request{legend}")
    page.area_plot(
        [point.tokens for point in points],
        [compaction.request for compaction in found.compactions],
        (local_time(points[0].timestamp), local_time(points[-1].timestamp)),
    )


def _contents(page: Page, shares: list[Share], total: int) -> None:
    if len(shares) > _SHARES:
        rest = Share("everything else", sum(share.tokens for share in shares[_SHARES - 1 :]))
        shares = [*shares[: _SHARES - 1], rest]
    page.heading(f"In the context now: {short_tokens(total)} tokens")
    largest = max(1, *(share.tokens for share in shares))
    rows: list[list[Cell]] = [
        [
            share.kind[:24],
            short_tokens(share.tokens),
            f"{share.tokens / max(total, 1):.0%}",
            bar([(share.tokens / largest, "█", "cyan")], max(page.width - 42, 4)),
        ]
        for share in shares
    ]
    page.table(["kind", "tokens", "share", ""], rows, left=["kind", ""], optional=[""])


def _compactions(page: Page, compactions: list[CompactionFigures]) -> None:
    page.heading("Compactions")
    rows = [
        [
            local_time(compaction.timestamp),
            compaction.cause or UNKNOWN,
            compaction.style or "extension's",
            compaction.model or UNKNOWN,
            short_tokens(compaction.tokens_before),
            short_tokens(compaction.tokens_after),
            short_tokens(compaction.summary_tokens),
            UNKNOWN if compaction.cost is None else dollars(compaction.cost),
            UNKNOWN if compaction.waited_ms is None else duration(compaction.waited_ms),
        ]
        for compaction in compactions
    ]
    headers = ["when", "cause", "style", "model", "before", "after", "summary", "cost", "waited"]
    page.table(headers, rows, left=headers[:4], optional=["model", "when", "style", "summary"])
    if any(None in (each.cause, each.cost, each.waited_ms) for each in compactions):
        page.line(f"{UNKNOWN} was not recorded.", "dim")
