"""A branch's compactions, and what Pith has recorded on them."""

from collections.abc import Iterator
from typing import Any

from pith.session.branch import Branch
from pith.session.entries import CompactionEntry


def pith_details(compaction: CompactionEntry) -> dict[str, Any]:
    own = compaction.details.get("pith") if isinstance(compaction.details, dict) else None
    return own if isinstance(own, dict) else {}


def own_summary(compaction: CompactionEntry) -> str:
    """Its text, less the pins that Pith put after a summary that is no checkpoint."""
    length = pith_details(compaction).get("pinsAt")
    return compaction.summary[:length] if isinstance(length, int) else compaction.summary


def standing_compactions(branch: Branch, start: int) -> Iterator[CompactionEntry]:
    """Those that drop nothing from position `start` on and have not been undone, newest first."""
    for compaction in reversed(branch.compactions):
        if (first_kept := branch.first_kept(compaction)) <= start:
            start = first_kept
            yield compaction


def is_correction(compaction: CompactionEntry) -> bool:
    """Whether it is a revision or an undo, which only shows again what an earlier one made."""
    return pith_details(compaction).get("cause") in ("revision", "undo")


def latest_with_new_cut(branch: Branch) -> CompactionEntry | None:
    """The latest compaction that is not a revision, which keeps the cut of the one before it."""
    made = (c for c in reversed(branch.compactions) if pith_details(c).get("cause") != "revision")
    return next(made, None)


def position_of_new_cut(branch: Branch) -> int:
    return branch.positions[latest.id] if (latest := latest_with_new_cut(branch)) else 0


def size_after_undo(branch: Branch) -> int | None:
    """The context's size right after an undo, unless it has been compacted again since."""
    own = pith_details(latest) if (latest := latest_with_new_cut(branch)) else {}
    size = own.get("tokensAfter")
    return size if own.get("cause") == "undo" and isinstance(size, int) else None
