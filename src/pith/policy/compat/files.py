"""The older extensions' config files, and their translation into policy fields."""

from collections.abc import Iterator
from dataclasses import replace

from msgspec import UNSET, Struct, field

from pith.policy.compat.formats import (
    AUTO_COMPACT,
    COMPACT_MODEL,
    CPT,
    AutoCompactFile,
    CompactModelFile,
    CptFile,
)
from pith.policy.places import Places, Scope
from pith.policy.policy import Layer, Policy, Source, Threshold, Values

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
