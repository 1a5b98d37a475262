"""Pi as the control loop's surroundings: its models, its bill, its entries and its messages."""

import asyncio
import time
from collections.abc import Callable
from pathlib import Path

import msgspec
from msgspec.structs import replace

from pith.checkpoint.calls import file_lists
from pith.display import short_tokens
from pith.errors import SummaryError
from pith.host.adapter import continue_message
from pith.host.connection import Bridge
from pith.host.log import Log
from pith.host.models import PiSummarizer, choose_model
from pith.host.protocol import FilePaths
from pith.host.protocol.events import Report, RequestProgressed, RequestStarted
from pith.host.protocol.services import (
    AddUsage,
    Append,
    Emit,
    Gate,
    HandOff,
    Preparation,
    PrimeCache,
)
from pith.host.servers import is_same_provider
from pith.host.session import PiSession
from pith.host.status import (
    extension_name,
    notes_line,
    progress_text,
    report_line,
    rival_text,
    with_way_back,
)
from pith.loop import effects, events
from pith.loop.effects import Consequence, Effect
from pith.loop.runner import Runner
from pith.loop.situation import Situation
from pith.loop.snapshot import Plan
from pith.loop.state import Demand, Forks, Server, State
from pith.loop.writing import Summarized, summarize_now
from pith.policy.places import Places
from pith.session.branch import Branch
from pith.session.cuts import Cut
from pith.session.stored import Details, details_of
from pith.summarize.jobs import ASIDE_NOTE, CANCEL_ENTRY, JOB_NOTE, SUMMARY_ENTRY, Spent, Summary
from pith.summarize.model import ModelUsed, Summarizer

COMPACTED_CHANNEL = "pith:compacted"

_CONSEQUENCES: dict[Consequence, str] = {
    "retry": "The history is unchanged, and Pith will try again.",
    "excerpts stay": "Excerpts stand in for the notes, and Pith will try again.",
    "earlier": "An earlier summary is used, with a longer tail.",
    "cancel": "The history is unchanged.",
    "default": "Pi's default compaction takes over.",
    "extractive": "A checkpoint made without a model takes its place.",
}
_WARNINGS = {
    "futile": "Pith cannot bring the context under {trigger} tokens: the system prompt and the "
    "kept tail nearly fill that. It compacts once there is more to drop. Raise the threshold, or "
    "lower Pi's compaction.keepRecentTokens.",
    "overrules Pi": "Pith's threshold is later than Pi's, so Pith cancels Pi's attempts until "
    'then. A lower compaction.reserveTokens in Pi\'s settings ends the "cancelled" lines.',
    "one request": "The provider refused a second request at a time (429), so Pith turns "
    "background summaries off for this session.",
}


