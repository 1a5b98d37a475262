"""The two places where a screen can be shown: Pi's terminal, and an RPC client's dialogs."""

import asyncio
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import msgspec

from pith.display import printable
from pith.host.live import Live
from pith.host.ui.screens import CANCEL, CONFIRM, UI, Answer, Entry, Menu, Row
from pith.host.wire import Wire


@asynccontextmanager
async def open_ui(live: Live) -> AsyncIterator[UI]:
    """Open a UI that lasts for a whole series of screens. Pi must not be in a headless mode."""
    if live.hello.mode != "tui":
        yield RpcUI(live.wire)
        return
    flow = os.urandom(4).hex()
    await live.wire.call("screen", action="open", flow=flow)
    # The panel lasts as long as this call, so it also closes if the engine dies.
    hold = asyncio.create_task(live.wire.call("screen", action="hold", flow=flow))
    try:
        await asyncio.sleep(0)
        yield TerminalUI(live.wire, flow)
    finally:
        hold.cancel()
        await asyncio.wait([hold])


class TerminalUI:
    def __init__(self, wire: Wire, flow: str) -> None:
        self._wire, self._flow = wire, flow

    async def show(self, screen: Menu | Entry) -> Answer:
        data = msgspec.to_builtins(screen)
        data |= {name: printable(data[name]) for name in ("title", "text", "problem")}
        if isinstance(screen, Entry):
            data["value"] = printable(screen.value)
        else:
            position = {row.id: n for n, row in enumerate(screen.rows)}
            data["views"] = {name: [position[i] for i in ids] for name, ids in screen.views.items()}
        reply = await self._wire.call("screen", action="show", flow=self._flow, screen=data)
        answer = Answer(**reply)
        if isinstance(screen, Entry) and not answer.edited:
            # The field cannot hold tabs or control characters, so untouched text is restored.
            answer.value = screen.value
        return answer


class RpcUI:
    """An RPC client's dialogs have no search, views or extra keys, and pick one row at a time."""

    def __init__(self, wire: Wire) -> None:
        self._wire = wire

    async def show(self, screen: Menu | Entry) -> Answer:
        title = printable("\n".join(filter(None, [screen.title, screen.text, screen.problem])))
        if isinstance(screen, Entry):
            text = await self._wire.call("screen", action="edit", title=title, value=screen.value)
            return Answer(CANCEL) if text is None else Answer(CONFIRM, text)
        options: dict[str, str] = {}
        for row in screen.rows:
            option = _option(row, row.id in screen.checked)
            options[f"{option} ({printable(row.id)})" if option in options else option] = row.id
        chosen = await self._wire.call("screen", action="select", title=title, options=[*options])
        return Answer(CONFIRM, options[chosen]) if chosen in options else Answer(CANCEL)


def _option(row: Row, is_checked: bool) -> str:
    rest = " ".join(f"{row.value} {row.note}".split())
    text = f"{row.label}{row.tag}: {rest}" if rest else row.label + row.tag
    return f"{text} ✓" if is_checked else text
