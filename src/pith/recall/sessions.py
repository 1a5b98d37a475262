"""The session files on the disk: where they are, and which of them belong together."""

import os
import re
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import islice, takewhile
from pathlib import Path
from typing import NamedTuple

from pith.errors import SessionError
from pith.policy.places import Places
from pith.session.branch import Tree
from pith.session.entries import Entry
from pith.session.file import read_entries, read_records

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


def sessions_of_folder(listing: Listing, cwd: str) -> Listing:
    """Even Pi's own folders mix projects, since `/w/acme-api` and `/w/acme/api` share one."""
    return _having(listing, lambda other: _real_cwd(other) == _real_cwd(cwd))


def project_sessions(
    home: Path, root: Path, cwds: Iterable[str], listing: Callable[[Path], Listing]
) -> Listing:
    """Those in the folder `home` or under `root` that ran anywhere in the same repository."""
    trees = {tree for cwd in set(filter(None, cwds)) for tree in _worktrees(_top(cwd))}
    starts = tuple(default_folder(root, str(tree)).name[:-1] for tree in trees)
    others = (f for f in root.glob("--*--") if f.name.startswith(starts) and not f.is_symlink())
    listings = [listing(folder) for folder in {real_path(f): f for f in [*others, home]}.values()]
    files = sorted((f for each in listings for f in each.files), key=lambda file: -file.modified)
    return _having(Listing(files, listing(home).problems), lambda cwd: _top(cwd) in trees)


def _having(listing: Listing, is_wanted: Callable[[str], bool]) -> Listing:
    wanted = set(filter(is_wanted, {file.cwd for file in listing.files if file.cwd}))
    return Listing([file for file in listing.files if file.cwd in wanted], listing.problems)


def _top(cwd: str) -> Path:
    """The worktree that holds a folder, or else that folder. A home is no project of all in it."""
    folder, home = _real_cwd(cwd), real_path(Path.home())
    above = takewhile(lambda each: each != home and each.is_absolute(), [folder, *folder.parents])
    return next((each for each in above if os.path.lexists(each / ".git")), folder)


def _worktrees(top: Path) -> set[Path]:
    """Git links a worktree and its repository both ways, by files that each hold a path."""
    git, trees = top / ".git", {top}
    with suppress(OSError, ValueError):
        if git.is_file() and (own := _linked(git)).parent.name == "worktrees":
            git = own.parents[1]
        trees |= {git.parent} if git.name == ".git" else set()
        trees |= {_linked(link).parent for link in git.glob("worktrees/*/gitdir")}
    return trees


def _linked(file: Path) -> Path:
    return real_path(file.parent / os.fsdecode(file.read_bytes()).removeprefix("gitdir:").strip())


def _real_cwd(cwd: str) -> Path:
    with suppress(ValueError):  # A header may hold a text that is no path at all.
        if Path(cwd).is_absolute():
            return real_path(Path(cwd))
    return Path(cwd)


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


def linked_sessions(root: Path) -> Iterator[SessionFile]:
    """Pith itself has listed these, so they may be read wherever they are."""
    with suppress(OSError):
        for line in set(Places(root.parent).linked_sessions.read_bytes().splitlines()):
            with suppress(SessionError, OSError, ValueError):
                yield session_file(Path(os.fsdecode(line)))


def relatives(
    lineage: list[SessionFile], root: Path, listing: Callable[[Path], Listing] = list_sessions
) -> list[SessionFile]:
    """The other sessions that forks and hand-overs link to these, even through a deleted one."""
    files = [*listing(lineage[0].path.parent).files, *linked_sessions(root)]
    links: dict[str, set[str]] = {}
    for file in [*lineage, *files]:
        if parent := Path(file.parent_path).name:
            links.setdefault(parent, set()).add(file.path.name)
            links.setdefault(file.path.name, set()).add(parent)
    names = newest = {file.path.name for file in lineage}
    while newest := {linked for name in newest for linked in links.get(name, ())} - names:
        names = names | newest
    return [f for f in dict.fromkeys(files) if f.path.name in names and f.path != lineage[0].path]
