"""Recall's reach over the sessions on the disk: those that one came from, and its project's.

Few of a project's many files can change the hits of a search, so each is sieved first: only lines
with enough of the query's words are decoded and scored. They may be hidden or on another branch, so
they are never shown, and only decide that the file is read.
"""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache, partial
from itertools import chain
from pathlib import Path

from pith.checkpoint.notebook import all_notes
from pith.checkpoint.quoting import one_line
from pith.errors import SessionError
from pith.recall import sessions
from pith.recall.documents import OtherSession, Reach, Reached, Sieve, find
from pith.recall.hidden import Hidden, may_hide
from pith.recall.sessions import Listing, SessionFile, real_path
from pith.session.branch import Branch, Tree
from pith.session.entries import Entry, SessionInfo, expansions_of
from pith.session.file import line_batches
from pith.session.messages import UserMessage
from pith.session.stored import origin_of

Progress = Callable[[str], None]
"""It is told often what is being done, and may raise to end the work."""

# This much is searched unsieved, since that is how a search learns which words are rare.
_SAMPLE_BYTES = 16 * 2**20
_KEPT_BYTES = 48 * 2**20  # Files that are needed twice stay in memory, up to this size in all.
_TITLE_WEIGHT = 60


class History(Reach):
    """One session with those that it came from. It is made anew for each question.

    `project` is true for the sessions of the same project as well, or is a listing of the sessions
    to take instead. `root` is the `sessions` folder in Pi's agent folder. `all_entries` are
    those of every branch of this session.
    """

    def __init__(
        self,
        file: SessionFile,
        branch: Branch,
        root: Path,
        project: bool | Listing = False,
        progress: Progress = lambda _: None,
        all_entries: Sequence[Entry] = (),
    ) -> None:
        super().__init__(branch)
        self.is_project = project is not False
        self.file, self._root, self._progress = file, root, progress
        self._listing = cache(sessions.list_sessions)
        self._trees: dict[SessionFile, Tree] = {}
        self._doing = "Reading other sessions"
        if project is True:
            cwds = [file.cwd, branch.cwd]
            project = sessions.project_sessions(file.path.parent, root, cwds, self._listing)
        self._project = project or Listing([], [])
        self._other_files = [other for other in self._project.files if other.path != file.path]
        self._chain = list(self._follow_origins())
        self._hidden = self._learn_hidden(all_entries or branch.entries)
        self.forgotten = self._hidden.new_on(branch)  # These were forgotten only elsewhere.
        # What another session's extension has removed there was still this one's to see.
        self.branch = self._hidden.applied(branch, with_redactions=False)

    def lineage(self, *, oldest_first: bool = False) -> Iterator[Reached]:
        if oldest_first:
            yield from self._reached(self._chain[::-1])
        yield Reached(self.branch)
        if not oldest_first:
            yield from self._reached(self._chain)

    def others(self, may_matter: Sieve) -> Iterator[Reached]:
        self.problems += self._project.problems  # These count even if a search needs no others.
        return self._sieved(may_matter)

    def with_key(self, key: str) -> Iterator[Reached]:
        if key == self.file.key:
            yield Reached(self.branch)
        places = [*self._chain, *((file, None) for file in self._other_files)]
        yield from self._reached((file, leaf) for file, leaf in places if file.key == key)

    def name_to_forget(self, wanted: str) -> str | None:
        """What a `FORGET_ENTRY` stores for a note or a message of an ancestor, if this is one.

        A note's id gets that of its session, since this session may come to use its number too.
        A note that this session has inherited is forgotten here, and so leaves the checkpoint.
        """
        found = find(self, wanted)
        if found is None or found.session is None:
            return None
        if found.kind.startswith("note"):
            own_notes = ((note.id, note.text) for note, _ in all_notes(self.branch))
            is_clear = (found.own_id, found.text) in own_notes
        else:
            is_clear = found.own_id not in self.branch.positions
        return found.own_id if is_clear else f"{found.session.id}/{found.own_id}"

    def _sieved(self, may_matter: Sieve) -> Iterator[Reached]:
        files, searched_bytes = self._other_files, 0
        for number, file in enumerate(files, 1):
            self._doing = f"Searching session {number:,} of {len(files):,}"
            with self._skipping(file):
                batches = (may_matter(file.path, lines) for lines in self._lines(file))
                if searched_bytes < _SAMPLE_BYTES or any(batches):
                    yield reached_at(file, self._read(file), None, self._hidden)
                    searched_bytes += file.size

    def _lines(self, file: SessionFile) -> Iterator[list[bytes]]:
        for lines in line_batches(file.path):
            yield lines
            self._pause()

    def _follow_origins(self) -> Iterator[tuple[SessionFile, str | None]]:
        try:
            for file, branch in self._ancestors(self.file, self.branch):
                yield file, branch.entries[-1].id
        except SessionError as error:
            self.problems.append(f"Recall cannot reach further back: {error}.")

    def _ancestors(self, file: SessionFile, branch: Branch) -> Iterator[tuple[SessionFile, Branch]]:
        """Each is read when it is asked for. A `SessionError` ends them where one is missing."""
        home, seen = file.path.parent, {file.id}
        while (origin := origin_of(branch)) and origin.session_id not in seen:
            seen.add(origin.session_id)
            file = self._parent(file, origin.session_id, home)
            tree = self._kept(file)
            if origin.leaf_id not in tree.entries:
                raise SessionError(f"{file.path} no longer has the entry of its hand-over")
            branch = tree.branch_at(origin.leaf_id)
            yield file, branch

    def _parent(self, child: SessionFile, session_id: str, home: Path) -> SessionFile:
        """No file is opened outside `home`, Pi's folders and Pith's list, for any header."""
        named, folders = Path(child.parent_path), [home, child.path.parent]
        with suppress(ValueError, OSError):  # A header may hold a text that is no path at all.
            if named.is_absolute() and real_path(named.parent).parent == real_path(self._root):
                folders.append(real_path(named.parent))
        listed = (self._listing(folder).files for folder in folders)
        for files in chain(listed, [sessions.linked_sessions(self._root)]):
            if found := [file for file in files if file.id == session_id]:
                # A copy has the same id, so the file that the header names is preferred.
                return max(found, key=lambda file: file.path.name == named.name)
        path, session = one_line(child.parent_path, 240), f"the session {one_line(session_id, 60)}"
        if os.path.isfile(child.parent_path):  # noqa: PTH113 - `Path` may raise for a bad header.
            raise SessionError(f"{session} is not among those that it may read, but {path} exists")
        was = f". It was {path}" if path else ""
        raise SessionError(f"{session} was moved or deleted. It is not in {home}{was}")

    def _learn_hidden(self, entries: Sequence[Entry]) -> Hidden:
        hidden, present = Hidden(), Tree(self.branch.cwd, is_measured=False)
        present.extend(entries)
        hidden.learn(present, partial(self._ancestors, self.file))
        earlier = [file for file, _ in self._chain]
        related = sessions.relatives([self.file, *earlier], self._root, self._listing)
        files = list(dict.fromkeys([*earlier, *related, *self._project.files]))
        for file in files:
            self._pause()
            with self._skipping(file):
                if may_hide(file.path):
                    hidden.learn(self._kept(file), partial(self._ancestors, file))
        for file in files:
            if file.id in hidden.unreached:
                with self._skipping(file):
                    hidden.learn_unreached(file.id, self._kept(file))
        return hidden

    def _reached(self, places: Iterable[tuple[SessionFile, str | None]]) -> Iterator[Reached]:
        """A place is a file with a leaf, or with None for the leaf that Pi would resume at."""
        for file, leaf_id in places:
            with self._skipping(file):
                yield reached_at(file, self._read(file), leaf_id, self._hidden)

    @contextmanager
    def _skipping(self, file: SessionFile) -> Iterator[None]:
        try:
            yield
        except SessionError as error:
            if (problem := sessions.skipped(file.path, error)) not in self.problems:
                self.problems.append(problem)

    def _pause(self) -> None:
        self._progress(self._doing)

    def _read(self, file: SessionFile) -> Tree:
        return self._trees.get(file) or file.read(self._pause)

    def _kept(self, file: SessionFile) -> Tree:
        tree = self._read(file)
        if file.size + sum(kept.size for kept in self._trees) <= _KEPT_BYTES:
            self._trees[file] = tree
        return tree


def reached_at(file: SessionFile, tree: Tree, leaf_id: str | None, hidden: Hidden) -> Reached:
    """Without a `leaf_id`, this is the branch at which Pi would resume the session."""
    branch = hidden.applied(tree.branch_at(leaf_id or tree.leaf_id))
    names = ["", *(entry.name for entry in tree.entries.values() if type(entry) is SessionInfo)]
    title = one_line(names[-1].strip() or _first_words(branch) or file.id, _TITLE_WEIGHT)
    return Reached(branch, OtherSession(file.key, file.id, title, str(file.path), file.seconds))


def _first_words(branch: Branch) -> str:
    messages = map(branch.recorded, branch.user_positions)
    typed = (expansions_of(m.text).typed for m in messages if isinstance(m, UserMessage))
    return next(filter(str.strip, typed), "")
