"""compaction.json as flat policies, and putting the difference of two back into the JSON."""

from collections.abc import Iterator
from typing import Any

from pith.policy.describe import FIELDS
from pith.policy.policy import Threshold

Document = dict[str, Any]
Target = str | None  # A conversation model's key, or None for the defaults.
Values = dict[str, Any]  # By `Policy`'s field names. A field that is not set is left out.
Policies = dict[Target, Values]  # The defaults are always there.

_THRESHOLD_KEYS = {"percent": "thresholdPercent", "tokens": "thresholdTokens"}


def policies_of(document: Document) -> Policies:
    """Of a valid document."""
    written = {None: document.get("defaults", {}), **document.get("models", {})}
    return {target: values_of(policy) for target, policy in written.items()}


def values_of(policy: Document) -> Values:
    auto = policy.get("auto", {})
    flat = policy | {f"auto.{key}": value for key, value in auto.items()}
    if "thresholdPercent" in auto:
        flat["auto.threshold"] = Threshold(auto["thresholdPercent"], "percent")
    if "thresholdTokens" in auto:
        flat["auto.threshold"] = Threshold(auto["thresholdTokens"], "tokens")
    return {name: flat[key] for name, (key, _) in FIELDS.items() if key in flat}


def document_of(policies: Policies) -> Document:
    document: Document = {}
    carry_over(document, {None: {}}, policies)
    return document


def changed_names(before: Values, after: Values) -> Iterator[str]:
    return (name for name in FIELDS if before.get(name) != after.get(name))


def carry_over(document: Document, before: Policies, after: Policies) -> None:
    """Make the changes from `before` to `after` in a valid document, and no others."""
    for target in before.keys() - after.keys():
        document.get("models", {}).pop(target, None)
    for target, values in after.items():
        if before.get(target) == values:
            continue
        home = document if target is None else document.setdefault("models", {})
        policy = home.setdefault(target or "defaults", {})
        for name in changed_names(before.get(target, {}), values):
            _put(policy, name, values.get(name))


def _put(policy: Document, name: str, value: Any) -> None:
    group, _, key = FIELDS[name][0].rpartition(".")
    home = policy.setdefault(group, {}) if group else policy
    if name == "threshold":
        for unit_key in _THRESHOLD_KEYS.values():
            home.pop(unit_key, None)
        if value:
            home[_THRESHOLD_KEYS[value.unit]] = value.value
    elif value is None:
        home.pop(key, None)
    else:
        home[key] = value
    if group and not home:
        del policy[group]
