"""The chain of sessions that one has come from."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from pith.compaction.text import one_line
from pith.errors import SessionError
from pith.history.folders import Listing, SessionFile, list_sessions, real_path
from pith.session.branch import Branch
from pith.session.origin import Origin, origin_of
from pith.session.tree import Tree


class Ancestor(NamedTuple):
    file: SessionFile
    branch: Branch  # It ends at the leaf of the hand-over.


def ancestors(
    file: SessionFile,
    branch: Branch,
    root: Path,
    *,
    read: Callable[[SessionFile], Tree] = SessionFile.read,
    listing: Callable[[Path], Listing] = list_sessions,
) -> Iterator[Ancestor]:
    """The branches that `branch` came from, nearest first, each read when it is asked for.

    A `SessionError` ends the chain where a session is missing. `root` is the `sessions` folder in
    Pi's agent folder, and no file is opened outside it and the folder of `file`.
    """
    home, seen = file.path.parent, {file.id}
    while (origin := origin_of(branch)) and origin.session_id not in seen:
        seen.add(origin.session_id)
        file = _parent(file, origin, _folders(file, home, root), listing)
        tree = read(file)
        if origin.leaf_id not in tree.entries:
            raise SessionError(f"{file.path} no longer has the entry at which it was handed over")
        branch = tree.branch_at(origin.leaf_id)
        yield Ancestor(file, branch)


def _folders(child: SessionFile, home: Path, root: Path) -> list[Path]:
    """The header only suggests a folder, which counts if it is one of Pi's."""
    folders = [home, child.path.parent]
    with suppress(ValueError, OSError):  # A header may hold a text that is no path at all.
        suggested = Path(child.parent_path).parent
        if suggested.is_absolute() and real_path(suggested).parent == real_path(root):
            folders.append(real_path(suggested))
    return folders


def _parent(
    child: SessionFile, origin: Origin, folders: list[Path], listing: Callable[[Path], Listing]
) -> SessionFile:
    name = Path(child.parent_path).name
    for folder in dict.fromkeys(folders):
        if found := [file for file in listing(folder).files if file.id == origin.session_id]:
            # A copy has the same id, so the file that the header names is preferred.
            return max(found, key=lambda file: file.path.name == name)
    was = f" It was {one_line(child.parent_path, 240)}" if child.parent_path else ""
    raise SessionError(
        f"the session {one_line(origin.session_id, 60)} was moved or deleted, or cannot be read. "
        f"It is not in {folders[0]}.{was}".removesuffix(".")
    )
