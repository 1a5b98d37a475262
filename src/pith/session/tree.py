"""All entries of a session, and the branch that ends at a given leaf."""

from pith.errors import SessionError
from pith.session.branch import Branch
from pith.session.entries import Entry


class Tree:
    def __init__(self, cwd: str = "") -> None:
        self.cwd = cwd
        self.entries: dict[str, Entry] = {}
        self.leaf_id: str | None = None
        self._branch = Branch(cwd=cwd)

    def add(self, entry: Entry) -> None:
        """Add an entry and make it the leaf, as Pi does."""
        self.entries[entry.id] = entry
        self.leaf_id = entry.id

    def branch(self) -> Branch:
        """The path from the root to the leaf.

        While the leaf only moves forward this is one object that grows, at a cost that does not
        depend on its length.
        """
        tip = self._branch.entries[-1] if self._branch.entries else None
        path: list[Entry] = []
        entry = None if self.leaf_id is None else self.entries.get(self.leaf_id)
        while entry is not None and entry is not tip:
            if len(path) == len(self.entries):
                raise SessionError(f"the session's entries form a cycle at {entry.id!r}")
            path.append(entry)
            entry = self.entries.get(entry.parent_id) if entry.parent_id else None
        if entry is not tip:
            self._branch = Branch(cwd=self.cwd)
        for entry in reversed(path):
            self._branch.append(entry)
        return self._branch
