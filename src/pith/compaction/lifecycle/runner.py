"""Keeps the lifecycle's state and runs its jobs, for Pi's engine and for the Python API alike."""

import asyncio
import os
import time
from collections.abc import Awaitable, Callable

from pith.compaction.jobs import Content
from pith.compaction.lifecycle import events
from pith.compaction.lifecycle.effects import Effect, EndJob, StartJob
from pith.compaction.lifecycle.events import Demand, Event
from pith.compaction.lifecycle.facts import Plan
from pith.compaction.lifecycle.machine import step
from pith.compaction.lifecycle.states import Offered, State
from pith.compaction.summarizer import Summarizer
from pith.compaction.writers import Writer
from pith.errors import SummaryError, SummaryTimeoutError

Connect = Callable[[Plan], Awaitable[Summarizer]]
Listener = Callable[[list[Effect]], None]


class Runner:
    """`listener` hears of every change of state, with its effects, and carries those out."""

    def __init__(self, connect: Connect, listener: Listener, *, can_bill: bool) -> None:
        self._state = State(next_job_number=int.from_bytes(os.urandom(8)), can_bill=can_bill)
        self._connect, self._listener = connect, listener
        self._tasks: dict[str, asyncio.Task[None]] = {}  # By job. At most one is running.
        self._changed = asyncio.Event()

    @property
    def state(self) -> State:
        return self._state

    def send(self, event: Event) -> None:
        before = self._state
        self._state, effects = step(before, event)
        for effect in effects:
            match effect:
                case StartJob(plan=Plan(writer=writer) as plan) if writer:
                    self._tasks[plan.job.id] = asyncio.create_task(self._run(plan, writer))
                case EndJob(job=job) if task := self._tasks.pop(job.id, None):
                    task.cancel()
        if effects or self._state.phase is not before.phase:
            self._changed.set()
            self._listener(effects)

    async def demand(self, demand: Demand) -> Offered | None:
        """Wait until the demand has an offer, or can have none. It is safe to cancel the wait."""
        self.send(demand)
        try:
            while self._state.waiting:
                self._changed.clear()
                await self._changed.wait()
        except asyncio.CancelledError:
            self.send(events.WaitAborted())
            raise
        offer = self._state.offer_for(demand.now)
        if offer is None and isinstance(self._state.phase, Offered):
            self.send(events.Declined(demand.now))  # Another task has changed the branch meanwhile.
        return offer

    async def _run(self, plan: Plan, writer: Writer) -> None:
        started = time.monotonic()
        result = await self._write(plan, writer)
        del self._tasks[plan.job.id]
        ended = time.monotonic()
        self.send(events.Finished(plan.job.id, result, round(1000 * (ended - started)), ended))

    async def _write(self, plan: Plan, writer: Writer) -> Content | SummaryError:
        seconds = plan.policy.timeout_seconds
        try:
            async with asyncio.timeout(seconds):
                summarizer = await self._connect(plan)
                self.send(events.Connected(plan.job.id, *summarizer.model))
                return await writer.write(summarizer)
        except TimeoutError:
            return SummaryTimeoutError(f"the summary timed out after {seconds:g} s")
        except SummaryError as error:
            return error
        except Exception as error:  # A bug must end the job like any failure, or it runs for ever.
            return SummaryError(f"internal error: {error!r}")
