"""One compaction on request, outside Pi."""

from dataclasses import dataclass, field
from typing import Protocol

from msgspec.structs import replace as changed

from pith.errors import SessionError
from pith.loop.assembly import Compaction, assemble
from pith.loop.situation import Situation
from pith.loop.snapshot import Plan
from pith.loop.writing import summarize_now
from pith.policy.policy import StyleName
from pith.session.messages import Usage
from pith.summarize.model import Summarizer


class ModelSource(Protocol):
    @property
    def usage(self) -> Usage:
        """Of all requests so far, failed ones included."""

    async def connect(self, plan: Plan) -> Summarizer: ...


@dataclass(frozen=True, kw_only=True)
class Compacted:
    """What a compaction did. Token counts are estimates of the whole context."""

    summary: str = field(repr=False)
    first_kept_entry_id: str
    tokens_before: int
    tokens_after: int
    style: StyleName
    model: str | None  # This is "provider/id" if Pi reached the model.
    cost: float  # This is in dollars if Pi reached the model. Failed attempts count.
    duration_ms: int
    fallback_reason: str | None  # This says why the requested style failed, if it did.
    shortfall: str | None = None  # This says why excerpts stand beside the notes, if they do.


async def compact_once(
    situation: Situation, models: ModelSource, instructions: str
) -> tuple[Compacted, Compaction]:
    """The result, and the fields of its entry. The branch is not changed."""
    before = situation.branch.compaction
    offer, _ = await summarize_now(situation, models.connect, instructions)
    if situation.branch.compaction is not before or not situation.holds(offer):
        raise SessionError("the session was compacted or changed by another call meanwhile")
    # The entry carries all that is not in the session's totals: failed attempts too.
    unbilled = Usage() if offer.summary.billed else offer.summary.usage
    summary = changed(offer.summary, usage=unbilled + models.usage, billed=False)
    compaction = assemble(situation.branch, situation.sizes, changed(offer, summary=summary))
    result = Compacted(
        summary=compaction.summary,
        first_kept_entry_id=compaction.first_kept_entry_id,
        tokens_before=compaction.tokens_before,
        tokens_after=compaction.tokens_after,
        style=summary.style,
        model=summary.model_key,
        cost=summary.usage.cost.total,
        duration_ms=compaction.own.waited_ms or 0,
        fallback_reason=offer.demand.fallback_reason,
        shortfall=summary.shortfall or None,
    )
    return result, compaction
