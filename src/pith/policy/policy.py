"""The one policy that all config formats resolve to."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

from pith.policy.formats import Background, Effort, InlinePrompt, OnError, Style

CURRENT_MODEL = "current"


class Threshold(NamedTuple):
    value: float
    unit: Literal["percent", "tokens"]

    def tokens(self, window: int) -> int:
        return round(window * self.value / 100 if self.unit == "percent" else self.value)

    def __str__(self) -> str:
        return f"{self.value:g}%" if self.unit == "percent" else f"{self.value:,} tokens"


class Source(NamedTuple):
    """Where a value was written."""

    path: Path
    model_key: str | None = None  # The key under `models`, for a per-model value.
    implied: bool = False

    def __str__(self) -> str:
        place = f"{self.path}, models[{self.model_key}]" if self.model_key else str(self.path)
        return f"implied by {place}" if self.implied else place


class SavedPrompt(NamedTuple):
    id: str  # "global/name" or "project/name"
    title: str
    description: str
    body: str


@dataclass(frozen=True, kw_only=True)
class Policy:
    """The defaults are stock Pi. None stands for "as Pi or the conversation has it"."""

    style: Style = "native"
    # A saved prompt is an id until the style is "custom", which loads it.
    prompt: InlinePrompt | SavedPrompt | str | None = None
    model: str = CURRENT_MODEL
    effort: Effort | None = None
    enabled: bool = True
    threshold: Threshold | None = None
    background: Background = False
    cooldown_turns: int = 1
    continue_after_compact: bool = True
    continue_prompt: str = ""
    instructions: str = ""
    on_error: OnError = "cancel"
    summary_tokens: int | None = None
    timeout_seconds: float | None = None
    recall: bool = False
    # Whether an effort that the model lacks is an error. Otherwise it is clamped.
    exact_effort: bool = False
    # By the field names above. A field that has its default has no source.
    sources: dict[str, Source] = field(default_factory=dict, compare=False)
