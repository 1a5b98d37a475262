"""Going back to pi-compaction, which reads compaction.json too but knows fewer fields."""

from typing import Any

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
