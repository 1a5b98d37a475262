"""Having a model write one job's summary: for the loop, or at once for someone who waits.

`/pith new`, `/tree`, the `pith` command and the Python API need no loop, since nothing else happens
while they wait. They all call `summarize_now`.
"""

import asyncio
import os
import time
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import NamedTuple

from pith.errors import SessionError, SummaryError, SummaryTimeoutError
from pith.loop.effects import Effect, EndJob, ReportFailure, StartJob, outcome_of
from pith.loop.situation import Situation
from pith.loop.snapshot import Plan
from pith.loop.state import Demand, Offered
from pith.policy.policy import STYLES, Policy
from pith.summarize.jobs import Content, Summary
from pith.summarize.model import Summarizer
from pith.summarize.texts import Writer

Connect = Callable[[Plan], Awaitable[Summarizer]]


class Summarized(NamedTuple):
    offer: Offered
    error: SummaryError | None  # The summarizer failed with this, and `onError` has served.


def write(plan: Plan, situation: Situation, connect: Connect) -> Awaitable[Content | SummaryError]:
    """The writer is made before this returns, since the branch may change before a task begins."""
    try:
        writer: Writer | Exception = situation.writer(plan)
    except Exception as error:
        writer = error
    return _written(plan, writer, connect)


async def _written(
    plan: Plan, writer: Writer | Exception, connect: Connect
) -> Content | SummaryError:
    seconds = plan.policy.timeout_seconds
    try:
        if isinstance(writer, Exception):
            raise writer
        async with asyncio.timeout(seconds):
            return await writer.write(await connect(plan))
    except TimeoutError:
        return SummaryTimeoutError(f"the summary timed out after {seconds:g} s")
    except SummaryError as error:
        return error
    except Exception as error:  # A bug must end the job like any failure, or it runs for ever.
        return SummaryError(f"internal error: {error!r}")


async def summarize_now(
    situation: Situation,
    connect: Connect,
    instructions: str = "",
    tell: Callable[[Effect], object] = lambda _: None,
) -> Summarized:
    """`tell` hears of each job's start, and of its end unless it is the one that is returned.

    The summary has no usage, since only the caller's `connect` sees the requests.
    """
    policy = situation.setup.policy
    fallbacks = {"extractive": [replace(policy, style="extractive")], "default": [Policy()]}
    started, error = time.monotonic(), None
    for attempt in [policy, *fallbacks.get(policy.on_error, [])]:
        summary = await _attempt(situation, attempt, connect, instructions, tell)
        if isinstance(summary, Summary):
            reason = str(error) if error else None
            demand = Demand("manual", "entry", 0, instructions, fallback_reason=reason)
            return Summarized(Offered(summary, attempt, demand, _elapsed_ms(started)), error)
        error = summary
    assert error
    raise error


async def _attempt(
    situation: Situation,
    policy: Policy,
    connect: Connect,
    instructions: str,
    tell: Callable[[Effect], object],
) -> Summary | SummaryError:
    """A summary that was prepared in the background is used, or built on."""
    snapshot = situation.again().snapshot([], with_cuts=True)
    stored, uses_model = snapshot.stored_summary, STYLES[policy.style].uses_model
    if not (stored and snapshot.holds(stored)) or (instructions and uses_model):
        stored = None
    if stored and not (
        snapshot.is_outgrown(stored) or snapshot.excerpts_stand_for(stored) or instructions
    ):
        return stored
    if (cut := snapshot.cuts.get("forced")) is None:
        raise SessionError("there is nothing to compact yet")
    plan = snapshot.plan(os.urandom(8).hex(), cut, policy, stored, instructions, time.time())
    tell(StartJob(plan, "manual", snapshot.pi_tokens))
    if not uses_model:
        return Summary.of_excerpts(plan.job, stored)
    job, started = plan.job, time.monotonic()

    async def connect_and_name(plan: Plan) -> Summarizer:
        nonlocal job
        summarizer = await connect(plan)
        job = job.with_model(*summarizer.model)
        return summarizer

    try:
        result = await write(plan, situation, connect_and_name)
    except asyncio.CancelledError:
        tell(EndJob(job, "cancelled"))
        raise
    if not isinstance(result, SummaryError):
        return Summary.of(job, result, _elapsed_ms(started))
    tell(ReportFailure(plan, result, policy.on_error, tells_user=False))
    tell(EndJob(job, outcome_of(result), _elapsed_ms(started)))
    return result


def _elapsed_ms(started: float) -> int:
    return round(1000 * (time.monotonic() - started))
