"""What compacting now would keep and drop, worked out without a model."""

from collections import Counter

from pith.compaction.assembly import summary_text
from pith.compaction.jobs import Summary
from pith.compaction.situation import Situation
from pith.display import short_tokens
from pith.policy.styles import STYLES
from pith.session.branch import Branch
from pith.session.messages import AssistantMessage, ToolResult, UserMessage

_KINDS = {UserMessage: "user", AssistantMessage: "assistant", ToolResult: "tool"}


def preview(situation: Situation, ready: Summary | None) -> tuple[str, str]:
    """The figures, and the summary as far as it is known."""
    branch, style, summary = situation.branch, STYLES[situation.setup.policy.style], ready
    if summary is None and (cut := situation.cut("forced")):
        first_id, turn_id = (branch.entries[position].id for position in cut)
        summary = Summary("preview", "extractive", first_id, turn_id, basis="")
    if summary is None:
        return "There is nothing to compact yet.", ""
    first_kept = summary.cut(branch).first_kept
    figures = (
        f"Compacting now ({style.name} style) would drop {_span(branch, branch.start, first_kept)} "
        f"and keep {_span(branch, first_kept, len(branch))}."
    )
    if ready is None and not style.is_checkpoint:
        return f"{figures} A model would summarize what is dropped.", ""
    text, _ = summary_text(branch, situation.sizes, summary)
    figures += f" That leaves about {short_tokens(branch.tokens_with(text, first_kept))} tokens."
    if ready is None and style.uses_model:
        figures += " A model's notes would take the place of the excerpts."
    return figures, text


def _span(branch: Branch, start: int, end: int) -> str:
    kinds = Counter(_KINDS.get(type(m), "other") for _, m in branch.history(start, end))
    counts = ", ".join(f"{count} {kind}" for kind, count in kinds.items())
    tokens = short_tokens(branch.span_tokens(start, end))
    return f"{tokens} tokens in {kinds.total()} messages ({counts})"
