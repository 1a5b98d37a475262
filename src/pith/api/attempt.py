"""One compaction on request, outside Pi: the summary, the fallback, and the entry's fields."""

import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any

import msgspec

from pith.compaction.assembly import assemble
from pith.compaction.compactor import Compactor, Reason, Situation, fallback
from pith.compaction.jobs import Job
from pith.compaction.summarizer import Summarizer
from pith.errors import SessionError, SummaryError
from pith.masking import mask
from pith.policy.formats import Style
from pith.policy.policy import Policy
from pith.session.messages import Usage

Connect = Callable[[Job, Policy], Awaitable[Summarizer]]


@dataclass(frozen=True, kw_only=True)
class Compacted:
    """What a compaction did. Token counts are estimates of the whole context."""

    summary: str = field(repr=False)
    first_kept_entry_id: str
    tokens_before: int
    tokens_after: int
    style: Style
    model: str | None  # "provider/id", where Pi reached the model.
    cost: float  # In dollars, where Pi reached the model. Failed attempts count.
    duration_ms: int
    fallback_reason: str | None  # Why the style that was asked for failed, if it did.


class _Observer:
    def __init__(self, connect: Connect) -> None:
        self.jobs: list[Job] = []
        self._connect = connect

    async def connect(self, job: Job, policy: Policy) -> Summarizer:
        return await self._connect(job, policy)

    def started(self, job: Job, now: Situation, reason: Reason) -> None:
        self.jobs.append(job)

    # Every job here is awaited, so its caller hears how it ended.

    def finished(self, job: Job, *, awaited: bool) -> None: ...

    def failed(self, job: Job, policy: Policy, error: SummaryError) -> None: ...

    def dropped(self, job: Job) -> None: ...


async def attempt(
    now: Situation, connect: Connect, instructions: str
) -> tuple[Compacted, dict[str, Any]]:
    """The result, and the fields of its `compaction` entry. The branch is not changed."""
    started, recall = time.monotonic(), now.policy.recall
    observer = _Observer(connect)
    compactor, failure = Compactor(observer), None
    try:
        job = await compactor.summarize(now, "manual", instructions)
    except SummaryError as error:
        if (second_best := fallback(now)) is None:
            raise
        now, failure = second_best, mask(str(error))
        job = await compactor.summarize(now, "manual")
    if job is None or not job.is_valid(now.branch, now.policy):
        raise SessionError("the session was compacted by another call meanwhile")
    done = assemble(now.branch, job, cap_tokens=now.budgets.summary, recall=recall, reason="manual")
    waited_ms = round(1000 * (time.monotonic() - started))
    done.details["pith"] |= {"waitedMs": waited_ms, "fallback": failure is not None}
    usage = sum((job.usage for job in observer.jobs), Usage())
    result = Compacted(
        summary=done.summary,
        first_kept_entry_id=done.first_kept_entry_id,
        tokens_before=done.tokens_before,
        tokens_after=done.tokens_after,
        style=job.style,
        model=f"{job.provider}/{job.model}" if job.model else None,
        cost=usage.cost.total,
        duration_ms=waited_ms,
        fallback_reason=failure,
    )
    fields = {
        "summary": done.summary,
        "firstKeptEntryId": done.first_kept_entry_id,
        "tokensBefore": done.tokens_before,
        "details": done.details,
        "fromHook": True,
        **({"usage": msgspec.to_builtins(usage)} if usage.context_tokens else {}),
    }
    return result, fields
