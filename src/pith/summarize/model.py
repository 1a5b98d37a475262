"""The one way to a model, and the test that a reply must pass before it replaces history."""

import math
import re
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from typing import NamedTuple, Protocol

from pith.budgets import Limits
from pith.checkpoint.notebook import LINE_WEIGHT
from pith.errors import CutOffError, SummaryError, TooLongError
from pith.masking import mask
from pith.session.messages import Message
from pith.session.tokens import CHARS_PER_TOKEN, PI_CHARS_PER_TOKEN, head, weight
from pith.summarize.fork import ForkPlan
from pith.summarize.transcript import Piece

MIN_LINES = 4
# A model that writes straight off gives about this share of the lines that it is asked for.
WRITTEN_SHARE = 0.8
_TOKENS_PER_LINE = 120  # No history has more to say than one line for this many tokens.


def lines_deserved(history_tokens: int) -> int:
    """240 lines for 100,000 tokens, and 120 for 25,000: a short history repeats itself less."""
    lines = min(24 * math.sqrt(history_tokens / 1000), history_tokens / _TOKENS_PER_LINE)
    return max(round(lines), MIN_LINES)


def expected_tokens(history_tokens: int, cap_tokens: int) -> int:
    """The likely size of one reply with notes."""
    written = lines_deserved(history_tokens) * WRITTEN_SHARE * LINE_WEIGHT / CHARS_PER_TOKEN
    return min(round(written), cap_tokens // 2)


class Brevity(NamedTuple):
    """Someone waits for the notes, so the model is asked for a share of the usual lines."""

    share: float
    next_message: str = ""  # The agent will be sent this after the notes.


class Prompt(NamedTuple):
    system: str
    user: str
    asked_lines: int = 0  # This is set if it asks for notes.
    span: tuple[float, float] = (0, 1)  # It holds this part of the job's history.


class NativeRequest(NamedTuple):
    """The arguments of Pi's own `compact()`, which makes a second request for a `turn_prefix`."""

    history: list[Message]
    turn_prefix: list[Message]
    previous_summary: str | None
    instructions: str


class Fork(NamedTuple):
    """A question to add to the conversation's own last request."""

    plan: ForkPlan
    question: str
    asked_lines: int


Request = Prompt | NativeRequest | Fork


class Reply(NamedTuple):
    """One response of the model, after any retries."""

    text: str
    stop_reason: str = "stop"
    error: str = ""
    called_tool: bool = False
    too_long: bool = False  # The request exceeded the model's window.
    cache_read: int = 0
    read_share: float = 1  # It is less where the server cut the request short without a refusal.


class Answer(NamedTuple):
    summary: str
    replies: list[Reply]


class ModelUsed(NamedTuple):
    """Empty where Pith does not know, as for a caller's own function."""

    provider: str = ""
    id: str = ""
    thinking_level: str = "off"


class Summarizer(Protocol):
    @property
    def model(self) -> ModelUsed: ...

    @property
    def limits(self) -> Limits: ...

    async def ask(self, request: Request) -> Answer: ...


def accept(answer: Answer, *, sectioned: bool) -> str:
    """The summary without thinking, if every reply behind it is whole.

    `sectioned` says that the request asked for sections.
    """
    summary = answer.summary
    for reply in answer.replies:
        text = without_thinking(reply.text)
        summary = summary if text == reply.text else summary.replace(reply.text, text.strip())
        if reply.too_long:
            raise TooLongError(reply.error or "the request exceeded the summarizer's window")
        if reply.stop_reason in ("error", "aborted"):
            raise SummaryError(reply.error or "the request failed")
        if reply.read_share < 1:
            raise TooLongError(
                f"the server read only about {reply.read_share:.0%} of the request; "
                "give the model's real contextWindow in models.json",
                fitting_share=0.8 * reply.read_share,
            )
        if reply.stop_reason == "length":
            raise CutOffError("the summary was cut off at the model's output limit")
        if reply.called_tool:
            raise SummaryError("the summarizer called a tool instead of writing a summary")
        if not text.strip():
            raise SummaryError("the summary was empty")
        if sectioned and not _has_structure(text):
            raise not_a_summary(text)
    return summary


def is_rate_limit(error: str) -> bool:
    return bool(re.search(r"(?i)\b429\b|too many (concurrent )?requests|rate.?limit", error))


def not_a_summary(text: str) -> SummaryError:
    return SummaryError(f"the reply is not a summary: {mask(text).strip()[:200]!r}")


def _has_structure(text: str) -> bool:
    """A heading, several lines or a long paragraph. A refusal, in any language, has none."""
    lines = [line for line in text.splitlines() if line.strip()]
    has_heading = len(lines) > 1 and re.search(r"(?m)^\s*(#+ |\*\*.+\*\*|.+[:：]\s*$)", text)
    return bool(has_heading) or len(lines) > 3 or len(text) > 600


# Thinking that a server has left in the text of a reply.
#
# A session can be about these very tags, so a tag counts only where a template would have put it.

_TAG = r"(?:\w+:)?(?:think|thinking|thought|reasoning)"
_START = rf"<{_TAG}>|\[THINK\]|◁think▷|<\|channel\|>analysis"
_END = rf"</{_TAG}>|\[/THINK\]|◁/think▷|<\|channel\|>final<\|message\|>"


def without_thinking(text: str) -> str:
    while re.match(rf"\s*(?:{_START})", text):
        end = re.search(rf"(?<!`)(?:{_END})", text)
        text = text[end.end() :] if end else ""
    # Where a template has opened the thinking in the prompt, only its end is in the reply.
    ends = (end for end in re.finditer(_END, text) if _ends_thinking(text, end))
    return text[end.end() :] if (end := next(ends, None)) else text


def _ends_thinking(text: str, tag: re.Match[str]) -> bool:
    """A tag that is only mentioned is quoted, fenced, paired on its line, or follows a space."""
    before = text[: tag.start()]
    line = before.rpartition("\n")[2]
    if text.startswith(("Retire", "#"), tag.end()):
        return True
    is_fenced = len(re.findall(r"(?m)^ *```", before)) % 2
    is_paired = re.search(rf"(?:{_START})\S*$", line)
    return not (is_fenced or is_paired or line.endswith((" ", "`", "'", '"', "(")))


# Reading a history of any length through a window of any size.
#
# The history is read in order. Each request holds the summary so far and as much more as fits.

Ask = Callable[[list[Piece], str | None], Awaitable[str]]

MIN_CHUNK_WEIGHT = 800
AMPLE_REPLY_WEIGHT = 60_000  # A reply that is cut off with this much room would not end with more.
_SEPARATOR_WEIGHT = 16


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
    """Summarize `pieces` on top of `previous`."""
    waiting, summary = deque(pieces), previous
    if summary and weight(summary) > room.request_weight // 2:
        # Written for a larger window: read it like any other part of the history.
        waiting.appendleft(Piece(f"[Summary of earlier work] {summary}"))
        summary = None
    whole = room.request_weight + room.reply_weight
    # A refused request lowers the first of these, and a reply that is cut off raises the second.
    accepted, reply = room.request_weight, room.reply_weight
    problem = SummaryError("the summarizer's window is too small; choose a larger model")
    while True:
        carried = weight(summary or "")
        # The next summary will be about as long as this one.
        allowance = min(accepted, whole - max(reply, carried)) - carried
        if allowance < MIN_CHUNK_WEIGHT:
            raise problem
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
