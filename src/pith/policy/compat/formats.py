"""The config files of pi-auto-compact, pi-cpt and pi-compact-model."""

from typing import Annotated, Literal

from msgspec import UNSET, Meta, field

from pith.policy.reading import FileFormat
from pith.policy.values import (
    AnyText,
    Lenient,
    NonBlankText,
    Omittable,
    Switch,
    ThinkingLevel,
    Turns,
)

AUTO_COMPACT = "auto-compact.json"
CPT = "pi-cpt.json"
COMPACT_MODEL = "compact-model.json"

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

    @property
    def percent_used(self) -> float | None:
        """The limit for all models, from `compactAtPercent` or the older `percentRemaining`."""
        if self.compact_at_percent is not UNSET:
            return self.compact_at_percent
        return None if self.percent_remaining is UNSET else 100 - self.percent_remaining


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


COMPAT_FORMATS = (
    FileFormat(AUTO_COMPACT, AutoCompactFile, in_projects=True, cancels_if_invalid=False),
    FileFormat(CPT, CptFile, in_projects=False, cancels_if_invalid=False),
    FileFormat(COMPACT_MODEL, CompactModelFile, in_projects=False, cancels_if_invalid=True),
)
# Of these files only compact-model.json gives an error, so this advice can follow any of them.
REPAIR_ADVICE = "/compact-model repairs it."
