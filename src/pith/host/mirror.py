"""The engine's copy of the session, which is read in idle time."""

import asyncio
import time
from contextlib import suppress
from pathlib import Path

from pith.errors import SessionError
from pith.host.protocol import Hello, State
from pith.host.wire import Wire
from pith.session.branch import Branch
from pith.session.entries import parse_entry
from pith.session.file import read_records
from pith.session.tree import Tree

SLICE_SECONDS = 0.002


class Mirror:
    def __init__(self, wire: Wire, hello: Hello) -> None:
        self._wire, self._hello = wire, hello
        self._tree = Tree(hello.cwd)
        self._leaf_id: str | None = None
        self._loading: asyncio.Task[None] | None = None
        self._known_gap: str | None = None

    def update(self, state: State) -> None:
        for raw in state.entries:
            self._tree.add(parse_entry(raw))
        self._leaf_id = state.leaf_id

    def load(self) -> asyncio.Task[None]:
        """Read the entries that were there before the engine started. Stock Pi never needs them."""
        self._loading = self._loading or asyncio.create_task(self._read_file())
        return self._loading

    async def branch(self) -> Branch:
        if not self.load().done():
            await asyncio.shield(self.load())
        branch = self._current()
        # The file may lack entries, or not exist. A bad line leaves Pi a gap too.
        missing = branch.entries[0].parent_id if branch.entries else self._leaf_id
        if missing not in (None, self._known_gap):
            entries = await self._wire.call("branch")
            tree = Tree(self._hello.cwd)
            tree.entries = self._tree.entries
            for raw in entries:
                tree.add(parse_entry(raw))
            self._tree, self._known_gap = tree, missing
            branch = self._current()
        return branch

    def _current(self) -> Branch:
        self._tree.leaf_id = self._leaf_id
        return self._tree.branch()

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
                    pause_at = time.monotonic() + SLICE_SECONDS
