"""All that the control loop may know of a conversation, as plain values that never change.

`Situation` takes a snapshot of a real branch, and `pith advise` makes one from recorded sizes.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal, NamedTuple

import msgspec

from pith.budgets import Budgets, CutRule, Limits, PiSettings
from pith.loop.cost import CacheUse, CostModel, Prices
from pith.policy.policy import CURRENT_MODEL, STYLES, Policy, Threshold
from pith.session.tokens import count_tokens
from pith.summarize.jobs import Basis, CutIds, Job, Summary
from pith.summarize.providers import UNKNOWN_LIFETIME, Lifetime


@dataclass(frozen=True)
class Setup:
    """The settings and the models, which do not depend on the history."""

    policy: Policy = field(default_factory=Policy)
    limits: Limits = field(default_factory=Limits)
    pi_settings: PiSettings = field(default_factory=PiSettings)
    model_key: str | None = None  # This is the conversation's model, as are the prices.
    prices: Prices = field(default_factory=Prices)
    summarizer_prices: Prices = field(default_factory=Prices)
    summarizer_is_metered: bool = True  # On a subscription, the prices are not what is paid.
    lifetime: Lifetime = UNKNOWN_LIFETIME
    can_fork: bool = False  # The summarizer is the conversation's model, on an API for that.
    forks_only_short_runs: bool = False  # A question would cost the cache of the run before it.
    shares_own_server: bool = False  # The summarizer and the conversation run on the user's own.
    has_request_filter: bool = False  # Something changes each request after the session.
    has_recall: bool = False
    is_headless: bool = False
    can_save: bool = True  # Pi lets Pith save a compaction at any time, and not only as a draft.
    pi_retries: bool = True  # Pi sends a refused request again by itself.
    # Compaction is Pith's, or stock Pi's, or cancelled until the config is mended.
    mode: Literal["on", "stock", "invalid"] = "on"

    @property
    def is_automatic(self) -> bool:
        """Whether Pith may start a compaction by itself. Pi's own switch wins."""
        return self.mode == "on" and self.policy.enabled and self.pi_settings.enabled

    @property
    def wants_background(self) -> bool:
        return bool(self.policy.background) and STYLES[self.policy.style].uses_model

    @property
    def lets_notes_follow(self) -> bool:
        """Whether the policy wants no waiting, and takes excerpts where there are no notes."""
        policy = self.policy
        accepts_excerpts = bool(policy.background) and policy.on_error == "extractive"
        return self.mode == "on" and STYLES[policy.style].request == "notes" and accepts_excerpts

    @property
    def prepares_only_when_idle(self) -> bool:
        return self.policy.background == "auto" and self.shares_own_server

    @property
    def uses_idle_time(self) -> bool:
        """Whether a compaction is also committed, and read by the server, before a prompt."""
        return self.prepares_only_when_idle and self.is_automatic and not self.is_headless

    @property
    def expects_fork(self) -> bool:
        return self.can_fork and not self.forks_only_short_runs

    @property
    def may_stop_run(self) -> bool:
        return self.is_automatic and not self.policy.continue_after_compact


class Mark(NamedTuple):
    """Where an entry stands on the branch."""

    position: int
    tail_tokens: int  # This counts the entry and all after it.


class AwaitedNotes(NamedTuple):
    """Excerpts stand for the history up to this cut, and notes are to take their place."""

    cut: CutIds
    instructions: str


class Plan(NamedTuple):
    """A job, and what its summary is to be written from."""

    job: Job
    policy: Policy  # This is the configured one, or the fallback.
    base: Summary | None  # The job extends this summary.
    instructions: str
    may_fork: bool


class SavedCompaction(NamedTuple):
    entry_id: str
    job_id: str | None  # It is None if someone else made the compaction.
    tokens_after: int | None = None


@dataclass(frozen=True, kw_only=True)
class Sizes:
    """How full the context is, and the budgets that follow from that and from the setup."""

    setup: Setup
    tokens: int = 0
    pi_tokens: int = 0  # This is Pi's own estimate.
    is_counted: bool = True  # A provider has counted the context since the latest compaction.
    unmeasured_tokens: int = 0  # Pi adds this for the part that no provider has counted.
    overhead_tokens: int = 0  # This is the system prompt and the tools.
    summary_tokens: int = 0
    growth_tokens: float = 0  # A turn has added so many to this context, on average.
    density: float = 1  # The provider counts so many tokens for one that Pith estimates.
    turns_since_compaction: int | None = None
    tokens_after_undo: int | None = None
    was_cancelled: bool = False  # The user has cancelled a job since the latest compaction.

    @property
    def policy(self) -> Policy:
        return self.setup.policy

    @cached_property
    def budgets(self) -> Budgets:
        costs = self.cost_model(can_fork=self.setup.expects_fork)
        if not self.saves_cost:
            return costs.budgets
        return costs.early_budgets(self.growth_tokens, not_before=self.floor_after_undo)

    @property
    def saves_cost(self) -> bool:
        """A cancel suspends `saveCost` until the next compaction."""
        return self.policy.save_cost and self.setup.prices.is_known and not self.was_cancelled

    @property
    def floor_after_undo(self) -> int:
        """After an undo, no early trigger acts until the context has grown by two tails."""
        size = self.tokens_after_undo
        return 0 if size is None else size + 2 * self._budgets_with(None).tail

    @property
    def window_trigger(self) -> int:
        """The context is compacted at this size if no threshold comes first."""
        return self._budgets_with(None).trigger

    @property
    def is_full(self) -> bool:
        """Whether the next request might not fit."""
        return self.tokens + self.unmeasured_tokens >= self.budgets.ceiling

    def cost_model(self, *, can_fork: bool) -> CostModel:
        setup, budgets = self.setup, self._budgets_with(self.policy.threshold)
        if budgets.threshold is not None and budgets.threshold < (floor := self.floor_after_undo):
            later = Threshold(floor, "tokens") if floor < self.window_trigger else None
            budgets = self._budgets_with(later)
        style, prices = STYLES[self.policy.style], (setup.prices, setup.summarizer_prices)
        return CostModel(style, budgets, self.overhead_tokens, *prices, can_fork)

    def _budgets_with(self, threshold: Threshold | None) -> Budgets:
        setup, policy = self.setup, self.policy
        if threshold != policy.threshold:
            policy = replace(policy, threshold=threshold)
        fixed = self.overhead_tokens, self.summary_tokens
        return Budgets.of(policy, setup.limits, setup.pi_settings, *fixed)


