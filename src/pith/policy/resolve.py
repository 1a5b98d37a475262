"""Each format's translation into policy fields, and the order in which they override each other.

Lowest first: what small files imply; global defaults; project defaults; global per-model; project
per-model. Inside a tier: compaction.json, auto-compact.json, pi-cpt.json, compact-model.json.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from msgspec import UNSET, Struct
from msgspec.structs import asdict

from pith.errors import ConfigError
from pith.policy.compat.formats import AutoCompactFile, CompactModelFile, CptFile
from pith.policy.files import Files
from pith.policy.formats import values_of
from pith.policy.places import AUTO_COMPACT, COMPACT_MODEL, COMPACTION, CPT
from pith.policy.policy import Policy, Source, Threshold, Values
from pith.policy.prompts import load_prompt
from pith.policy.styles import STYLES

Layer = tuple[Source, Values]

AUTO_COMPACT_PERCENT = 80
# What a small file implies about failure, if it is the one that supplies the model.
_FAILURE_HANDLING: dict[str, Values] = {
    CPT: {"on_error": "default", "timeout_seconds": 180},
    COMPACT_MODEL: {"on_error": "cancel"},
}


def load_policy(files: Files, model: str | None, /, **overrides: Any) -> Policy:
    """The policy for a conversation model ("provider/id"), ready to compact with."""
    if files.errors:
        raise ConfigError(files.errors[0])
    policy = merge(files, model)
    policy = replace(policy, **overrides) if overrides else policy
    if not STYLES[policy.style].takes_prompt:
        return policy
    if policy.prompt is None:
        where = f"{policy.sources['style']}: " if "style" in policy.sources else ""
        raise ConfigError(
            f'{where}the style "{policy.style}" needs a "prompt", such as "global/review"'
        )
    if isinstance(policy.prompt, str):
        return replace(policy, prompt=load_prompt(files.places, policy.prompt))
    return policy


def merge(files: Files, model: str | None) -> Policy:
    """The values of the valid files, with their sources. Without a model, the defaults."""
    values: Values = {}
    sources: dict[str, Source] = {}
    for source, layer in (*_defaults(files), *_per_model(files, model or "")):
        values |= layer
        sources |= dict.fromkeys(layer, source)
    for source, layer in _implied(files, sources.get("model")):
        for name in layer.keys() - values.keys():
            values[name], sources[name] = layer[name], source._replace(implied=True)
    # A level in compact-model.json is exact for that file's model, not for one that replaces it.
    exact = (
        sources.get("model") == sources.get("effort") == Source(files.places.path(COMPACT_MODEL))
    )
    return Policy(**values, exact_effort=exact, sources=sources)


def auto_compact_enabled(files: Files) -> bool:
    """Whether auto-compact.json supplies thresholds. The project's switch beats the global one."""
    switches = [file.enabled for file in files.auto_compact.values() if file.enabled is not UNSET]
    return switches[-1] if switches else bool(files.auto_compact)


def auto_compact_percent(file: AutoCompactFile) -> float | None:
    if file.compact_at_percent is not UNSET:
        return file.compact_at_percent
    return None if file.percent_remaining is UNSET else 100 - file.percent_remaining


def _defaults(files: Files) -> Iterator[Layer]:
    path = files.places.path
    for scope in files.places.scopes:
        if (compaction := files.compaction.get(scope)) and compaction.defaults is not UNSET:
            yield Source(path(COMPACTION, scope)), values_of(compaction.defaults)
        if auto := files.auto_compact.get(scope):
            values = _written(auto, "cooldown_turns", "continue_after_compact", "continue_prompt")
            if auto_compact_enabled(files) and (percent := auto_compact_percent(auto)):
                values |= _from_limit(percent)
            yield Source(path(AUTO_COMPACT, scope)), values
        if scope == "global":
            if files.cpt:
                yield Source(path(CPT)), _from_model_choice(files.cpt)
            if files.compact_model:
                yield Source(path(COMPACT_MODEL)), _from_model_choice(files.compact_model)


def _per_model(files: Files, model: str) -> Iterator[Layer]:
    path = files.places.path
    limits = files.auto_compact if auto_compact_enabled(files) else {}
    has_full_key = any(model in file.models for file in limits.values())
    key = model if has_full_key else model.partition("/")[2]
    for scope in files.places.scopes:
        if (compaction := files.compaction.get(scope)) and model in compaction.models:
            source = Source(path(COMPACTION, scope), model)
            yield source, values_of(compaction.models[model])
        if (auto := limits.get(scope)) and key in auto.models:
            yield Source(path(AUTO_COMPACT, scope), key), _from_limit(auto.models[key])


def _implied(files: Files, model_source: Source | None) -> Iterator[Layer]:
    if auto_compact_enabled(files):
        path = files.places.path(AUTO_COMPACT, next(iter(files.auto_compact)))
        yield Source(path), _from_limit(AUTO_COMPACT_PERCENT)
    if model_source:
        yield model_source, _FAILURE_HANDLING.get(model_source.path.name, {})


def _from_limit(percent: float) -> Values:
    return {"threshold": None if percent == 100 else Threshold(percent, "percent")}


def _from_model_choice(file: CptFile | CompactModelFile) -> Values:
    return {"model": f"{file.provider}/{file.model}", "effort": file.thinking_level}


def _written(fields: Struct, *only: str) -> Values:
    return {
        name: value
        for name, value in asdict(fields).items()
        if value is not UNSET and (name in only or not only)
    }
