"""The session files on the disk: which belong together, and what recall may read of each."""

import os
import re
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice, takewhile
from pathlib import Path
from typing import NamedTuple

from pith.checkpoint.notebook import note_texts
from pith.checkpoint.pins import all_pins
from pith.checkpoint.quoting import one_line
from pith.errors import SessionError
from pith.policy.places import Places
from pith.recall.documents import OtherSession, Reached, searched_text
from pith.session.branch import Branch, Tree
from pith.session.entries import (
    FORGET_ENTRY,
    PIN_ENTRY,
    ContextEdit,
    CustomEntry,
    Entry,
    MessageEntry,
    SessionInfo,
    expansions_of,
    is_own_shortening,
)
from pith.session.file import other_lines, read_entries, read_records
from pith.session.messages import UserMessage
from pith.session.stored import inherited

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


# What was forgotten or redacted in one session, and so must not be found in a copy in another.
#
# Ids alone cannot say what is a copy, since every session has a note `n1`. So an entry or a note is
# known by its id with its text, and a pin by the entry that first made it. Where a deleted session
# keeps that text out of reach, an entry is hidden by its id alone, since hiding too much is better
# than a leak.

Ancestors = Callable[[Branch], Iterable[tuple[SessionFile, Branch]]]
"""It gives the branches that one came from, nearest first, each up to its hand-over."""

_MARKS = (f'"{FORGET_ENTRY}"'.encode(), b'"context_edit"')


def may_hide(path: Path) -> bool:
    """A look at the bytes, which spares most files from being decoded twice."""
    return any(mark in line for line in other_lines(path) for mark in _MARKS)


class Hidden:
    def __init__(self) -> None:
        self._forgotten: dict[str, set[int]] = {}
        self._redacted: dict[str, set[int]] = {}
        self._notes: set[tuple[str, str]] = set()
        self._pins: set[tuple[str, str]] = set()
        self.unreached: dict[str, set[str]] = {}  # These ids are by session, which may be "".

    def learn(self, tree: Tree, ancestors: Ancestors) -> None:
        """Every branch counts, since leaving a branch does not say that its secrets may return."""
        for entry in tree.entries.values():
            if isinstance(entry, ContextEdit) and not is_own_shortening(entry):
                if target := tree.entries.get(entry.target_id):
                    _remember(self._redacted, target)
            elif isinstance(entry, CustomEntry) and entry.custom_type == FORGET_ENTRY:
                if target := tree.entries.get(entry.text_field("id")):
                    _remember(self._forgotten, target)
                else:
                    self._learn_id(
                        entry.text_field("id"), tree.branch_at(entry.parent_id), ancestors
                    )

    def learn_unreached(self, session_id: str, tree: Tree) -> None:
        """Nothing says any more which branch was handed over, so the notes of all of them count."""
        wanted = self.unreached[session_id]
        for leaf_id in tree.entries.keys() - {entry.parent_id for entry in tree.entries.values()}:
            notes = note_texts(tree.branch_at(leaf_id))
            self._notes.update(note for note in notes if note[0] in wanted)

    def new_on(self, branch: Branch) -> list[str]:
        """The ids on this branch of what is forgotten, which the branch does not say itself."""
        unreached = set(chain(*self.unreached.values()))
        ids = {*_copies(branch, self._forgotten), *(unreached & branch.positions.keys())}
        if self._forgotten or unreached:
            ids |= inherited(branch).entry_ids & {*self._forgotten, *unreached}
        if self._notes:
            ids.update(note_id for note_id, _ in self._notes.intersection(note_texts(branch)))
        if self._pins:
            ids.update(pin.id for pin in all_pins(branch) if (pin.first_id, pin.text) in self._pins)
        return sorted(ids - branch.forgotten)

    def applied(self, branch: Branch, *, with_redactions: bool = True) -> Branch:
        """The branch as it would be if all of this had been hidden on it."""
        marks = [*_forgotten_pins(branch, self._pins), *map(_forget, self.new_on(branch))]
        marks += [
            ContextEdit(id=f"~remove {each}", target_id=each)
            for each in (_copies(branch, self._redacted) if with_redactions else ())
            if branch.content_holder(each) == each
        ]
        return branch.followed_by(marks) if marks else branch

    def _learn_id(self, name: str, branch: Branch, ancestors: Ancestors) -> None:
        """`name` is an id in the nearest branch that has it, or has the form `SESSION_ID/ID`."""
        session_id, _, wanted = name.rpartition("/")
        earlier = (each for file, each in ancestors(branch) if session_id in ("", file.id))
        with suppress(SessionError):  # A search reports the sessions that are missing.
            for holder in chain([] if session_id else [branch], earlier):
                notes = {note for note in note_texts(holder) if note[0] == wanted}
                pins = [pin for pin in all_pins(holder) if pin.id == wanted]
                self._notes |= notes
                self._pins |= {(pin.first_id, pin.text) for pin in pins}
                if wanted in holder.positions:
                    _remember(self._forgotten, holder.entries[holder.positions[wanted]])
                if notes or pins or wanted in holder.positions:
                    return
        self.unreached.setdefault(session_id, set()).add(wanted)


def _forgotten_pins(branch: Branch, known: set[tuple[str, str]]) -> Iterator[Entry]:
    """Each text is pinned and forgotten, since only then does `pin_remover` take it from notes."""
    pins, texts = all_pins(branch), {text for _, text in known if not text.startswith("@")}
    gone = {pin.text for pin in pins if pin.id in branch.forgotten}
    for number, text in enumerate(texts - gone if branch.compactions else (), len(pins) + 1):
        yield CustomEntry(id=f"~pin {number}", custom_type=PIN_ENTRY, data={"text": text})
        yield _forget(f"p{number}")


def _forget(name: str) -> Entry:
    return CustomEntry(id=f"~forget {name}", custom_type=FORGET_ENTRY, data={"id": name})


def _remember(known: dict[str, set[int]], entry: Entry) -> None:
    known.setdefault(entry.id, set()).add(_fingerprint(entry))


def _copies(branch: Branch, known: dict[str, set[int]]) -> Iterator[str]:
    for entry_id in known.keys() & branch.positions.keys():
        if _fingerprint(branch.entries[branch.positions[entry_id]]) in known[entry_id]:
            yield entry_id


def _fingerprint(entry: Entry) -> int:
    text = searched_text(entry.message) if isinstance(entry, MessageEntry) else ""
    return zlib.crc32(text.encode("utf-8", "replace"))


# A branch of a session on the disk, as recall may read and name it.

_TITLE_WEIGHT = 60


def reached_at(file: SessionFile, tree: Tree, leaf_id: str | None, hidden: Hidden) -> Reached:
    """Without a `leaf_id`, this is the branch at which Pi would resume the session."""
    branch = hidden.applied(tree.branch_at(leaf_id or tree.leaf_id))
    title = one_line(_name(tree) or _first_words(branch) or file.id, _TITLE_WEIGHT)
    return Reached(branch, OtherSession(file.key, file.id, title, str(file.path), file.seconds))


def _name(tree: Tree) -> str:
    names = [entry.name for entry in tree.entries.values() if type(entry) is SessionInfo]
    return names[-1].strip() if names else ""


def _first_words(branch: Branch) -> str:
    messages = map(branch.recorded, branch.user_positions)
    typed = (expansions_of(m.text).typed for m in messages if isinstance(m, UserMessage))
    return next(filter(str.strip, typed), "")
