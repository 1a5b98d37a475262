"""One compaction on request, outside Pi. It goes through the same control loop as inside Pi."""

from dataclasses import dataclass, field
from typing import Protocol

from msgspec.structs import replace as changed

from pith.errors import SessionError, SummaryError
from pith.loop.assembly import Compaction, assemble
from pith.loop.effects import Effect, HandOff, ReportFailure
from pith.loop.events import CompactNow, HandedOff
from pith.loop.runner import Runner
from pith.loop.situation import Situation
from pith.loop.state import Plan, State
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


class _Program:
    """A program has no other extensions to ask, and no totals or log to keep."""

    def __init__(self, models: ModelSource) -> None:
        self.connect = models.connect
        self.errors: list[SummaryError] = []

    async def hand_off(self, effect: HandOff, situation: Situation) -> HandedOff:
        return HandedOff(effect.demand)

    def carry_out(self, effects: list[Effect]) -> None:
        self.errors += [effect.error for effect in effects if isinstance(effect, ReportFailure)]


async def compact_once(
    situation: Situation, models: ModelSource, instructions: str
) -> tuple[Compacted, Compaction]:
    """The result, and the fields of its entry. The branch is not changed."""
    program, before = _Program(models), situation.branch.compaction
    answer = await Runner(program, State(can_bill=False)).ask(CompactNow(instructions), situation)
    if (offer := answer.offer) is None:
        if situation.branch.compaction is not before:
            raise SessionError("the session was compacted by another call meanwhile")
        raise (
            program.errors[-1]
            if program.errors
            else SessionError("there is nothing to compact yet")
        )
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
