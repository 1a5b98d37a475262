"""The four extensions that Pith replaces: finding one that is still installed."""

import re
import shlex
from collections.abc import Iterator

from pith.policy.pi_settings import listed_extensions, packages
from pith.policy.places import PI_SETTINGS, Places

# This matches the name at the end of a package source or a path, before any version or suffix.
_NAME = re.compile(
    r"(?:^|[/\\:])((?:pi-)?(?:auto-compact|compact-model)|pi-compaction|pi-cpt)"
    r"(?:\.git|\.[jt]s|[/\\](?:src[/\\])?index\.[jt]s)?(?:[@#][^\\]*)?[/\\]?$"
)


def still_installed(places: Places) -> list[str]:
    """A warning for each one that is installed, which says how to remove it."""
    return [
        f"{match[1]} is still installed, and Pith replaces it. {fix}"
        for source, fix in _extensions(places)
        if (match := _NAME.search(source))
    ]


def is_installed(places: Places, name: str) -> bool:
    matches = (_NAME.search(source) for source, _ in _extensions(places))
    return any(match and match[1] == name for match in matches)


def _extensions(places: Places) -> Iterator[tuple[str, str]]:
    """The source of every extension that Pi loads, and how to remove it."""
    for scope in places.scopes:
        command = "pi remove -l" if scope == "project" else "pi remove"
        for source in packages(places, scope):
            yield source, f"Run: {command} {shlex.quote(source)}"
        settings = places.path(PI_SETTINGS, scope)
        for source in listed_extensions(places, scope):
            yield source, f'Remove "{source}" from "extensions" in {settings}'
        for file in places.path("extensions", scope).glob("*"):
            yield str(file), f"Delete {file}"
