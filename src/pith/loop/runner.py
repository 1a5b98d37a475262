"""Keeps the loop's state, runs its jobs, and lets an event wait for its answer."""

import asyncio
import os
import time
from functools import partial
from typing import Protocol, TypeVar

from msgspec.structs import replace

from pith.errors import SummaryError
from pith.loop import events
from pith.loop.control import step
from pith.loop.effects import Answer, Effect, EndJob, HandOff, StartJob
from pith.loop.situation import Situation
from pith.loop.snapshot import Plan, Snapshot
from pith.loop.state import State
from pith.loop.writing import write
from pith.policy.policy import STYLES
from pith.summarize.jobs import Content
from pith.summarize.model import Summarizer

E = TypeVar("E")


class Surroundings(Protocol):
    """What the loop runs in."""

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
        self._tasks: dict[str, asyncio.Future[Content | SummaryError]] = {}  # These are by job.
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
                    writing = asyncio.ensure_future(write(plan, seen, self._surroundings.connect))
                    writing.add_done_callback(partial(self._finished, plan, time.monotonic()))
                    self._tasks[plan.job.id] = writing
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

    def _finished(
        self, plan: Plan, started: float, writing: asyncio.Future[Content | SummaryError]
    ) -> None:
        if self._tasks.pop(plan.job.id, None):  # Else the loop has ended the job.
            duration_ms = round(1000 * (time.monotonic() - started))
            self.send(events.Finished(plan.job.id, writing.result(), duration_ms))


def _last(kind: type[E], effects: list[Effect]) -> E | None:
    return next((effect for effect in reversed(effects) if isinstance(effect, kind)), None)
