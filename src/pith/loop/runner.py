"""Keeps the loop's state and runs its jobs, for Pi's engine and for the Python API alike."""

import asyncio
import os
import time
from typing import Protocol, TypeVar

from msgspec.structs import replace

from pith.errors import SummaryError, SummaryTimeoutError
from pith.loop import events
from pith.loop.control import step
from pith.loop.effects import Answer, Effect, EndJob, HandOff, StartJob
from pith.loop.situation import Situation
from pith.loop.snapshot import Snapshot
from pith.loop.state import Plan, State
from pith.policy.policy import STYLES
from pith.summarize.jobs import Content
from pith.summarize.model import Summarizer
from pith.summarize.texts import Writer

E = TypeVar("E")


class Surroundings(Protocol):
    """What the loop runs in: Pi, or a program that uses the Python API."""

    async def connect(self, plan: Plan) -> Summarizer: ...

    async def hand_off(self, effect: HandOff, situation: Situation) -> events.HandedOff: ...

    def carry_out(self, effects: list[Effect]) -> None:
        """This is called after every step, and may pass over the effects that the runner serves."""


class Runner:
    def __init__(self, surroundings: Surroundings, state: State) -> None:
        self.state = replace(state, next_job_number=int.from_bytes(os.urandom(8)))
        self.snapshot: Snapshot | None = None  # The latest event that had a situation came with it.
        self._surroundings = surroundings
        self._situation: Situation | None = None
        self._tasks: dict[str, asyncio.Task[None]] = {}  # These are by job. At most one is running.
        self._waiters: list[asyncio.Future[Answer]] = []

    def send(self, event: events.Event, situation: Situation | None = None) -> list[Effect]:
        """Without a situation, the branch of the last one is looked at again.

        While someone waits, that stays their own, since it may have entries that are only drafts.
        """
        if situation and not self.state.waiting:
            self._situation = situation
        if (seen := situation or (self._situation and self._situation.again())) is None:
            return []
        snapshot = seen.snapshot(self.state.jobs, with_cuts=isinstance(event, events.Decisive))
        self.snapshot = snapshot if situation else self.snapshot
        was_waiting = self.state.waiting
        self.state, effects = step(self.state, event, snapshot, time.time())
        for effect in effects:
            match effect:
                case StartJob(plan) if STYLES[plan.policy.style].uses_model:
                    writer = _writer_for(plan, seen)
                    self._tasks[plan.job.id] = asyncio.create_task(self._run(plan, writer))
                case EndJob(job) if task := self._tasks.pop(job.id, None):
                    task.cancel()
        if was_waiting and not self.state.waiting:
            for waiter in self._waiters:
                if not waiter.done():
                    waiter.set_result(_last(Answer, effects) or Answer())
        self._surroundings.carry_out(effects)
        return effects

    async def ask(self, event: events.Event, situation: Situation) -> Answer:
        """Send an event, and wait for its answer. It is safe to cancel the wait."""
        effects = self.send(event, situation)
        if hand_off := _last(HandOff, effects):
            handed_off = await self._surroundings.hand_off(hand_off, situation)
            effects = self.send(handed_off, situation.again())
            if self.state.waiting and not (handed_off.is_cancelled or handed_off.rival):
                return await self._wait(situation)
        answer = _last(Answer, effects) or Answer()
        if answer.delay_seconds:
            await asyncio.sleep(answer.delay_seconds)
        return answer

    async def _wait(self, situation: Situation) -> Answer:
        self._waiters.append(waiter := asyncio.get_running_loop().create_future())
        try:
            answer: Answer = await waiter
        except asyncio.CancelledError:
            self.send(events.WaitAborted())
            raise
        finally:
            self._waiters.remove(waiter)
        if answer.offer and not situation.holds(answer.offer):
            self.send(events.Withdrawn())  # Another task has changed the branch meanwhile.
            return Answer()
        return answer

    async def _run(self, plan: Plan, writer: Writer | SummaryError) -> None:
        started = time.monotonic()
        result = writer if isinstance(writer, SummaryError) else await self._write(plan, writer)
        del self._tasks[plan.job.id]
        self.send(events.Finished(plan.job.id, result, round(1000 * (time.monotonic() - started))))

    async def _write(self, plan: Plan, writer: Writer) -> Content | SummaryError:
        seconds = plan.policy.timeout_seconds
        try:
            async with asyncio.timeout(seconds):
                summarizer = await self._surroundings.connect(plan)
                self.send(events.Connected(plan.job.id, *summarizer.model))
                return await writer.write(summarizer)
        except TimeoutError:
            return SummaryTimeoutError(f"the summary timed out after {seconds:g} s")
        except SummaryError as error:
            return error
        except Exception as error:  # A bug must end the job like any failure, or it runs for ever.
            return SummaryError(f"internal error: {error!r}")


def _writer_for(plan: Plan, situation: Situation) -> Writer | SummaryError:
    """It is made at once, since the branch may change before the job's task begins."""
    try:
        return situation.writer(plan)
    except Exception as error:
        return SummaryError(f"internal error: {error!r}")


def _last(kind: type[E], effects: list[Effect]) -> E | None:
    return next((effect for effect in reversed(effects) if isinstance(effect, kind)), None)
