"""The control loop's snapshots, made from the sizes of recorded requests.

In place of an entry's id, a cut has the index of the first request that it keeps.
"""

from bisect import bisect_left
from collections.abc import Iterable
from dataclasses import replace

from pith.analysis.billing import PricedSession
from pith.budgets import tail_ahead
from pith.loop.cost import CacheUse
from pith.loop.snapshot import CutIds, CutRule, Mark, Plan, SavedCompaction, Snapshot
from pith.loop.trigger import quiet_tokens
from pith.policy.policy import STYLES, Policy
from pith.summarize.jobs import Job, Summary


class ReplayedContext:
    """The context just before the request at `index`."""

    def __init__(self, session: PricedSession, start: int, policy: Policy) -> None:
        self._session, self._prompts = session, session.prompts
        self._recording = recording = session.recording
        self.index, self.removed = start, recording.requests[start].removed
        self.cache = CacheUse()
        self._latest: SavedCompaction | None = None
        self._compacted_at: int | None = None
        self._summary_tokens = 0
        # The first request that no summary covers, and the uncompacted size of all before it.
        self._first_kept, self._covered_tokens = start, recording.overhead + self.removed
        self.take_up_model(policy)

    def take_up_model(self, policy: Policy) -> None:
        """From here on, the model is that of the present request, under this policy."""
        self.setup = self._session.profile_at(self.index).setup(policy)
        self._quiet_tokens = quiet_tokens(self._sizes())

    def next_near_trigger(self) -> int:
        """The index of the next request that is large enough for the loop to act."""
        return bisect_left(self._prompts, self._quiet_tokens + self.removed, self.index + 1)

    def snapshot(self, jobs: Iterable[Job]) -> Snapshot:
        sizes, here = self._sizes(), str(self.index)
        budgets = sizes.budgets
        # Pi counts a tail at four characters a token, and Pith as the provider does.
        whole_tail = round(budgets.tail * min(sizes.density, 2))
        tails: dict[CutRule, int] = {"due": whole_tail, "forced": whole_tail}
        tails["ahead"] = tail_ahead(budgets, sizes.tokens) or whole_tail
        cuts = {rule: cut for rule, tail in tails.items() if (cut := self._cut(tail))}
        ids = {here}.union(*cuts.values(), *(job.entry_ids for job in jobs))
        return replace(
            sizes,
            cuts=cuts,
            marks={name: Mark(int(name), self._tail_tokens(int(name))) for name in ids},
            pi_will_ask=sizes.tokens > budgets.pi_line and "due" in cuts,
            forkable_leaf_id=here,
        )

    def price(self, plan: Plan, snapshot: Snapshot) -> float:
        """The dollars for the job's summary."""
        start = int(plan.base.first_kept_entry_id) if plan.base else self._first_kept
        cut = int(plan.job.first_kept_entry_id)
        dropped = self._prompts[cut] - (self._prompts[start] if plan.base else self._covered_tokens)
        if STYLES[plan.policy.style].request != "notes":
            requests = self._recording.requests
            dropped -= requests[cut].abridged_away - requests[start].abridged_away
        costs = snapshot.cost_model(can_fork=plan.may_fork)
        return costs.summary(snapshot.tokens, max(dropped, 0) + self._summary_tokens)

    def compact(self, summary: Summary, snapshot: Snapshot, reread_tokens: int) -> None:
        """The agent then reads `reread_tokens` again, but at most half of what the cut freed."""
        self._first_kept = int(summary.first_kept_entry_id)
        size = snapshot.cost_model(can_fork=False).summary_tokens
        self._summary_tokens = round(size * snapshot.density)
        fixed = self._recording.overhead + self._summary_tokens
        freed = max(snapshot.tokens - fixed - snapshot.tail_tokens(summary), 0)
        self.removed += freed - min(reread_tokens, freed // 2)
        self._covered_tokens = self._prompts[self._first_kept]
        self._compacted_at = self.index
        self._latest = SavedCompaction(summary.id, summary.id)

    def _sizes(self) -> Snapshot:
        tokens = self._prompts[self.index] - self.removed
        history = max(self._prompts[self.index] - self._covered_tokens, 0)
        since = None if self._compacted_at is None else self.index - self._compacted_at
        return Snapshot(
            setup=self.setup,
            tokens=tokens,
            pi_tokens=tokens,
            overhead_tokens=self._recording.overhead,
            history_tokens=history,
            growth_tokens=history / max(self.index - self._first_kept, 1),
            density=self._recording.density,
            turns_since_compaction=since,
            latest_compaction=self._latest,
            cache=self.cache,
        )

    def _cut(self, tail_tokens: int) -> CutIds | None:
        kept_from = self._prompts[self.index] - tail_tokens
        index = bisect_left(self._prompts, kept_from, self._first_kept, self.index)
        return (
            CutIds(str(index), str(index)) if self._prompts[index] > self._covered_tokens else None
        )

    def _tail_tokens(self, index: int) -> int:
        return self._prompts[self.index] - self._prompts[index]
