"""From the config files to one policy, and to the words that say where each value came from.

There are four tiers, and each overrides those before it field by field: global defaults, project
defaults, global per-model, project per-model. Inside a tier, compaction.json ranks lowest.
"""

import json
import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, NamedTuple, TypeAlias

import msgspec
from msgspec import UNSET, Meta, Struct

from pith.errors import ConfigError
from pith.policy import compat
from pith.policy.compat import AUTO_COMPACT, COMPACT_MODEL, CPT, CompatFiles
from pith.policy.places import COMPACTION, PROMPTS, Places, Scope, has_pi_folder
from pith.policy.policy import (
    CURRENT_MODEL,
    FIELDS,
    STYLES,
    AnyText,
    InlinePrompt,
    Layer,
    ModelKey,
    Omittable,
    Percent,
    Policy,
    SavedPrompt,
    Source,
    Strict,
    Threshold,
    Tokens,
    Values,
)
from pith.policy.prompts import load_prompt
from pith.policy.reading import misspellings, parse_object, read_bytes, validate

Target = str | None  # A conversation model's key, or None for the defaults.
Policies = dict[Target, Values]  # What a compaction.json sets. The defaults always have an entry.

RECOMMENDED = {
    "style": "pith",
    "auto": {"background": "auto", "saveCost": True},
    "onError": "extractive",
    "recall": True,
}
WHAT_RECOMMENDED_DOES = (
    "It asks the model that you are talking to for notes on older history, in the background, "
    "and sends nothing anywhere else.",
    "That usually lowers the bill of a long session, but can pay for a summary that is never used "
    "(about $0.25 at $5/$25 a million tokens).",
)
# The threshold is one field of a policy, but the "auto" object has a key for each unit.
THRESHOLD_KEYS: dict[Literal["percent", "tokens"], str] = {
    "percent": "thresholdPercent",
    "tokens": "thresholdTokens",
}


def _declared_struct(name: str, group: str, more: dict[str, Any], **namespace: Any) -> type[Struct]:
    """An object of compaction.json, with the keys that `Policy` declares for it and some more."""
    kinds = {
        field.key.removeprefix(f"{group}."): Annotated[field.accepts, Meta(title=field.help)]
        for field in FIELDS.values()
        if field.accepts and field.key.rpartition(".")[0] == group
    }
    keys = [(key, kind, UNSET) for key, kind in (kinds | more).items()]
    return msgspec.defstruct(name, keys, bases=(Strict,), module=__name__, namespace=namespace)


def _refuse_two_thresholds(auto: Struct) -> None:
    if all(getattr(auto, key) is not UNSET for key in THRESHOLD_KEYS.values()):
        raise ValueError(f"sets both {' and '.join(THRESHOLD_KEYS.values())}; remove one")


AutoFields = _declared_struct(
    "AutoFields",
    "auto",
    {THRESHOLD_KEYS["percent"]: Percent, THRESHOLD_KEYS["tokens"]: Tokens},
    __doc__="When compaction happens without being asked for.",
    __post_init__=_refuse_two_thresholds,
)

if TYPE_CHECKING:  # A type checker cannot use a generated class in an annotation.
    PolicyFields: TypeAlias = Struct
else:
    PolicyFields = _declared_struct(
        "PolicyFields", "", {"auto": AutoFields}, __doc__="A field that is left out is inherited."
    )


class CompactionFile(Strict):
    """Pith's compaction.json: defaults, and policies by conversation model."""

    schema: Omittable[AnyText] = msgspec.field(name="$schema", default=UNSET)
    defaults: Omittable[PolicyFields] = UNSET
    models: Annotated[dict[ModelKey, PolicyFields], Meta(title="By conversation model")] = (
        msgspec.field(default_factory=dict)
    )


class FileFormat(NamedTuple):
    struct: type[Struct]
    in_projects: bool  # A trusted project can have one too, besides the global one.
    cancels_if_invalid: bool  # Otherwise an invalid file is ignored, with a warning.


FORMATS = {
    COMPACTION: FileFormat(CompactionFile, in_projects=True, cancels_if_invalid=True),
    AUTO_COMPACT: FileFormat(compat.AutoCompactFile, in_projects=True, cancels_if_invalid=False),
    CPT: FileFormat(compat.CptFile, in_projects=False, cancels_if_invalid=False),
    COMPACT_MODEL: FileFormat(compat.CompactModelFile, in_projects=False, cancels_if_invalid=True),
}


def values_of(policy: Mapping[str, Any]) -> Values:
    """The fields that a valid policy in compaction.json sets."""
    auto = policy.get("auto", {})
    written = {**policy, **{f"auto.{key}": value for key, value in auto.items()}}
    values = {name: written[field.key] for name, field in FIELDS.items() if field.key in written}
    for unit, key in THRESHOLD_KEYS.items():
        if key in auto:
            values["threshold"] = Threshold(auto[key], unit)
    if isinstance(values.get("prompt"), dict):
        values["prompt"] = InlinePrompt(**values["prompt"])
    return values


def json_schema() -> dict[str, Any]:
    """The JSON Schema of compaction.json, which is published as compaction.schema.json."""
    schema = msgspec.json.schema(CompactionFile)
    schema["$defs"]["AutoFields"]["not"] = {"required": list(THRESHOLD_KEYS.values())}
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema}


