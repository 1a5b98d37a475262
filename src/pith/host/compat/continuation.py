"""What becomes of a run that a compaction interrupts: it goes on, is nudged, or is ended.

A run ends cleanly only when a whole batch of tool calls is blocked. So with `continueAfterCompact`
off, a compaction that is due waits for the next batch and blocks it. One that could not wait
blocks the batch after it.
"""

from collections.abc import Callable

from pith.host.pi_session import PiSession
from pith.host.protocol.events import Blocked
from pith.host.protocol.services import Steer

_BLOCKED = Blocked("Not run: the context is compacted here, and continueAfterCompact is off.")


class Continuation:
    def __init__(self, session: PiSession) -> None:
        self.is_mid_run = False  # The last turn ended in tool results, so another will follow.
        self._session = session
        self._has_compacted = False
        self._blocks_batch: bool | None = None  # Decided at a batch's first call.

    @property
    def may_stop(self) -> bool:
        return self._session.is_automatic and not self._session.policy.continue_after_compact

    def reset(self) -> None:
        self._has_compacted, self._blocks_batch = False, None

    def turn_ended(self, *, with_results: bool) -> None:
        """A turn whose calls were blocked ends the run, although it has results."""
        self.is_mid_run = with_results and not self._blocks_batch
        self.reset()

    def judge_call(self, is_compaction_due: Callable[[], bool]) -> Blocked | None:
        if self._blocks_batch is None:
            self._blocks_batch = self.may_stop and (self._has_compacted or is_compaction_due())
        return _BLOCKED if self._blocks_batch else None

    def after_compaction(self, *, has_room: bool) -> Steer | None:
        """The user's `continuePrompt`, if the compaction fell in the middle of a run."""
        self._has_compacted = self.is_mid_run
        prompt = self._session.policy.continue_prompt
        if self.is_mid_run and has_room and prompt.strip() and not self.may_stop:
            return Steer("pith-continue", prompt)
        return None
