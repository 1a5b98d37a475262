"""The four extensions that Pith replaces: finding one that is still installed."""

import re
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pith.errors import ConfigError
from pith.policy.places import Places, Scope
from pith.policy.reading import parse_object, read_bytes

# The last part of a package source or of a file's path, with any version or suffix.
_NAME = re.compile(
    r"(?:^|[/\\:])((?:pi-)?(?:auto-compact|compact-model)|pi-compaction|pi-cpt)"
    r"(?:\.git|\.[jt]s|[/\\](?:src[/\\])?index\.[jt]s)?(?:[@#][^\\]*)?[/\\]?$"
)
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


def still_installed(places: Places) -> list[str]:
    """A warning for each, with the way to remove it."""
    return [
        f"{match[1]} is still installed, and Pith replaces it. {fix}"
        for source, fix in _extensions(places)
        if (match := _NAME.search(source))
    ]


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


def packages(places: Places, scope: Scope) -> Iterator[str]:
    """The sources of Pi's installed packages, as `pi remove` takes them."""
    path = places.path("settings.json", scope)
    for package in _setting(path, "packages"):
        source = str(package.get("source") if isinstance(package, dict) else package)
        yield str((path.parent / source).resolve()) if source.startswith(".") else source


def _extensions(places: Places) -> Iterator[tuple[str, str]]:
    for scope in places.scopes:
        path = places.path("settings.json", scope)
        for source in packages(places, scope):
            yield source, f"Run: pi remove {'-l ' * (scope == 'project')}{shlex.quote(source)}"
        for source in map(str, _setting(path, "extensions")):
            if not source.startswith(("!", "-")):
                yield source, f'Remove "{source}" from "extensions" in {path}'
        for file in places.path("extensions", scope).glob("*"):
            yield str(file), f"Delete {file}"


def _setting(path: Path, key: str) -> list[Any]:
    try:
        value = parse_object(path, read_bytes(path) or b"{}").get(key)
    except ConfigError:
        return []  # Pi reports its own settings file.
    return value if isinstance(value, list) else []
