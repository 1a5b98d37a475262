"""JSON-RPC 2.0 over lines, in both directions, with cancellation."""

import asyncio
import json
import threading
from collections.abc import Awaitable, Callable
from typing import IO, Any, Protocol, TypeVar

import msgspec

from pith.errors import PithError
from pith.host.protocol import Call, Json, Message, result_type

R = TypeVar("R")
Handler = Callable[[Json], Awaitable[Any]]
Listener = Callable[[Json], None]


class Bridge(Protocol):
    """The side of a connection that only makes calls."""

    async def call(self, call: Call[R]) -> R: ...


def encode(message: Message) -> Json:
    """The `method` and `params` of a JSON-RPC message."""
    params = msgspec.to_builtins(message)
    return {"method": params.pop("method"), "params": params}


def decode_result(call: Call[R], result: object) -> R:
    decoded: R = msgspec.convert(result, result_type(type(call)))
    return decoded


class RemoteError(PithError):
    """The other side could not do what it was asked."""


class Connection:
    def __init__(self, incoming: IO[bytes], outgoing: IO[bytes]) -> None:
        self._incoming, self._outgoing = incoming, outgoing
        self._calls: dict[int, asyncio.Future[Any]] = {}
        self._serving: dict[int, asyncio.Task[None]] = {}
        self._last_id = 0

    async def serve(self, handle: Handler, listen: Listener) -> None:
        """Until the other side hangs up. Requests run side by side, started in order."""
        loop = asyncio.get_running_loop()
        closed = asyncio.Event()

        def read() -> None:  # It has a thread, since asyncio cannot watch a pipe on Windows.
            for line in self._incoming:
                loop.call_soon_threadsafe(self._receive, line, handle, listen)
            loop.call_soon_threadsafe(closed.set)

        threading.Thread(target=read, daemon=True).start()
        await closed.wait()
        await asyncio.sleep(0)  # A request that needs nothing more is still answered.

    async def call(self, call: Call[R]) -> R:
        self._last_id = call_id = self._last_id + 1
        answer = self._calls[call_id] = asyncio.get_running_loop().create_future()
        self._send(id=call_id, **encode(call))
        try:
            return decode_result(call, await answer)
        except asyncio.CancelledError:
            self._send(method="cancel", params={"id": call_id})
            raise
        finally:
            del self._calls[call_id]

    def tell(self, message: Message) -> None:
        self._send(**encode(message))

    def _send(self, **message: Any) -> None:
        self._outgoing.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
        self._outgoing.flush()

    def _receive(self, line: bytes, handle: Handler, listen: Listener) -> None:
        match json.loads(line):
            case {"method": "ping"}:
                self._send(method="pong")
            case {"method": "cancel", "params": {"id": request_id}}:
                if task := self._serving.get(request_id):
                    # The task must begin first, since it carries entries that are sent only once.
                    task.get_loop().call_soon(task.cancel)
            case {"id": request_id, "method": method, "params": params}:
                task = asyncio.create_task(
                    self._answer(request_id, handle(params | {"method": method}))
                )
                self._serving[request_id] = task
                task.add_done_callback(lambda _: self._serving.pop(request_id))
            case {"method": method, "params": params}:
                listen(params | {"method": method})
            case {"id": call_id} as reply:
                if (answer := self._calls.get(call_id)) and not answer.done():
                    if "error" in reply:
                        answer.set_exception(RemoteError(reply["error"]["message"]))
                    else:
                        answer.set_result(reply["result"])

    async def _answer(self, request_id: int, work: Awaitable[Any]) -> None:
        try:
            self._send(id=request_id, result=msgspec.to_builtins(await work))
        except Exception as error:
            expected = isinstance(error, PithError)
            message = str(error) if expected else f"Pith hit an internal error: {error!r}."
            self._send(id=request_id, error={"code": -32000, "message": message})
