"""What becomes of a run that a compaction interrupts: it goes on, is nudged, or is ended.

A run ends cleanly only when a whole batch of tool calls is blocked. So with `continueAfterCompact`
off, a compaction that is due waits for the next batch and blocks it. One that could not wait
blocks the batch after it.
"""

from collections.abc import Callable

from pith.compaction.compactor import Situation
from pith.compaction.trigger import Action
from pith.host.committer import Offer
from pith.host.live import Live
from pith.host.wire import Params

_BLOCK = {
    "block": True,
    "terminate": True,
    "reason": "Not run: the context is compacted here, and continueAfterCompact is off.",
}


class Continuation:
    def __init__(self, live: Live) -> None:
        self._live = live
        self._compacted = False
        self._blocks_batch: bool | None = None  # Decided at a batch's first call.

    @property
    def may_stop(self) -> bool:
        return self._live.is_automatic and not self._live.policy.continue_after_compact

    def reset(self) -> None:
        self._compacted, self._blocks_batch = False, None

    def turn_ended(self) -> bool:
        """Whether this turn's calls were blocked, which ends the run."""
        blocked = bool(self._blocks_batch)
        self.reset()
        return blocked

    def puts_off(self, now: Situation, mid_run: bool) -> bool:
        return self.may_stop and mid_run and not now.is_full()

    def judge_call(self, decide: Callable[[], Action]) -> Params | None:
        if self._blocks_batch is None:
            self._blocks_batch = self.may_stop and (self._compacted or decide() is Action.COMPACT)
        return _BLOCK if self._blocks_batch else None

    def after(self, offer: Offer, now: Situation) -> Params | None:
        """The user's `continuePrompt`, to follow a compaction in the middle of a run."""
        self._compacted = True
        prompt = now.policy.continue_prompt
        has_room = offer.compaction.tokens_after < now.budgets.trigger
        if self.may_stop or not has_room or not prompt.strip():
            return None
        return {"customType": "pith-continue", "content": prompt, "display": True}
