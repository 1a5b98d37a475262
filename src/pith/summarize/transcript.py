"""A conversation as plain text for a summarizer, in portions that fit its window.

The styles without notes read it abridged, as Pi's own summarizer does. Notes are written from the
whole of it.
"""

import re
from bisect import bisect_left
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from itertools import accumulate, islice
from typing import NamedTuple

from pith.budgets import Limits
from pith.checkpoint.calls import RECALL_TOOL, arguments_text
from pith.checkpoint.excerpts import activity_section
from pith.checkpoint.quoting import shortened, two_ends
from pith.checkpoint.words import user_words_section
from pith.display import counted
from pith.errors import CutOffError, SummaryError, TooLongError
from pith.session import messages
from pith.session.branch import Branch, Item
from pith.session.stored import is_correction, standing_compactions
from pith.session.tokens import CHARS_PER_TOKEN, PI_CHARS_PER_TOKEN, head, to_json, weight

RESULT_CHARS = 2000
# Of one message. More than this is a dump that no model was shown, and would cost dollars to read.
MESSAGE_WEIGHT = 400_000
MIN_CHUNK_WEIGHT = 800
AMPLE_REPLY_WEIGHT = 60_000  # A reply that is cut off with this much room would not end with more.
_SEPARATOR_WEIGHT = 16
_LEAST_TOKENS = 30_000  # So much costs too little to be worth shortening.
_WHOLE_SPANS = 3
_EXCERPTS_SHARE = 1 / 3  # The older history gets this share of one span.
_TOO_SMALL = "the summarizer's window is too small; choose a larger model"

# The start of a line that would pass for the label of a message.
_LABEL = re.compile(r"\n(?=\[(?:User|Assistant|Output of|Error from|Message from|Summary of))")


class Piece(NamedTuple):
    """Text for a summarizer to read, and the message that it renders, if a whole one."""

    text: str
    message: messages.Message | None = None


Ask = Callable[[list[Piece], str | None], Awaitable[str]]
_Part = tuple[str, str]  # This is a label, such as "User", and the text after it.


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


def opening_of(message: messages.Message) -> str:
    """A message as the model knows it from its context. Pi sends no reply that failed."""
    if isinstance(message, messages.AssistantMessage) and message.failed:
        return ""
    return " ".join(f"[{label}] {body[:RESULT_CHARS]}" for label, body in _abridged(message))


def _abridged(message: messages.Message) -> list[_Part]:
    match message:
        case messages.UserMessage():
            return [("User", message.text)]
        case messages.AssistantMessage():
            said = [("Assistant", message.text)] if message.text else []
            calls = message.calls
            return said + [(f"Assistant calls {c.name}", to_json(c.arguments)) for c in calls]
        case messages.ToolResult():
            rest = len(message.text) - RESULT_CHARS
            note = f"\n[{rest} characters not shown]" if rest > 0 else ""
            return [(_result_label(message), message.text[:RESULT_CHARS] + note)]
        case messages.BashExecution():
            label = f"User ran, exit code {message.exit_code}"
            return [(label, f"{message.command}\n{message.output}")]
        case messages.CustomMessage():
            return [("Message from an extension", message.text)]
        case messages.BranchSummary() | messages.CompactionSummary():
            return [("Summary of other work", message.summary)]
    return []


def _whole(message: messages.Message) -> list[_Part]:
    match message:
        case messages.UserMessage():
            return [
                ("User attached" if isinstance(block, messages.Attachment) else "User", block.text)
                for block in message.blocks
                if isinstance(block, messages.Text)
            ] + ([("User attached", _images(message).strip())] if message.images else [])
        case messages.AssistantMessage():
            author = "Assistant, interrupted" if message.failed else "Assistant"
            said = [(author, message.text)] if message.text.strip() else []
            verb = "was about to call" if message.failed else "calls"
            calls = message.calls
            return said + [(f"Assistant {verb} {c.name}", arguments_text(c)) for c in calls]
        case messages.ToolResult() if message.tool_name == RECALL_TOOL:
            # It is a copy of other entries, which an edit may have removed since.
            return [(_result_label(message), "(not shown)")]
        case messages.ToolResult():
            nested = message.nested_calls.calls if message.nested_calls else []
            inner = [
                f"\n(It called {call.name}, status {call.status}) {arguments_text(call)}"
                + (f"\nerror: {call.error}" if call.error else "")
                for call in nested
            ]
            body = "".join([message.text, _images(message), *inner])
            return [(_result_label(message), body)]
    return _abridged(message)


