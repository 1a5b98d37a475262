"""Finding sessions where Pi keeps them: by path, by id, or by the folder that they ran in."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from pith.cli.settings import Settings
from pith.errors import SessionError
from pith.session.file import read_records


def find_session(name: str | None, settings: Settings) -> Path:
    """`name` is a path, an id or the start of one. Without it, the current folder's latest."""
    if name is None:
        if latest := next(_sessions_of(Path.cwd(), settings), None):
            return latest
        raise SessionError(f"Pi has no session for {Path.cwd()}; give a session's path or id")
    if os.path.lexists(name) or name.endswith(".jsonl") or re.search(r"[/\\]", name):
        return Path(name)
    root = _chosen_folder(settings) or _default_root(settings)
    ids = {path: _header(path).get("id", "") for path in _newest_first(root.rglob("*.jsonl"))}
    exact = [path for path, own in ids.items() if name and own == name]
    matches = exact[:1] or [path for path, own in ids.items() if name and own.startswith(name)]
    if not matches:
        raise SessionError(f'"{name}" is neither a file nor the id of a session in {root}')
    if len(matches) > 1:
        examples = ", ".join(ids[path] for path in matches[:2])
        raise SessionError(f'{len(matches)} session ids start with "{name}", such as {examples}')
    return matches[0]


def sessions_in(folder: Path, settings: Settings) -> list[Path]:
    """The sessions that Pi ran in this folder, or else the session files under it."""
    found = list(_sessions_of(folder, settings)) or list(
        filter(_header, _newest_first(folder.rglob("*.jsonl")))
    )
    if not found:
        raise SessionError(f"{folder} holds no Pi session, and Pi has none that ran there")
    return found


def _sessions_of(project: Path, settings: Settings) -> Iterator[Path]:
    """Newest first. A folder that the user chose holds the sessions of every project."""
    cwd = str(project.resolve())
    chosen = _chosen_folder(settings)
    name = re.sub(r"[/\\:]", "-", re.sub(r"^[/\\]", "", cwd))
    folder = chosen or _default_root(settings) / f"--{name}--"
    for path in _newest_first(folder.glob("*.jsonl")):
        if (header := _header(path)) and (not chosen or header.get("cwd") == cwd):
            yield path


def _chosen_folder(settings: Settings) -> Path | None:
    folder = os.environ.get("PI_CODING_AGENT_SESSION_DIR") or settings.session_dir
    return Path(folder).expanduser() if folder else None


def _default_root(settings: Settings) -> Path:
    return settings.places.agent_dir / "sessions"


def _newest_first(paths: Iterable[Path]) -> list[Path]:
    return sorted(filter(Path.is_file, paths), key=lambda p: (-p.stat().st_mtime, p))


def _header(path: Path) -> dict[str, Any]:
    """Empty for a file that is not a session."""
    try:
        return next(read_records(path))
    except SessionError:
        return {}
