"""What the user is told of an extension that competes with Pith for compactions."""

from pathlib import PurePath

from pith.compaction.lifecycle.state import Rival


def extension_name(path: str) -> str:
    """The name of its npm package if it is in one, and else its path."""
    parts = PurePath(path).parts[::-1]
    if "node_modules" not in parts:
        return path
    inside = parts[: parts.index("node_modules")][::-1]
    return "/".join(inside[: 2 if inside[0].startswith("@") else 1])


def rival_text(rival: Rival) -> str:
    if rival.cancels:
        return (
            f"The extension {rival.name} cancelled a compaction. Pith pays for no further summary "
            "until it lets one pass."
        )
    return (
        f"The extension {rival.name} writes the summaries, so Pith pays for none, and keeps no "
        "notes. To get Pith's, remove that extension or turn its compaction off."
    )
