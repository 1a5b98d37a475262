"""From a finished job to the compaction entry."""

from typing import Any, NamedTuple

import msgspec

from pith.compaction.checkpoint.page import write_checkpoint
from pith.compaction.file_lists import file_lists
from pith.compaction.jobs import FORMAT, Job
from pith.compaction.notes.stored import CoveringNotes, previous_notes
from pith.policy.formats import CHECKPOINT_STYLES
from pith.session.branch import Branch


class Compaction(NamedTuple):
    summary: str
    first_kept_entry_id: str
    tokens_before: int
    tokens_after: int
    details: dict[str, Any]


def assemble(branch: Branch, job: Job, *, cap_tokens: int, recall: bool, reason: str) -> Compaction:
    first_kept = job.cut(branch).first_kept
    files = file_lists(branch, first_kept)
    own: dict[str, Any] = {"version": FORMAT, "id": job.id, "style": job.style}
    if job.style in CHECKPOINT_STYLES:
        has_notes = job.style == "pith"
        notes = (
            CoveringNotes(job.notes(branch), first_kept) if has_notes else previous_notes(branch)
        )
        summary, notebook = write_checkpoint(
            branch, first_kept, notes, cap_tokens=cap_tokens, recall=recall
        )
        if has_notes:
            own["notebook"] = msgspec.to_builtins(notebook)
            own["through"] = branch.entries[first_kept - 1].id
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
