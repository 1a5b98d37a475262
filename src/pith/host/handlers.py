"""Pi's events, turned into the lifecycle's; and its offers, in the form that each event takes.

An ordinary turn costs one cheap call, `last_message`. Pi's slower events are watched only when
that call finds something due, or while the lifecycle's state needs them.
"""

import asyncio
from dataclasses import replace

from pith.compaction.assembly import Compaction, assemble
from pith.compaction.corrections import needs_revision, revision
from pith.compaction.file_lists import file_lists
from pith.compaction.lifecycle import events as lifecycle
from pith.compaction.lifecycle.events import Route
from pith.compaction.lifecycle.states import LeftToPi, Offered
from pith.compaction.lifecycle.trigger import Action, decide
from pith.compaction.shortening import shorten_newest_results
from pith.compaction.situation import Situation
from pith.display import short_tokens
from pith.host import drafts
from pith.host.compactions import Compactions
from pith.host.compat.handoff import hand_off
from pith.host.extension_prompts import (
    forget_queued_inputs,
    mark_if_sent_by_extension,
    remember_input,
)
from pith.host.idle import IdleWork
from pith.host.pi_session import PiSession
from pith.host.protocol import events
from pith.host.protocol.events import Blocked, Drafts, HookAnswer
from pith.host.protocol.services import Watchable
from pith.host.protocol.values import FilePaths
from pith.host.recovery import HANG_UP_SECONDS, Recovery, removal_of_failed_reply
from pith.host.status import Fill
from pith.session.cuts import pi_cut
from pith.session.entries import parse_message
from pith.session.messages import AssistantMessage, ToolResult, UserMessage
from pith.session.tokens import size_of


