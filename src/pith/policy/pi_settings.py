"""The packages and extensions that Pi's own settings.json lists."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pith.errors import ConfigError
from pith.policy.places import PI_SETTINGS, Places, Scope
from pith.policy.reading import parse_object, read_bytes


def packages(places: Places, scope: Scope) -> Iterator[str]:
    """The sources of Pi's installed packages, as `pi remove` takes them."""
    path = places.path(PI_SETTINGS, scope)
    for package in _list_setting(path, "packages"):
        source = str(package.get("source") if isinstance(package, dict) else package)
        yield str((path.parent / source).resolve()) if source.startswith(".") else source


def listed_extensions(places: Places, scope: Scope) -> list[str]:
    """The entries of "extensions", except those that exclude a path."""
    sources = map(str, _list_setting(places.path(PI_SETTINGS, scope), "extensions"))
    return [source for source in sources if not source.startswith(("!", "-"))]


def _list_setting(path: Path, key: str) -> list[Any]:
    try:
        value = parse_object(path, read_bytes(path) or b"{}").get(key)
    except ConfigError:
        return []  # Pi itself tells the user what is wrong with its settings.
    return value if isinstance(value, list) else []
