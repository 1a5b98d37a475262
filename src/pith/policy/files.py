"""The format of compaction.json, which is generated from the fields that `Policy` declares."""

import json
import os
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeAlias

import msgspec
from msgspec import UNSET, Meta, Struct

from pith.errors import ConfigError
from pith.policy.compat import COMPAT_FORMATS, CompatFiles
from pith.policy.fields import AnyText, InlinePrompt, ModelKey, Omittable, Strict
from pith.policy.places import COMPACTION, PROMPTS, Places, Scope, has_pi_folder
from pith.policy.policy import (
    CURRENT_MODEL,
    FIELDS,
    STYLES,
    Layer,
    Policy,
    SavedPrompt,
    Source,
    Threshold,
    Values,
)
from pith.policy.prompts import load_prompt
from pith.policy.reading import FileFormat, misspellings, parse_object, read_bytes, validate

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
_THRESHOLD_KEYS = [unit_key.key for unit_key in FIELDS["threshold"].unit_keys]


def _key_types(group: str) -> Iterator[tuple[str, Any]]:
    """Each key of the group, with its type. "auto" stands where its first field is declared."""
    for field in FIELDS.values():
        if field.group == group and field.unit_keys:
            for unit_key in field.unit_keys:
                yield unit_key.key, Annotated[unit_key.accepts, Meta(title=unit_key.title)]
        elif field.group == group:
            yield field.key_in_group, Annotated[field.accepts, Meta(title=field.title)]
        elif not group:
            yield field.group, _GROUPS[field.group]


def _generate_struct(name: str, group: str, **namespace: Any) -> type[Struct]:
    """A struct whose attributes are named as the keys in the file, and may all be left out."""
    keys = [(key, kind, UNSET) for key, kind in dict(_key_types(group)).items()]
    return msgspec.defstruct(name, keys, bases=(Strict,), module=__name__, namespace=namespace)


def _refuse_two_thresholds(auto: Struct) -> None:
    if all(getattr(auto, key) is not UNSET for key in _THRESHOLD_KEYS):
        raise ValueError(f"sets both {' and '.join(_THRESHOLD_KEYS)}; remove one")


AutoFields = _generate_struct(
    "AutoFields",
    "auto",
    __doc__="When compaction happens without being asked for.",
    __post_init__=_refuse_two_thresholds,
)
_GROUPS = {"auto": AutoFields}

if TYPE_CHECKING:  # A type checker cannot use a generated class in an annotation.
    PolicyFields: TypeAlias = Struct
else:
    PolicyFields = _generate_struct(
        "PolicyFields", "", __doc__="A policy. A field that is left out is inherited."
    )


class CompactionFile(Strict):
    """Pith's compaction.json: defaults, and policies by conversation model."""

    schema: Omittable[AnyText] = msgspec.field(name="$schema", default=UNSET)
    defaults: Omittable[PolicyFields] = UNSET
    models: Annotated[dict[ModelKey, PolicyFields], Meta(title="By conversation model")] = (
        msgspec.field(default_factory=dict)
    )


def values_of(policy: PolicyFields | Mapping[str, Any]) -> Values:
    """The fields that a valid policy sets. It may be given as a struct or as plain JSON."""
    groups = {"": _written_keys(policy)}
    groups |= {group: _written_keys(groups[""].get(group, {})) for group in _GROUPS}
    values: Values = {}
    for field in FIELDS.values():
        written = groups[field.group]
        if field.key_in_group in written:
            values[field.name] = written[field.key_in_group]
        for unit_key in field.unit_keys:
            if unit_key.key in written:
                values[field.name] = Threshold(written[unit_key.key], unit_key.unit)
    return values


def _written_keys(group: Struct | Mapping[str, Any]) -> Mapping[str, Any]:
    if not isinstance(group, Struct):
        return group
    return {k: value for k, value in msgspec.structs.asdict(group).items() if value is not UNSET}


def json_schema() -> dict[str, Any]:
    """The JSON Schema of compaction.json, which is published as compaction.schema.json."""
    schema = msgspec.json.schema(CompactionFile)
    schema["$defs"]["AutoFields"]["not"] = {"required": list(_THRESHOLD_KEYS)}
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema}


# Finding and reading all config files.

FORMATS = (
    FileFormat(COMPACTION, CompactionFile, in_projects=True, cancels_if_invalid=True),
    *COMPAT_FORMATS,
)


