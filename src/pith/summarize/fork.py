"""A fork: the conversation's last request, sent again with one question added.

The provider still has that request in its prompt cache, so the model reads the whole context for
the price of a cache read. This module says when that works, and how the question shows the model
which part of the context it is about.
"""

from typing import NamedTuple

from pith.budgets import SAFETY_TOKENS, Limits
from pith.checkpoint.notebook import CoveringNotes, Notebook
from pith.checkpoint.pins import forgotten_history
from pith.checkpoint.quoting import one_line
from pith.display import counted
from pith.session.branch import Branch
from pith.session.entries import FORGET_ENTRY, CompactionEntry, ContextEdit, MessageEntry
from pith.session.messages import (
    AssistantMessage,
    ContentMessage,
    CustomMessage,
    Thinking,
    ToolResult,
    UserMessage,
)
from pith.session.stored import size_after_undo
from pith.session.tokens import count_tokens, least_tokens
from pith.summarize.prompts import prompt, tagged
from pith.summarize.providers import APIS, NOTES_EFFORT, Json, Traits
from pith.summarize.transcript import opening_of, whole_transcript

_QUOTE_WEIGHT = 400
_EXTENSION_QUOTES = 12
_TASK_TOKENS = 1100
_MOST_UNCACHED_SHARE = 0.25  # With more, a fork reads as much anew as a transcript would.
_BETWEEN = {"role": "assistant", "content": "One moment."}


class SentRequest(NamedTuple):
    """The conversation's last request, whose payload the bridge keeps."""

    number: int  # The bridge finds it by this.
    leaf_id: str  # This is the last entry that it held.
    used_at: float  # It was last sent or refreshed then, in Unix seconds.
    api: str
    limits: Limits
    is_cached: bool  # The provider has a cache, and the model and its effort are unchanged.
    reports_cache_use: bool  # A reply will say so if it has missed the cache.
    model_key: str
    traits: Traits
    thinking_level: str = "off"
    has_effort_item: bool = False

    def level_of_fork(self, job_level: str) -> str:
        """A fork keeps the conversation's effort, unless it can lower that and stay cached."""
        may_lower = self.has_effort_item and APIS[self.api].notes_effort
        return job_level if may_lower and job_level == NOTES_EFFORT else self.thinking_level


class ForkPlan(NamedTuple):
    request: SentRequest
    before_task: str
    after_task: str
    prompt_tokens: int  # The cache should have so many.
    reply_tokens: int  # The window leaves this much room for the reply.
    has_images: bool
    least_tokens: int  # A server that reports far fewer has not read the whole history.
    follows_result: bool  # The request ends in a tool's result, and not in a user's message.


def question_items(plan: ForkPlan, question: str) -> list[Json]:
    """A short reply comes first where the server may not take the question as the next message."""
    api = APIS[plan.request.api]
    item = api.question(question)
    is_out_of_order = plan.request.traits.has_strict_order or not plan.follows_result
    return [_BETWEEN, item] if api.may_need_alternation and is_out_of_order else [item]


def still_holds(branch: Branch, request: SentRequest) -> bool:
    """Whether the request is cached, has room for notes, and holds nothing it must not."""
    end = branch.positions.get(request.leaf_id, -1) + 1
    if not (request.is_cached and end) or _has_changed(branch, end):
        return False
    forgotten, is_undone = forgotten_history(branch), size_after_undo(branch) is not None
    if any(is_undone or branch.positions.get(name, -1) >= branch.start for name in forgotten):
        return False  # An undo or `/tree` has brought back what the notes must not cover.
    if branch.compaction and branch.custom_since(
        branch.positions[branch.compaction.id], FORGET_ENTRY
    ):
        return False  # Until its revision is saved, the checkpoint shows what was forgotten.
    if _reply_after(branch, end).stop_reason == "error":
        return False  # A request that was refused has cached nothing.
    prompt_tokens, limit = _sizes(branch, request)
    uncached = _tokens_since_run_thinks(branch, end) if request.traits.drops_run_thinking else 0
    is_cheap = uncached <= _MOST_UNCACHED_SHARE * prompt_tokens
    return is_cheap and limit >= request.limits.reply_tokens // 2


