"""The four config formats, as types. They give the validation and the JSON Schema.

A field's title says what it is for. Its description completes the sentence "It must be ...", so
that errors can quote it. An editor that has the schema shows both.
"""

from typing import Annotated, Any, Literal, TypeAlias, TypeVar, get_args

import msgspec
from msgspec import UNSET, Meta, Struct, UnsetType

T = TypeVar("T")
Maybe: TypeAlias = T | UnsetType  # A field that may be left out, but not be null.

Style = Literal["native", "claude-code", "codex", "custom", "pith", "extractive"]
Effort = Literal["off", "minimal", "low", "medium", "high", "xhigh", "max"]
OnError = Literal["cancel", "default", "extractive"]
Background = bool | Literal["auto"]
StatusFormat = tuple[Literal["percent", "number"], Literal["used", "left"]]

STYLES: tuple[Style, ...] = get_args(Style)
CHECKPOINT_STYLES = frozenset({"pith", "extractive"})  # Code puts these together, under a cap.
EFFORTS: tuple[Effort, ...] = get_args(Effort)
PROMPT_NAME = r"[A-Za-z0-9][A-Za-z0-9_-]*"

RECOMMENDED = {
    "style": "pith",
    "auto": {"background": "auto"},
    "onError": "extractive",
    "recall": True,
}


def _one_of(choices: Any) -> Meta:
    return Meta(description="one of " + ", ".join(f'"{c}"' for c in get_args(choices)))


Switch = Annotated[bool, Meta(description="true or false")]
AnyText = Annotated[str, Meta(description="a string")]
SomeText = Annotated[str, Meta(pattern=r"\S", description="a string that is not empty")]
Turns = Annotated[int, Meta(ge=0, description="a whole number of turns, 0 or more")]
Level = Annotated[Effort, _one_of(Effort)]
Limit = Annotated[float, Meta(gt=0, le=100, description="a number above 0, up to 100, such as 80")]
Percent = Annotated[float, Meta(gt=0, lt=100, description="a number between 0 and 100, such as 80")]
Tokens = Annotated[int, Meta(gt=0, lt=2**53, description="a whole number above 0, such as 100000")]
Cap = Annotated[int, Meta(ge=100, lt=2**53, description="a whole number of tokens, 100 or more")]
Seconds = Annotated[float, Meta(gt=0, le=86400, description="a number above 0, up to 86400")]
ModelKey = Annotated[str, Meta(pattern=r"^[^/\s][^/]*/.+$", description='"provider/model-id"')]
ModelChoice = Annotated[
    str, Meta(pattern=r"^(current|[^/\s][^/]*/.+)$", description='"current" or "provider/model-id"')
]


class Strict(Struct, rename="camel", forbid_unknown_fields=True):
    pass


class Lenient(Struct, rename="camel"):
    pass


class InlinePrompt(Strict):
    """The system prompt and the summary instructions of the custom style."""

    system: Annotated[SomeText, Meta(title="The summarizer's system prompt")]
    summary: Annotated[SomeText, Meta(title="What to ask for after the conversation")]


PromptChoice = Annotated[
    Annotated[str, Meta(pattern=f"^(global|project)/{PROMPT_NAME}$")] | InlinePrompt,
    Meta(description='"global/name", "project/name" or {"system": "…", "summary": "…"}'),
]


class AutoFields(Strict):
    """When compaction happens without being asked for."""

    enabled: Maybe[Annotated[Switch, Meta(title="At the threshold and on overflow")]] = UNSET
    threshold_percent: Maybe[Annotated[Percent, Meta(title="Percent of the window used")]] = UNSET
    threshold_tokens: Maybe[Annotated[Tokens, Meta(title="Tokens of context used")]] = UNSET
    background: Maybe[
        Annotated[
            Background,
            Meta(title="Summarize while the agent works", description='true, false or "auto"'),
        ]
    ] = UNSET
    cooldown_turns: Maybe[Annotated[Turns, Meta(title="Least turns between compactions")]] = UNSET
    continue_after_compact: Maybe[Annotated[Switch, Meta(title="Let the run go on")]] = UNSET
    continue_prompt: Maybe[Annotated[AnyText, Meta(title="Sent as the run goes on")]] = UNSET

    def __post_init__(self) -> None:
        if self.threshold_percent is not UNSET and self.threshold_tokens is not UNSET:
            raise ValueError("sets both thresholdPercent and thresholdTokens; remove one")


class PolicyFields(Strict):
    """A policy. A field that is left out is inherited."""

    style: Maybe[Annotated[Style, _one_of(Style), Meta(title="The kind of summary")]] = UNSET
    prompt: Maybe[Annotated[PromptChoice, Meta(title="The prompt of the custom style")]] = UNSET
    model: Maybe[Annotated[ModelChoice, Meta(title="The model that summarizes")]] = UNSET
    effort: Maybe[Annotated[Level, Meta(title="The summarizer's thinking level")]] = UNSET
    auto: Maybe[AutoFields] = UNSET
    instructions: Maybe[Annotated[AnyText, Meta(title="Added to every summary request")]] = UNSET
    on_error: Maybe[Annotated[OnError, _one_of(OnError), Meta(title="If a summary fails")]] = UNSET
    summary_tokens: Maybe[Annotated[Cap, Meta(title="Cap on a checkpoint's size")]] = UNSET
    timeout_seconds: Maybe[Annotated[Seconds, Meta(title="Time limit of one attempt")]] = UNSET
    recall: Maybe[Annotated[Switch, Meta(title="Give the agent the pith_recall tool")]] = UNSET


class CompactionFile(Strict):
    """Pith's compaction.json: defaults, and policies by conversation model."""

    schema: Maybe[AnyText] = msgspec.field(name="$schema", default=UNSET)
    defaults: Maybe[PolicyFields] = UNSET
    models: Annotated[dict[ModelKey, PolicyFields], Meta(title="By conversation model")] = {}


class AutoCompactFile(Lenient):
    enabled: Maybe[Switch] = UNSET
    compact_at_percent: Maybe[Limit] = UNSET
    percent_remaining: Maybe[
        Annotated[float, Meta(ge=0, lt=100, description="a number from 0 to below 100")]
    ] = UNSET
    cooldown_turns: Maybe[Turns] = UNSET
    continue_after_compact: Maybe[Switch] = UNSET
    continue_prompt: Maybe[AnyText] = UNSET
    models: dict[SomeText, Limit] = {}


class CptFile(Lenient):
    provider: SomeText
    model: SomeText
    thinking_level: Level = "off"
    show_status: Switch = True
    status: Annotated[
        StatusFormat, Meta(description='["percent" or "number", "used" or "left"]')
    ] = ("percent", "used")


class CompactModelFile(Lenient):
    provider: SomeText
    model: SomeText
    thinking_level: Level


def json_schema() -> dict[str, Any]:
    """The JSON Schema of compaction.json, which is published as compaction.schema.json."""
    schema = msgspec.json.schema(CompactionFile)
    both = ["thresholdPercent", "thresholdTokens"]
    schema["$defs"]["AutoFields"]["not"] = {"required": both}
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema}