class Files(Struct):
    """The valid config files that exist, and what is wrong with the others."""

    places: Places
    compat: CompatFiles
    compaction: dict[Scope, CompactionFile] = msgspec.field(default_factory=dict)
    warnings: list[str] = msgspec.field(default_factory=list)
    errors: list[str] = msgspec.field(default_factory=list)  # Any of these cancels compaction.

    @property
    def has_config(self) -> bool:
        return bool(self.compaction) or self.compat.has_config

    @property
    def model_keys(self) -> list[str]:
        """The conversation models that have settings of their own."""
        keys = [key for file in self.compaction.values() for key in file.models]
        return sorted({*keys, *self.compat.model_keys})


def read_files(places: Places) -> Files:
    files = Files(places, CompatFiles(places))
    for file_format, scope in _locations(places):
        path = places.path(file_format.name, scope)
        try:
            if (content := read_bytes(path)) is None:
                continue
            file, warnings = _parse(path, content, file_format.struct)
        except ConfigError as error:
            if file_format.cancels_if_invalid:
                files.errors.append(str(error))
            else:
                files.warnings.append(f"{error}. The file is ignored.")
            continue
        files.warnings += warnings
        if isinstance(file, CompactionFile):
            files.compaction[scope] = file
        else:
            files.compat.add(scope, file)
    return files


def config_paths(places: Places) -> list[Path]:
    """Every path at which a config file would be read, whether or not there is one."""
    return [places.path(file_format.name, scope) for file_format, scope in _locations(places)]


def has_project_files(project: Path) -> bool:
    names = [*(file_format.name for file_format in FORMATS if file_format.in_projects), PROMPTS]
    return has_pi_folder(project) and any(os.path.lexists(project / ".pi" / n) for n in names)


def _locations(places: Places) -> Iterator[tuple[FileFormat, Scope]]:
    for scope in places.scopes:
        yield from ((file_format, scope) for file_format in FORMATS if file_format.in_projects)
    yield from ((file_format, "global") for file_format in FORMATS if not file_format.in_projects)


@lru_cache(maxsize=16)
def _parse(path: Path, content: bytes, kind: type[Struct]) -> tuple[Struct, list[str]]:
    """Files are read at every turn, and parsed only when their bytes change."""
    document = parse_object(path, content)
    parsed = validate(path, document, kind)
    wildcards = [
        f'{path}: models["{key}"] matches nothing; name each model, as there are no wildcards'
        for key in getattr(parsed, "models", ())
        if "*" in key
    ]
    return parsed, misspellings(path, document, kind) + wildcards


# Merging the config files into one policy.
#
# There are four tiers, and each overrides those before it field by field: global defaults, project
# defaults, global per-model, project per-model. Inside a tier, compaction.json ranks lowest.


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
    if files.errors:
        return list(files.errors)
    errors = []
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
    layers = [*_layers(files, model or ""), *files.compat.layers(model or "")]
    for layer in sorted(layers, key=_tier):  # The sort keeps the order inside a tier.
        values |= layer.values
        sources |= dict.fromkeys(layer.values, layer.source)
    return files.compat.add_implied(Policy(**values, sources=sources))


def _layers(files: Files, model: str) -> Iterator[Layer]:
    for scope, file in files.compaction.items():
        path = files.places.path(COMPACTION, scope)
        if file.defaults is not UNSET:
            yield Layer(scope, Source(path), values_of(file.defaults))
        if model in file.models:
            yield Layer(scope, Source(path, model), values_of(file.models[model]))


def _tier(layer: Layer) -> tuple[bool, bool]:
    return layer.source.model_key is not None, layer.scope == "project"


# A policy in words: each resolved value, and the file that it came from.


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
        case str(text) if FIELDS[name].is_free_text:
            return json.dumps(text, ensure_ascii=False)
        case value if name == "model" and value == CURRENT_MODEL:
            return "current (the conversation's)"
        case value:
            return str(value)


def source_text(policy: Policy, name: str) -> str:
    return str(policy.sources.get(name, "default"))


def describe(policy: Policy, labels: dict[str, str] | None = None) -> list[str]:
    """A line for each field. With `labels`, only the fields in it are listed, by those labels."""
    labels = labels or {name: field.key for name, field in FIELDS.items()}
    return [
        f"{label}: {value_text(policy, name)} · {source_text(policy, name)}"
        for name, label in labels.items()
    ]
