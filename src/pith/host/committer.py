"""The one path of every compaction: handoff, summary, fallback, offer to Pi, and report."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import msgspec

from pith.compaction.assembly import Compaction, assemble
from pith.compaction.compactor import Compactor, Reason, Situation, fallback
from pith.compaction.cutting import cut_on_request
from pith.compaction.jobs import Job
from pith.compaction.notes.stored import pith_details
from pith.display import dollars, duration, short_tokens
from pith.errors import SummaryError
from pith.host.desk import Desk
from pith.host.handoff import hand_off, preparation
from pith.host.live import Live
from pith.policy.policy import Policy
from pith.session.branch import Branch

COMPACTED_CHANNEL = "pith:compacted"


@dataclass
class Offer:
    """A compaction that is ready for Pi. It counts only once its entry is seen on the branch."""

    job: Job
    policy: Policy  # The configured one, or the fallback.
    compaction: Compaction
    waited_ms: int
    is_fallback: bool

    def holds_on(self, branch: Branch) -> bool:
        return self.job.is_valid(branch, self.policy)

    def for_pi(self) -> dict[str, Any]:
        compaction, job = self.compaction, self.job
        unbilled = not job.billed and job.usage.context_tokens
        return {
            "summary": compaction.summary,
            "firstKeptEntryId": compaction.first_kept_entry_id,
            "tokensBefore": compaction.tokens_before,
            "details": compaction.details,
            **({"usage": msgspec.to_builtins(job.usage)} if unbilled else {}),
        }


class Committer:
    def __init__(self, live: Live, on_change: Callable[[], None]) -> None:
        self.desk = Desk(live, on_change)
        self.compactor = Compactor(self.desk)
        self.offer: Offer | None = None
        self.left_to_pi = False  # The summarizer failed, and Pi's own compaction is under way.
        self.is_waiting = False
        self.last_line: str | None = None
        self._live, self._on_change = live, on_change
        self._compaction_id: str | None = None
        self._fallback_failed = False

    @property
    def activity(self) -> str | None:
        if self.left_to_pi:
            return "default fallback"
        if self.is_waiting:
            return "compacting"
        if self.compactor.running:
            return "preparing"
        return "ready" if self.compactor.ready else None

    async def compact(
        self,
        now: Situation,
        reason: Reason,
        instructions: str = "",
        *,
        failing: bool = False,
        in_pi_hook: bool = False,
    ) -> Offer | None:
        """Make an offer, or None if there is to be none. `failing`: go straight to `onError`."""
        started, live = time.monotonic(), self._live
        self.offer, self.left_to_pi = None, False
        second_best = fallback(now)
        if failing and (second_best is None or self._fallback_failed):
            return None
        gate = await hand_off(live.wire, reason, **{} if in_pi_hook else self._foresee(now))
        if gate.cancel:
            return None
        job = None
        try:
            if not failing:
                self._fallback_failed = False
                job = await self._summarize(now, reason, instructions)
        except SummaryError:
            failing = True
        if failing and second_best:
            self.left_to_pi = now.policy.on_error == "default"
            if not (self.left_to_pi and in_pi_hook):
                job = await self._fall_back(now := second_best, reason)
        if job is None or not job.is_valid(now.branch, now.policy):
            return None
        done = assemble(
            now.branch,
            job,
            cap_tokens=now.budgets.summary,
            recall=live.has_recall,
            reason=reason,
        )
        waited_ms = round(1000 * (time.monotonic() - started))
        done.details["pith"] |= {"waitedMs": waited_ms, "fallback": failing}
        if gate.handoff_entry_id is not None:
            done.details["handoffEntryId"] = gate.handoff_entry_id
        self.offer = Offer(job, now.policy, done, waited_ms, failing)
        return self.offer

    def notice(self, branch: Branch) -> None:
        """Look for a new compaction on the branch, and report it."""
        entry = branch.compaction
        previous_id, self._compaction_id = self._compaction_id, entry.id if entry else None
        if entry is None or entry.id == previous_id:
            return
        offer = self.offer
        if offer and pith_details(entry).get("id") == offer.job.id:
            self.offer, done = None, offer.compaction
            self.desk.committed(
                offer.job, waited_ms=offer.waited_ms, tokens_after=done.tokens_after
            )
            self.compactor.committed(offer.job)
            if not offer.is_fallback:
                self._live.voice.forget("failure")
            self._report(
                entry.tokens_before, done.tokens_after, self._how(offer), offer.is_fallback
            )
            data = {"entryId": entry.id, "reason": done.details["reason"], "details": done.details}
            self._live.wire.tell("emit", channel=COMPACTED_CHANNEL, data=data)
        elif self.left_to_pi:
            self.left_to_pi = False
            self._report(entry.tokens_before, branch.tokens(), ["Pi's default"], True)

    def withdraw(self, branch: Branch | None = None) -> None:
        """Pi has not saved the offer. If it still holds on `branch`, it is kept for later."""
        if self.offer and branch and self.offer.holds_on(branch):
            self.desk.keep(self.offer.job)
        self.offer, self.left_to_pi = None, False

    def _foresee(self, now: Situation) -> dict[str, Any]:
        """What the compaction is going to cover."""
        job = self.compactor.ready_for(now) or self.compactor.running
        cut = job.cut(now.branch) if job else cut_on_request(now.branch, now.budgets)
        return preparation(now.branch, cut) if cut else {}

    async def _fall_back(self, now: Situation, reason: Reason) -> Job | None:
        try:
            return await self._summarize(now, reason, "")
        except SummaryError:
            self._fallback_failed = True
            return None
        finally:
            self.left_to_pi = False

    async def _summarize(self, now: Situation, reason: Reason, instructions: str) -> Job | None:
        is_ready = not instructions and self.compactor.ready_for(now)
        if now.policy.style == "extractive" or (is_ready and self.compactor.is_enough(now, reason)):
            return await self.compactor.summarize(now, reason, instructions)
        self._show_waiting("Pith is waiting for the summary (Esc cancels)")
        try:
            return await self.compactor.summarize(now, reason, instructions)
        finally:
            self._show_waiting(None)

    def _show_waiting(self, text: str | None) -> None:
        self.is_waiting = text is not None
        self._live.wire.tell("working", text=text)
        self._on_change()

    def _how(self, offer: Offer) -> list[str]:
        job = offer.job
        model = f"{job.provider}/{job.model}" if job.model else "no model"
        cost, waited = dollars(job.usage.cost.total), duration(offer.waited_ms)
        return [job.style, model, cost, f"waited {waited}"]

    def _report(self, before: int, after: int, how: list[str], is_fallback: bool) -> None:
        parts = [f"Pith compacted {short_tokens(before)} → {short_tokens(after)} tokens", *how]
        if is_fallback:
            parts.append(f"fallback, because: {self.desk.last_error}")
        self.last_line = " · ".join(parts)
        # Pi clears its screen once a compaction is saved.
        self._live.voice.say(self.last_line, after_redraw=True)
