"""`pith inspect`."""

from pathlib import Path

import msgspec

from pith.analysis.timeline import CompactionFigures, Share, Timeline, timeline
from pith.cli import output
from pith.cli.printout import UNKNOWN, Cell, Printout, bar, local_time
from pith.display import counted, dollars, duration, short_tokens
from pith.session.file import read_session

_SHARES = 10


def run(path: Path, *, as_json: bool) -> None:
    found = timeline(read_session(path).branch())
    if as_json:
        output.show_json({"session": str(path), **msgspec.to_builtins(found)})
        return
    printout = Printout()
    printout.line(str(path), "bold")
    facts = [found.model, counted(len(found.requests), "request")]
    facts += (
        counted(len(found.compactions), "compaction"),
        dollars(found.cost) if found.cost else "",
    )
    printout.paragraph(" · ".join(filter(None, facts)))
    if found.requests:
        _plot(printout, found)
    if found.contents:
        _contents(printout, found.contents, found.tokens)
    if found.compactions:
        _compactions(printout, found.compactions)


def _plot(printout: Printout, found: Timeline) -> None:
    points = found.requests
    legend = ", ▼ compaction" if found.compactions else ""
    printout.heading(f"Context at each request{legend}")
    printout.area_plot(
        [point.tokens for point in points],
        [compaction.request for compaction in found.compactions],
        (local_time(points[0].timestamp), local_time(points[-1].timestamp)),
    )


def _contents(printout: Printout, shares: list[Share], total: int) -> None:
    if len(shares) > _SHARES:
        rest = Share("everything else", sum(share.tokens for share in shares[_SHARES - 1 :]))
        shares = [*shares[: _SHARES - 1], rest]
    printout.heading(f"In the context now: {short_tokens(total)} tokens")
    largest = max(1, *(share.tokens for share in shares))
    rows: list[list[Cell]] = [
        [
            share.kind[:24],
            short_tokens(share.tokens),
            f"{share.tokens / max(total, 1):.0%}",
            bar([(share.tokens / largest, "█", "cyan")], max(printout.width - 42, 4)),
        ]
        for share in shares
    ]
    printout.table(["kind", "tokens", "share", ""], rows, left=["kind", ""], optional=[""])


def _compactions(printout: Printout, compactions: list[CompactionFigures]) -> None:
    printout.heading("Compactions")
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
    printout.table(headers, rows, left=headers[:4], optional=["model", "when", "style", "summary"])
    if any(None in (each.cause, each.cost, each.waited_ms) for each in compactions):
        printout.line(f"{UNKNOWN} was not recorded.", "dim")
