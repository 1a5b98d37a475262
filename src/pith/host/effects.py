"""Pi as the control loop's surroundings: its models, its bill, its entries and its messages."""

import asyncio
import time

import msgspec
from msgspec.structs import replace

from pith.checkpoint.calls import file_lists
from pith.display import short_tokens
from pith.errors import SummaryError
from pith.host import status
from pith.host.log import Log
from pith.host.models import PiSummarizer, choose_model
from pith.host.protocol import services
from pith.host.protocol.events import Report, RequestProgressed, RequestStarted
from pith.host.servers import is_same_provider
from pith.host.session import PiSession
from pith.loop import effects, events
from pith.loop.effects import Effect
from pith.loop.runner import Runner
from pith.loop.situation import Situation
from pith.loop.snapshot import Plan
from pith.loop.state import Server, State
from pith.loop.writing import Summarized, summarize_now
from pith.session.branch import Branch
from pith.session.stored import Details, details_of
from pith.summarize import jobs
from pith.summarize.jobs import Job, Spent, Summary
from pith.summarize.model import ModelUsed, Summarizer

COMPACTED_CHANNEL = "pith:compacted"


class PiSurroundings:
    def __init__(self, session: PiSession) -> None:
        self._session, memory = session, session.memory
        self._log = Log(session.home.log, session.notifier.say_once)
        self._timer: asyncio.Task[None] | None = None
        self._priming: asyncio.Task[None] | None = None
        self.summarizers: dict[str, PiSummarizer] = {}  # Each is here until its job ends.
        self._asides: dict[str, Job] = {}  # These jobs run outside the loop.
        state = State(
            can_bill=session.hello.can_bill,
            forks=memory.forks,
            server=Server(takes_one_request=memory.one_request_at_a_time),
            orphan=memory.unbilled,
            rival=memory.rival,
        )
        self.runner = Runner(self, state)

    async def connect(self, plan: Plan) -> Summarizer:
        session, level = self._session, self._session.state.thinking_level
        model = await choose_model(session.bridge, plan.policy, session.model_key, level)
        summarizer = PiSummarizer(session.bridge, plan.job.id, model, self.runner.send)
        self.summarizers[plan.job.id] = summarizer
        self._session.show()
        return summarizer

    async def summarize_aside(self, whole: Situation, instructions: str = "") -> Summarized:
        """For a new session or another branch. It is no compaction, so nothing is stored.

        The summary is billed at once where Pi can do that, since its entry may never be saved.
        """
        failed_with = ""

        def tell(effect: Effect) -> None:
            nonlocal failed_with
            self._carry_out(effect)
            if isinstance(effect, effects.StartJob):
                self._asides[effect.plan.job.id] = effect.plan.job
            elif isinstance(effect, effects.EndJob):
                failed_with = f"{effect.job.model_key} could not summarize: "
                self._bill(self._asides.pop(effect.job.id).spent, jobs.JOB_NOTE)

        try:
            offer, error = await summarize_now(whole, self.connect, instructions, tell)
        except SummaryError as failure:
            raise SummaryError(f"{failed_with}{failure}") from failure
        if job := self._asides.pop(offer.summary.id, None):
            self._bill(job.spent, jobs.ASIDE_NOTE)
            summary = replace(offer.summary, usage=job.usage, thinking_level=job.thinking_level)
            offer = replace(offer, summary=replace(summary, billed=self._session.hello.can_bill))
        return Summarized(offer, error and SummaryError(f"{failed_with}{error}"))

    async def hand_off(self, effect: effects.HandOff, situation: Situation) -> events.HandedOff:
        """Inside Pi's hook, Pi's own event is passed on. Elsewhere one is made for the cut."""
        demand, planned = effect.demand, _preparation(situation.branch, effect)
        asks_rivals = self._session.is_active or planned is not None
        call = services.HandOff(demand.reason, demand.instructions, planned, asks_rivals)
        gate = await self._session.bridge.call(call)
        demand = replace(demand, handoff_entry_id=gate.handoff_entry_id)
        return events.HandedOff(demand, gate.cancel, status.extension_name(gate.rival))

    def hear(self, report: Report) -> None:
        """Take in the bridge's report on one request of a job."""
        request, model = report.request, self._session.state.answering
        job_id, aside = request.job_id, self._asides.get(request.job_id)
        used = ModelUsed(request.provider, request.model, request.thinking_level)
        if isinstance(report, RequestProgressed):
            if summarizer := self.summarizers.get(job_id):
                summarizer.progress = status.progress_text(summarizer.request, report.characters)
                self._session.show()
        elif isinstance(report, RequestStarted):
            self._log.request_started(request)
            is_shared = model is not None and is_same_provider(request, model)
            if not aside:
                self.runner.send(events.RequestStarted(job_id, request.request_id, used, is_shared))
        else:
            self._log.request_ended(report)
            reply = report.reply.parsed
            if aside:
                usage = aside.usage + reply.usage
                self._asides[job_id] = replace(aside.with_model(*used), usage=usage)
            else:
                spent = Spent(job_id, request.provider, request.model, reply.usage)
                error = reply.error_message if reply.stop_reason == "error" else ""
                self.runner.send(events.RequestEnded(request.request_id, spent, error))

    def log_end(self, summary: Summary, details: Details | None) -> None:
        """For a job that is no compaction. `details` are those of its entry, if it gets one."""
        end = effects.EndJob(summary, "success" if details else "cancelled", summary.duration_ms)
        self._job_ended(end, details)

    def carry_out(self, effects: list[Effect]) -> None:
        for effect in effects:
            self._carry_out(effect)
        state, memory = self.runner.state, self._session.memory
        memory.one_request_at_a_time = state.server.takes_one_request
        memory.forks, memory.unbilled, memory.rival = state.forks, state.unbilled, state.rival
        self._session.show()

    def _carry_out(self, effect: Effect) -> None:
        session, bridge = self._session, self._session.bridge
        match effect:
            case effects.SetTimer(at):
                if self._timer and self._timer is not asyncio.current_task():
                    self._timer.cancel()
                self._timer = None if at is None else asyncio.create_task(self._fire_timer(at))
            case effects.Prime(starts):
                if self._priming:
                    self._priming.cancel()
                if starts:
                    self._priming = asyncio.create_task(bridge.call(services.PrimeCache()))
            case effects.StartJob():
                file = session.hello.session_file
                self._log.job_started(effect, file, session.state, session.setup)
            case effects.EndJob(outcome=outcome):
                is_saved = outcome in ("success", "followed")
                entry = session.cache.current().compaction if is_saved else None
                self._job_ended(effect, details_of(entry) if entry else None)
            case effects.Bill(spent):
                self._bill(spent, jobs.JOB_NOTE)
            case effects.StoreSummary(summary):
                bridge.tell(services.Append(jobs.SUMMARY_ENTRY, msgspec.to_builtins(summary)))
            case effects.StoreCancel():
                bridge.tell(services.Append(jobs.CANCEL_ENTRY, {}))
            case effects.SendMessage(text):
                bridge.tell(services.Steer(text))
            case effects.ReportFailure():
                self._report_failure(effect)
            case effects.ReportCompaction() | effects.ReportNotes():
                self._report_saved(effect)
            case effects.ReportRival(rival):
                session.notifier.say_once(status.rival_text(rival), after_redraw=True)
            case effects.Warn("invalid config"):
                session.notifier.say(session.config_complaint, "error")
            case effects.Warn(topic, trigger_tokens):
                text = status.WARNINGS[topic].format(trigger=short_tokens(trigger_tokens))
                session.notifier.say_once(text, topic=topic)

    def _job_ended(self, end: effects.EndJob, details: Details | None) -> None:
        self._log.job_ended(end, details)
        self.summarizers.pop(end.job.id, None)

    def _bill(self, spent: Spent, note: str) -> None:
        if self._session.hello.can_bill and spent.usage.context_tokens:
            usage = services.AddUsage(spent.provider, spent.model, spent.usage, note + spent.job_id)
            self._session.bridge.tell(usage)

    async def _fire_timer(self, at: float) -> None:
        await asyncio.sleep(at - time.time())
        await self._session.refresh()
        answer = await self.runner.ask(events.TimerFired(), await self._session.situation())
        if answer.offer:
            await self._session.commit_offer(self.runner, answer.offer)

    def _report_failure(self, failure: effects.ReportFailure) -> None:
        self._log.job_failed(failure)
        if failure.tells_user:
            self._session.notifier.say(
                f"Pith could not summarize with {failure.plan.job.model_key}: "
                f"{str(failure.error).rstrip('.')}. {status.CONSEQUENCES[failure.consequence]}",
                "error" if failure.consequence == "cancel" else "warning",
            )

    def _report_saved(self, report: effects.ReportCompaction | effects.ReportNotes) -> None:
        session, entry = self._session, self._session.cache.current().compaction
        assert entry, "the loop has just seen it"
        details = details_of(entry)
        if isinstance(report, effects.ReportNotes):
            line = status.notes_line(entry)
        else:
            line, demand = status.report_line(entry), report.demand
            if demand.fallback_reason:
                line += f" · fallback, because: {demand.fallback_reason}"
            if details.is_piths:
                data = {"entryId": entry.id, "reason": demand.reason, "details": entry.details}
                session.bridge.tell(services.Emit(COMPACTED_CHANNEL, data))
        if details.shortfall:
            text = status.SHORTFALL.format(reason=details.shortfall)
            session.notifier.say_once(text, topic="shortfall", after_redraw=True)
        session.notifier.say_after_redraw(status.with_way_back(session, line))


def _preparation(branch: Branch, effect: effects.HandOff) -> services.Preparation | None:
    if effect.cut is None:
        return None
    first_kept, turn_start = (branch.positions[entry_id] for entry_id in effect.cut)
    return services.Preparation(
        first_kept_entry_id=branch.entries[first_kept].id,
        history_ids=[item.id for item in branch.history(branch.start, turn_start)],
        turn_prefix_ids=[item.id for item in branch.history(turn_start, first_kept)],
        is_split_turn=turn_start != first_kept,
        tokens_before=branch.pi_tokens(),
        files=file_lists(branch, first_kept),
        previous_summary=branch.compaction.summary if branch.compaction else None,
    )
