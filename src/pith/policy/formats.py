"""The format of compaction.json, which is generated from the fields that `Policy` declares."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Annotated, Any, TypeAlias

import msgspec
from msgspec import UNSET, Meta, Struct

from pith.policy.policy import FIELDS, Threshold, Values
from pith.policy.values import AnyText, ModelKey, Omittable, Strict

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
