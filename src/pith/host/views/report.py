"""A saved compaction in one line, made from its entry alone."""

from pith.compaction.details import details_of, tokens_before
from pith.display import dollars, duration, short_tokens
from pith.session.entries import CompactionEntry
from pith.session.messages import Usage

_CAUSES = {
    "manual": "on request",
    "overflow": "after an overflow",
    "window": "the window was filling",
    "threshold": "at your threshold",
    "idle": "while the server was idle",
    "handover": "handed over from the session before",
    "cost": "cheaper than carrying it",
    "price step": "before a price step",
    "cold return": "the cache had expired",
}
_CORRECTIONS = {"undo": "You undid a compaction", "revision": "You revised the checkpoint"}


def report_line(entry: CompactionEntry) -> str:
    before, own = short_tokens(tokens_before(entry)), details_of(entry)
    if own.tokens_after is None:
        return f"{'Another extension' if entry.from_hook else 'Pi'} compacted {before} tokens"
    sizes = f"{before} → {short_tokens(own.tokens_after)} tokens"
    if correction := _CORRECTIONS.get(own.cause or ""):
        return f"{correction}: {sizes}"
    provider, model = entry.details.get("provider"), entry.details.get("model")
    parts = [
        f"Pith compacted {sizes}",
        _CAUSES.get(own.cause or ""),
        f"{own.style} with excerpts" if own.shortfall else own.style,
        f"{provider}/{model}" if model else "no model",
        _spent(own.usage or Usage()),
        f"waited {duration(own.waited_ms or 0)}",
    ]
    return " · ".join(filter(None, parts))


def _spent(usage: Usage) -> str:
    """A free model and a subscription have no cost, so their tokens are given."""
    if usage.cost.total:
        return dollars(usage.cost.total)
    return f"used {short_tokens(usage.context_tokens)} tokens" if usage.context_tokens else ""
