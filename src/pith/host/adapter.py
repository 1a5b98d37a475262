"""Pi's events as the control loop's, and the loop's answers in the form that Pi takes.

Nothing is decided here. `loop.control` says what each event leads to.
"""

from collections.abc import Sequence
from dataclasses import replace

import msgspec

from pith.checkpoint.calls import file_lists
from pith.host.connection import encode
from pith.host.protocol import Json, events
from pith.host.protocol.events import Drafts, HookAnswer
from pith.host.protocol.services import Steer
from pith.host.senders import forget_queued_inputs, mark_if_sent_by_extension, remember_input
from pith.host.session import PiSession
from pith.loop import events as loop
from pith.loop.assembly import Compaction, assemble, revision
from pith.loop.effects import Answer
from pith.loop.runner import Runner
from pith.loop.shortening import has_too_many_images, leave_out_images, shorten_newest_results
from pith.loop.situation import Situation
from pith.loop.trigger import is_too_small_to_act
from pith.session.branch import Branch
from pith.session.entries import ContextEdit, Entry, parse_entry, parse_message
from pith.session.messages import AssistantMessage, UserMessage
from pith.session.tokens import size_of

_BLOCKED = "Not run: the context is compacted here, and continueAfterCompact is off."


class Adapter:
    def __init__(self, session: PiSession, runner: Runner) -> None:
        self._session, self._runner = session, runner

    async def answer(self, event: events.RunEvent | loop.Event) -> object:
        session, runner = self._session, self._runner
        match event:
            case events.Input():
                remember_input(session, event)
            case loop.RunStarting() if not (session.is_active and session.cache.load().done()):
                runner.send(event, session.unread())
            case events.Incoming():
                await self._incoming(event)
            case loop.BeforeRequest():
                situation = await self._situation()
                return _compaction(await runner.ask(event, situation), situation)
            case loop.ToolCalled():
                answer = await runner.ask(event, await self._situation())
                return _BLOCKED if answer.blocks_call else None
            case events.LastMessage():
                await self._last_message(event)
            case events.TurnEnd():
                return await self._turn_end(event)
            case loop.PiAsks():
                return await self._pi_asks(event)
            case loop.BeforeRunEnds():
                return await self._before_run_ends(event)
            case loop.RunEnded():
                forget_queued_inputs(session)
                runner.send(event, await self._situation())
            case _:
                runner.send(event, await self._situation())
        return None

    async def _incoming(self, event: events.Incoming) -> None:
        session, message = self._session, parse_message(event.message)
        if isinstance(message, UserMessage):
            mark_if_sent_by_extension(session, message)
        if session.is_active and not session.cache.load().done() and event.pi_tokens is not None:
            unread = session.unread(round(event.pi_tokens) + size_of(message).weight)
            if is_too_small_to_act(unread.sizes):
                self._runner.send(loop.Incoming(), unread)
                return
        await self._runner.ask(loop.Incoming(), replace(await self._situation(), incoming=message))

    async def _last_message(self, event: events.LastMessage) -> None:
        message, request = parse_message(event.message), self._session.state.last_request
        sent_at = request.sent_at / 1000 if request else 0
        if not isinstance(message, AssistantMessage):
            last = loop.LastMessage("results", sent_at)
        elif message.failed:
            error = message.error_message if message.stop_reason == "error" else ""
            last = loop.LastMessage("failure", message.timestamp / 1000, event.too_long, error)
            if has_too_many_images(await self._situation(), error):
                last = loop.LastMessage("too many images")
        elif event.too_long:
            last = loop.LastMessage("cut off", sent_at, overflowed=True)
        else:
            last = loop.LastMessage("answer", sent_at)
        self._runner.send(last, replace(await self._situation(), incoming=message))

    async def _turn_end(self, event: events.TurnEnd) -> Drafts | None:
        situation = await self._situation()
        is_taken = any(draft["type"] == "compaction" for draft in event.drafts)
        if event.outcome != "completed" or is_taken:
            self._runner.send(loop.TurnEnded(can_draft=False), situation)
            return None
        situation = _once_saved(situation, _as_entries(event.drafts))
        edits = shorten_newest_results(situation) if situation.setup.is_automatic else []
        situation = _once_saved(situation, edits)
        answer = await self._runner.ask(loop.TurnEnded(), situation)
        compaction = _compaction(answer, situation)
        own = _drafts(edits, compaction)
        if compaction and answer.offer:
            follows = await self._runner.ask(loop.Drafted(compaction.tokens_after), situation)
            if follows.message:
                own.append({"type": "custom_message", **encode(Steer(follows.message))["params"]})
        return Drafts(own) if own else None

    async def _before_run_ends(self, event: loop.BeforeRunEnds) -> Drafts | None:
        situation = await self._situation()
        answer = await self._runner.ask(event, situation)
        if not answer.retries_turn:
            return None
        edits = _removal_of_failed_reply(situation.branch)
        edits += leave_out_images(situation) if answer.leaves_out_images else []
        return Drafts(_drafts(edits, _compaction(answer, situation)), continue_run=True)

    async def _pi_asks(self, event: loop.PiAsks) -> HookAnswer:
        situation = await self._situation()
        if self._session.state.routed and event.reason == "threshold":
            situation = _before_routed_request(situation)
        answer = await self._runner.ask(event, situation)
        if not answer.leaves_to_pi:
            return HookAnswer(_compaction(answer, situation))
        # Pi carries file lists on only from its own compactions, so it is given the others'.
        branch = await self._session.cache.branch()
        return HookAnswer(leave_to_pi=file_lists(branch, branch.start))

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


def _as_entries(drafts: list[Json]) -> list[Entry]:
    """Other extensions' edits. They have no ids yet, so no cut may fall on one."""
    edits = [draft for draft in drafts if draft["type"] == "context_edit"]
    return [parse_entry(draft | {"id": f"~{index}"}) for index, draft in enumerate(edits)]


def _once_saved(situation: Situation, entries: Sequence[Entry]) -> Situation:
    branch = situation.branch
    return replace(situation, branch=branch.followed_by(entries)) if entries else situation


def _drafts(edits: list[ContextEdit], compaction: Compaction | None) -> list[Json]:
    drafts: list[Json] = [
        {"type": "context_edit", "targetId": edit.target_id, "replacement": edit.replacement}
        for edit in edits
    ]
    if compaction:
        drafts.append({"type": "compaction", **msgspec.to_builtins(compaction)})
    return drafts


def _removal_of_failed_reply(branch: Branch) -> list[ContextEdit]:
    """A run can go on only from a context that does not end in a reply."""
    return [
        ContextEdit(target_id=entry_id)
        for entry_id, message in branch.history(branch.start)[-1:]
        if isinstance(message, AssistantMessage) and message.stop_reason in ("error", "length")
    ]
