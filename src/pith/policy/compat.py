"""The config files of pi-auto-compact, pi-cpt and pi-compact-model."""

import re
import shlex
from collections.abc import Iterator
from dataclasses import replace
from typing import Annotated, Any, Literal

from msgspec import UNSET, Meta, Struct, field

from pith.policy.fields import (
    AnyText,
    Lenient,
    NonBlankText,
    Omittable,
    Switch,
    ThinkingLevel,
    Turns,
)
from pith.policy.places import PI_SETTINGS, Places, Scope
from pith.policy.policy import Layer, Policy, Source, Threshold, Values
from pith.policy.reading import FileFormat, listed_extensions, packages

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


# The older extensions' config files, and their translation into policy fields.

AUTO_COMPACT_PERCENT = 80  # The limit when auto-compact.json exists and sets none.
# auto-compact.json has these fields with the same name and meaning as in `Policy`.
_SHARED_FIELDS = ("cooldown_turns", "continue_after_compact", "continue_prompt")
# What a file implies about failure, if it is the one that supplies the model.
_FAILURE_HANDLING: dict[str, Values] = {
    CPT: {"on_error": "default", "timeout_seconds": 180},
    COMPACT_MODEL: {"on_error": "cancel"},
}


class CompatFiles(Struct):
    """Those of the files that exist and are valid."""

    places: Places
    auto_compact: dict[Scope, AutoCompactFile] = field(default_factory=dict)
    cpt: CptFile | None = None
    compact_model: CompactModelFile | None = None

    def add(self, scope: Scope, file: Struct) -> None:
        match file:
            case AutoCompactFile():
                self.auto_compact[scope] = file
            case CptFile():
                self.cpt = file
            case CompactModelFile():
                self.compact_model = file

    @property
    def has_config(self) -> bool:
        return bool(self.auto_compact or self.cpt or self.compact_model)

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
        yield from self._auto_compact_defaults()
        for name, file in ((CPT, self.cpt), (COMPACT_MODEL, self.compact_model)):
            if file:
                values = {"model": f"{file.provider}/{file.model}", "effort": file.thinking_level}
                yield Layer("global", Source(self.places.path(name)), values)
        if self.limits_are_on:
            yield from self._auto_compact_limits_for(model)

    def add_implied(self, policy: Policy) -> Policy:
        """Fill in what the files only imply, which ranks under anything that the user wrote."""
        values: Values = {}
        sources = dict(policy.sources)
        for source, implied in self._implied(policy):
            for name in implied.keys() - sources.keys():
                values[name], sources[name] = implied[name], source._replace(implied=True)
        # compact-model.json chose its level for its own model. If another file replaces either
        # of the two, the level is clamped like any other.
        own = Source(self.places.path(COMPACT_MODEL))
        is_exact = sources.get("model") == own and sources.get("effort") == own
        return replace(policy, **values, exact_effort=is_exact, sources=sources)

    def _auto_compact_defaults(self) -> Iterator[Layer]:
        for scope, file in self.auto_compact.items():
            values = {n: value for n in _SHARED_FIELDS if (value := getattr(file, n)) is not UNSET}
            if self.limits_are_on and (percent := file.percent_used):
                values |= _threshold_at(percent)
            yield Layer(scope, Source(self.places.path(AUTO_COMPACT, scope)), values)

    def _auto_compact_limits_for(self, model: str) -> Iterator[Layer]:
        """A "provider/id" key in either scope beats a bare id in either scope."""
        key = model if model in self.model_keys else model.partition("/")[2]
        for scope, file in self.auto_compact.items():
            if key in file.models:
                source = Source(self.places.path(AUTO_COMPACT, scope), key)
                yield Layer(scope, source, _threshold_at(file.models[key]))

    def _implied(self, policy: Policy) -> Iterator[tuple[Source, Values]]:
        if self.limits_are_on:
            path = self.places.path(AUTO_COMPACT, next(iter(self.auto_compact)))
            yield Source(path), _threshold_at(AUTO_COMPACT_PERCENT)
        if source := policy.sources.get("model"):
            yield source, _FAILURE_HANDLING.get(source.path.name, {})


def _threshold_at(percent: float) -> Values:
    """In auto-compact.json, 100% stands for Pi's own threshold."""
    return {"threshold": None if percent == 100 else Threshold(percent, "percent")}


# The four extensions that Pith replaces: finding one that is still installed.

# This matches the name at the end of a package source or a path, before any version or suffix.
_NAME = re.compile(
    r"(?:^|[/\\:])((?:pi-)?(?:auto-compact|compact-model)|pi-compaction|pi-cpt)"
    r"(?:\.git|\.[jt]s|[/\\](?:src[/\\])?index\.[jt]s)?(?:[@#][^\\]*)?[/\\]?$"
)


def still_installed(places: Places) -> list[str]:
    """A warning for each one that is installed, which says how to remove it."""
    return [
        f"{match[1]} is still installed, and Pith replaces it. {fix}"
        for source, fix in _extensions(places)
        if (match := _NAME.search(source))
    ]


def is_installed(places: Places, name: str) -> bool:
    matches = (_NAME.search(source) for source, _ in _extensions(places))
    return any(match and match[1] == name for match in matches)


def _extensions(places: Places) -> Iterator[tuple[str, str]]:
    """The source of every extension that Pi loads, and how to remove it."""
    for scope in places.scopes:
        command = "pi remove -l" if scope == "project" else "pi remove"
        for source in packages(places, scope):
            yield source, f"Run: {command} {shlex.quote(source)}"
        settings = places.path(PI_SETTINGS, scope)
        for source in listed_extensions(places, scope):
            yield source, f'Remove "{source}" from "extensions" in {settings}'
        for file in places.path("extensions", scope).glob("*"):
            yield str(file), f"Delete {file}"


# Going back to pi-compaction, which reads compaction.json too but knows fewer fields.

# All that pi-compaction accepts in a policy. A tuple lists the only values that it takes there.
_ACCEPTED_KEYS: dict[str, tuple[str, ...] | None] = {
    "style": ("native", "claude-code", "codex", "custom"),
    "prompt": None,
    "model": None,
    "effort": ("off", "minimal", "low", "medium", "high", "xhigh"),
    "auto": None,
    "instructions": None,
    "onError": ("cancel", "default"),
}
_ACCEPTED_AUTO_KEYS = ("enabled", "thresholdPercent", "thresholdTokens")


def rejected_by_pi_compaction(document: dict[str, Any]) -> list[str]:
    """The fields of a valid compaction.json that only Pith understands."""
    policies = {"defaults": document.get("defaults", {})}
    policies |= {f'models["{key}"]': value for key, value in document.get("models", {}).items()}
    found = []
    for place, policy in policies.items():
        keys = [key for key, value in policy.items() if not _is_accepted(key, value)]
        keys += [f"auto.{key}" for key in policy.get("auto", {}) if key not in _ACCEPTED_AUTO_KEYS]
        found += [f"{place}.{key}" for key in keys]
    return found


def _is_accepted(key: str, value: Any) -> bool:
    if key not in _ACCEPTED_KEYS:
        return False
    accepted_values = _ACCEPTED_KEYS[key]
    return accepted_values is None or value in accepted_values
