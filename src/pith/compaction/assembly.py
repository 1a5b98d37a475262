"""From a finished job to the compaction entry."""

from typing import Any, NamedTuple

import msgspec

from pith.compaction.file_lists import file_lists
from pith.compaction.jobs import FORMAT, Job
from pith.compaction.ledger import Ledger
from pith.compaction.narrative import Narrative, previous_narrative
from pith.policy.formats import CHECKPOINT_STYLES
from pith.session.branch import Branch


class Compaction(NamedTuple):
    summary: str
    first_kept_entry_id: str
    tokens_before: int
    tokens_after: int
    details: dict[str, Any]


def write_checkpoint(
    branch: Branch, job: Job, ledger: Ledger, *, cap_tokens: int, recall: bool
) -> str:
    first_kept = job.cut(branch).first_kept
    is_narrated = job.style == "pith"
    text, end = Narrative(job.text, first_kept) if is_narrated else previous_narrative(branch)
    return ledger.checkpoint(
        branch, first_kept, cap_tokens=cap_tokens, narrative=text, narrative_end=end, recall=recall
    )


def assemble(
    branch: Branch,
    job: Job,
    ledger: Ledger,
    *,
    cap_tokens: int,
    recall: bool,
    reason: str,
    checkpoint: str | None = None,
) -> Compaction:
    """`checkpoint` is the job's, if it has been written already."""
    first_kept = job.cut(branch).first_kept
    files = file_lists(branch, first_kept)
    own: dict[str, Any] = {"version": FORMAT, "id": job.id, "style": job.style}
    if job.style == "pith":
        own |= {"narrative": job.text, "through": branch.entries[first_kept - 1].id}
    if job.style in CHECKPOINT_STYLES:
        summary = checkpoint or write_checkpoint(
            branch, job, ledger, cap_tokens=cap_tokens, recall=recall
        )
    else:
        summary = job.text + files.appendix()
    tokens_after = branch.tokens_with(summary, first_kept)
    details = {
        "readFiles": files.read,
        "modifiedFiles": files.modified,
        "compactModel": True,
        "provider": job.provider,
        "model": job.model,
        "thinkingLevel": job.thinking_level,
        "reason": reason,
        "durationMs": job.duration_ms,
        "pith": own | {"tokensAfter": tokens_after, "usage": msgspec.to_builtins(job.usage)},
    }
    return Compaction(summary, job.first_kept_entry_id, branch.pi_tokens(), tokens_after, details)