class Files(Struct):
    """The valid config files that exist, and what is wrong with the others."""

    places: Places
    compaction: dict[Scope, Policies]
    compat: CompatFiles
    has_config: bool
    warnings: list[str]
    errors: list[str]  # Any of these cancels compaction.

    @property
    def model_keys(self) -> list[str]:
        """The conversation models that have settings of their own."""
        keys = [key for policies in self.compaction.values() for key in policies if key]
        return sorted({*keys, *self.compat.model_keys})


def read_files(places: Places) -> Files:
    found: dict[str, dict[Scope, Any]] = {name: {} for name in FORMATS}
    warnings, errors = [], []
    for name, scope in _locations(places):
        path = places.path(name, scope)
        try:
            if (content := read_bytes(path)) is not None:
                found[name][scope], remarks = parse_file(path, content)
                warnings += remarks
        except ConfigError as error:
            if FORMATS[name].cancels_if_invalid:
                errors.append(str(error))
            else:
                warnings.append(f"{error}. The file is ignored.")
    cpt, compact_model = found[CPT].get("global"), found[COMPACT_MODEL].get("global")
    older = CompatFiles(places, found[AUTO_COMPACT], cpt, compact_model)
    return Files(places, found[COMPACTION], older, any(found.values()), warnings, errors)


@lru_cache(maxsize=16)
def parse_file(path: Path, content: bytes) -> tuple[Policies | Struct, list[str]]:
    """What a file sets, and warnings. It is read at every turn, and parsed only if it changed."""
    document, kind = parse_object(path, content), FORMATS[path.name].struct
    parsed = validate(path, document, kind)
    warnings = misspellings(path, document, kind) + [
        f'{path}: models["{key}"] matches nothing; name each model, as there are no wildcards'
        for key in getattr(parsed, "models", ())
        if "*" in key
    ]
    if kind is not CompactionFile:
        return parsed, warnings
    written = {None: document.get("defaults", {}), **document.get("models", {})}
    return {target: values_of(policy) for target, policy in written.items()}, warnings


def config_paths(places: Places) -> list[Path]:
    """Every path at which a config file would be read, whether or not there is one."""
    return [places.path(name, scope) for name, scope in _locations(places)]


def has_project_files(project: Path) -> bool:
    names = [*(name for name in FORMATS if FORMATS[name].in_projects), PROMPTS]
    return has_pi_folder(project) and any(os.path.lexists(project / ".pi" / n) for n in names)


def _locations(places: Places) -> Iterator[tuple[str, Scope]]:
    for scope in places.scopes:
        yield from ((name, scope) for name in FORMATS if FORMATS[name].in_projects)
    yield from ((name, "global") for name in FORMATS if not FORMATS[name].in_projects)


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


def policy_errors(files: Files) -> list[str]:
    """Each different error that would cancel compaction, for the defaults or for any model."""
    errors = list(files.errors)
    for model in [None, *files.model_keys]:
        try:
            load_policy(files, model)
        except ConfigError as error:
            errors.append(str(error))
    return list(dict.fromkeys(errors))


def merge(files: Files, model: str | None) -> Policy:
    """The values of the valid files, with their sources. Without a model, only defaults count."""
    values: Values = {}
    sources: dict[str, Source] = {}
    layers = [
        Layer(scope, Source(files.places.path(COMPACTION, scope), target), policies[target])
        for scope, policies in files.compaction.items()
        for target in {None, model} & policies.keys()
    ]
    layers += files.compat.layers(model or "")
    # This sorts them into the tiers, and keeps the order inside each.
    layers.sort(key=lambda layer: (layer.source.model_key is not None, layer.scope == "project"))
    for layer in layers:
        values |= layer.values
        sources |= dict.fromkeys(layer.values, layer.source)
    files.compat.add_implied(values, sources)
    return Policy(**values, sources=sources)


def value_text(policy: Policy, name: str) -> str:
    match getattr(policy, name):
        case None | "":
            return FIELDS[name].unset_text
        case bool(switch):
            return json.dumps(switch)
        case SavedPrompt(id=prompt_id, title=title):
            return f"{prompt_id} ({title})"
        case InlinePrompt():
            return "inline"
        case float(number):
            return f"{number:g}"
        case str(text) if FIELDS[name].accepts is AnyText:
            return json.dumps(text, ensure_ascii=False)
        case value if name == "model" and value == CURRENT_MODEL:
            return "current (the conversation's)"
        case value:
            return str(value)


def source_text(policy: Policy, name: str) -> str:
    return str(policy.sources.get(name, "default"))


def describe(policy: Policy, names: Iterable[str] = FIELDS) -> list[str]:
    return [f"{FIELDS[n].key}: {value_text(policy, n)} · {source_text(policy, n)}" for n in names]


def describe_as_json(policy: Policy) -> dict[str, Any]:
    return {
        field.key: {"value": _json(getattr(policy, name)), "source": source_text(policy, name)}
        for name, field in FIELDS.items()
    }


def _json(setting: object) -> object:
    if isinstance(setting, Threshold):
        return {setting.unit: setting.value}
    return setting.id if isinstance(setting, SavedPrompt) else setting
