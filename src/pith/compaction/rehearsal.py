"""A checkpoint written ahead, while the model is busy, so that its commit takes no time.

A checkpoint depends on its tail only for what it need not repeat and for which request is open. So
one that is a turn or two old is as good as a fresh one, unless the open request has moved.
"""

from dataclasses import dataclass

from pith.compaction.assembly import write_checkpoint
from pith.compaction.compactor import Reason, Situation
from pith.compaction.cutting import cut_ahead
from pith.compaction.jobs import Job
from pith.compaction.ledger import Ledger
from pith.session.cuts import Cut
from pith.session.entries import ContextEdit
from pith.session.messages import AssistantMessage, UserMessage

MAX_AGE_TURNS = 2


@dataclass(frozen=True)
class Rehearsal:
    job: Job
    checkpoint: str
    leaf_id: str
    cap_tokens: int
    recall: bool

    def holds(self, now: Situation, reason: Reason, *, recall: bool) -> bool:
        branch = now.branch
        leaf = branch.positions.get(self.leaf_id)
        if leaf is None or (self.cap_tokens, self.recall) != (now.budgets.summary, recall):
            return False
        if reason != "threshold" or not self.job.is_valid(branch, now.policy):
            return False
        seen = [type(m) for _, m in branch.history(self.job.cut(branch).first_kept, leaf + 1)]
        newer = [type(m) for _, m in branch.history(leaf + 1)]
        return (
            newer.count(AssistantMessage) <= MAX_AGE_TURNS
            and (UserMessage in seen or UserMessage not in newer)
            and not any(isinstance(entry, ContextEdit) for entry in branch.entries[leaf + 1 :])
        )

    def cut_for(self, now: Situation) -> Cut | None:
        """An `extractive` rehearsal's cut, if its tail is still near the budget."""
        cut, budget = self.job.cut(now.branch), now.budgets.tail
        is_near = budget / 2 <= now.branch.span_tokens(cut.first_kept) <= 1.5 * budget
        return cut if is_near and self.job.style == "extractive" else None

    def checkpoint_for(self, job: Job) -> str | None:
        def matter(job: Job) -> tuple[str, ...]:
            return job.basis, job.first_kept_entry_id, job.text

        return self.checkpoint if matter(job) == matter(self.job) else None


def rehearse(
    now: Situation, ready: Job | None, ledger: Ledger, *, recall: bool
) -> Rehearsal | None:
    """None where the next compaction is far off, or its checkpoint cannot be known yet."""
    branch, budgets = now.branch, now.budgets
    if branch.tokens() < budgets.prepare:
        return None
    if now.policy.style == "extractive" and (cut := cut_ahead(branch, budgets)):
        job = Job.at(branch, cut, now.policy)
    elif ready and ready.style == "pith" and ready.is_valid(branch, now.policy):
        job = ready
    else:
        return None
    checkpoint = write_checkpoint(branch, job, ledger, cap_tokens=budgets.summary, recall=recall)
    return Rehearsal(job, checkpoint, branch.entries[-1].id, budgets.summary, recall)
