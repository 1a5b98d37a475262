"""The lifecycle inside Pi: it is given Pi's models, and its effects are carried out in Pi."""

import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from pith.compaction.assembly import Compaction, assemble
from pith.compaction.lifecycle import events
from pith.compaction.lifecycle.effects import Effect
from pith.compaction.lifecycle.events import Demand, Reason, Route
from pith.compaction.lifecycle.facts import Plan
from pith.compaction.lifecycle.runner import Runner
from pith.compaction.lifecycle.states import LeftToPi, Offered, Ready, Running, State
from pith.compaction.lifecycle.trigger import cut_rule
from pith.compaction.situation import Situation
from pith.compaction.summarizer import Summarizer
from pith.host.compat.continuation import Continuation
from pith.host.compat.handoff import hand_off, preparation
from pith.host.effects import carry_out
from pith.host.job_log import JobLog
from pith.host.pi_session import PiSession
from pith.host.prompt_cache import count_skipped_fork, judge_fork
from pith.host.protocol.events import Report, RequestStarted
from pith.host.summarizer import PiSummarizer, choose_model
from pith.policy.places import Places


class Compactions:
    """`on_change` is called whenever the state has changed."""

    def __init__(self, session: PiSession, on_change: Callable[[], None]) -> None:
        self.continuation = Continuation(session)
        self._session, self._on_change = session, on_change
        self._log = JobLog(Places(Path(session.hello.agent_dir)).log, session.notifier.say_once)
        self._runner = Runner(self._connect, self._carry_out, can_bill=session.hello.can_bill)
        self.send = self._runner.send

    @property
    def state(self) -> State:
        return self._runner.state

    @property
    def activity(self) -> str | None:
        """The state in a word or two, for the status."""
        match self.state.phase:
            case LeftToPi() | Running(demand=Demand(fallback_reason=str())):
                return "default fallback"
            case Running(demand=demand):
                return "compacting" if demand else "preparing"
            case Ready() | Offered():
                return "ready"
        return None

    async def observe(self, *, exiting: bool = False) -> Situation | None:
        """Bring the lifecycle up to date. None where compaction is stock Pi's, or cancelled."""
        session = self._session
        if not session.is_active:
            self.send(events.Cancel(by_user=False))
            return None
        now = await session.situation(exiting=exiting)
        # An invalid config must not discard work, but a compaction under way is still reported.
        if not session.config_error or isinstance(self.state.phase, Offered | LeftToPi):
            self.send(events.Observed(now))
        return None if session.config_error else now

    async def compact(
        self,
        now: Situation,
        reason: Reason,
        instructions: str = "",
        route: Route = "entry",
        *,
        is_cold: bool = False,
    ) -> Compaction | None:
        """Let other extensions object, wait for a summary if need be, and make Pi's entry."""
        started, planned = time.monotonic(), None
        if route != "hook":
            phase = self.state.phase
            job = self.state.summary or (phase.plan.job if isinstance(phase, Running) else None)
            cut = job.cut(now.branch) if job else now.cut(cut_rule(reason))
            if cut is None:
                return None
            planned = preparation(now.branch, cut)
        gate = await hand_off(self._session.bridge, reason, planned)
        if gate.cancel:
            return None
        demand = Demand(now, reason, instructions, route, started, gate.handoff_entry_id, is_cold)
        offer = await self._runner.demand(demand)
        return assemble(now, offer) if offer else None

    def on_report(self, report: Report) -> None:
        """Take in the bridge's report on one request of a job."""
        if isinstance(report, RequestStarted):
            self._log.request_started(report.request)
            return
        self._log.request_ended(report)
        request, usage = report.request, report.reply.parsed.usage
        if usage.context_tokens:
            self.send(events.Spent(request.job_id, request.provider, request.model, usage))

    async def _connect(self, plan: Plan) -> Summarizer:
        session = self._session
        count_skipped_fork(session.memory)
        level = session.state.thinking_level
        model = await choose_model(session.bridge, plan.policy, session.model_key, level)
        return PiSummarizer(session.bridge, plan.job.id, model, partial(judge_fork, session.memory))

    def _carry_out(self, effects: list[Effect]) -> None:
        for effect in effects:
            carry_out(effect, self._session, self._log, self.continuation)
        self._on_change()
