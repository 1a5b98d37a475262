"""The four config formats, as types. They give the validation and the JSON Schema.

Each field's description completes the sentence "It must be ...", so that errors can quote it.
"""

from typing import Annotated, Any, Literal, get_args

import msgspec
from msgspec import UNSET, Meta, Struct, UnsetType

Style = Literal["native", "claude-code", "codex", "custom", "pith", "extractive"]
Effort = Literal["off", "minimal", "low", "medium", "high", "xhigh", "max"]
OnError = Literal["cancel", "default", "extractive"]
Background = bool | Literal["auto"]
StatusFormat = tuple[Literal["percent", "number"], Literal["used", "left"]]

STYLES: tuple[Style, ...] = get_args(Style)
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
ModelKey = Annotated[str, Meta(pattern=r"^[^/\s*]+/[^*]+$", description='"provider/model-id"')]


class Strict(Struct, rename="camel", forbid_unknown_fields=True):
    pass


class Lenient(Struct, rename="camel"):
    pass


class InlinePrompt(Strict):
    """The system prompt and the summary instructions of the custom style."""

    system: SomeText
    summary: SomeText


class AutoFields(Strict):
    """When compaction happens without being asked for."""

    enabled: Switch | UnsetType = UNSET
    threshold_percent: (
        Annotated[
            float, Meta(gt=0, lt=100, description="a number above 0 and below 100, such as 80")
        ]
        | UnsetType
    ) = UNSET
    threshold_tokens: (
        Annotated[int, Meta(gt=0, lt=2**53, description="a whole number above 0, such as 100000")]
        | UnsetType
    ) = UNSET
    background: Annotated[Background, Meta(description='true, false or "auto"')] | UnsetType = UNSET
    cooldown_turns: Turns | UnsetType = UNSET
    continue_after_compact: Switch | UnsetType = UNSET
    continue_prompt: AnyText | UnsetType = UNSET

    def __post_init__(self) -> None:
        if self.threshold_percent is not UNSET and self.threshold_tokens is not UNSET:
            raise ValueError("sets both thresholdPercent and thresholdTokens; remove one")


class PolicyFields(Strict):
    """A policy. A field that is left out is inherited."""

    style: Annotated[Style, _one_of(Style)] | UnsetType = UNSET
    prompt: (
        Annotated[
            Annotated[str, Meta(pattern=f"^(global|project)/{PROMPT_NAME}$")] | InlinePrompt,
            Meta(description='"global/name", "project/name" or {"system": "…", "summary": "…"}'),
        ]
        | UnsetType
    ) = UNSET
    model: (
        Annotated[
            str,
            Meta(pattern=r"^(current|[^/\s]+/.+)$", description='"current" or "provider/model-id"'),
        ]
        | UnsetType
    ) = UNSET
    effort: Level | UnsetType = UNSET
    auto: AutoFields | UnsetType = UNSET
    instructions: AnyText | UnsetType = UNSET
    on_error: Annotated[OnError, _one_of(OnError)] | UnsetType = UNSET
    summary_tokens: (
        Annotated[int, Meta(ge=100, lt=2**53, description="a whole number of tokens, 100 or more")]
        | UnsetType
    ) = UNSET
    timeout_seconds: (
        Annotated[float, Meta(gt=0, le=86400, description="a number above 0, up to 86400")]
        | UnsetType
    ) = UNSET
    recall: Switch | UnsetType = UNSET


class CompactionFile(Strict):
    """Pith's compaction.json: defaults, and policies by conversation model."""

    schema: AnyText | UnsetType = msgspec.field(name="$schema", default=UNSET)
    defaults: PolicyFields | UnsetType = UNSET
    models: dict[ModelKey, PolicyFields] = {}


class AutoCompactFile(Lenient):
    enabled: Switch | UnsetType = UNSET
    compact_at_percent: Limit | UnsetType = UNSET
    percent_remaining: (
        Annotated[float, Meta(ge=0, lt=100, description="a number from 0 to below 100")] | UnsetType
    ) = UNSET
    cooldown_turns: Turns | UnsetType = UNSET
    continue_after_compact: Switch | UnsetType = UNSET
    continue_prompt: AnyText | UnsetType = UNSET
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
    """The JSON Schema of compaction.json."""
    schema = msgspec.json.schema(CompactionFile)
    both = ["thresholdPercent", "thresholdTokens"]
    schema["$defs"]["AutoFields"]["not"] = {"required": both}
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema}
