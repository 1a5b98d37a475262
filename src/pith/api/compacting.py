"""One compaction outside Pi, with the caller's summarizer, and a result that fits the window."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Protocol

from msgspec.structs import replace as changed

from pith.budgets import Limits
from pith.errors import SessionError, SummaryError
from pith.loop.assembly import Compaction, assemble
from pith.loop.shortening import shorten_newest_results
from pith.loop.situation import Situation
from pith.loop.snapshot import Plan
from pith.loop.writing import summarize_now
from pith.policy.policy import StyleName
from pith.session.branch import Branch
from pith.session.entries import CompactionEntry, ContextEdit
from pith.session.messages import Usage
from pith.summarize.model import ModelUsed, Prompt, Reply, Request, Summarizer

Summarize = Callable[[str, str], Awaitable[str]]
"""From a system prompt and a user prompt to a model's reply."""


class ModelSource(Protocol):
    usage: Usage  # This covers all requests so far, failed ones included.

    async def connect(self, plan: Plan) -> Summarizer: ...


@dataclass
class CallableSummarizer:
    summarize: Summarize | None
    limits: Limits
    usage: Usage = field(default_factory=Usage)  # The caller's function does not report any.
    model = ModelUsed()

    async def connect(self, plan: Plan) -> Summarizer:
        return self

    async def ask(self, request: Request) -> Reply:
        assert self.summarize and isinstance(request, Prompt), "the style was checked"
        try:
            text: object = await self.summarize(request.system, request.user)
        except SummaryError:
            raise
        except Exception as error:
            raise SummaryError(f"the summarizer raised {error!r}") from error
        if not isinstance(text, str):
            raise SummaryError(f"the summarizer returned {type(text).__name__}, not a string")
        return Reply(text)


@dataclass(frozen=True, kw_only=True)
class Compacted:
    """What a compaction did. Token counts are estimates of the whole context."""

    summary: str = field(repr=False)
    first_kept_entry_id: str
    tokens_before: int
    tokens_after: int
    style: StyleName
    model: str | None = None  # This is "provider/id" if Pi reached the model.
    cost: float = 0  # This is in dollars if Pi reached the model. Failed attempts count.
    duration_ms: int = 0
    fallback_reason: str | None = None  # This says why the requested style failed, if it did.
    shortfall: str | None = None  # This says why excerpts stand beside the notes, if they do.


class Outcome(NamedTuple):
    """The branch is not changed, so that it stays as it was after any error."""

    result: Compacted
    compaction: Compaction | None
    edits: Sequence[ContextEdit] = ()  # They shorten the newest tool results.


async def once(situation: Situation, models: ModelSource, instructions: str) -> Outcome:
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
    return Outcome(result, compaction)


async def to_fit(situation: Situation, models: ModelSource, instructions: str) -> Outcome:
    """A chat must fit its window afterwards, since no Pi is there to mend an overflow."""
    branch = situation.branch
    if cut := situation.cut("forced"):
        _fit(situation, "", cut.first_kept)  # If this raises, no summary has been paid for.
    else:  # When no message can be dropped, the newest results may still be too long.
        summary = branch.compaction.summary if branch.compaction else ""
        if edits := _fit(situation, summary, branch.start)[0]:
            shortened = Compacted(
                summary=summary,
                first_kept_entry_id=branch.entries[branch.start].id,
                tokens_before=branch.tokens(),
                tokens_after=branch.followed_by(edits).tokens(),
                style=situation.setup.policy.style,
            )
            return Outcome(shortened, None, edits)
    result, compaction, _ = await once(situation, models, instructions)
    edits, tokens = _fit(situation, result.summary, branch.positions[result.first_kept_entry_id])
    compaction = compaction and compaction.with_tokens_after(tokens)
    return Outcome(replace(result, tokens_after=tokens), compaction, edits)


def _fit(situation: Situation, summary: str, first_kept: int) -> tuple[list[ContextEdit], int]:
    """The edits that let the summary and the tail fit the window, and the size after them."""
    planned = CompactionEntry(
        id="~planned",
        summary=summary,
        first_kept_entry_id=situation.branch.entries[first_kept].id,
        system_message=situation.branch.system,
    )
    branch = situation.branch.followed_by([planned])
    if edits := shorten_newest_results(replace(situation, branch=branch)):
        branch = branch.followed_by(edits)
    if branch.tokens() > (window := situation.setup.limits.window):
        raise SessionError(
            f"the conversation cannot fit the window of {window:,} tokens: about "
            f"{branch.tokens():,} would remain, and {_largest_part(branch)}"
        )
    return edits, branch.tokens()


def _largest_part(branch: Branch) -> str:
    system, summary = branch.overhead_tokens(), branch.summary_tokens()
    tail = branch.span_tokens(branch.start)
    if system >= max(summary, tail):
        return f"the system messages take {system:,}"
    if summary >= tail:
        return f"the summary takes {summary:,}"
    largest = max(branch.context(), key=lambda position: branch.span_tokens(position, position + 1))
    return (
        f"the newest messages take {tail:,} (the largest has the id {branch.entries[largest].id}); "
        "Pith must keep them, and can shorten only the results of your own tools"
    )
