"""The branches that recall may read."""

from collections.abc import Iterator

from pith.compaction.recall.documents import Reached
from pith.compaction.recall.scanning import Scan
from pith.session.branch import Branch


class Reach:
    """This reaches one branch. `pith.history` extends it to the sessions on the disk.

    Branches are given one at a time, so that a large project is never in memory at once.
    """

    is_project = False  # This says whether the project's other sessions are in reach.

    def __init__(self, branch: Branch) -> None:
        self.branch = branch
        self.problems: list[str] = []  # Each is a sentence about a session that was left out.

    def lineage(self, *, oldest_first: bool = False) -> Iterator[Reached]:
        """The present branch, then the branches that it came from."""
        yield Reached(self.branch)

    def scan(self, scan: Scan) -> None:
        """Give a search all that is in reach."""
        for reached in self.lineage():
            scan.add(reached)

    def with_key(self, key: str) -> Iterator[Reached]:
        """The branches that are in reach in the session that has this key."""
        yield from ()


def reach_of(given: Branch | Reach) -> Reach:
    return given if isinstance(given, Reach) else Reach(given)
