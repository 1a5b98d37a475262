"""Converting compaction.json to flat policies, and writing changes to them back into the JSON."""

from collections.abc import Iterator
from typing import Any

from pith.policy.fields import Field
from pith.policy.formats import values_of
from pith.policy.policy import FIELDS, Values

Document = dict[str, Any]
Target = str | None  # A conversation model's key, or None for the defaults.
Policies = dict[Target, Values]  # There is always an entry for the defaults.


def policies_of(document: Document) -> Policies:
    """The defaults and each model's policy. The document must be valid."""
    written = {None: document.get("defaults", {}), **document.get("models", {})}
    return {target: values_of(policy) for target, policy in written.items()}


def document_of(policies: Policies) -> Document:
    document: Document = {}
    apply_changes(document, {None: {}}, policies)
    return document


def changed_names(before: Values, after: Values) -> Iterator[str]:
    return (name for name in FIELDS if before.get(name) != after.get(name))


def apply_changes(document: Document, before: Policies, after: Policies) -> None:
    """Make the changes from `before` to `after` in a valid document, and no others."""
    for target in before.keys() - after.keys():
        document.get("models", {}).pop(target, None)
    for target, values in after.items():
        if before.get(target) == values:
            continue
        parent = document if target is None else document.setdefault("models", {})
        policy = parent.setdefault(target or "defaults", {})
        for name in changed_names(before.get(target, {}), values):
            _put(policy, FIELDS[name], values.get(name))


def _put(policy: Document, field: Field, value: Any) -> None:
    """Write the value under the field's key, or remove the key if the value is None."""
    group = policy.setdefault(field.group, {}) if field.group else policy
    if field.unit_keys:
        for unit_key in field.unit_keys:
            group.pop(unit_key.key, None)
            if value is not None and value.unit == unit_key.unit:
                group[unit_key.key] = value.value
    elif value is None:
        group.pop(field.key_in_group, None)
    else:
        group[field.key_in_group] = value
    if field.group and not group:
        del policy[field.group]