class PiSurroundings:
    """`on_step` is called after each step of the loop."""

    def __init__(self, session: PiSession, on_step: Callable[[], None]) -> None:
        self._session, self._on_step = session, on_step
        self._log = Log(Places(Path(session.hello.agent_dir)).log, session.notifier.say_once)
        self._timer: asyncio.Task[None] | None = None
        self._priming: asyncio.Task[None] | None = None
        memory = session.memory
        state = State(
            can_bill=session.hello.can_bill,
            forks=Forks(memory.fork_failures, memory.forks_to_skip),
            server=Server(takes_one_request=memory.one_request_at_a_time),
            orphan=memory.unbilled,
            rival=memory.rival,
        )
        self.runner = Runner(self, state)
        # These are by job: its summarizer, how far its reply is, and what a job has spent so far
        # that runs outside the loop.
        self._summarizers: dict[str, PiSummarizer] = {}
        self.progress: dict[str, str] = {}
        self._asides: dict[str, Spent] = {}

    async def connect(self, plan: Plan) -> Summarizer:
        session, level = self._session, self._session.state.thinking_level
        model = await choose_model(session.bridge, plan.policy, session.model_key, level)
        summarizer = PiSummarizer(session.bridge, plan.job.id, model, self._fork_ended)
        self._summarizers[plan.job.id], self.progress[plan.job.id] = summarizer, ""
        self._on_step()
        return summarizer

    async def summarize_aside(self, whole: Situation, instructions: str = "") -> Summarized:
        """For a new session or another branch. It is no compaction, so nothing is stored.

        The summary is billed at once where Pi can do that, since its entry may never be saved.
        """
        can_bill, failed_with = self.runner.state.can_bill, ""

        def tell(effect: Effect) -> None:
            nonlocal failed_with
            self._carry_out(effect)
            if isinstance(effect, effects.StartJob):
                self._asides[effect.plan.job.id] = effect.plan.job.spent
            elif isinstance(effect, effects.EndJob):
                failed_with = f"{effect.job.model_key} could not summarize: "
                self._bill(self._asides.pop(effect.job.id), JOB_NOTE)

        try:
            offer, error = await summarize_now(whole, self.connect, instructions, tell)
        except SummaryError as failure:
            raise SummaryError(f"{failed_with}{failure}") from failure
        if spent := self._asides.pop(offer.summary.id, None):
            self._bill(spent, ASIDE_NOTE)
            summary = replace(offer.summary, usage=spent.usage, billed=can_bill)
            if summarizer := self._summarizers.get(spent.job_id):
                summary = replace(summary, thinking_level=summarizer.level)
            offer = replace(offer, summary=summary)
        return Summarized(offer, error and SummaryError(f"{failed_with}{error}"))

    async def hand_off(self, effect: effects.HandOff, situation: Situation) -> events.HandedOff:
        session = self._session
        gate = await hand_off(session.bridge, effect, situation.branch, session.is_active)
        demand = replace(effect.demand, handoff_entry_id=gate.handoff_entry_id)
        return events.HandedOff(demand, gate.cancel, extension_name(gate.rival))

    def hear(self, report: Report) -> None:
        """Take in the bridge's report on one request of a job."""
        request, model = report.request, self._session.state.answering
        if isinstance(report, RequestProgressed):
            if summarizer := self._summarizers.get(request.job_id):
                self.progress[request.job_id] = progress_text(summarizer.request, report.characters)
                self._on_step()
        elif isinstance(report, RequestStarted):
            self._log.request_started(request)
            is_shared = model is not None and is_same_provider(request, model)
            if request.job_id not in self._asides:
                # A fork may have had to keep the conversation's effort.
                used = ModelUsed(request.provider, request.model, request.thinking_level)
                self.runner.send(events.Connected(request.job_id, used))
                self.runner.send(events.RequestStarted(request.request_id, is_shared))
        else:
            self._log.request_ended(report)
            reply = report.reply.parsed
            spent = Spent(request.job_id, request.provider, request.model, reply.usage)
            if earlier := self._asides.get(request.job_id):
                self._asides[request.job_id] = replace(spent, usage=earlier.usage + spent.usage)
            else:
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
        memory.fork_failures, memory.forks_to_skip = state.forks.failures, state.forks.to_skip
        memory.one_request_at_a_time = state.server.takes_one_request
        memory.unbilled, memory.rival = state.unbilled, state.rival
        self._on_step()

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
                self._priming = asyncio.create_task(bridge.call(PrimeCache())) if starts else None
            case effects.StartJob():
                is_metered = session.setup.summarizer_is_metered
                self._log.job_started(effect, session.hello.session_file, session.state, is_metered)
            case effects.EndJob(outcome=outcome):
                is_saved = outcome in ("success", "followed")
                entry = session.cache.current().compaction if is_saved else None
                self._job_ended(effect, details_of(entry) if entry else None)
            case effects.Bill(spent):
                self._bill(spent, JOB_NOTE)
            case effects.StoreSummary(summary):
                bridge.tell(Append(SUMMARY_ENTRY, msgspec.to_builtins(summary)))
            case effects.StoreCancel():
                bridge.tell(Append(CANCEL_ENTRY, {}))
            case effects.SendMessage(text):
                bridge.tell(continue_message(text))
            case effects.ReportFailure():
                self._report_failure(effect)
            case effects.ReportCompaction(demand):
                self._report_compaction(demand)
            case effects.ReportNotes():
                self._report_notes()
            case effects.ReportRival(rival):
                session.notifier.say_once(rival_text(rival), after_redraw=True)
            case effects.Warn("invalid config"):
                session.notifier.say(session.config_complaint, "error")
            case effects.Warn(topic, trigger_tokens):
                text = _WARNINGS[topic].format(trigger=short_tokens(trigger_tokens))
                session.notifier.say_once(text, topic=topic)

    def _job_ended(self, end: effects.EndJob, details: Details | None) -> None:
        self._log.job_ended(end, details)
        self._summarizers.pop(end.job.id, None)
        self.progress.pop(end.job.id, None)

    def _bill(self, spent: Spent, note: str) -> None:
        if self.runner.state.can_bill and spent.usage.context_tokens:
            usage = AddUsage(spent.provider, spent.model, spent.usage, note + spent.job_id)
            self._session.bridge.tell(usage)

    def _fork_ended(self, has_worked: bool) -> None:
        self.runner.send(events.ForkEnded(has_worked))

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
                f"{str(failure.error).rstrip('.')}. {_CONSEQUENCES[failure.consequence]}",
                "error" if failure.consequence == "cancel" else "warning",
            )

    def _report_compaction(self, demand: Demand) -> None:
        session, branch = self._session, self._session.cache.current()
        entry = branch.compaction
        assert entry, "the loop has just seen it"
        if (details := details_of(entry)).is_piths:
            line = report_line(entry)
            data = {"entryId": entry.id, "reason": demand.reason, "details": entry.details}
            session.bridge.tell(Emit(COMPACTED_CHANNEL, data))
        else:
            sizes = f"{short_tokens(entry.tokens_before)} → {short_tokens(branch.tokens())}"
            line = f"Pith compacted {sizes} tokens · Pi's default"
        self._report_shortfall(details)
        if demand.fallback_reason:
            line += f" · fallback, because: {demand.fallback_reason}"
        session.notifier.say_after_redraw(with_way_back(session, line))

    def _report_notes(self) -> None:
        entry = self._session.cache.current().compaction
        assert entry, "the loop has just seen it"
        self._report_shortfall(details_of(entry))
        self._session.notifier.say_after_redraw(with_way_back(self._session, notes_line(entry)))

    def _report_shortfall(self, details: Details) -> None:
        if details.shortfall:
            self._session.notifier.say_once(
                f"Excerpts stand in for the summarizer's notes, because {details.shortfall}. "
                "The next summary reads that history again. /compact-model chooses another model.",
                topic="shortfall",
                after_redraw=True,
            )


# Other extensions may act before a compaction, stop it, or write its summary.

CHANNEL = "compact-handoff:before-compact"


async def hand_off(bridge: Bridge, effect: effects.HandOff, branch: Branch, is_on: bool) -> Gate:
    """Inside Pi's hook, Pi's own event is passed on. Elsewhere one is made for the cut."""
    positions = [branch.positions[entry_id] for entry_id in effect.cut or ()]
    planned = _preparation(branch, Cut(*positions)) if positions else None
    demand, asks_rivals = effect.demand, is_on or planned is not None
    return await bridge.call(
        HandOff(CHANNEL, demand.reason, demand.instructions, planned, asks_rivals)
    )


def _preparation(branch: Branch, cut: Cut) -> Preparation:
    return Preparation(
        first_kept_entry_id=branch.entries[cut.first_kept].id,
        history_ids=[item.id for item in branch.history(branch.start, cut.turn_start)],
        turn_prefix_ids=[item.id for item in branch.history(cut.turn_start, cut.first_kept)],
        is_split_turn=cut.turn_start != cut.first_kept,
        tokens_before=branch.pi_tokens(),
        files=FilePaths(*file_lists(branch, cut.first_kept)),
        previous_summary=branch.compaction.summary if branch.compaction else None,
    )
