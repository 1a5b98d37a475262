"""A conversation as plain text for a summarizer: whole, or as much as Pi shows its own."""

import re
from bisect import bisect_left
from collections.abc import Callable
from functools import partial
from itertools import accumulate, islice
from typing import NamedTuple

from pith.checkpoint.calls import RECALL_TOOL, arguments_text
from pith.checkpoint.excerpts import activity_section
from pith.checkpoint.text import shortened, two_ends
from pith.checkpoint.words import user_words_section
from pith.display import counted
from pith.session.branch import Branch, Item
from pith.session.messages import (
    AssistantMessage,
    Attachment,
    BashExecution,
    BranchSummary,
    CompactionSummary,
    ContentMessage,
    CustomMessage,
    Message,
    Text,
    ToolResult,
    UserMessage,
)
from pith.session.stored import is_correction, standing_compactions
from pith.session.tokens import CHARS_PER_TOKEN, to_json

RESULT_CHARS = 2000
# Of one message. More than this is a dump that no model was shown, and would cost dollars to read.
MESSAGE_WEIGHT = 400_000

# The start of a line that would pass for the label of a message.
_LABEL = re.compile(r"\n(?=\[(?:User|Assistant|Output of|Error from|Message from|Summary of))")


class Piece(NamedTuple):
    """Text for a summarizer to read, and the message that it renders, if a whole one."""

    text: str
    message: Message | None = None


class _Part(NamedTuple):
    label: str
    body: str


def abridged_transcript(items: list[Item]) -> list[Piece]:
    """As in Pi's own summary request, a tool result is cut after 2,000 characters."""
    pieces = []
    for _, message in items:
        text = "\n".join(f"[{label}] {body}" for label, body in _abridged(message))
        is_whole = len(text) <= MESSAGE_WEIGHT
        pieces.append(Piece(text, message) if is_whole else Piece(two_ends(text, MESSAGE_WEIGHT)))
    return pieces


def whole_transcript(items: list[Item]) -> list[Piece]:
    """Everything but thinking and images, with credentials masked."""
    pieces = []
    for _, message in items:
        parts = ((label, shortened(body, MESSAGE_WEIGHT)) for label, body in _whole(message))
        pieces.append(Piece("\n".join(f"[{label}] {_unlabelled(body)}" for label, body in parts)))
    return [piece for piece in pieces if piece.text]


def opening_of(message: Message) -> str:
    """A message as the model knows it from its context. Pi sends no reply that failed."""
    if isinstance(message, AssistantMessage) and message.failed:
        return ""
    return " ".join(f"[{label}] {body[:RESULT_CHARS]}" for label, body in _abridged(message))


def _abridged(message: Message) -> list[_Part]:
    match message:
        case UserMessage():
            return [_Part("User", message.text)]
        case AssistantMessage():
            said = [_Part("Assistant", message.text)] if message.text else []
            calls = message.calls
            return said + [_Part(f"Assistant calls {c.name}", to_json(c.arguments)) for c in calls]
        case ToolResult():
            rest = len(message.text) - RESULT_CHARS
            note = f"\n[{rest} characters not shown]" if rest > 0 else ""
            return [_Part(_result_label(message), message.text[:RESULT_CHARS] + note)]
        case BashExecution():
            label = f"User ran, exit code {message.exit_code}"
            return [_Part(label, f"{message.command}\n{message.output}")]
        case CustomMessage():
            return [_Part("Message from an extension", message.text)]
        case BranchSummary() | CompactionSummary():
            return [_Part("Summary of other work", message.summary)]
    return []


def _whole(message: Message) -> list[_Part]:
    match message:
        case UserMessage():
            return [
                _Part("User attached" if isinstance(block, Attachment) else "User", block.text)
                for block in message.blocks
                if isinstance(block, Text)
            ] + ([_Part("User attached", _images(message).strip())] if message.images else [])
        case AssistantMessage():
            author = "Assistant, interrupted" if message.failed else "Assistant"
            said = [_Part(author, message.text)] if message.text.strip() else []
            verb = "was about to call" if message.failed else "calls"
            calls = message.calls
            return said + [_Part(f"Assistant {verb} {c.name}", arguments_text(c)) for c in calls]
        case ToolResult() if message.tool_name == RECALL_TOOL:
            # It is a copy of other entries, which an edit may have removed since.
            return [_Part(_result_label(message), "(not shown)")]
        case ToolResult():
            nested = message.nested_calls.calls if message.nested_calls else []
            inner = [
                f"\n(It called {call.name}, status {call.status}) {arguments_text(call)}"
                + (f"\nerror: {call.error}" if call.error else "")
                for call in nested
            ]
            body = "".join([message.text, _images(message), *inner])
            return [_Part(_result_label(message), body)]
    return _abridged(message)


def _result_label(result: ToolResult) -> str:
    return f"{'Error from' if result.is_error else 'Output of'} {result.tool_name}"


def _images(message: ContentMessage) -> str:
    return f"\n({counted(message.images, 'image')}, not shown)" if message.images else ""


def _unlabelled(text: str) -> str:
    return _LABEL.sub(r"\n\\", text)


# The history that no notes cover, as a transcript of bounded size.
#
# Where excerpts stood in for notes, the next job reads that history again. It reads this backlog
# only up to a few times what a compaction drops, so a long run of failures leads to no large bill.

_LEAST_TOKENS = 30_000  # So much costs too little to be worth shortening.
_WHOLE_SPANS = 3
_EXCERPTS_SHARE = 1 / 3  # The older history gets this share of one span.


def uncovered_transcript(branch: Branch, start: int, end: int) -> Callable[[], list[Piece]]:
    """Renders the entries between two positions, whatever has been compacted by then."""
    made = (c for c in standing_compactions(branch, branch.start) if not is_correction(c))
    earlier = next(map(branch.first_kept, islice(made, 1, None)), 0)
    spans = branch.span_tokens(earlier, branch.start), branch.span_tokens(branch.start, end)
    return partial(_bounded_transcript, branch, start, end, max(*spans, _LEAST_TOKENS))


def _bounded_transcript(branch: Branch, start: int, end: int, span_tokens: int) -> list[Piece]:
    if branch.span_tokens(start, end) <= _WHOLE_SPANS * span_tokens:
        return whole_transcript(branch.history(start, end))
    sizes = (branch.span_tokens(p, p + 1) for p in range(end - 1, start - 1, -1))
    whole_from = end - bisect_left([*accumulate(sizes)], _WHOLE_SPANS * span_tokens)
    room = int(span_tokens * _EXCERPTS_SHARE * CHARS_PER_TOKEN / branch.scale.density)
    words = user_words_section(branch, whole_from, room // 3)
    happened = activity_section(branch, start, whole_from, room - len(words))
    excerpts = Piece(f"[Excerpts of the history before the next message]\n{words}\n\n{happened}")
    return [excerpts, *whole_transcript(branch.history(whole_from, end))]