def _result_label(result: messages.ToolResult) -> str:
    return f"{'Error from' if result.is_error else 'Output of'} {result.tool_name}"


def _images(message: messages.ContentMessage) -> str:
    return f"\n({counted(message.images, 'image')}, not shown)" if message.images else ""


def _unlabelled(text: str) -> str:
    return _LABEL.sub(r"\n\\", text)


def uncovered_transcript(branch: Branch, start: int, end: int) -> Callable[[], list[Piece]]:
    """Renders the history that no notes cover, whatever has been compacted by then.

    Where excerpts stood in for notes, the next job reads that history again. It reads it whole only
    up to a few times what a compaction drops, so a long run of failures leads to no large bill.
    """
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


class Room(NamedTuple):
    """The weight of history in a request, and of the reply. One can give way to the other."""

    request_weight: int
    reply_weight: int
    longest_reply_weight: int = AMPLE_REPLY_WEIGHT  # Room beyond this does not help a reply to end.

    @classmethod
    def of(cls, limits: Limits, density: float) -> "Room":
        per_token = min(PI_CHARS_PER_TOKEN, CHARS_PER_TOKEN / density)
        longest = min(int(limits.max_output * per_token) or AMPLE_REPLY_WEIGHT, AMPLE_REPLY_WEIGHT)
        return cls(int(limits.usable * per_token), int(limits.reply_tokens * per_token), longest)

    def less(self, prompt_weight: int) -> "Room":
        return self._replace(request_weight=self.request_weight - prompt_weight)

    def reply_after(self, sent_weight: int) -> int:
        """The weight that a reply to a request of this size can have."""
        return min(self.request_weight + self.reply_weight - sent_weight, self.longest_reply_weight)


async def fold(pieces: Sequence[Piece], previous: str | None, ask: Ask, room: Room) -> str:
    """Summarize `pieces` on top of `previous`, through a window of any size.

    The history is read in order. Each request holds the summary so far and as much more as fits.
    """
    waiting, summary = deque(pieces), previous
    if summary and weight(summary) > room.request_weight // 2:
        # Written for a larger window: read it like any other part of the history.
        waiting.appendleft(Piece(f"[Summary of earlier work] {summary}"))
        summary = None
    whole = room.request_weight + room.reply_weight
    # A refused request lowers the first of these, and a reply that is cut off raises the second.
    accepted, reply = room.request_weight, room.reply_weight
    problem: SummaryError | None = None
    while True:
        carried = weight(summary or "")
        # The next summary will be about as long as this one.
        allowance = min(accepted, whole - max(reply, carried)) - carried
        if allowance < MIN_CHUNK_WEIGHT:
            raise problem or SummaryError(_TOO_SMALL)
        chunk = _take(waiting, allowance)
        sent = carried + sum(map(_weight, chunk))
        try:
            summary = await ask(chunk, summary)
        except TooLongError as error:
            problem, accepted = error, int(sent * error.fitting_share)
        except CutOffError as error:
            if whole - sent > room.longest_reply_weight:
                raise
            problem, reply = error, (whole - sent) * 4 // 3
        else:
            if not waiting:
                return summary
            continue
        waiting.extendleft(reversed(chunk))


def _take(waiting: deque[Piece], room: int) -> list[Piece]:
    chunk: list[Piece] = []
    left = room
    while waiting and (size := _weight(waiting[0])) <= left:
        chunk.append(waiting.popleft())
        left -= size
    # A piece that no chunk could hold is split, rather than shortened.
    if waiting and _weight(waiting[0]) > room and left >= room // 2:
        text = waiting.popleft().text
        start = head(text, left - _SEPARATOR_WEIGHT)
        if (line_end := start.rfind("\n") + 1 or start.rfind(" ") + 1) > len(start) // 2:
            start = start[:line_end]
        chunk.append(Piece(start))
        waiting.appendleft(Piece(f"[Continued] {text[len(start) :]}"))
    return chunk


def _weight(piece: Piece) -> int:
    return weight(piece.text) + _SEPARATOR_WEIGHT
