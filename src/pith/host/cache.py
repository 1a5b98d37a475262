"""The engine's copy of the session's entries, which is read in idle time."""

import asyncio
import time
from contextlib import suppress
from pathlib import Path

from pith.errors import SessionError
from pith.host.connection import Connection
from pith.host.protocol import PiState, services
from pith.host.protocol.events import Hello
from pith.session.branch import Branch, Tree
from pith.session.entries import Entry, parse_entry
from pith.session.file import read_records

_SLICE_SECONDS = 0.002  # Reading the session file holds an event up for no longer.


class SessionCache:
    def __init__(self, bridge: Connection, hello: Hello) -> None:
        self._bridge, self._hello = bridge, hello
        self._tree = Tree(hello.cwd)
        self._leaf_id: str | None = None
        self._loading: asyncio.Task[None] | None = None
        self._known_gap: str | None = None
        self.warm_pauses: dict[str, float] = {}  # These are those of the branch, as last seen.

    def update(self, state: PiState) -> None:
        for raw in state.entries:
            self._tree.add(parse_entry(raw))
        self._leaf_id = state.leaf_id

    def load(self) -> asyncio.Task[None]:
        """Read the entries that were there before the engine started. Stock Pi never needs them."""
        self._loading = self._loading or asyncio.create_task(self._read_file())
        return self._loading

    @property
    def load_has_ended(self) -> bool:
        return self._loading is not None and self._loading.done()

    async def branch(self) -> Branch:
        if not self.load().done():
            await asyncio.shield(self.load())
        branch = self.current()
        # If the file lacks entries or does not exist, Pi is asked for them. Pi may have the same
        # gap, from a bad line, so it is asked only once for each.
        missing = branch.entries[0].parent_id if branch.entries else self._leaf_id
        if missing not in (None, self._known_gap):
            entries = await self._bridge.call(services.GetBranch())
            tree = Tree(self._hello.cwd)
            tree.entries = self._tree.entries
            for raw in entries:
                tree.add(parse_entry(raw))
            self._tree, self._known_gap = tree, missing
            branch = self.current()
        self.warm_pauses = branch.warm_pauses
        return branch

    def current(self) -> Branch:
        """The branch as far as it has been read, without waiting."""
        self._tree.leaf_id = self._leaf_id
        return self._tree.branch()

    def at(self, leaf_id: str | None) -> Branch:
        return self._tree.branch_at(leaf_id)

    def all_entries(self) -> list[Entry]:
        return list(self._tree.entries.values())

    async def _read_file(self) -> None:
        if self._hello.session_file is None:
            return
        with suppress(SessionError):
            records = read_records(Path(self._hello.session_file))
            next(records)
            pause_at = 0.0
            for record in records:
                self._tree.add(parse_entry(record))
                if time.monotonic() > pause_at:
                    await asyncio.sleep(0)
                    pause_at = time.monotonic() + _SLICE_SECONDS
