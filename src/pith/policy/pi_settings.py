"""Pi's own settings.json, read as Pi reads it."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pith.errors import ConfigError
from pith.policy.places import PI_SETTINGS, Places, Scope
from pith.policy.reading import parse_object, read_bytes


def read_settings(path: Path) -> dict[str, Any]:
    """Unlike in models.json, Pi allows no comment or trailing comma here."""
    return parse_object(path, read_bytes(path) or b"{}", strict=True)


def merged(base: Any, override: Any) -> Any:
    """Pi merges two objects key by key. Any other value, even null, replaces the one before."""
    if isinstance(base, dict) and isinstance(override, dict):
        return base | {key: merged(base.get(key), value) for key, value in override.items()}
    return override


def is_on(switch: Any) -> bool:
    """Pi does not check a switch's type, so whatever JavaScript takes for true is on.

    That includes "false" in quotes. Null stands for the default, which is on.
    """
    return switch not in (False, 0, "")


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
        value = read_settings(path).get(key)
    except ConfigError:
        return []  # Pi itself tells the user what is wrong with its settings.
    return value if isinstance(value, list) else []
