"""A conversation's live branch with its setup. This is where snapshots and writers come from."""

from bisect import bisect_left
from collections.abc import Iterable
from dataclasses import dataclass, fields, replace
from functools import cached_property
from itertools import takewhile
from typing import get_args

from pith.budgets import Budgets, CutRule, cut_ahead, cut_now, cut_on_request
from pith.checkpoint.notebook import has_backlog, previous_notes
from pith.checkpoint.words import compact_instructions
from pith.loop.assembly import needs_revision
from pith.loop.cost import CacheUse
from pith.loop.snapshot import AwaitedNotes, Mark, Plan, SavedCompaction, Setup, Sizes, Snapshot
from pith.loop.state import Offered
from pith.policy.policy import STYLES
from pith.session.branch import Branch
from pith.session.cuts import Cut, pi_cut
from pith.session.entries import CustomEntry, Entry, MessageEntry, UsageEntry
from pith.session.messages import AssistantMessage, Message
from pith.session.stored import (
    Details,
    details_of,
    position_of_new_cut,
    size_after_undo,
    standing_summaries,
)
from pith.summarize.fork import SentRequest, still_holds
from pith.summarize.jobs import CANCEL_ENTRY, Basis, CutIds, Job, stored_summary, summary_in
from pith.summarize.model import Brevity
from pith.summarize.texts import TextWriter, Writer

_RECENT_RUNS = 3


