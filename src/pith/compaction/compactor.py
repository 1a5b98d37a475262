"""The life of jobs: started, awaited, extended, committed or dropped.

At most one job runs. A job that the branch or the policy has left behind is dropped before any
decision is made, so nothing stale is committed. Every job that starts ends in exactly one of
`Observer.failed`, `Observer.dropped` or `Compactor.committed`.
"""

import asyncio
import time
from dataclasses import dataclass, replace
from typing import Literal, Protocol

from pith.compaction.budgets import Budgets
from pith.compaction.cutting import cut_in_background, cut_now, cut_on_request
from pith.compaction.fork import WarmRequest
from pith.compaction.jobs import Job, shape, stored_jobs
from pith.compaction.notes.writing import NotesOrder, write_notes
from pith.compaction.styles import Brief, notes_order, write_summary
from pith.compaction.summarizer import Summarizer
from pith.compaction.trigger import Action, JobState, Moment, Trigger
from pith.errors import SessionError, SummaryError, SummaryTimeoutError
from pith.policy.policy import Policy
from pith.session.branch import Branch
from pith.session.cuts import Cut, pi_cut

Reason = Literal["manual", "threshold", "overflow"]


@dataclass(frozen=True)
class Situation:
    branch: Branch
    policy: Policy
    budgets: Budgets
    background: bool = False
    exiting: bool = False
    warm_request: WarmRequest | None = None

    def is_full(self, tokens: int | None = None) -> bool:
        """Whether a request of this size, or of the context as it is, might not fit."""
        tokens = self.branch.tokens() if tokens is None else tokens
        return tokens + self.branch.margin(tokens) >= self.budgets.ceiling


class Observer(Protocol):
    """Where a job's model comes from, and who hears how the job went."""

    def started(self, job: Job, now: Situation, reason: Reason) -> None: ...

    async def connect(self, job: Job, policy: Policy) -> Summarizer:
        """The policy's summarizer. It records its model and its usage on the job."""

    def finished(self, job: Job, *, awaited: bool) -> None: ...

    def failed(self, job: Job, policy: Policy, error: SummaryError) -> None: ...

    def dropped(self, job: Job) -> None: ...


@dataclass
class _Run:
    job: Job
    task: asyncio.Task[SummaryError | None]
    awaited: bool = False