class Handlers:
    def __init__(self, session: PiSession, compactions: Compactions) -> None:
        self.recovery = Recovery(session, compactions)
        self.fill: Fill | None = None
        self._session, self._compactions = session, compactions
        self._continuation = compactions.continuation
        self._idle = IdleWork(session, compactions)
        self._due: set[Watchable] = set()  # Events that are wanted once.
        self._has_answered = False  # The latest message is a final answer.

    @property
    def watch(self) -> list[Watchable]:
        wanted = set(self._due)
        if isinstance(self._compactions.state.phase, Offered):
            wanted |= {"turn_start", "agent_end"}
        if self._offer_in_requests:
            wanted |= {"context", "turn_end"}
        if self._continuation.may_stop:
            wanted.add("tool_call")
        if self.recovery.failure:
            wanted.add("agent_before_settle")
        return sorted(wanted)

    async def observe(self) -> Situation | None:
        exiting = self._session.hello.is_headless and self._has_answered
        if now := await self._compactions.observe(exiting=exiting):
            self.fill = Fill(now.tokens, now.budgets.trigger, now.turns_since_compaction != 0)
            if needs_revision(now):
                self._due |= {"context", "turn_end"}
        return now

    # Before a request

    async def changed(self, _: events.Changed) -> None:
        if now := await self._observe_if_automatic():
            if self._offer_in_requests:
                self._compactions.send(lifecycle.Declined(now))
            if now.is_full:
                self._due.add("context")

    async def input(self, event: events.Input) -> None:
        remember_input(self._session, event)

    async def run_starting(self, _: events.RunStarting) -> None:
        self._continuation.reset()
        self.recovery.reset()

    async def incoming(self, event: events.Incoming) -> None:
        session, message = self._session, parse_message(event.message)
        self._has_answered, self.recovery.is_run_active = False, True
        if isinstance(message, UserMessage):
            mark_if_sent_by_extension(session, message)
        await self._idle.user_is_back()
        if session.is_active and not session.cache.load().done() and event.pi_tokens is not None:
            at_most = event.pi_tokens + size_of(message).weight
            fits = at_most < session.rough_budgets.ceiling
            if fits and not self._idle.may_be_cold_return(event.pi_tokens):
                return  # There is no need to wait for the session to be read.
        now = await self._observe_if_automatic()
        if now and (replace(now, incoming=message).is_full or self._idle.is_cold_return(now)):
            self._due.add("context")

    async def before_request(self, _: events.BeforeRequest) -> Compaction | None:
        """A request needs a new checkpoint, and no event that can save one comes before it."""
        self._due.discard("context")
        if (now := await self.observe()) is None:
            return None
        if offer := self._offer_in_requests:
            return assemble(now, offer)
        if self._session.is_automatic and now.is_full:
            return await self._act(self._decide(now), now, "requests")
        if self._session.is_automatic and self._idle.is_cold_return(now):
            return await self._compactions.compact(now, "threshold", "", "requests", is_cold=True)
        return revision(now)

    # The end of a turn

    async def tool_call(self, _: events.ToolCalled) -> Blocked | None:
        if (now := await self._observe_if_automatic()) is None:
            return None
        return self._continuation.judge_call(lambda: self._decide(now) is Action.COMPACT)

    async def last_message(self, event: events.LastMessage) -> None:
        message = parse_message(event.message)
        self._continuation.turn_ended(with_results=isinstance(message, ToolResult))
        failed = isinstance(message, AssistantMessage) and (message.failed or event.too_long)
        self._has_answered = not (self._continuation.is_mid_run or failed)
        self._compactions.send(lifecycle.TurnEnded())
        if (now := await self.observe()) is None:
            return
        if failed and isinstance(message, AssistantMessage):
            # Nothing is drafted here, since that would stop Pi from compacting and trying again.
            self.recovery.turn_failed(message, now, overflowed=event.too_long)
            return
        self.recovery.turn_succeeded(self._session.state.last_request_sent_at)
        now = replace(now, incoming=message)
        self.fill = Fill(now.tokens, now.budgets.trigger, is_counted=True)
        if self._session.is_automatic and (now.tokens >= now.budgets.prepare or now.is_full):
            self._due.add("turn_end")

    async def turn_end(self, event: events.TurnEnd) -> Drafts | None:
        now = await self.observe()
        self._due -= {"turn_end", "context"}
        is_taken = any(draft["type"] == "compaction" for draft in event.drafts)
        if now is None or event.outcome != "completed" or is_taken:
            return None
        is_automatic = self._session.is_automatic
        now = drafts.once_saved(now, drafts.as_entries(event.drafts))
        edits = shorten_newest_results(now) if is_automatic else []
        now = drafts.once_saved(now, edits)
        self._compactions.send(lifecycle.Observed(now))
        if offer := self._offer_in_requests:
            compaction: Compaction | None = assemble(now, offer)
        else:
            action = self._decide_at_turn_end(now) if is_automatic else Action.NOTHING
            compaction = await self._act(action, now, "entry")
        own = list(map(drafts.edit_draft, edits))
        if compaction:
            own.append(drafts.compaction_draft(compaction))
            has_room = compaction.tokens_after < now.budgets.trigger
            if message := self._continuation.after_compaction(has_room=has_room):
                own.append(drafts.message_draft(message))
        elif revised := revision(now):
            own.append(drafts.compaction_draft(revised))
        return Drafts(own) if own else None

    async def before_settle(self, event: events.BeforeSettle) -> Drafts | None:
        """The run is about to end on an error that Pith may be able to mend."""
        failure, self.recovery.failure = self.recovery.failure, None
        now = await self._observe_if_automatic()
        if now is None or event.outcome == "aborted":
            return None
        own = [drafts.edit_draft(edit) for edit in removal_of_failed_reply(now.branch)]
        if failure != "overflow":
            await asyncio.sleep(HANG_UP_SECONDS)
        elif compaction := await self._compactions.compact(now, "overflow"):
            own.append(drafts.compaction_draft(compaction))
        else:
            return None
        return Drafts(own, continue_run=True)

    async def run_ended(self, _: events.RunEnded) -> None:
        self.recovery.is_run_active = False
        forget_queued_inputs(self._session)
        if now := await self._observe_if_automatic():
            await self._idle.run_ended(now)

    # Pi's own compaction

    async def before_compact(self, event: events.BeforeCompact) -> HookAnswer:
        session, reason = self._session, event.reason
        self.recovery.pis_hook_fired()
        now = await self.observe()
        if not session.is_active:
            gate = await hand_off(session.bridge, reason)
            return HookAnswer() if gate.cancel else await self._leave_to_pi()
        if now is None:
            if reason != "threshold":
                session.notifier.say(session.config_complaint, "error")
            return HookAnswer()
        if reason != "manual" and not now.policy.enabled:
            return HookAnswer()
        if reason == "threshold":
            compaction = await self._act(self._decide_when_pi_asks(now), now, "hook")
        else:
            compaction = await self._compactions.compact(now, reason, event.instructions, "hook")
        if isinstance(self._compactions.state.phase, LeftToPi):
            return await self._leave_to_pi()
        return HookAnswer(compaction)

    async def after_offer(self, _: events.AfterOffer) -> None:
        if (now := await self.observe()) and not self._offer_in_requests:
            self._compactions.send(lifecycle.Declined(now))

    async def _leave_to_pi(self) -> HookAnswer:
        """Pi carries file lists on only from its own compactions, so it is given the others'."""
        branch = await self._session.cache.branch()
        return HookAnswer(leave_to_pi=FilePaths(*file_lists(branch, branch.start)))

    # What the events share

    @property
    def _offer_in_requests(self) -> Offered | None:
        """The offer that requests already use in place of the history, until a turn ends."""
        phase = self._compactions.state.phase
        return phase if isinstance(phase, Offered) and phase.demand.route == "requests" else None

    async def _observe_if_automatic(self) -> Situation | None:
        now = await self.observe()
        return now if self._session.is_automatic else None

    def _decide(self, now: Situation) -> Action:
        return decide(self._compactions.state, now)

    def _decide_at_turn_end(self, now: Situation) -> Action:
        branch, budgets = now.branch, now.budgets
        pi_will_ask = branch.pi_tokens() > budgets.pi_line and pi_cut(branch, budgets.pi_keeps)
        if pi_will_ask and not budgets.overrules_pi:
            return Action.NOTHING  # Pi's hook is answered instead, so that its events fire.
        action = self._decide(now)
        stops_run_first = self._continuation.may_stop and self._continuation.is_mid_run
        if action is Action.COMPACT and stops_run_first and not now.is_full:
            return Action.NOTHING
        return action

    def _decide_when_pi_asks(self, now: Situation) -> Action:
        action = decide(self._compactions.state, now, pi_asks=True)
        if now.budgets.overrules_pi and action in (Action.NOTHING, Action.PREPARE):
            self._session.notifier.say_once(
                "Pith's threshold is later than Pi's, so Pith cancels Pi's attempts until then. "
                'A lower compaction.reserveTokens in Pi\'s settings ends the "cancelled" lines.'
            )
        return action

    async def _act(self, action: Action, now: Situation, route: Route) -> Compaction | None:
        if action is Action.COMPACT:
            return await self._compactions.compact(now, "threshold", route=route)
        if action is Action.PREPARE:
            self._compactions.send(lifecycle.Prepare(now))
        elif action is Action.FUTILE:
            self._session.notifier.say_once(
                f"Pith cannot bring the context under {short_tokens(now.budgets.trigger)} tokens: "
                "the system prompt and the kept tail nearly fill that. It compacts once there is "
                "more to drop. Raise the threshold, or lower Pi's compaction.keepRecentTokens.",
                topic="futile",
            )
        return None