@dataclass(frozen=True)
class Situation:
    branch: Branch
    setup: Setup
    request: SentRequest | None = None  # This is the conversation's last one.
    incoming: Message | None = None  # It counts already, but is not an entry yet.
    unread_tokens: int | None = None  # It is set while `branch` stands for one that is not read.
    brevity: Brevity | None = None  # It is set for a summary of everything, which keeps no tail.

    def again(self) -> "Situation":
        """The same, for a branch that may have grown since."""
        return replace(self, incoming=None)

    def without_tail(self, brevity: Brevity) -> "Situation":
        """For a summary of everything. A cut needs an entry to keep, so it gets an empty one."""
        setup, branch = self.setup, self.branch.followed_by([Entry(id="~end")])
        setup = replace(setup, pi_settings=setup.pi_settings._replace(keep_recent_tokens=0))
        return replace(self, branch=branch, setup=setup, brevity=brevity)

    @cached_property
    def sizes(self) -> Sizes:
        branch = self.branch
        if self.unread_tokens is not None:
            return Sizes(setup=self.setup, tokens=self.unread_tokens)
        overhead, summary = branch.overhead_tokens(), branch.summary_tokens()
        tokens = branch.tokens()
        turns = len(branch.reply_positions) - bisect_left(branch.reply_positions, branch.start)
        growth = max(tokens - overhead - summary, 0) / max(turns, 1)
        tokens = branch.tokens(self.incoming) if self.incoming else tokens
        return Sizes(
            setup=self.setup,
            tokens=tokens,
            pi_tokens=branch.pi_tokens(),
            is_counted=bool(branch.turns_since_compaction or not branch.compaction)
            or isinstance(self.incoming, AssistantMessage),
            unmeasured_tokens=branch.margin(tokens),
            overhead_tokens=overhead,
            summary_tokens=summary,
            growth_tokens=growth,
            density=branch.scale.density,
            turns_since_compaction=branch.turns_since_compaction if branch.compaction else None,
            tokens_after_undo=size_after_undo(branch),
            was_cancelled=bool(branch.custom_since(position_of_new_cut(branch), CANCEL_ENTRY)),
        )

    @property
    def budgets(self) -> Budgets:
        return self.sizes.budgets

    def cut(self, rule: CutRule) -> Cut | None:
        if self.brevity:
            return Cut(len(self.branch) - 1, len(self.branch) - 1)
        if rule == "ahead":
            return cut_ahead(self.branch, self.budgets, self._due_cut)
        return self._due_cut or (cut_on_request(self.branch) if rule == "forced" else None)

    @cached_property
    def _due_cut(self) -> Cut | None:
        return cut_now(self.branch, self.budgets)

    def snapshot(self, jobs: Iterable[Job], *, with_cuts: bool) -> Snapshot:
        """`jobs` are those of the state that the snapshot is for."""
        branch, sizes = self.branch, self.sizes
        if self.unread_tokens is not None:
            return Snapshot(setup=self.setup, tokens=self.unread_tokens, is_read=False)
        latest, awaited = None, _awaited_notes(branch)
        if entry := branch.compaction:
            details = details_of(entry)
            latest = SavedCompaction(entry.id, details.id, details.tokens_after)
        newest = next(map(details_of, standing_summaries(branch)), Details())
        snapshot = Snapshot(
            **{field.name: getattr(sizes, field.name) for field in fields(sizes)},
            latest_compaction=latest,
            has_excerpts=newest.has_excerpts or awaited is not None,
            awaited=awaited,
            is_revision_due=needs_revision(branch, sizes),
            stored_summary=stored_summary(branch),
            cache=self._cache_use(),
        )
        return self._with_marks(self._with_cuts(snapshot) if with_cuts else snapshot, jobs)

    def holds(self, offer: Offered) -> bool:
        snapshot = self.again().snapshot([offer.summary], with_cuts=False)
        return snapshot.holds(offer.summary, offer.policy)

    def writer(self, plan: Plan) -> Writer:
        """The plan's style must be one that calls a model."""
        branch, policy, base = self.branch, plan.policy, plan.base
        style, cut = STYLES[policy.style], plan.job.cut(branch)
        focus = "\n\n".join(filter(str.strip, [policy.instructions, plan.instructions]))
        if style.request != "notes":
            return TextWriter(branch, cut, policy, focus, base)
        from pith.summarize.notes import NotesWriter  # Pi's start-up does not need it.

        notes = base.notes(branch) if base else previous_notes(branch)
        request = self.request if plan.may_fork else None
        span = notes, cut.first_kept, self.budgets.summary
        return NotesWriter(branch, *span, focus, request, self.brevity)

    def _with_cuts(self, snapshot: Snapshot) -> Snapshot:
        branch, budgets, request = self.branch, self.budgets, self.request
        stored = snapshot.stored_summary
        cuts = {rule: cut for rule in get_args(CutRule) if (cut := self.cut(rule))}
        starts = branch.user_positions[-_RECENT_RUNS:] if self.setup.shares_own_server else []
        is_past_pi_line = snapshot.pi_tokens > budgets.pi_line
        # A fork cannot show history that has left the context.
        is_covered = not (stored.notes_end_entry_id if stored else has_backlog(branch))
        request = request if request and is_covered and still_holds(branch, request) else None
        return replace(
            snapshot,
            cuts={rule: CutIds(*(branch.entries[p].id for p in cut)) for rule, cut in cuts.items()},
            history_tokens=branch.span_tokens(branch.start),
            pi_will_ask=is_past_pi_line and bool(pi_cut(branch, budgets.pi_keeps)),
            longest_run_tokens=max(map(branch.span_tokens, starts, [*starts[1:], None]), default=0),
            forkable_leaf_id=request.leaf_id if request else None,
        )

    def _with_marks(self, snapshot: Snapshot, jobs: Iterable[Job]) -> Snapshot:
        branch, awaited = self.branch, snapshot.awaited
        ids = {name for job in [*jobs, snapshot.stored_summary] if job for name in job.entry_ids}
        ids.update(*snapshot.cuts.values(), awaited.cut if awaited else ())
        ids.update(filter(None, [snapshot.forkable_leaf_id]))
        positions = {name: branch.positions[name] for name in ids if name in branch.positions}
        marks = {name: Mark(p, branch.span_tokens(p)) for name, p in positions.items()}
        return replace(snapshot, marks=marks, basis=Basis.of(branch)) if marks else snapshot

    def _cache_use(self) -> CacheUse:
        branch, request_at = self.branch, self.request.used_at if self.request else None
        if self.setup.model_key is None or not branch.reply_positions:
            return CacheUse(request_at=request_at)
        since_reply = branch.entries[branch.reply_positions[-1] :]
        reply = since_reply[0].message if isinstance(since_reply[0], MessageEntry) else None
        assert isinstance(reply, AssistantMessage)
        used_at = max(reply.timestamp / 1000, request_at or 0, *map(_renewed_at, since_reply))
        is_other_model = f"{reply.provider}/{reply.model}" != self.setup.model_key
        return CacheUse(used_at, request_at, is_other_model)


def _awaited_notes(branch: Branch) -> AwaitedNotes | None:
    """Several compactions in a row may await them, each with what the user typed after it."""
    waiting = list(takewhile(lambda c: details_of(c).notes_follow, standing_summaries(branch)))
    if not (waiting and has_backlog(branch)):
        return None
    typed = [text for entry, text in compact_instructions(branch)[::-1] if entry in waiting]
    first_id = branch.entries[branch.start].id
    return AwaitedNotes(CutIds(first_id, first_id), "\n\n".join(typed))


def _renewed_at(entry: Entry) -> float:
    """When the request behind this entry used the cache, if it was a refresh or a fork. Else 0."""
    if isinstance(entry, UsageEntry) and entry.kind == "cache_warm":
        return entry.seconds
    if isinstance(entry, CustomEntry) and (summary := summary_in(entry)):
        return entry.seconds - summary.duration_ms / 1000 if summary.last_read_entry_id else 0
    return 0
