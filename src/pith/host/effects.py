"""Carrying out the lifecycle's effects in Pi: its log, its bill, its entries and its messages."""

from typing import assert_never

import msgspec

from pith.compaction.jobs import CANCEL_ENTRY, JOB_NOTE, SUMMARY_ENTRY
from pith.compaction.lifecycle import effects
from pith.compaction.lifecycle.effects import Consequence, Effect
from pith.compaction.lifecycle.events import Demand
from pith.display import short_tokens
from pith.host.compat.continuation import Continuation
from pith.host.job_log import JobLog
from pith.host.pi_session import PiSession
from pith.host.protocol.services import AddUsage, Append, Emit
from pith.host.report import figures_of, report_line

COMPACTED_CHANNEL = "pith:compacted"

_CONSEQUENCES: dict[Consequence, str] = {
    "retry": "The history is unchanged, and Pith will try again.",
    "earlier": "An earlier summary is used, with a longer tail.",
    "cancel": "The history is unchanged.",
    "default": "Pi's default compaction takes over.",
    "extractive": "A checkpoint made without a model takes its place.",
}


def carry_out(effect: Effect, session: PiSession, log: JobLog, continuation: Continuation) -> None:
    match effect:
        case effects.StartJob():
            log.job_started(effect, session.hello.session_file, session.state)
        case effects.EndJob(outcome=outcome):
            entry = session.cache.current().compaction if outcome == "success" else None
            log.job_ended(effect, figures_of(entry) if entry else None)
        case effects.Bill(spent):
            note = JOB_NOTE + spent.job_id
            session.bridge.tell(AddUsage(spent.provider, spent.model, spent.usage, note))
        case effects.StoreSummary(summary):
            session.bridge.tell(Append(SUMMARY_ENTRY, msgspec.to_builtins(summary)))
        case effects.StoreCancel():
            session.bridge.tell(Append(CANCEL_ENTRY, {}))
        case effects.ReportFailure(plan, error, consequence, tells_user):
            log.job_failed(effect)
            if tells_user:
                session.notifier.say(
                    f"Pith could not summarize with {plan.job.model_key}: "
                    f"{str(error).rstrip('.')}. {_CONSEQUENCES[consequence]}",
                    "error" if consequence == "cancel" else "warning",
                )
        case effects.ReportCompaction(demand):
            _report_compaction(demand, session, continuation)
        case _:
            assert_never(effect)


def _report_compaction(demand: Demand, session: PiSession, continuation: Continuation) -> None:
    branch = session.cache.current()
    entry = branch.compaction
    assert entry, "the lifecycle has just seen it"
    if figures := figures_of(entry):
        line = report_line(entry)
        data = {"entryId": entry.id, "reason": demand.reason, "details": entry.details}
        session.bridge.tell(Emit(COMPACTED_CHANNEL, data))
        if figures.shortfall:
            session.notifier.say_once(
                f"Excerpts stand in for the summarizer's notes, because {figures.shortfall}. "
                "The next summary reads that history again. /compact-model chooses another model.",
                topic="shortfall",
                after_redraw=True,
            )
        # A draft brings its own message along. After Pi's hook, it has to be sent.
        if demand.route == "hook" and demand.reason == "threshold":
            has_room = figures.tokens_after < demand.now.budgets.trigger
            if message := continuation.after_compaction(has_room=has_room):
                session.bridge.tell(message)
    else:
        sizes = f"{short_tokens(entry.tokens_before)} → {short_tokens(branch.tokens())}"
        line = f"Pith compacted {sizes} tokens · Pi's default"
    if demand.fallback_reason:
        line += f" · fallback, because: {demand.fallback_reason}"
    session.notifier.say_after_redraw(line)
