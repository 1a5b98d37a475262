"""The policy fields as the editor presents them: labels, choices, and what can be typed."""

import re
from collections.abc import Callable
from decimal import Decimal
from typing import Any, NamedTuple

from pith.policy.formats import EFFORTS
from pith.policy.policy import CURRENT_MODEL, Threshold

INHERIT, MIXED = "Inherit", "Mixed"
_NUMBER = r"([0-9]{1,3}(?:,[0-9]{3})+|[0-9]*\.?[0-9]+)"


class Option(NamedTuple):
    value: Any
    label: str
    detail: str = ""


class Typed(NamedTuple):
    hint: str
    parse: Callable[[str], Any]  # Raises ValueError. The file's format checks the range.
    unit: str = ""


class Field(NamedTuple):
    name: str  # In `Policy`.
    label: str
    help: str
    options: tuple[Option, ...] = ()
    typed: Typed | None = None
    # What the global defaults call it when it is not set. Without this, the first option.
    unset: str = ""

    @property
    def unset_label(self) -> str:
        return self.unset or self.options[0].label

    def text(self, value: Any) -> str:
        if value is None:
            return self.unset_label
        if label := next((option.label for option in self.options if option.value == value), None):
            return label
        if self.typed and self.typed.unit:
            return f"{value:,} {self.typed.unit.removesuffix('s' * (value == 1))}"
        return " ".join(str(value).split())[:200]


def typed_text(value: Any) -> str:
    """What parses back to the value."""
    if isinstance(value, Threshold):
        return f"{value.value}{'%' * (value.unit == 'percent')}"
    return "" if value is None else str(value)


def parse_threshold(text: str) -> Threshold:
    if text.endswith("%"):
        return Threshold(_number(text[:-1]), "percent")
    return Threshold(_tokens(text), "tokens")


def _tokens(text: str) -> float:
    if not (match := re.fullmatch(r"(.*?)\s*([km]?)\s*(?:tokens?)?", text.lower())):
        raise ValueError(text)
    return _number(match[1], {"": 1, "k": 1000, "m": 10**6}[match[2]])


def _number(text: str, times: int = 1) -> float:
    if not re.fullmatch(_NUMBER, text.strip()):
        raise ValueError(text)
    number = Decimal(text.replace(",", "")) * times  # 1.1k is 1100, not a float near it.
    return int(number) if number == int(number) else float(number)


_ON, _OFF = Option(True, "On"), Option(False, "Off")

STYLE = Field(
    "style",
    "Compaction style",
    "The kind of summary that replaces the history.",
    (
        Option("native", "Native Pi", "Pi's own prompt and format."),
        Option("claude-code", "Claude Code-style", "A long account of requests, files and errors."),
        Option("codex", "Codex-style", "A short note on progress, constraints and next steps."),
        Option("custom", "Saved prompt", "A prompt of your own, kept as a Markdown file."),
        Option("pith", "Pith checkpoint", "A model's notes, with your own words and the files."),
        Option("extractive", "Extractive checkpoint", "Only what code keeps. No model is called."),
    ),
)
MODEL = Field(
    "model",
    "Compaction model",
    "The model that reads the history and writes the summary.",
    (Option(CURRENT_MODEL, "Use conversation model"),),
)
TEXTS = (
    Field(
        "instructions",
        "Summary instructions",
        "Sent with every summary request, ahead of those of /compact.",
        (Option("", "No additional instructions"),),
    ),
    Field(
        "continue_prompt",
        "Continue prompt",
        "Sent to the agent when a run goes on after a compaction.",
        (Option("", "No message"),),
    ),
)
EDITABLE = (
    STYLE,
    MODEL,
    Field(
        "effort",
        "Reasoning effort",
        "The summarizer's thinking level, or the nearest that it has.",
        tuple(Option(level, level) for level in EFFORTS),
        unset="Use conversation effort",
    ),
    Field(
        "enabled",
        "Automatic compaction",
        "At the threshold and on overflow. If Pi's own switch is off, it wins.",
        (_ON, _OFF),
        unset="Use Pi setting",
    ),
    Field(
        "threshold",
        "Context threshold",
        "Compaction starts when the context reaches this size.",
        typed=Typed(
            "a share below 100%, such as 80%, or whole tokens, such as 100000, 100k or 1.5m",
            parse_threshold,
        ),
        unset="Use Pi threshold",
    ),
    TEXTS[0],
    Field(
        "on_error",
        "On failure",
        "What happens when the summary cannot be made.",
        (
            Option("cancel", "Cancel compaction", "The history stays as it is."),
            Option("default", "Use Pi default", "Pi compacts, with the conversation model."),
            Option("extractive", "Extractive checkpoint", "Pith compacts without a model."),
        ),
    ),
    Field(
        "background",
        "Background summary",
        "Summarize while the agent works, so that it does not wait.",
        (_OFF, _ON, Option("auto", "Auto", "On, unless both models share one local server.")),
    ),
    Field("recall", "Recall tool", "Lets the agent search the dropped history.", (_OFF, _ON)),
    Field(
        "summary_tokens",
        "Checkpoint size",
        "The cap on a Pith or extractive checkpoint. Automatic is 12k, less in a small window.",
        typed=Typed("100 tokens or more, such as 8000 or 8k", _tokens, "tokens"),
        unset="Automatic",
    ),
    Field(
        "timeout_seconds",
        "Time limit",
        "For one attempt at a summary, with all its requests.",
        typed=Typed("seconds, above 0 and up to 86400", _number, "seconds"),
        unset="No limit",
    ),
    Field(
        "cooldown_turns",
        "Cooldown",
        "The least number of turns between two automatic compactions.",
        typed=Typed("a whole number of turns, 0 or more", _number, "turns"),
        unset="1 turn",
    ),
    Field(
        "continue_after_compact",
        "After compaction",
        "What a run does when a compaction falls in the middle of it.",
        (Option(True, "Continue the run"), Option(False, "End the run")),
    ),
    TEXTS[1],
)
