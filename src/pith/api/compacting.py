"""One compaction on request, outside Pi. It goes through the same lifecycle as inside Pi."""

import time
from dataclasses import dataclass, field, replace
from typing import Protocol

from msgspec.structs import replace as changed

from pith.compaction.assembly import Compaction, assemble
from pith.compaction.lifecycle.effects import Effect, ReportFailure
from pith.compaction.lifecycle.events import Demand
from pith.compaction.lifecycle.facts import Plan
from pith.compaction.lifecycle.runner import Runner
from pith.compaction.situation import Situation
from pith.compaction.summarizer import Summarizer
from pith.errors import SessionError
from pith.policy.styles import StyleName
from pith.session.messages import Usage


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
    model: str | None  # "provider/id", where Pi reached the model.
    cost: float  # In dollars, where Pi reached the model. Failed attempts count.
    duration_ms: int
    fallback_reason: str | None  # Why the style that was asked for failed, if it did.
    shortfall: str | None = None  # Why excerpts stand in beside the notes, if they do.


async def compact_once(
    now: Situation, models: ModelSource, instructions: str
) -> tuple[Compacted, Compaction]:
    """The result, and the fields of its entry. The branch is not changed."""
    effects: list[Effect] = []
    before = now.latest_compaction
    runner = Runner(models.connect, effects.extend, can_bill=False)
    offer = await runner.demand(Demand(now, "manual", instructions, at=time.monotonic()))
    if offer is None:
        if now.latest_compaction != before:
            raise SessionError("the session was compacted by another call meanwhile")
        errors = [effect.error for effect in effects if isinstance(effect, ReportFailure)]
        raise errors[-1] if errors else SessionError("there is nothing to compact yet")
    # The entry carries all that is not in the session's totals: failed attempts too.
    unbilled = Usage() if offer.summary.billed else offer.summary.usage
    summary = changed(offer.summary, usage=unbilled + models.usage, billed=False)
    compaction = assemble(now, replace(offer, summary=summary))
    result = Compacted(
        summary=compaction.summary,
        first_kept_entry_id=compaction.first_kept_entry_id,
        tokens_before=compaction.tokens_before,
        tokens_after=compaction.tokens_after,
        style=summary.style,
        model=summary.model_key,
        cost=summary.usage.cost.total,
        duration_ms=compaction.details["pith"]["waitedMs"],
        fallback_reason=offer.demand.fallback_reason,
        shortfall=summary.shortfall or None,
    )
    return result, compaction
