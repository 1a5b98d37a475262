"""The config files of pi-auto-compact, pi-cpt and pi-compact-model."""

from typing import Annotated, Literal

from msgspec import UNSET, Meta, field

from pith.policy.values import (
    AnyText,
    Lenient,
    NonBlankText,
    Omittable,
    Switch,
    ThinkingLevel,
    Turns,
)

StatusFormat = tuple[Literal["percent", "number"], Literal["used", "left"]]
PercentUsed = Annotated[
    float, Meta(gt=0, le=100, description="a number above 0, up to 100, such as 80")
]
PercentLeft = Annotated[float, Meta(ge=0, lt=100, description="a number from 0 to below 100")]


class AutoCompactFile(Lenient):
    enabled: Omittable[Switch] = UNSET
    compact_at_percent: Omittable[PercentUsed] = UNSET
    percent_remaining: Omittable[PercentLeft] = UNSET
    cooldown_turns: Omittable[Turns] = UNSET
    continue_after_compact: Omittable[Switch] = UNSET
    continue_prompt: Omittable[AnyText] = UNSET
    models: dict[NonBlankText, PercentUsed] = field(default_factory=dict)


class CptFile(Lenient):
    provider: NonBlankText
    model: NonBlankText
    thinking_level: ThinkingLevel = "off"
    show_status: Switch = True
    status: Annotated[
        StatusFormat, Meta(description='["percent" or "number", "used" or "left"]')
    ] = ("percent", "used")


class CompactModelFile(Lenient):
    provider: NonBlankText
    model: NonBlankText
    thinking_level: ThinkingLevel
