"""A branch's compactions, and what Pith has recorded on them."""

from collections.abc import Iterator
from typing import Any

from pith.session.branch import Branch
from pith.session.entries import CompactionEntry


def pith_details(compaction: CompactionEntry) -> dict[str, Any]:
    own = compaction.details.get("pith") if isinstance(compaction.details, dict) else None
    return own if isinstance(own, dict) else {}


def standing_compactions(branch: Branch, start: int) -> Iterator[CompactionEntry]:
    """Those that drop nothing from position `start` on and have not been undone, newest first."""
    for compaction in reversed(branch.compactions):
        if (first_kept := branch.first_kept(compaction)) <= start:
            start = first_kept
            yield compaction


def latest_cut(branch: Branch) -> CompactionEntry | None:
    """The latest compaction that did more than revise the checkpoint after a pin or a forget."""
    made = (c for c in reversed(branch.compactions) if pith_details(c).get("cause") != "revision")
    return next(made, None)


def since_latest_cut(branch: Branch) -> int:
    return branch.positions[latest.id] if (latest := latest_cut(branch)) else 0
