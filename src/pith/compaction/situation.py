"""A conversation's branch, its policy, and the budgets that follow from both.

Pi's engine, the command line, the Python API and the preview all get their budgets and cuts here.
"""

from bisect import bisect_left
from dataclasses import dataclass, replace
from functools import cached_property

from pith.compaction.budgets import Budgets, Limits, PiSettings
from pith.compaction.cost import CostModel, Prices
from pith.compaction.cutting import cut_in_background, cut_now, cut_on_request
from pith.compaction.fork import WarmRequest
from pith.compaction.history import pith_details, position_of_new_cut, size_after_undo
from pith.compaction.jobs import CANCEL_ENTRY, Job, Summary, basis_of, stored_summary
from pith.compaction.lifecycle.facts import CutRule, Plan, SavedCompaction
from pith.compaction.notes.stored import previous_notes
from pith.compaction.notes.writing import NotesWriter
from pith.compaction.writers import TextWriter, Writer
from pith.policy.policy import CURRENT_MODEL, Policy, Threshold
from pith.policy.styles import STYLES
from pith.session.branch import Branch
from pith.session.cuts import Cut
from pith.session.messages import Message

_CUTS = {"ahead": cut_in_background, "due": cut_now, "forced": cut_on_request}
_NO_PRICES = Prices()


@dataclass(frozen=True)
class Situation:
    """The lifecycle's `Facts`, from a real branch."""

    branch: Branch
    policy: Policy
    limits: Limits
    pi_settings: PiSettings
    model_key: str | None = None  # The conversation's.
    prices: Prices = _NO_PRICES  # The conversation model's.
    summarizer_prices: Prices = _NO_PRICES
    can_fork: bool = False  # In general, as opposed to `warm_request`, which is about now.
    has_recall: bool = False
    background: bool = False
    exiting: bool = False
    warm_request: WarmRequest | None = None
    incoming: Message | None = None  # A message that counts already, but is not an entry yet.

    @cached_property
    def budgets(self) -> Budgets:
        costs = self.cost_model(can_fork=self.can_fork)
        return costs.early_budgets(self._growth) if self.saves_cost else costs.budgets

    @property
    def saves_cost(self) -> bool:
        """A cancel suspends `saveCost` until the next compaction, and an undo for two tails."""
        is_wanted = self.policy.save_cost and not self.was_cancelled
        return is_wanted and self.prices.is_known and self.tokens >= self._undone_until

    @property
    def window_trigger(self) -> int:
        """Where the context is compacted if no threshold comes first."""
        return self._budgets_with(None).trigger

    def cost_model(self, *, can_fork: bool) -> CostModel:
        budgets = self._budgets_with(self.policy.threshold)
        if budgets.threshold is not None and budgets.threshold < (floor := self._undone_until):
            later = Threshold(floor, "tokens") if floor < self.window_trigger else None
            budgets = self._budgets_with(later)
        style, overhead = STYLES[self.policy.style], self.branch.overhead_tokens()
        return CostModel(style, budgets, overhead, self.prices, self.summarizer_prices, can_fork)

    @property
    def tokens(self) -> int:
        return self.branch.tokens(self.incoming)

    @property
    def is_full(self) -> bool:
        tokens = self.tokens
        return tokens + self.branch.margin(tokens) >= self.budgets.ceiling

    @property
    def turns_since_compaction(self) -> int | None:
        return self.branch.turns_since_compaction if self.branch.compaction else None

    @property
    def latest_compaction(self) -> SavedCompaction | None:
        entry = self.branch.compaction
        return SavedCompaction(entry.id, pith_details(entry).get("id")) if entry else None

    @property
    def was_cancelled(self) -> bool:
        return bool(self.branch.custom_since(position_of_new_cut(self.branch), CANCEL_ENTRY))

    def stored_summary(self) -> Summary | None:
        return stored_summary(self.branch)

    def holds(self, job: Job, policy: Policy) -> bool:
        return job.holds(self.branch, policy)

    def tail_tokens(self, job: Job) -> int:
        return self.branch.span_tokens(job.cut(self.branch).first_kept)

    def tokens_after(self, summary: Summary) -> int:
        first_kept = summary.cut(self.branch).first_kept
        cap = self.budgets.summary if STYLES[summary.style].is_checkpoint else 0
        return self.branch.tokens_with(summary.text, first_kept) + cap

    def cut(self, rule: CutRule) -> Cut | None:
        return _CUTS[rule](self.branch, self.budgets)

    def droppable_tokens(self, rule: CutRule, base: Summary | None) -> int:
        cut = self.cut(rule)
        return self.branch.span_tokens(self._uncovered(base), cut.first_kept) if cut else 0

    def plan(
        self, job_id: str, policy: Policy, rule: CutRule, base: Summary | None, instructions: str
    ) -> Plan | None:
        branch, style, cut = self.branch, STYLES[policy.style], self.cut(rule)
        if cut is None or cut.first_kept <= self._uncovered(base):
            return None
        focus = "\n\n".join(filter(str.strip, [policy.instructions, instructions]))
        writer: Writer | None = None
        last_read_id = base.last_read_entry_id if base else None
        if style.request == "notes":
            notes = base.notes(branch) if base else previous_notes(branch)
            cap, warm = self.budgets.summary, self.warm_request
            writer = notes_writer = NotesWriter.of(branch, notes, cut.first_kept, cap, focus, warm)
            if notes_writer.fork:
                last_read_id = notes_writer.fork.request.leaf_id
        elif style.uses_model:
            writer = TextWriter.of(branch, cut, policy, focus, base)
        key = self.model_key if policy.model == CURRENT_MODEL else policy.model
        provider, _, model = (key if key and writer else "").partition("/")
        job = Job(
            id=job_id,
            style=policy.style,
            first_kept_entry_id=branch.entries[cut.first_kept].id,
            turn_start_entry_id=branch.entries[cut.turn_start].id,
            basis=basis_of(branch, cut.first_kept, last_read_id, policy),
            last_read_entry_id=last_read_id,
            extends=base.id if base else None,
            provider=provider,
            model=model,
        )
        return Plan(job, policy, writer, branch.pi_tokens())

    def would_fork(self, rule: CutRule, base: Summary | None) -> bool:
        """Whether a job started now would be a fork."""
        plan = self.plan("", self.policy, rule, base, "")
        return bool(plan and isinstance(plan.writer, NotesWriter) and plan.writer.fork)

    def _budgets_with(self, threshold: Threshold | None) -> Budgets:
        fixed = self.branch.overhead_tokens(), self.branch.summary_tokens()
        policy = self.policy
        if threshold != policy.threshold:
            policy = replace(policy, threshold=threshold)
        return Budgets.of(policy, self.limits, self.pi_settings, *fixed)

    @property
    def _undone_until(self) -> int:
        """After an undo, the size that the context may reach before a threshold counts again."""
        size = size_after_undo(self.branch)
        return 0 if size is None else size + 2 * self._budgets_with(None).tail

    def _uncovered(self, base: Summary | None) -> int:
        """The first position that neither the latest compaction nor `base` covers."""
        return base.cut(self.branch).first_kept if base else self.branch.start

    @property
    def _growth(self) -> float:
        """The tokens that a turn has added to this context, on average."""
        branch = self.branch
        turns = len(branch.reply_positions) - bisect_left(branch.reply_positions, branch.start)
        added = branch.tokens() - branch.overhead_tokens() - branch.summary_tokens()
        return max(added, 0) / max(turns, 1)
