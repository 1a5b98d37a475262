"""What a model can be asked, and the test that its reply must pass before it replaces history."""

import math
import re
from collections.abc import Sequence
from typing import NamedTuple, Protocol

from pith.budgets import Limits
from pith.checkpoint.notebook import LINE_WEIGHT
from pith.errors import CutOffError, SummaryError, TooLongError
from pith.masking import mask
from pith.session.messages import Message
from pith.session.tokens import CHARS_PER_TOKEN
from pith.summarize.fork import ForkPlan

MIN_LINES = 4
# A model that writes straight off gives about this share of the lines that it is asked for.
WRITTEN_SHARE = 0.8
_TOKENS_PER_LINE = 120  # No history has more to say than one line for this many tokens.

_TAG = r"(?:\w+:)?(?:think|thinking|thought|reasoning)"
_START = rf"<{_TAG}>|\[THINK\]|◁think▷|<\|channel\|>analysis"
_END = rf"</{_TAG}>|\[/THINK\]|◁/think▷|<\|channel\|>final<\|message\|>"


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
    """What came back for a request, after any retries."""

    text: str
    stop_reason: str = "stop"
    error: str = ""
    called_tool: bool = False
    too_long: bool = False  # The request exceeded the model's window.
    cache_read: int = 0
    read_share: float = 1  # It is less where the server cut the request short without a refusal.
    parts: Sequence["Reply"] = ()  # Pi's own `compact()` makes one text of up to two replies.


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

    async def ask(self, request: Request) -> Reply: ...


def accept(reply: Reply, *, sectioned: bool) -> str:
    """The summary without thinking, if the reply is whole.

    `sectioned` says that the request asked for sections.
    """
    summary = reply.text
    for part in reply.parts or [reply]:
        text = without_thinking(part.text)
        summary = summary if text == part.text else summary.replace(part.text, text.strip())
        if part.too_long:
            raise TooLongError(part.error or "the request exceeded the summarizer's window")
        if part.stop_reason in ("error", "aborted"):
            raise SummaryError(part.error or "the request failed")
        if part.read_share < 1:
            raise TooLongError(
                f"the server read only about {part.read_share:.0%} of the request; "
                "give the model's real contextWindow in models.json",
                fitting_share=0.8 * part.read_share,
            )
        if part.stop_reason == "length":
            raise CutOffError("the summary was cut off at the model's output limit")
        if part.called_tool:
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


def without_thinking(text: str) -> str:
    """Some servers leave a model's thinking in the text of its reply.

    A session can be about these very tags, so a tag counts only where a template would put it.
    """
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
