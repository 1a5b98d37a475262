"""The older extensions' config files, and their translation into policy fields."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal

from msgspec import UNSET, Meta, Struct, field

from pith.policy import policy
from pith.policy.places import Places, Scope
from pith.policy.policy import Layer, Lenient, Omittable, Source, Threshold, Values

AUTO_COMPACT = "auto-compact.json"
CPT = "pi-cpt.json"
COMPACT_MODEL = "compact-model.json"

AUTO_COMPACT_PERCENT = 80  # The limit when auto-compact.json exists and sets none.
# auto-compact.json has these fields with the same name and meaning as in `Policy`.
_SHARED_FIELDS = ("cooldown_turns", "continue_after_compact", "continue_prompt")
# What a file implies about failure, if it is the one that supplies the model.
_FAILURE_HANDLING: dict[str, Values] = {
    CPT: {"on_error": "default", "timeout_seconds": 180},
    COMPACT_MODEL: {"on_error": "cancel"},
}
# The command that changes a field in one of the global files.
_COMMANDS = {
    AUTO_COMPACT: {"threshold": "/autocompact", "continue_after_compact": "/autocompact continue"},
    CPT: {"model": "/cpt model"},
    COMPACT_MODEL: {"model": "/compact-model", "effort": "/compact-model"},
}
# pi-compaction reads compaction.json too, but accepts only these keys, and these values of others.
_ACCEPTED_KEYS = ("prompt", "model", "auto", "instructions")
_ACCEPTED_VALUES = {
    "style": ("native", "claude-code", "codex", "custom"),
    "effort": ("off", "minimal", "low", "medium", "high", "xhigh"),
    "onError": ("cancel", "default"),
}
_ACCEPTED_AUTO_KEYS = ("enabled", "thresholdPercent", "thresholdTokens")

StatusFormat = tuple[Literal["percent", "number"], Literal["used", "left"]]
PercentUsed = Annotated[
    float, Meta(gt=0, le=100, description="a number above 0, up to 100, such as 80")
]
PercentLeft = Annotated[float, Meta(ge=0, lt=100, description="a number from 0 to below 100")]


class AutoCompactFile(Lenient):
    enabled: Omittable[policy.Switch] = UNSET
    compact_at_percent: Omittable[PercentUsed] = UNSET
    percent_remaining: Omittable[PercentLeft] = UNSET
    cooldown_turns: Omittable[policy.Turns] = UNSET
    continue_after_compact: Omittable[policy.Switch] = UNSET
    continue_prompt: Omittable[policy.AnyText] = UNSET
    models: dict[policy.NonBlankText, PercentUsed] = field(default_factory=dict)

    @property
    def percent_used(self) -> float | None:
        """The limit for all models, from `compactAtPercent` or the older `percentRemaining`."""
        if self.compact_at_percent is not UNSET:
            return self.compact_at_percent
        return None if self.percent_remaining is UNSET else 100 - self.percent_remaining


class _ModelFile(Lenient):
    provider: policy.NonBlankText
    model: policy.NonBlankText

    @property
    def key(self) -> str:
        return f"{self.provider}/{self.model}"


class CptFile(_ModelFile):
    thinking_level: policy.ThinkingLevel = "off"
    show_status: policy.Switch = True
    status: Annotated[
        StatusFormat, Meta(description='["percent" or "number", "used" or "left"]')
    ] = ("percent", "used")


class CompactModelFile(_ModelFile):
    thinking_level: policy.ThinkingLevel


class CompatFiles(Struct):
    """Those of the files that exist and are valid."""

    places: Places
    auto_compact: dict[Scope, AutoCompactFile]
    cpt: CptFile | None
    compact_model: CompactModelFile | None

    @property
    def model_keys(self) -> list[str]:
        return [key for file in self.auto_compact.values() for key in file.models]

    @property
    def limits_are_on(self) -> bool:
        """Whether auto-compact.json supplies thresholds. A project's switch wins."""
        switches = [f.enabled for f in self.auto_compact.values() if f.enabled is not UNSET]
        return switches[-1] if switches else bool(self.auto_compact)

    def layers(self, model: str) -> Iterator[Layer]:
        """What the files state for a conversation model. Of two in one tier, the later wins."""
        for scope, file in self.auto_compact.items():
            values = {n: value for n in _SHARED_FIELDS if (value := getattr(file, n)) is not UNSET}
            if self.limits_are_on and (percent := file.percent_used):
                values |= _threshold_at(percent)
            yield Layer(scope, Source(self.places.path(AUTO_COMPACT, scope)), values)
        for name, choice in ((CPT, self.cpt), (COMPACT_MODEL, self.compact_model)):
            if choice:
                values = {"model": choice.key, "effort": choice.thinking_level}
                yield Layer("global", Source(self.places.path(name)), values)
        # A "provider/id" key in either scope beats a bare id in either scope.
        key = model if model in self.model_keys else model.partition("/")[2]
        for scope, file in self.auto_compact.items():
            if key in file.models and self.limits_are_on:
                source = Source(self.places.path(AUTO_COMPACT, scope), key)
                yield Layer(scope, source, _threshold_at(file.models[key]))

    def add_implied(self, values: Values, sources: dict[str, Source]) -> None:
        """Add to the merged values what the files only imply, which ranks under what is written."""
        implications = []
        if self.limits_are_on:
            path = self.places.path(AUTO_COMPACT, next(iter(self.auto_compact)))
            implications.append((path, _threshold_at(AUTO_COMPACT_PERCENT)))
        if source := sources.get("model"):
            implications.append((source.path, _FAILURE_HANDLING.get(source.path.name, {})))
        for path, implied in implications:
            for name in implied.keys() - values.keys():
                values[name], sources[name] = implied[name], Source(path, implied=True)
        # compact-model.json chose its level for its own model. If another file replaces either
        # of the two, the level is clamped like any other.
        own = Source(self.places.path(COMPACT_MODEL))
        values["exact_effort"] = sources.get("model") == sources.get("effort") == own


def _threshold_at(percent: float) -> Values:
    """In auto-compact.json, 100% stands for Pi's own threshold."""
    return {"threshold": None if percent == 100 else Threshold(percent, "percent")}


def command_that_changes(places: Places, source: Source, name: str) -> str | None:
    """None if the value can be changed only by editing its file."""
    return _COMMANDS[source.path.name].get(name) if source.path.parent == places.agent_dir else None


def rejected_by_pi_compaction(document: dict[str, Any]) -> list[str]:
    """The fields of a valid compaction.json that only Pith understands."""
    policies = {"defaults": document.get("defaults", {})}
    policies |= {f'models["{key}"]': value for key, value in document.get("models", {}).items()}
    found = []
    for place, fields in policies.items():
        keys = [key for key, value in fields.items() if not _is_accepted(key, value)]
        keys += [f"auto.{key}" for key in fields.get("auto", {}) if key not in _ACCEPTED_AUTO_KEYS]
        found += [f"{place}.{key}" for key in keys]
    return found


def _is_accepted(key: str, value: Any) -> bool:
    return key in _ACCEPTED_KEYS or value in _ACCEPTED_VALUES.get(key, ())