@dataclass(frozen=True, kw_only=True)
class Snapshot(Sizes):
    is_read: bool = True  # While the session is not read yet, only `setup` and `tokens` hold.
    latest_compaction: SavedCompaction | None = None
    has_excerpts: bool = False  # They stand for some of the dropped history.
    awaited: AwaitedNotes | None = None
    is_revision_due: bool = False
    stored_summary: Summary | None = None
    cache: CacheUse = field(default_factory=CacheUse)
    basis: Basis = field(default_factory=Basis)
    # It has the entries that the cuts and the state's jobs name, as far as they are on the branch.
    marks: Mapping[str, Mark] = field(default_factory=dict)
    # The rest takes time to find, so only a `Decisive` event comes with it. No other may read it.
    cuts: Mapping[CutRule, CutIds] = field(default_factory=dict)
    history_tokens: int = 0  # This is the context, less the overhead and the summary.
    pi_will_ask: bool = False  # Pi's own threshold is reached, and Pi has found a cut.
    longest_run_tokens: int = 0  # This is among the last few runs.
    forkable_leaf_id: str | None = None  # The last request ended here, and still holds.

    def holds(self, job: Job, policy: Policy | None = None) -> bool:
        """Whether what the job read is still on the branch, unchanged, and the policy the same."""
        is_on_branch = all(entry_id in self.marks for entry_id in job.entry_ids)
        return is_on_branch and job.basis == self.basis_of(job, policy or self.policy)

    def basis_of(self, job: Job, policy: Policy) -> str:
        end = self.marks[job.first_kept_entry_id].position
        if job.last_read_entry_id:
            end = max(end, self.marks[job.last_read_entry_id].position + 1)
        return self.basis.digest(end, policy)

    def plan(
        self,
        job_id: str,
        cut: CutIds,
        policy: Policy,
        base: Summary | None,
        instructions: str = "",
        fork_at: float | None = None,
    ) -> Plan:
        """With `fork_at`, the job forks the last request if that is still warm at this time."""
        style = STYLES[policy.style]
        leaf_id = self.warm_leaf_id(fork_at) if fork_at and style.request == "notes" else None
        key = self.setup.model_key if policy.model == CURRENT_MODEL else policy.model
        provider, _, model = (key if key and style.uses_model else "").partition("/")
        job = Job(
            job_id,
            policy.style,
            *cut,
            basis="",
            last_read_entry_id=leaf_id or (base.last_read_entry_id if base else None),
            extends=base.id if base else None,
            provider=provider,
            model=model,
        )
        job = msgspec.structs.replace(job, basis=self.basis_of(job, policy))
        return Plan(job, policy, base, instructions, may_fork=bool(leaf_id))

    def warm_leaf_id(self, at: float) -> str | None:
        """The last entry of the request that a job could fork now, if there is such a request."""
        is_warm = self.setup.can_fork and self.cache.is_request_warm(self.setup.lifetime, at)
        return self.forkable_leaf_id if is_warm else None

    def excerpts_stand_for(self, job: Job) -> bool:
        """Whether all of the job's history has left the context, so that excerpts stand for it."""
        if self.awaited is None or (mark := self.marks.get(job.first_kept_entry_id)) is None:
            return False
        return mark.position <= self.marks[self.awaited.cut.first_kept_entry_id].position

    def is_outgrown(self, job: Job) -> bool:
        return self.tail_tokens(job) > 2 * self.budgets.tail

    def tail_tokens(self, job: Job) -> int:
        return self.marks[job.first_kept_entry_id].tail_tokens

    def tokens_after(self, summary: Summary) -> int:
        """The most that the context can hold once this summary is committed."""
        cap = self.budgets.summary if STYLES[summary.style].is_checkpoint else 0
        text = round(count_tokens(summary.text) * self.density)
        return self.overhead_tokens + text + cap + self.tail_tokens(summary)

    def droppable_tokens(self, rule: CutRule, base: Summary | None) -> int:
        """How much a job started now would cover, beyond `base`."""
        if (cut := self.cuts.get(rule)) is None:
            return 0
        uncovered = self.tail_tokens(base) if base else self.history_tokens
        return max(uncovered - self.marks[cut.first_kept_entry_id].tail_tokens, 0)
