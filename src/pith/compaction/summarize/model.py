"""The one way to a model, and the test that a reply must pass before it replaces history."""

import re
from typing import NamedTuple, Protocol

from pith.compaction.budgets import Limits
from pith.compaction.summarize.fork import ForkPlan
from pith.compaction.summarize.thinking import without_thinking
from pith.errors import CutOffError, SummaryError, TooLongError
from pith.masking import mask
from pith.session.messages import Message


class Prompt(NamedTuple):
    system: str
    user: str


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
