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
    tables = []
    for title, kind, categories in (
        ("After one compaction", (False, False), CATEGORIES),
        (f"After {CHAIN_STEPS} in a row", (True, False), CHAIN_CATEGORIES),
        ("With no tail", (False, True), CATEGORIES),
    ):
        fitting = [case for case in cases if (case.is_in_chain, case.is_whole) == kind]
        group = [score for score in scores if score.case in fitting]
        columns = [own for name in systems if (own := [s for s in group if s.system == name])]
        if columns:
            count = sum(case.is_scored for case in fitting)
            heading = f"{title} ({len(columns[0])} of {count} cases graded)"
            names = [column[0].system for column in columns]
            tables.append(_aligned([[heading, *names], *_section(columns, categories)]))
    return "\n\n".join(tables)


def _aligned(rows):
    widths = [max(map(len, column)) + 2 for column in zip(*rows, strict=True)]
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
