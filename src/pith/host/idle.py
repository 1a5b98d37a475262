"""Work while the user is away, and what becomes of it when they are back.

On a local server, a summary that the next run is likely to need is written while the server is
free. With `saveCost`, one is written just before the prompt cache expires, and is committed only
if the next prompt finds that cache cold.
"""

import asyncio
import time

from pith.compaction.lifecycle import events
from pith.compaction.lifecycle.cold_return import pays_to_commit, pays_to_prepare
from pith.compaction.lifecycle.states import Running
from pith.compaction.lifecycle.trigger import is_worth_preparing
from pith.compaction.situation import Situation
from pith.host.compactions import Compactions
from pith.host.pi_session import PiSession
from pith.host.prompt_cache import is_cache_cold, last_chance_at
from pith.host.recovery import HANG_UP_SECONDS

_RECENT_RUNS = 3


class IdleWork:
    def __init__(self, session: PiSession, compactions: Compactions) -> None:
        self._session, self._compactions = session, compactions
        self._timer: asyncio.Task[None] | None = None

    async def run_ended(self, now: Situation) -> None:
        self._stop_timer()
        if self._session.hello.is_headless:
            return
        if (
            await self._session.prepares_when_idle()
            and _next_run_needs_summary(now)
            and is_worth_preparing(self._compactions.state, now, "ahead")
        ):
            self._compactions.send(events.Prepare(now))
        elif now.saves_cost:
            self._timer = asyncio.create_task(self._prepare_before_expiry())

    async def user_is_back(self) -> None:
        """A request of the conversation is coming, which a one-slot server must be free for."""
        self._stop_timer()
        phase = self._compactions.state.phase
        is_unawaited = isinstance(phase, Running) and phase.demand is None
        if is_unawaited and not await self._session.works_in_background():
            self._compactions.send(events.Stop())
            await asyncio.sleep(HANG_UP_SECONDS)

    def may_be_cold_return(self, tokens: float) -> bool:
        """What can be said before the session is read. A small context is never worth it."""
        return self._session.policy.save_cost and tokens >= 2 * self._session.rough_budgets.tail

    def is_cold_return(self, now: Situation) -> bool:
        """Whether the next request finds the cache cold, and is cheaper after a compaction."""
        if not (now.saves_cost and is_cache_cold(self._session.state, now.branch)):
            return False
        return pays_to_commit(self._compactions.state, now, now.cost_model(can_fork=False))

    def _stop_timer(self) -> None:
        if self._timer:
            self._timer.cancel()

    async def _prepare_before_expiry(self) -> None:
        session = self._session
        # Each refresh by Pi's cache warmer moves the moment, so this waits until Pi has stopped.
        while (moment := last_chance_at(session.state)) and moment > time.time():
            await asyncio.sleep(moment - time.time())
            await session.refresh()
        now = await self._compactions.observe()
        if not (moment and now and session.is_automatic and now.saves_cost):
            return
        costs = now.cost_model(can_fork=now.would_fork("due", self._compactions.state.summary))
        if pays_to_prepare(self._compactions.state, now, costs):
            self._compactions.send(events.Prepare(now, "due"))


def _next_run_needs_summary(now: Situation) -> bool:
    """Whether a run as long as the longest of the last few would reach the trigger."""
    branch = now.branch
    starts = branch.user_positions[-_RECENT_RUNS:]
    runs = map(branch.span_tokens, starts, [*starts[1:], len(branch)])
    return now.tokens >= min(now.budgets.prepare, now.budgets.trigger - max(runs, default=0))
