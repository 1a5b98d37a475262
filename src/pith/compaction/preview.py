"""What compacting now would keep and drop, worked out without a model."""

from collections import Counter

from pith.compaction.assembly import assemble
from pith.compaction.compactor import Situation
from pith.compaction.cutting import cut_on_request
from pith.compaction.file_lists import file_lists
from pith.compaction.jobs import Job
from pith.display import short_tokens
from pith.policy.formats import CHECKPOINT_STYLES
from pith.session.branch import Branch
from pith.session.messages import AssistantMessage, ToolResult, UserMessage

_KINDS = {UserMessage: "user", AssistantMessage: "assistant", ToolResult: "tool"}


def preview(now: Situation, ready: Job | None, *, recall: bool) -> str:
    branch, policy = now.branch, now.policy
    cut = ready.cut(branch) if ready else cut_on_request(branch, now.budgets)
    if cut is None:
        return "There is nothing to compact yet."
    files = file_lists(branch, cut.first_kept)
    lines = [
        f"Compacting now ({policy.style} style) would",
        f"drop {_span(branch, branch.start, cut.first_kept)}",
        f"keep {_span(branch, cut.first_kept, len(branch))}",
        f"carry on {len(files.modified)} modified and {len(files.read)} read files",
    ]
    if ready is None and policy.style not in CHECKPOINT_STYLES:
        return "\n".join([*lines, "and have a model summarize what is dropped."])
    job = ready or Job.at(branch, cut, policy)
    if ready is None:
        job.style = "extractive"
    done = assemble(branch, job, cap_tokens=now.budgets.summary, recall=recall, reason="manual")
    note = (
        ", but with a model's notes in place of the excerpts" if job.style != policy.style else ""
    )
    lines.append(
        f"and leave about {short_tokens(done.tokens_after)} tokens, starting with this{note}:"
    )
    return "\n".join([*lines, "", done.summary])


def _span(branch: Branch, start: int, end: int) -> str:
    kinds = Counter(_KINDS.get(type(m), "other") for _, m in branch.history(start, end))
    counts = ", ".join(f"{count} {kind}" for kind, count in kinds.items())
    tokens = short_tokens(branch.span_tokens(start, end))
    return f"{tokens} tokens in {kinds.total()} messages ({counts})"
