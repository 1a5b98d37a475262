"""All entries of a session, and the branch that ends at a given leaf."""

from collections.abc import Sequence

from pith.errors import SessionError
from pith.session.branch import Branch
from pith.session.entries import Entry


class Tree:
    def __init__(self, cwd: str = "", *, is_measured: bool = True) -> None:
        self.cwd = cwd
        self.entries: dict[str, Entry] = {}
        self.leaf_id: str | None = None
        self._branch = Branch(cwd=cwd, is_measured=is_measured)

    def add(self, entry: Entry) -> None:
        """Add an entry and make it the leaf, as Pi does."""
        self.entries[entry.id] = entry
        self.leaf_id = entry.id

    def extend(self, entries: Sequence[Entry]) -> None:
        self.entries.update({entry.id: entry for entry in entries})
        self.leaf_id = entries[-1].id if entries else self.leaf_id

    def branch(self) -> Branch:
        """The path from the root to the leaf.

        While the leaf only moves forward this is one object that grows, at a cost that does not
        depend on its length.
        """
        tip = self._branch.entries[-1] if self._branch.entries else None
        path, reaches_tip = self._path(self.leaf_id, tip)
        if not reaches_tip:
            self._branch = Branch(cwd=self.cwd, is_measured=self._branch.is_measured)
        for entry in path:
            self._branch.append(entry)
        return self._branch

    def branch_at(self, leaf_id: str | None) -> Branch:
        """The path from the root to any entry, as an object of its own."""
        return Branch(self._path(leaf_id)[0], self.cwd, is_measured=self._branch.is_measured)

    def _path(self, leaf_id: str | None, tip: Entry | None = None) -> tuple[list[Entry], bool]:
        """The entries after `tip` up to a leaf, and whether `tip` is on the way at all."""
        path: list[Entry] = []
        entry = None if leaf_id is None else self.entries.get(leaf_id)
        while entry is not None and entry is not tip:
            if len(path) == len(self.entries):
                raise SessionError(f"the session's entries form a cycle at {entry.id!r}")
            path.append(entry)
            entry = self.entries.get(entry.parent_id) if entry.parent_id else None
        return path[::-1], entry is tip