class Compactor:
    def __init__(self, observer: Observer) -> None:
        self.trigger = Trigger()
        self.ready: Job | None = None
        self._observer = observer
        self._run: _Run | None = None
        self._refused: set[str] = set()  # Stored jobs that the user does not want.
        self._shape: object = None  # Of the configured policy, as opposed to a fallback.

    @property
    def running(self) -> Job | None:
        return self._run.job if self._run else None

    # Deciding

    def review(self, now: Situation) -> None:
        """Drop the jobs that no longer hold, and forget failures of a policy that has changed."""
        self._drop_stale(now)
        if self._shape != shape(now.policy):
            self._shape = shape(now.policy)
            self.trigger.recovered()

    def _drop_stale(self, now: Situation) -> None:
        # A job that is awaited may be a fallback's. Whoever waits checks it against its own policy.
        run = self._run
        if run and not run.awaited and not run.job.is_valid(now.branch, now.policy):
            self.stop()
        if self.ready and not self.ready.is_valid(now.branch, now.policy):
            self._set_ready(None)

    def may_act(self, now: Situation, tokens: int) -> bool:
        """Cheaply, before a turn's entries exist: could its end call for any action?"""
        if tokens < now.budgets.prepare and not now.is_full(tokens):
            return False
        self.ready_for(now)
        moment = self._moment(now, tokens, droppable=tokens)
        # The branch may not count this turn yet.
        moment = replace(moment, cooldown_turns=moment.cooldown_turns - 1)
        return self.trigger.at_boundary(moment) is not Action.NOTHING

    def at_boundary(self, now: Situation) -> Action:
        branch, budgets = now.branch, now.budgets
        pi_will_ask = branch.pi_tokens() > budgets.pi_line and pi_cut(branch, budgets.pi_keeps)
        return self.trigger.at_boundary(self._exact_moment(now), pi_will_ask=bool(pi_will_ask))

    def at_pi_threshold(self, now: Situation) -> Action:
        return self.trigger.at_pi_threshold(self._exact_moment(now))

    def mid_turn(self, now: Situation) -> Action:
        """Before a request or a tool call, where no hook of Pi's is coming."""
        return self.trigger.at_boundary(self._exact_moment(now))

    def _exact_moment(self, now: Situation) -> Moment:
        self.ready_for(now)
        branch, tokens = now.branch, now.branch.tokens()
        cut = self._next_cut(now) if self.ready or not self.running else None
        start = self.ready.cut(branch).first_kept if self.ready else branch.start
        return self._moment(now, tokens, branch.span_tokens(start, cut.first_kept) if cut else 0)

    def _moment(self, now: Situation, tokens: int, droppable: int) -> Moment:
        branch = now.branch
        state = JobState.RUNNING if self.running else JobState.NONE
        if self.ready:  # A job that runs beside it extends it, and is never waited for needlessly.
            outgrown = not self.running and _is_outgrown(self.ready, now)
            state = JobState.OUTGROWN if outgrown else JobState.READY
        return Moment(
            budgets=now.budgets,
            tokens=tokens,
            droppable=droppable,
            margin=branch.margin(tokens),
            job=state,
            background=now.background,
            turns_since_compaction=branch.turns_since_compaction if branch.compaction else None,
            cooldown_turns=now.policy.cooldown_turns,
            exiting=now.exiting,
        )

    def _next_cut(self, now: Situation) -> Cut | None:
        return (cut_in_background if now.background else cut_now)(now.branch, now.budgets)

    def ready_for(self, now: Situation) -> Job | None:
        """The finished job that holds now: this session's, or one stored on the branch."""
        self._drop_stale(now)
        if self.ready is None and self._run is None:
            jobs = (job for job in stored_jobs(now.branch) if job.id not in self._refused)
            self.ready = next((job for job in jobs if job.is_valid(now.branch, now.policy)), None)
        return self.ready

    # Acting

    def prepare(self, now: Situation) -> None:
        """Start a job in the background."""
        if self._run is None and (cut := self._next_cut(now)):
            self._start(now, cut, "threshold")

    async def summarize(self, now: Situation, reason: Reason, instructions: str = "") -> Job | None:
        """A finished job to commit, waiting if need be. None if it was dropped meanwhile.

        Cancelling the wait cancels the job.
        """
        self.ready_for(now)
        if instructions:
            self.cancel()
        if self._run and not self.is_enough(now, reason) and not await self._wait(self._run):
            return None
        if self.is_enough(now, reason):
            return self.ready
        choose = cut_now if reason == "threshold" else cut_on_request
        cut = choose(now.branch, now.budgets)
        if self.ready and (not cut or cut.first_kept <= self.ready.cut(now.branch).first_kept):
            return self.ready
        if cut is None:
            raise SessionError("there is nothing to compact yet")
        return self.ready if await self._wait(self._start(now, cut, reason, instructions)) else None

    def is_enough(self, now: Situation, reason: Reason) -> bool:
        """Whether the finished job can be committed as it is.

        A long tail is worth a wait if one is expected anyway, or it leaves no room to work in.
        """
        if (job := self.ready) is None or not _is_outgrown(job, now):
            return job is not None
        after = now.branch.tokens_with(job.text, job.cut(now.branch).first_kept)
        expects_wait = reason != "threshold" or not now.background
        return not expects_wait and after + now.budgets.summary < now.budgets.ceiling

    def committed(self, job: Job) -> None:
        """The job's compaction was saved."""
        if job is self.ready:
            self.ready = None
        self.stop()
        self.trigger.held = False

    def stop(self) -> None:
        """Cancel the running job."""
        if run := self._run:
            self._run = None
            run.task.cancel()
            self._observer.dropped(run.job)

    def cancel(self) -> None:
        """Give up all work, the stored job included."""
        self.stop()
        if self.ready:
            self._refused.add(self.ready.id)
        self._set_ready(None)

    def _set_ready(self, job: Job | None) -> None:
        previous, self.ready = self.ready, job
        if previous:
            self._observer.dropped(previous)

    def _start(self, now: Situation, cut: Cut, reason: Reason, instructions: str = "") -> _Run:
        branch, policy = now.branch, now.policy
        focus = "\n\n".join(filter(str.strip, [policy.instructions, instructions]))
        brief: Brief | NotesOrder | None = None
        last_read_id = None
        if policy.style == "pith":
            brief = notes_order(
                branch, cut, now.budgets.summary, focus, self.ready, now.warm_request
            )
            last_read_id = brief.fork.request.leaf_id if brief.fork else None
        elif policy.style != "extractive":
            brief = Brief.of(branch, cut, policy, focus, self.ready)
        job = Job.at(branch, cut, policy, last_read_id)
        self._observer.started(job, now, reason)
        self._run = _Run(job, asyncio.create_task(self._work(job, brief, policy)))
        return self._run

    async def _wait(self, run: _Run) -> bool:
        run.awaited = True
        try:
            await asyncio.wait([run.task])
        except asyncio.CancelledError:
            self.stop()
            raise
        if run.task.cancelled():
            return False
        if error := run.task.result():
            raise error
        return True

    async def _work(
        self, job: Job, brief: Brief | NotesOrder | None, policy: Policy
    ) -> SummaryError | None:
        error = await self._write(job, brief, policy) if brief else None
        assert self._run and self._run.job is job, "a job that was stopped never gets here"
        awaited, self._run = self._run.awaited, None
        if brief and error:
            self.trigger.failed()
            self._observer.failed(job, policy, error)
            return error
        if brief and self._shape == shape(policy):
            self.trigger.recovered()
        self._set_ready(job)
        self._observer.finished(job, awaited=awaited)
        return None

    async def _write(
        self, job: Job, brief: Brief | NotesOrder, policy: Policy
    ) -> SummaryError | None:
        started, seconds = time.monotonic(), policy.timeout_seconds
        try:
            async with asyncio.timeout(seconds):
                summarizer = await self._observer.connect(job, policy)
                if isinstance(brief, NotesOrder):
                    job.notebook = await write_notes(brief, summarizer)
                else:
                    job.text = await write_summary(brief, summarizer)
        except TimeoutError:
            return SummaryTimeoutError(f"the summary timed out after {seconds:g} s")
        except SummaryError as error:
            return error
        except Exception as error:  # A bug must end the job like any failure, or it runs for ever.
            return SummaryError(f"internal error: {error!r}")
        finally:
            job.duration_ms = round(1000 * (time.monotonic() - started))
        return None


def fallback(now: Situation) -> Situation | None:
    """The situation in which `onError` has the compaction done again, if it does."""
    match now.policy.on_error:
        case "extractive":
            return replace(now, policy=replace(now.policy, style="extractive"))
        case "default":
            return replace(now, policy=Policy())
    return None


def _is_outgrown(job: Job, now: Situation) -> bool:
    return now.branch.span_tokens(job.cut(now.branch).first_kept) > 2 * now.budgets.tail