def plan_fork(
    branch: Branch, base: CoveringNotes, first_kept: int, request: SentRequest, reply_tokens: int
) -> ForkPlan | None:
    """None unless the request reaches back to where the notes end, and leaves room for more."""
    end = branch.positions[request.leaf_id] + 1
    if not branch.start <= base.end < first_kept:
        return None
    before, after = _frame(branch, base, first_kept, end)
    prompt_tokens, limit = _sizes(branch, request)
    question_tokens = round((count_tokens(before + after) + _TASK_TOKENS) * branch.scale.density)
    # The question is sized to the limit, so only a small one makes a transcript the better choice.
    if limit < reply_tokens // 2 or prompt_tokens + question_tokens + limit > request.limits.window:
        return None
    has_images = any(branch.size(position).images for position in range(branch.start, end))
    shown = [message for _, message in branch.history(base.end, end, whole=False)]
    least = sum(least_tokens(m.text) for m in shown if isinstance(m, ContentMessage))
    follows_result = bool(shown) and isinstance(shown[-1], ToolResult)
    return ForkPlan(request, before, after, prompt_tokens, limit, has_images, least, follows_result)


def _tokens_since_run_thinks(branch: Branch, end: int) -> int:
    """The size of the request's last run, from the first of its replies that has thinking."""
    first = end
    for position in range(end - 1, branch.start - 1, -1):
        message = branch.message(position)
        if isinstance(message, AssistantMessage):
            first = position if any(isinstance(b, Thinking) for b in message.blocks) else first
        elif isinstance(message, UserMessage | CustomMessage):
            break
    return branch.span_tokens(first, end)


def _sizes(branch: Branch, request: SentRequest) -> tuple[int, int]:
    """The tokens of the request, and the reply limit that Pi gave it."""
    end, limits = branch.positions[request.leaf_id] + 1, request.limits
    reported = _reply_after(branch, end).usage.prompt_tokens
    prompt_tokens = reported or branch.tokens() - branch.span_tokens(end)
    left = limits.window - prompt_tokens - SAFETY_TOKENS
    return prompt_tokens, min(limits.max_output or left, left)


def _has_changed(branch: Branch, end: int) -> bool:
    """Whether the context no longer starts with what the request held."""
    return any(
        isinstance(entry, CompactionEntry)
        or (isinstance(entry, ContextEdit) and branch.positions.get(entry.target_id, end) < end)
        for entry in branch.entries[end:]
    )


def _reply_after(branch: Branch, end: int) -> AssistantMessage:
    """The reply to the request, even if an edit has removed it. Empty if it is still to come."""
    messages = (entry.message for entry in branch.entries[end:] if isinstance(entry, MessageEntry))
    return next((m for m in messages if isinstance(m, AssistantMessage)), AssistantMessage())


def _frame(branch: Branch, base: CoveringNotes, first_kept: int, end: int) -> tuple[str, str]:
    """What to say before the task and after it.

    A model that is only told to leave the tail out covers it all the same, so the first kept
    message is quoted, and named once more at the end.
    """
    before, after = [prompt("fork")], ""
    if since := whole_transcript(branch.history(end, first_kept)):
        conversation = tagged("conversation", "\n\n".join(piece.text for piece in since))
        before.append(prompt("fork-since", conversation=conversation))
    checkpoint = branch.compaction.summary if branch.compaction else ""
    if unseen := tuple(note for note in base.notebook.notes if note.line not in checkpoint):
        notes = Notebook(unseen).markdown(with_kept=True)
        before += "These are the earlier notes:", tagged("notes", notes)
    if base.end > branch.start and (start := _first_words(branch, base.end, first_kept)):
        before.append(prompt("fork-start", quote=tagged("quote", start)))
    dropped = [message for _, message in branch.history(base.end, first_kept)]
    sent = [one_line(message.text, 100) for message in dropped if type(message) is CustomMessage]
    if quotes := list(dict.fromkeys(filter(None, sent)))[-_EXTENSION_QUOTES:]:
        before.append(prompt("fork-extensions", quote=tagged("quote", "\n".join(quotes))))
    if stop := _first_words(branch, first_kept, end):
        kept = [message for _, message in branch.history(first_kept, end)]
        replies = sum(isinstance(m, AssistantMessage) and not m.failed for m in kept)
        quote = tagged("quote", stop)
        before.append(prompt("fork-stop", replies=counted(replies, "message"), quote=quote))
        after = prompt("fork-reminder", start=one_line(stop, 100))
    return "\n\n".join(before), after


def _first_words(branch: Branch, start: int, end: int) -> str:
    """How the first message that the model can see between two positions begins."""
    openings = (opening_of(message) for _, message in branch.history(start, end))
    return one_line(next(filter(None, openings), ""), _QUOTE_WEIGHT)
