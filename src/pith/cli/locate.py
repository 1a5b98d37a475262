"""Finding sessions where Pi keeps them: by path, by id, or by the folder that they ran in."""

import os
import re
from pathlib import Path

from pith.cli.settings import Settings
from pith.errors import SessionError
from pith.recall.sessions import Listing, default_folder, list_sessions, project_sessions


def find_session(name: str | None, settings: Settings) -> Path:
    """`name` is a path, an id or the start of one. Without it, this is the folder's latest."""
    if name is None:
        if files := _sessions_of(Path.cwd(), settings).files:
            return files[0].path
        raise SessionError(f"Pi has no session for {Path.cwd()}; give a session's path or id")
    if os.path.lexists(name) or name.endswith(".jsonl") or re.search(r"[/\\]", name):
        return Path(name)
    root = _chosen_folder(settings) or default_root(settings)
    files = list_sessions(root, is_deep=True, follows_links=True).files if name else []
    exact = [file for file in files if file.id == name]
    matches = exact[:1] or [file for file in files if file.id.startswith(name)]
    if not matches:
        raise SessionError(f'"{name}" is neither a file nor the id of a session in {root}')
    if len(matches) > 1:
        examples = ", ".join(file.id for file in matches[:2])
        raise SessionError(f'{len(matches)} session ids start with "{name}", such as {examples}')
    return matches[0].path


def sessions_in(folder: Path, settings: Settings) -> list[Path]:
    return [file.path for file in listing_of(folder, settings).files]


def listing_of(folder: Path, settings: Settings) -> Listing:
    """The sessions that Pi ran in this folder, or else the session files under it."""
    listing = _sessions_of(folder, settings)
    listing = listing if listing.files else list_sessions(folder, is_deep=True, follows_links=True)
    if not listing.files:
        raise SessionError(f"{folder} holds no Pi session, and Pi has none that ran there")
    return listing


def default_root(settings: Settings) -> Path:
    return settings.places.agent_dir / "sessions"


def _sessions_of(project: Path, settings: Settings) -> Listing:
    cwd = str(project.resolve())
    folder = _chosen_folder(settings) or default_folder(default_root(settings), cwd)
    return project_sessions(list_sessions(folder, follows_links=True), [cwd])


def _chosen_folder(settings: Settings) -> Path | None:
    folder = os.environ.get("PI_CODING_AGENT_SESSION_DIR") or settings.session_dir
    return Path(folder).expanduser() if folder else None
