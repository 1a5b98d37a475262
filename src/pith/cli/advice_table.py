"""What `pith advise --table` adds: every row, the check of the cost model, and the assumptions."""

from pathlib import Path

from rich.text import Text

from pith.analysis.advice import CLEAR_SAVING, Advice, Row
from pith.analysis.cost_check import CostCheck
from pith.cli.printout import Cell, Printout
from pith.display import dollars, short_tokens

_WORST_CHECKS = 5
_LOSES_MORE = "†"
_SAVES_LITTLE = "‡"
_REASONS = {
    _LOSES_MORE: "is cheaper, but has a style that keeps less, so it is never advised.",
    _SAVES_LITTLE: f"is cheaper by under {CLEAR_SAVING:.0%}, which a replay cannot be sure of.",
}


def show_details(printout: Printout, advice: Advice) -> None:
    _rows(printout, advice)
    if advice.checks:
        _checks(printout, advice.checks)
    printout.heading("Assumed")
    printout.bullets(advice.assumptions)
    printout.heading("Not modelled")
    printout.bullets(advice.not_modelled)


def _rows(printout: Printout, advice: Advice) -> None:
    best = advice.recommended

    def cells(name: str, row: Row, mark: str) -> list[Cell]:
        costs = [row.cost, row.cache_reads, row.cache_writes, row.output, row.summaries]
        texts = [f"{name} {mark}".strip(), _moment(row), *map(dollars, costs)]
        texts += f"{row.compactions:,}", _wait(row.waited_seconds)
        return [Text(text, "bold green" if row is best else "") for text in texts]

    ordered = sorted(advice.rows, key=lambda row: -row.cost)
    marks = [_mark(row, best) for row in ordered]
    rows = [cells(row.style, row, mark) for row, mark in zip(ordered, marks, strict=True)]
    if advice.current:
        rows.insert(0, cells("your config", advice.current, ""))
    parts = ["reads", "writes", "output", "summaries"]
    headers = ["style", "compacts at", "cost", *parts, "compactions", "waited"]
    printout.heading("Your config, then the others from dearest to cheapest")
    optional = ["output", "summaries", "writes", "reads", "waited"]
    printout.table(headers, rows, left=headers[:2], optional=optional)
    printout.paragraph("* is recommended. Stock Pi is native at Pi's line.")
    for mark, reason in _REASONS.items():
        if mark in marks:
            printout.paragraph(f"{mark} {reason}")


def _mark(row: Row, best: Row) -> str:
    """A row that is cheaper than the recommended one says why it was passed over."""
    if row is best:
        return "*"
    if round(row.cost, 2) >= round(best.cost, 2):
        return ""
    return _SAVES_LITTLE if row.style == best.style else _LOSES_MORE


def _moment(row: Row) -> str:
    if row.threshold_tokens is None:
        return "saveCost" if row.save_cost else "Pi's line"
    tokens = short_tokens(row.threshold_tokens)
    return f"{tokens}, saveCost" if row.save_cost else tokens


def _wait(seconds: float) -> str:
    return f"{seconds:.0f} s" if seconds < 120 else f"{seconds / 60:,.0f} min"


def _checks(printout: Printout, checks: list[CostCheck]) -> None:
    def cells(name: str, own: list[CostCheck]) -> list[Cell]:
        recorded = sum(check.recorded for check in own)
        from_times = sum(check.predicted for check in own)
        replayed = sum(check.predicted_with_misses for check in own)
        misses = sum(check.unforeseen_misses for check in own)
        errors = [f"{cost / recorded - 1:+z.0%}" for cost in (replayed, from_times)]
        assumed = "" if all(check.is_priced for check in own) else "~"
        return [name, assumed + dollars(recorded), *errors, f"{misses:,}"]

    printout.heading("The cost model against the recorded tokens")
    worst = sorted(checks, key=lambda check: -abs(check.predicted - check.recorded))[:_WORST_CHECKS]
    rows = [cells(_short_name(check.session), [check]) for check in worst]
    rows += [cells(f"all {len(checks)}", checks)] if len(checks) > 1 else []
    printout.table(["session", "recorded", "error", "blind", "misses"], rows, left=["session"])
    printout.paragraph(
        "The error is the replay's, which knows where the cache was missed. Blind is the error "
        "from sizes, times and prices alone. Misses are those that no pause or compaction explains."
    )
    if not all(check.is_priced for check in checks):
        printout.paragraph("~ includes a session at assumed prices.")


def _short_name(path: str) -> str:
    """Pi names a file `time_id.jsonl`, and the start of the id is enough to open it."""
    return Path(path).stem.rpartition("Z_")[2][:24]
