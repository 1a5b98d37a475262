"""Answers to Pi's events: where in a run a compaction is decided on, and how it reaches Pi.

An ordinary turn costs one cheap call, `turn`. Pi's slower events are watched only when that call
finds something due.
"""

import asyncio
from collections.abc import Callable

import msgspec

from pith.compaction.compactor import Reason, Situation
from pith.compaction.file_lists import file_lists
from pith.compaction.shortening import shorten_newest_results
from pith.compaction.trigger import Action
from pith.display import short_tokens
from pith.errors import SessionError
from pith.host.committer import Committer, Offer
from pith.host.continuation import Continuation
from pith.host.drafts import as_entries, edit_draft, once_saved
from pith.host.handoff import hand_off
from pith.host.live import Live
from pith.host.protocol import Input
from pith.host.recovery import Recovery, removal_of_failed_reply
from pith.host.senders import mark_if_sent_by_extension, remember_input
from pith.host.wire import Params
from pith.session.entries import parse_message
from pith.session.messages import AssistantMessage, ToolResult, UserMessage
from pith.session.tokens import size_of

HANG_UP_SECONDS = 0.25  # For a provider to notice that a request was cancelled.
_CANCEL = {"cancel": True}


class Conductor:
    def __init__(self, live: Live, on_change: Callable[[], None]) -> None:
        self.committer = Committer(live, on_change)
        self.compactor = self.committer.compactor
        self.tokens: int | None = None  # The context's size, where it is known.
        self._live = live
        self._continuation = Continuation(live)
        self.recovery = Recovery(live, self.committer)
        self._hook_offer: Offer | None = None  # Made to Pi's hook, in the middle of a run.
        self._due: set[str] = set()
        self._mid_run = False
        self._answered = False  # The latest message is a final answer.
        self._held: Offer | None = None  # In use by requests already, and saved when the turn ends.

    @property
    def watch(self) -> list[str]:
        settling = ["turn_start", "agent_end"] if self.committer.offer and not self._held else []
        stopping = ["tool_call"] if self._continuation.may_stop else []
        mending = ["agent_before_settle"] if self.recovery.mishap else []
        return sorted([*self._due, *settling, *stopping, *mending])

    async def look(self) -> Situation | None:
        """Take in what has happened. None where compaction is stock Pi's, or cancelled."""
        live = self._live
        if not live.is_active:
            self.compactor.cancel()
            return None
        now = await live.situation(exiting=live.hello.is_headless and self._answered)
        branch = now.branch
        self.committer.notice(branch)
        just_compacted = branch.compaction and not branch.turns_since_compaction
        self.tokens = None if just_compacted else branch.tokens()
        if live.config_error:
            return None
        if not self.committer.offer and not self.committer.is_waiting:
            self.compactor.review(now)
        return now

    async def _look_if_automatic(self) -> Situation | None:
        now = await self.look()
        return now if self._live.is_automatic else None

    # Events

    async def changed(self, _: Params) -> None:
        """The session began, or its model or branch changed."""
        self._release_held()
        if (now := await self._look_if_automatic()) and now.is_full():
            self._due.add("context")

    async def input(self, params: Params) -> None:
        """Someone has sent a prompt, which may be queued before it becomes a message."""
        remember_input(self._live, msgspec.convert(params, Input))

    async def prompt(self, _: Params) -> None:
        """A run is about to start."""
        self._continuation.reset()
        self.recovery.reset()

    async def incoming(self, params: Params) -> None:
        """A prompt, a queued message or an extension's, which is not an entry yet."""
        live, message, self._answered = self._live, parse_message(params["message"]), False
        if isinstance(message, UserMessage):
            mark_if_sent_by_extension(live, message)
        known = params.get("piTokens")
        if live.is_active and not live.mirror.load().done() and known is not None:
            most = known + size_of(message).weight
            if most < live.budgets.ceiling:  # No need to wait for a large session to be read.
                return
        if (now := await self._look_if_automatic()) and now.is_full(now.branch.tokens(message)):
            self._due.add("context")

    async def turn(self, params: Params) -> None:
        """A turn's last message, which is not an entry yet."""
        message = parse_message(params["message"])
        was_stopped = self._continuation.turn_ended()
        self._mid_run = isinstance(message, ToolResult) and not was_stopped
        failed = isinstance(message, AssistantMessage) and (message.failed or params["tooLong"])
        self._answered = not (self._mid_run or failed)
        self.compactor.trigger.turn_ended()
        if (now := await self.look()) is None:
            return
        if failed and isinstance(message, AssistantMessage):
            # A draft at this turn's end would stop Pi from compacting and trying again.
            self.recovery.turn_failed(message, now, overflowed=params["tooLong"])
            return
        self.recovery.reset()
        self.tokens = now.branch.tokens(message)
        if self._held or (self._live.is_automatic and self.compactor.may_act(now, self.tokens)):
            self._due.add("turn_end")

    async def turn_end(self, params: Params) -> Params | None:
        self._due.discard("turn_end")
        now = await self._look_if_automatic()
        if now is None or params["outcome"] != "completed":
            return None
        theirs = params["drafts"]
        if any(draft["type"] == "compaction" for draft in theirs):
            self._release_held()
            return None
        now = once_saved(now, as_entries(theirs))
        edits = shorten_newest_results(now, recall=self._live.has_recall)
        now = once_saved(now, edits)
        offer, self._held = self._held, None
        self._due.discard("context")
        if not (offer and offer.holds_on(now.branch)):
            self.committer.withdraw()
            self.compactor.review(now)
            action = self.compactor.at_boundary(now)
            if action is Action.COMPACT and self._continuation.puts_off(now, self._mid_run):
                action = Action.NOTHING
            offer = await self._act(action, now, "threshold")
        drafts = list(map(edit_draft, edits))
        if offer:
            drafts.append({"type": "compaction", **offer.for_pi()})
            if self._mid_run and (nudge := self._continuation.after(offer, now)):
                drafts.append({"type": "custom_message", **nudge})
        return {"drafts": drafts} if drafts else None

    async def before_compact(self, params: Params) -> Params:
        """Pi's own hook: for `/compact`, Pi's threshold and overflow."""
        live, reason = self._live, params["reason"]
        self._release_held()
        self.recovery.leave_to_pi()
        now = await self.look()
        if not live.is_active:
            gate = await hand_off(live.wire, reason)
            return _CANCEL if gate.cancel else await self._leave_to_pi()
        if now is None:
            if reason != "threshold":
                live.voice.say(live.config_complaint, "error")
            return _CANCEL
        if reason != "manual" and not now.policy.enabled:
            return _CANCEL
        action = self.compactor.at_pi_threshold(now) if reason == "threshold" else Action.COMPACT
        if now.budgets.overrules_pi and action in (Action.NOTHING, Action.PREPARE):
            live.voice.once(
                "Pith's threshold is later than Pi's, so Pith cancels Pi's attempts until then. "
                'A lower compaction.reserveTokens in Pi\'s settings ends the "cancelled" lines.'
            )
        offer = await self._act(
            action, now, reason, params.get("instructions", ""), in_pi_hook=True
        )
        if offer is None:
            return await self._leave_to_pi() if self.committer.left_to_pi else _CANCEL
        self._hook_offer = offer if reason == "threshold" and self._mid_run else None
        return {"compaction": offer.for_pi()}

    async def settled(self, _: Params) -> None:
        """Pi has saved the compaction that it was offered, or someone else's, or none."""
        offer, self._hook_offer = self._hook_offer, None
        now = await self.look()
        saved = self.committer.offer is None
        if now and offer and saved and (nudge := self._continuation.after(offer, now)):
            self._live.wire.tell("steer", **nudge)
        if not self._held and not self.committer.is_waiting:
            self.committer.withdraw(now.branch if now else None)
            if now:
                self.compactor.review(now)

    async def context(self, _: Params) -> Params | None:
        """A request is about to be sent that would not fit, and no hook of Pi's has come first."""
        now = await self._look_if_automatic()
        if self._held and not (now and self._held.holds_on(now.branch)):
            self._release_held()
        if now and not self._held and now.is_full():
            self._held = await self._act(self.compactor.mid_turn(now), now, "threshold")
        if self._held is None:
            self._due.discard("context")
            return None
        self.committer.desk.keep(self._held.job)
        return self._held.for_pi()

    async def tool_call(self, _: Params) -> Params | None:
        if (now := await self._look_if_automatic()) is None:
            return None
        return self._continuation.judge_call(lambda: self.compactor.mid_turn(now))

    async def before_settle(self, params: Params) -> Params | None:
        """The run is about to end on an error that Pith may be able to mend."""
        mishap, self.recovery.mishap = self.recovery.mishap, None
        now = await self._look_if_automatic()
        if now is None or params["outcome"] == "aborted":
            return None
        drafts = [edit_draft(edit) for edit in removal_of_failed_reply(now.branch)]
        if mishap == "overflow":
            if not (offer := await self._act(Action.COMPACT, now, "overflow")):
                return None
            drafts.append({"type": "compaction", **offer.for_pi()})
        else:
            await asyncio.sleep(HANG_UP_SECONDS)
        return {"drafts": drafts, "continue": True}

    # What the events share

    async def _act(
        self,
        action: Action,
        now: Situation,
        reason: Reason,
        instructions: str = "",
        *,
        in_pi_hook: bool = False,
    ) -> Offer | None:
        if action is Action.PREPARE:
            self.compactor.prepare(now)
        elif action is Action.FUTILE:
            self._live.voice.once(
                f"Pith cannot bring the context under {short_tokens(now.budgets.trigger)} tokens: "
                "the system prompt and the kept tail nearly fill that. It compacts once there is "
                "more to drop. Raise the threshold, or lower Pi's compaction.keepRecentTokens.",
                topic="futile",
            )
        elif action is not Action.NOTHING:
            failing = action is Action.FALL_BACK
            try:
                return await self.committer.compact(
                    now, reason, instructions, failing=failing, in_pi_hook=in_pi_hook
                )
            except SessionError as error:
                self._live.voice.say(f"Pith: {error}.", "warning")
        return None

    async def _leave_to_pi(self) -> Params:
        """Pi carries file lists on only from its own compactions."""
        branch = await self._live.mirror.branch()
        return {"carry": file_lists(branch, branch.start)._asdict()}

    def _release_held(self) -> None:
        if self._held:
            self._held = None
            self.committer.withdraw()
