"""From a finished job to the compaction entry."""

from typing import Any, NamedTuple

import msgspec

from pith.compaction.file_lists import file_lists
from pith.compaction.jobs import FORMAT, Job
from pith.compaction.ledger import Ledger
from pith.compaction.narrative import Narrative, previous_narrative
from pith.session.branch import Branch


class Compaction(NamedTuple):
    summary: str
    first_kept_entry_id: str
    tokens_before: int
    tokens_after: int
    details: dict[str, Any]


def assemble(
    branch: Branch, job: Job, ledger: Ledger, *, cap_tokens: int, recall: bool, reason: str
) -> Compaction:
    first_kept = job.cut(branch).first_kept
    files = file_lists(branch, first_kept)
    own: dict[str, Any] = {"version": FORMAT, "id": job.id, "style": job.style}
    if job.style in ("pith", "extractive"):
        if job.style == "pith":
            narrative = Narrative(job.text, first_kept)
            own |= {"narrative": job.text, "through": branch.entries[first_kept - 1].id}
        else:
            narrative = previous_narrative(branch)
        summary = ledger.checkpoint(
            branch,
            first_kept,
            cap_tokens=cap_tokens,
            narrative=narrative.text,
            narrative_end=narrative.end,
            recall=recall,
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
