"""The server: routes the bridge's requests, and tells it what to show and to watch."""

import os
from collections.abc import Awaitable, Callable
from typing import Any

import msgspec

from pith.errors import PithError
from pith.host import recall_tool
from pith.host.conductor import Conductor
from pith.host.greeting import greet
from pith.host.live import Live
from pith.host.protocol import VERSION, Hello
from pith.host.status import status_parts
from pith.host.wire import Params, Wire


class Engine:
    live: Live
    conductor: Conductor

    def __init__(self, wire: Wire) -> None:
        self._wire = wire
        self._view: Params = {}
        self._handlers: dict[str, Callable[[Params], Awaitable[Any]]] = {}

    async def handle(self, method: str, params: Params) -> Any:
        if method == "hello":
            return self._hello(params)
        if method == "close":
            return self.conductor.compactor.stop()
        if method in ("prompt", "command"):
            self.live.forget_lookups()
        await self.live.update(params["state"])
        await greet(self.live)
        try:
            return await self._handlers[method](params)
        finally:
            self.show()

    def listen(self, method: str, params: Params) -> None:
        if method == "request_start":
            self.conductor.committer.desk.request_started(params)
        elif method == "request_end":
            self.conductor.recovery.request_ended(params)
            self.show()

    def show(self) -> None:
        live, conductor = self.live, self.conductor
        # An invalid config leaves the tool as it was: a change of tools empties the prompt cache.
        tool = recall_tool.DEFINITION if live.policy.recall else None
        view = {
            "watch": conductor.watch,
            "status": status_parts(live, conductor.tokens, conductor.committer.activity),
            "tool": self._view.get("tool") if live.config_error else tool,
            "memory": msgspec.to_builtins(live.memory),
        }
        if view != self._view:
            self._view = view
            self._wire.tell("view", **view)

    def _hello(self, params: Params) -> Params:
        if params.get("protocol") != VERSION:
            raise PithError("Pith was upgraded while Pi ran, and needs a /reload")
        self.live = Live(self._wire, msgspec.convert(params, Hello))
        self.conductor = conductor = Conductor(self.live, self.show)
        self._handlers = {
            "changed": conductor.changed,
            "input": conductor.input,
            "prompt": conductor.prompt,
            "incoming": conductor.incoming,
            "turn": conductor.turn,
            "turn_end": conductor.turn_end,
            "before_compact": conductor.before_compact,
            "settled": conductor.settled,
            "context": conductor.context,
            "tool_call": conductor.tool_call,
            "before_settle": conductor.before_settle,
            "recall": self._recall,
            "command": self._command,
            "complete": self._complete,
        }
        return {"pid": os.getpid()}

    async def _recall(self, params: Params) -> Params:
        given = params["input"]
        answer = await recall_tool.run_recall(
            self.live, query=given.get("query"), entry_id=given.get("id")
        )
        return {"text": answer.text, "imagesOf": answer.images_of}

    # Commands are imported on first use, to keep them out of Pi's start-up.

    async def _command(self, params: Params) -> None:
        from pith.host.commands import run

        await run(self.live, self.conductor, params["name"], params["args"])

    async def _complete(self, params: Params) -> list[Params] | None:
        from pith.host.commands import complete

        return await complete(self.live, params["name"], params["prefix"])
