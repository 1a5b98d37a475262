"""The table of scores. It is made from categories and grades, never from questions or answers."""

from collections import Counter
from statistics import mean
from typing import NamedTuple

from probes.cases import CHAIN_STEPS, Case
from probes.examining import CATEGORIES, CHAIN_CATEGORIES


class Score(NamedTuple):
    """How one system did in one case."""

    case: Case
    system: str
    grades: list[tuple[str, bool]]  # Each question's category, and whether the answer was right.
    checkpoint_tokens: int
    request_kinds: list[str]  # Of every compaction that led to the checkpoint.


def score_table(scores: list[Score], cases: list[Case], systems: list[str]) -> str:
    rows = [["", *systems]]
    for title, steps, categories in (
        ("After one compaction", 1, CATEGORIES),
        (f"After {CHAIN_STEPS} in a row", CHAIN_STEPS, CHAIN_CATEGORIES),
    ):
        names = [case.name for case in cases if len(case.steps) == steps]
        columns = [[s for s in scores if s.system == n and s.case.name in names] for n in systems]
        if columns[0]:
            rows.append([f"{title} ({len(columns[0])} of {len(names)} cases graded)"])
            rows += _section(columns, categories)
    widths = [max(len(row[n]) for row in rows if row[1:]) + 2 for n in range(len(systems) + 1)]
    return "\n".join(
        row[0].ljust(widths[0]) + "".join(map(str.rjust, row[1:], widths[1:])) for row in rows
    )


def _section(columns, categories):
    """The rows for one group of cases. Each column has one system's scores, case by case."""
    for across in zip(*columns, strict=True):
        yield [f"  {across[0].case.name}", *(_share([score]) for score in across)]
    yield ["  total", *map(_share, columns)]
    for category in categories:
        yield [f"    {category}", *(_share(column, category) for column in columns)]
    sizes = (mean(score.checkpoint_tokens for score in column) for column in columns)
    yield ["  mean checkpoint, tokens", *(f"{size:,.0f}" for size in sizes)]
    yield ["  summarizer requests", *map(_requests, columns)]


def _share(scores, category=None):
    grades = [right for s in scores for name, right in s.grades if category in (None, name)]
    return f"{sum(grades)}/{len(grades)} ({mean(grades):.0%})" if grades else "-"


def _requests(scores):
    counts = Counter(kind for score in scores for kind in score.request_kinds)
    return ", ".join(f"{count} {kind}" for kind, count in sorted(counts.items())) or "none"
