"""Pi's events as the control loop's, and the loop's answers in the form that Pi takes.

Nothing is decided here. `compaction.lifecycle.control` says what each event leads to.
"""

from dataclasses import replace

from pith.compaction.assembly import Compaction, assemble
from pith.compaction.corrections import revision
from pith.compaction.file_lists import file_lists
from pith.compaction.lifecycle import events as loop
from pith.compaction.lifecycle.effects import Answer
from pith.compaction.lifecycle.runner import Runner
from pith.compaction.lifecycle.trigger import is_too_small_to_act
from pith.compaction.shortening import shorten_newest_results
from pith.compaction.situation import Situation
from pith.host import drafts
from pith.host.extension_prompts import (
    forget_queued_inputs,
    mark_if_sent_by_extension,
    remember_input,
)
from pith.host.protocol import events
from pith.host.protocol.events import Blocked, Drafts, HookAnswer
from pith.host.protocol.values import FilePaths
from pith.host.session import PiSession
from pith.session.entries import parse_message
from pith.session.messages import AssistantMessage, UserMessage
from pith.session.tokens import size_of

_BLOCKED = Blocked("Not run: the context is compacted here, and continueAfterCompact is off.")


class Adapter:
    def __init__(self, session: PiSession, runner: Runner) -> None:
        self._session, self._runner = session, runner

    async def observe(self) -> None:
        self._runner.send(loop.Event(), await self._situation())

    async def changed(self, _: events.Changed) -> None:
        self._runner.send(loop.Changed(), await self._situation())

    async def input(self, event: events.Input) -> None:
        await remember_input(self._session, event)

    async def run_starting(self, _: events.RunStarting) -> None:
        is_read = self._session.is_active and self._session.cache.load().done()
        situation = await self._situation() if is_read else self._session.unread()
        self._runner.send(loop.RunStarting(), situation)

    async def incoming(self, event: events.Incoming) -> None:
        session, message = self._session, parse_message(event.message)
        if isinstance(message, UserMessage):
            mark_if_sent_by_extension(session, message)
        if session.is_active and not session.cache.load().done() and event.pi_tokens is not None:
            unread = session.unread(round(event.pi_tokens) + size_of(message).weight)
            if is_too_small_to_act(unread.sizes):
                self._runner.send(loop.Incoming(), unread)
                return
        await self._runner.ask(loop.Incoming(), replace(await self._situation(), incoming=message))

    async def before_request(self, _: events.BeforeRequest) -> Compaction | None:
        situation = await self._situation()
        return _compaction(await self._runner.ask(loop.BeforeRequest(), situation), situation)

    async def tool_call(self, _: events.ToolCalled) -> Blocked | None:
        answer = await self._runner.ask(loop.ToolCalled(), await self._situation())
        return _BLOCKED if answer.blocks_call else None

    async def last_message(self, event: events.LastMessage) -> None:
        message, request = parse_message(event.message), self._session.state.last_request
        sent_at = request.sent_at / 1000 if request else 0
        if not isinstance(message, AssistantMessage):
            last = loop.LastMessage("results", sent_at)
        elif message.failed:
            error = message.error_message if message.stop_reason == "error" else ""
            last = loop.LastMessage("failure", message.timestamp / 1000, event.too_long, error)
        else:
            last = loop.LastMessage(
                "cut off" if event.too_long else "answer", sent_at, event.too_long
            )
        self._runner.send(last, replace(await self._situation(), incoming=message))

    async def turn_end(self, event: events.TurnEnd) -> Drafts | None:
        situation = await self._situation()
        is_taken = any(draft["type"] == "compaction" for draft in event.drafts)
        if event.outcome != "completed" or is_taken:
            self._runner.send(loop.TurnEnded(can_draft=False), situation)
            return None
        situation = drafts.once_saved(situation, drafts.as_entries(event.drafts))
        edits = shorten_newest_results(situation) if situation.setup.is_automatic else []
        situation = drafts.once_saved(situation, edits)
        answer = await self._runner.ask(loop.TurnEnded(), situation)
        own = list(map(drafts.edit_draft, edits))
        if compaction := _compaction(answer, situation):
            own.append(drafts.compaction_draft(compaction))
        if compaction and answer.offer:
            follows = await self._runner.ask(loop.Drafted(compaction.tokens_after), situation)
            own += [drafts.message_draft(follows.message)] if follows.message else []
        return Drafts(own) if own else None

    async def before_settle(self, event: events.BeforeSettle) -> Drafts | None:
        situation = await self._situation()
        answer = await self._runner.ask(loop.BeforeRunEnds(event.outcome == "aborted"), situation)
        if not answer.retries_turn:
            return None
        own = list(map(drafts.edit_draft, drafts.removal_of_failed_reply(situation.branch)))
        if compaction := _compaction(answer, situation):
            own.append(drafts.compaction_draft(compaction))
        return Drafts(own, continue_run=True)

    async def run_ended(self, _: events.RunEnded) -> None:
        forget_queued_inputs(self._session)
        self._runner.send(loop.RunEnded(), await self._situation())

    async def before_compact(self, event: events.BeforeCompact) -> HookAnswer:
        situation = await self._situation()
        answer = await self._runner.ask(loop.PiAsks(event.reason, event.instructions), situation)
        if not answer.leaves_to_pi:
            return HookAnswer(_compaction(answer, situation))
        # Pi carries file lists on only from its own compactions, so it is given the others'.
        branch = await self._session.cache.branch()
        return HookAnswer(leave_to_pi=FilePaths(*file_lists(branch, branch.start)))

    async def after_offer(self, _: events.AfterOffer) -> None:
        self._runner.send(loop.Settled(), await self._situation())

    async def _situation(self) -> Situation:
        """Stock Pi never needs the session to be read."""
        needs_branch = self._session.is_active or self._runner.state.jobs
        return await self._session.situation() if needs_branch else self._session.unread()


def _compaction(answer: Answer, situation: Situation) -> Compaction | None:
    if answer.offer:
        return assemble(situation.branch, situation.sizes, answer.offer)
    return revision(situation.branch, situation.sizes) if answer.revises else None
