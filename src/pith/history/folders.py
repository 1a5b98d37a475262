"""The session files in a folder, known by their headers."""

import os
import re
import zlib
from collections.abc import Callable, Iterable
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from pith.errors import SessionError
from pith.session.entries import Entry
from pith.session.file import read_entries, read_records
from pith.session.tree import Tree

_ENTRIES_PER_PAUSE = 2000


class SessionFile(NamedTuple):
    path: Path
    id: str = ""
    cwd: str = ""
    parent_path: str = ""  # This is the header's `parentSession`, which anyone may have written.
    seconds: float = 0  # This is when the session began.
    size: int = 0
    modified: float = 0

    @property
    def key(self) -> str:
        """A short name. The start of an id would not do, since it is the time and often shared."""
        return f"{zlib.crc32(ascii((self.id, self.path.name)).encode()):08x}"

    def read(self, pause: Callable[[], None] = lambda: None) -> Tree:
        """`pause` is called now and then, so that a long reading can be ended from there."""
        tree = Tree(self.cwd, is_measured=False)
        entries = read_entries(self.path)
        while batch := list(islice(entries, _ENTRIES_PER_PAUSE)):
            tree.extend(batch)
            pause()
        return tree


class Listing(NamedTuple):
    files: list[SessionFile]  # The newest is first.
    problems: list[str]


def session_file(path: Path) -> SessionFile:
    header = next(read_records(path))
    own_id, cwd, parent, began = (
        value if isinstance(value := header.get(key), str) else ""
        for key in ("id", "cwd", "parentSession", "timestamp")
    )
    stat, seconds = path.stat(), Entry(timestamp=began).seconds
    return SessionFile(path, own_id, cwd, parent, seconds, stat.st_size, stat.st_mtime)


def list_sessions(folder: Path, *, is_deep: bool = False, follows_links: bool = False) -> Listing:
    """With `is_deep`, the folders below count too.

    A link that leads outside is opened only with `follows_links`, which is for a folder that the
    user has named.
    """
    inside, files, problems = real_path(folder), [], []
    for path in sorted(folder.glob("**/*.jsonl" if is_deep else "*.jsonl")):
        try:
            is_unasked_link = path.is_symlink() and not follows_links
            if is_unasked_link and not real_path(path).is_relative_to(inside):
                raise SessionError(f"{path} is a link to a file outside its folder")
            if not path.is_file():
                raise SessionError(f"{path} is not a file")
            files.append(session_file(path))
        except (SessionError, OSError) as error:
            problems.append(skipped(path, error))
    return Listing(sorted(files, key=lambda file: -file.modified), problems)


def project_sessions(listing: Listing, cwds: Iterable[str]) -> Listing:
    """Even Pi's own folders mix projects, since `/w/acme-api` and `/w/acme/api` share one."""
    wanted = set(map(_real_cwd, filter(None, cwds)))
    ours = {cwd for cwd in {file.cwd for file in listing.files} if _real_cwd(cwd) in wanted}
    return Listing([file for file in listing.files if file.cwd in ours], listing.problems)


def _real_cwd(cwd: str) -> str:
    with suppress(ValueError):  # A header may hold a text that is no path at all.
        if Path(cwd).is_absolute():
            return os.path.realpath(cwd)
    return cwd


def default_folder(root: Path, cwd: str) -> Path:
    """Where Pi keeps a project's sessions, unless the user has chosen a folder."""
    name = re.sub(r"[/\\:]", "-", re.sub(r"^[/\\]", "", cwd))
    return root / f"--{name}--"


def real_path(path: Path) -> Path:
    """Unlike `Path.resolve`, this does not fail on a loop of links."""
    return Path(os.path.realpath(path))


def skipped(path: Path, error: Exception) -> str:
    reason = str(error) if str(path) in str(error) else f"{path}: {error}"
    return " ".join(f"Skipped a file: {reason}.".splitlines())
