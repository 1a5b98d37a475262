"""The two places where a screen can be shown: Pi's terminal, and an RPC client's dialogs."""

import asyncio
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from msgspec.structs import replace

from pith.display import printable
from pith.host.connection import Connection
from pith.host.protocol.screens import CANCEL, CONFIRM, UI, Answer, Entry, Menu, Page, Row
from pith.host.protocol.services import EditDialog, HoldPanel, SelectDialog, ShowScreen
from pith.host.session import PiSession


@asynccontextmanager
async def open_ui(session: PiSession) -> AsyncIterator[UI]:
    """Open a UI that lasts for a whole series of screens. Pi must not be in a headless mode."""
    if session.hello.mode != "tui":
        yield RpcUI(session.bridge)
        return
    panel = os.urandom(4).hex()
    hold = asyncio.create_task(session.bridge.call(HoldPanel(panel)))
    try:
        await asyncio.sleep(0)  # The call must be sent before the first screen.
        yield TerminalUI(session.bridge, panel)
    finally:
        hold.cancel()
        await asyncio.wait([hold])


class TerminalUI:
    def __init__(self, bridge: Connection, panel: str) -> None:
        self._bridge, self._panel = bridge, panel

    async def show(self, screen: Menu | Entry | Page) -> Answer:
        texts = ["title", "text", "problem", *(["value"] if isinstance(screen, Entry) else [])]
        safe = replace(screen, **{name: printable(getattr(screen, name)) for name in texts})
        answer = await self._bridge.call(ShowScreen(self._panel, safe))
        if isinstance(screen, Entry) and not answer.edited:
            # The field cannot hold tabs or control characters, so untouched text is restored.
            answer.value = screen.value
        return answer


class RpcUI:
    """An RPC client's dialogs have no search, views or extra keys, and pick one row at a time."""

    def __init__(self, bridge: Connection) -> None:
        self._bridge = bridge

    async def show(self, screen: Menu | Entry | Page) -> Answer:
        title = printable("\n".join(filter(None, [screen.title, screen.text, screen.problem])))
        assert not isinstance(screen, Page), "outside the terminal, a page is sent as plain text"
        if isinstance(screen, Entry):
            text = await self._bridge.call(EditDialog(title, screen.value))
            return Answer(CANCEL) if text is None else Answer(CONFIRM, text)
        options: dict[str, str] = {}
        for row in screen.rows:
            option = _option(row, row.id in screen.checked)
            options[f"{option} ({printable(row.id)})" if option in options else option] = row.id
        chosen = await self._bridge.call(SelectDialog(title, [*options]))
        return Answer(CONFIRM, options[chosen]) if chosen and chosen in options else Answer(CANCEL)


def _option(row: Row, is_checked: bool) -> str:
    rest = " ".join(f"{row.value} {row.note}".split())
    text = f"{row.label}{row.tag}: {rest}" if rest else row.label + row.tag
    return f"{text} ✓" if is_checked else text
