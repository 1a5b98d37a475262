"""Pi's events as the control loop's, and the loop's answers in the form that Pi takes.

Nothing is decided here. `loop.control` says what each event leads to.
"""

from collections.abc import Sequence
from dataclasses import replace

import msgspec

from pith.checkpoint.calls import file_lists
from pith.host.connection import encode
from pith.host.protocol import FilePaths, Json, events
from pith.host.protocol.events import Blocked, Drafts, HookAnswer
from pith.host.protocol.services import Steer
from pith.host.senders import forget_queued_inputs, mark_if_sent_by_extension, remember_input
from pith.host.session import PiSession
from pith.loop import events as loop
from pith.loop.assembly import Compaction, assemble
from pith.loop.corrections import revision
from pith.loop.effects import Answer
from pith.loop.runner import Runner
from pith.loop.shortening import has_too_many_images, leave_out_images, shorten_newest_results
from pith.loop.situation import Situation
from pith.loop.trigger import is_too_small_to_act
from pith.session.branch import Branch
from pith.session.entries import ContextEdit, Entry, parse_entry, parse_message
from pith.session.messages import AssistantMessage, UserMessage
from pith.session.tokens import size_of

_BLOCKED = Blocked("Not run: the context is compacted here, and continueAfterCompact is off.")


class Adapter:
    def __init__(self, session: PiSession, runner: Runner) -> None:
        self._session, self._runner = session, runner

    async def changed(self, _: events.Changed | None = None) -> None:
        self._runner.send(loop.Changed(), await self._situation())

    async def input(self, event: events.Input) -> None:
        remember_input(self._session, event)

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
            if has_too_many_images(await self._situation(), error):
                last = loop.LastMessage("too many images")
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
        situation = once_saved(situation, as_entries(event.drafts))
        edits = shorten_newest_results(situation) if situation.setup.is_automatic else []
        situation = once_saved(situation, edits)
        answer = await self._runner.ask(loop.TurnEnded(), situation)
        own = list(map(edit_draft, edits))
        if compaction := _compaction(answer, situation):
            own.append(compaction_draft(compaction))
        if compaction and answer.offer:
            follows = await self._runner.ask(loop.Drafted(compaction.tokens_after), situation)
            own += [message_draft(follows.message)] if follows.message else []
        return Drafts(own) if own else None

    async def before_settle(self, event: events.BeforeSettle) -> Drafts | None:
        situation = await self._situation()
        answer = await self._runner.ask(loop.BeforeRunEnds(event.outcome == "aborted"), situation)
        if not answer.retries_turn:
            return None
        own = list(map(edit_draft, removal_of_failed_reply(situation.branch)))
        own += map(edit_draft, leave_out_images(situation) if answer.leaves_out_images else [])
        if compaction := _compaction(answer, situation):
            own.append(compaction_draft(compaction))
        return Drafts(own, continue_run=True)

    async def run_ended(self, _: events.RunEnded) -> None:
        forget_queued_inputs(self._session)
        self._runner.send(loop.RunEnded(), await self._situation())

    async def before_compact(self, event: events.BeforeCompact) -> HookAnswer:
        situation = await self._situation()
        if self._session.state.routed and event.reason == "threshold":
            situation = _before_routed_request(situation)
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


def _before_routed_request(situation: Situation) -> Situation:
    """If Pi asks early, a router has chosen a smaller model, and only its reply will say which."""
    tokens, setup = situation.branch.pi_tokens(), situation.setup
    limits = setup.limits._replace(window=max(tokens // 2, 2 * setup.pi_settings.reserve_tokens))
    is_early = tokens <= situation.budgets.pi_line
    return replace(situation, setup=replace(setup, limits=limits)) if is_early else situation


def _compaction(answer: Answer, situation: Situation) -> Compaction | None:
    if answer.offer:
        return assemble(situation.branch, situation.sizes, answer.offer)
    return revision(situation.branch, situation.sizes) if answer.revises else None


# Drafts: the entries that extensions propose at a boundary, and that Pi then saves together.


def as_entries(drafts: list[Json]) -> list[Entry]:
    """Other extensions' edits. They have no ids yet, so no cut may fall on one."""
    edits = [draft for draft in drafts if draft["type"] == "context_edit"]
    return [parse_entry(draft | {"id": f"~{index}"}) for index, draft in enumerate(edits)]


def once_saved(situation: Situation, entries: Sequence[Entry]) -> Situation:
    return (
        replace(situation, branch=situation.branch.followed_by(entries)) if entries else situation
    )


def edit_draft(edit: ContextEdit) -> Json:
    replacement = msgspec.to_builtins(edit.replacement)
    return {"type": "context_edit", "targetId": edit.target_id, "replacement": replacement}


def compaction_draft(compaction: Compaction) -> Json:
    return {"type": "compaction", **msgspec.to_builtins(compaction)}


def continue_message(text: str) -> Steer:
    return Steer("pith-continue", text)


def message_draft(text: str) -> Json:
    return {"type": "custom_message", **encode(continue_message(text))["params"]}


def removal_of_failed_reply(branch: Branch) -> list[ContextEdit]:
    """A run can go on only from a context that does not end in a reply."""
    return [
        ContextEdit(target_id=entry_id)
        for entry_id, message in branch.history(branch.start)[-1:]
        if isinstance(message, AssistantMessage) and message.stop_reason in ("error", "length")
    ]
