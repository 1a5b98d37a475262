"""A saved compaction in one line, made from its entry alone."""

import msgspec

from pith.compaction.history import pith_details
from pith.display import dollars, duration, short_tokens
from pith.session.entries import MISFIT, CompactionEntry
from pith.session.messages import Record, Usage

_CAUSES = {
    "manual": "on request",
    "overflow": "after an overflow",
    "window": "the window was filling",
    "threshold": "at your threshold",
    "cost": "cheaper than carrying it",
    "price step": "before a price step",
    "cold return": "the cache had expired",
}
_CORRECTIONS = {"undo": "You undid a compaction", "revision": "You revised the checkpoint"}


class Figures(Record):
    """The part of `details.pith` that says how a compaction went."""

    tokens_after: int
    style: str = ""
    cause: str = ""
    shortfall: str = ""
    waited_ms: int = 0
    usage: Usage = msgspec.field(default_factory=Usage)


def figures_of(entry: CompactionEntry) -> Figures | None:
    """None for a compaction that Pith did not make."""
    try:
        return msgspec.convert(pith_details(entry), Figures)
    except MISFIT:
        return None


def report_line(entry: CompactionEntry) -> str:
    before = short_tokens(entry.tokens_before)
    if (figures := figures_of(entry)) is None:
        return f"{'Another extension' if entry.from_hook else 'Pi'} compacted {before} tokens"
    if done := _CORRECTIONS.get(figures.cause):
        return f"{done}: {before} → {short_tokens(figures.tokens_after)} tokens"
    provider, model = entry.details.get("provider"), entry.details.get("model")
    parts = [
        f"Pith compacted {before} → {short_tokens(figures.tokens_after)} tokens",
        _CAUSES.get(figures.cause),
        f"{figures.style} with excerpts" if figures.shortfall else figures.style,
        f"{provider}/{model}" if model else "no model",
        dollars(figures.usage.cost.total),
        f"waited {duration(figures.waited_ms)}",
    ]
    return " · ".join(filter(None, parts))
