"""What compacting now would keep and drop, worked out without a model."""

from collections import Counter
from dataclasses import replace

from pith.compaction.assembly import summary_text
from pith.compaction.file_lists import file_lists
from pith.compaction.jobs import Summary
from pith.compaction.situation import Situation
from pith.display import short_tokens
from pith.policy.styles import STYLES
from pith.session.branch import Branch
from pith.session.messages import AssistantMessage, ToolResult, UserMessage

_KINDS = {UserMessage: "user", AssistantMessage: "assistant", ToolResult: "tool"}


def preview(now: Situation, ready: Summary | None) -> str:
    branch, style = now.branch, STYLES[now.policy.style]
    plan = now.plan("preview", replace(now.policy, style="extractive"), "forced", None, "")
    if (summary := ready or (Summary.of(plan.job) if plan else None)) is None:
        return "There is nothing to compact yet."
    first_kept = summary.cut(branch).first_kept
    files = file_lists(branch, first_kept)
    lines = [
        f"Compacting now ({style.name} style) would",
        f"drop {_span(branch, branch.start, first_kept)}",
        f"keep {_span(branch, first_kept, len(branch))}",
        f"carry on {len(files.modified)} modified and {len(files.read)} read files",
    ]
    if ready is None and not style.is_checkpoint:
        return "\n".join([*lines, "and have a model summarize what is dropped."])
    text, _ = summary_text(now, summary)
    tokens = short_tokens(branch.tokens_with(text, first_kept))
    lacks_notes = ready is None and style.uses_model
    remark = ", but with a model's notes in place of the excerpts" if lacks_notes else ""
    lines.append(f"and leave about {tokens} tokens, starting with this{remark}:")
    return "\n".join([*lines, "", text])


def _span(branch: Branch, start: int, end: int) -> str:
    kinds = Counter(_KINDS.get(type(m), "other") for _, m in branch.history(start, end))
    counts = ", ".join(f"{count} {kind}" for kind, count in kinds.items())
    tokens = short_tokens(branch.span_tokens(start, end))
    return f"{tokens} tokens in {kinds.total()} messages ({counts})"
