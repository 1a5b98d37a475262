"""Reaching the user's models through a headless Pi. The other end is `bridge/headless.ts`."""

import asyncio
import json
import os
import shutil
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

import msgspec

from pith.errors import SummaryError
from pith.host.connection import RemoteError, decode_result, encode
from pith.host.protocol import Call
from pith.host.protocol.events import Report
from pith.install.loader import BRIDGE
from pith.masking import mask
from pith.policy.places import default_agent_dir

R = TypeVar("R")

START_SECONDS = 60
EXIT_SECONDS = 2
_CHANNEL = "pith-headless"
_DIALOGS = ("select", "confirm", "input", "editor")
_LINE_BYTES = 2**28
# Extensions load, since they may supply providers. Nothing else does, and no project is trusted.
_ARGUMENTS = (
    *("--mode", "rpc", "--no-session", "--no-approve", "--no-tools", "--no-mcp", "--no-skills"),
    *("--no-prompt-templates", "--no-themes", "--no-context-files"),
    *("-e", str(BRIDGE / "headless.ts")),
)


class HeadlessPi:
    """A `Bridge` that serves one call at a time. Pi starts at the first, in an empty folder."""

    def __init__(self, listen: Callable[[Report], None]) -> None:
        self._listen = listen
        self._process: asyncio.subprocess.Process | None = None
        self._folder: TemporaryDirectory[str] | None = None
        self._dialog_id = ""  # The next call is sent as the answer to this open dialog.
        self._failure: SummaryError | None = None

    async def call(self, call: Call[R]) -> R:
        if self._failure:
            raise self._failure
        try:
            process = self._process or await self._start()
            _respond(process, self._dialog_id, value=json.dumps(encode(call)))
            answer = await self._next_answer(process)
        except asyncio.CancelledError:
            await self.close()  # That ends the request. A later call starts Pi again.
            raise
        except SummaryError as error:
            self._failure = error
            raise
        if "error" in answer:
            raise RemoteError(answer["error"])
        return decode_result(call, answer["result"])

    async def close(self) -> None:
        process, self._process = self._process, None
        try:
            if process and process.stdin:
                process.stdin.close()
                with suppress(TimeoutError):
                    await asyncio.wait_for(process.communicate(), EXIT_SECONDS)
        finally:
            if process and process.returncode is None:
                process.kill()
                await process.wait()
            if self._folder:
                self._folder.cleanup()

    async def _start(self) -> asyncio.subprocess.Process:
        pi = _find_pi()
        self._folder = TemporaryDirectory(prefix="pith-", ignore_cleanup_errors=True)
        env = os.environ | {"PITH": "off", "PI_CODING_AGENT_DIR": str(default_agent_dir())}
        try:
            with self._stderr.open("wb") as stderr:
                self._process = await asyncio.create_subprocess_exec(
                    pi,
                    *_ARGUMENTS,
                    cwd=self._folder.name,
                    env=env,
                    stdin=asyncio.subprocess.PIPE,
                    stdout=asyncio.subprocess.PIPE,
                    stderr=stderr,
                    limit=_LINE_BYTES,
                    start_new_session=sys.platform != "win32",  # Ctrl+C reaches only this process.
                )
            await asyncio.wait_for(self._next_answer(self._process), START_SECONDS)
        except TimeoutError:
            raise SummaryError(f"Pi did not start within {START_SECONDS} s") from None
        except OSError as error:
            raise SummaryError(f"cannot start {pi}: {error.strerror}") from error
        return self._process

    @property
    def _stderr(self) -> Path:
        assert self._folder
        return Path(self._folder.name, "stderr")

    async def _next_answer(self, process: asyncio.subprocess.Process) -> dict[str, Any]:
        assert process.stdout
        async for line in process.stdout:
            try:
                event = json.loads(line)
            except ValueError:
                continue  # Something in Pi's start-up printed a line.
            match event:
                case {"statusKey": key, "statusText": text} if key == _CHANNEL:
                    self._listen(msgspec.convert(json.loads(text), Report))
                case {"method": "input", "title": key, "placeholder": text} if key == _CHANNEL:
                    self._dialog_id = event["id"]
                    return dict(json.loads(text))
                case {"method": method, "id": dialog_id} if method in _DIALOGS:
                    _respond(process, dialog_id, cancelled=True)  # Nobody is there to answer.
        said = self._stderr.read_text("utf-8", "replace").strip().splitlines()
        cause = next((line for line in said if "Error" in line), said[-1] if said else "no message")
        raise SummaryError(f"Pi exited with code {await process.wait()}: {mask(cause)[:300]}")


def _find_pi() -> Path:
    if (found := shutil.which("pi")) is None:
        raise SummaryError("Pi is not on the PATH; --style extractive needs no Pi")
    return Path(found).absolute()


def _respond(process: asyncio.subprocess.Process, dialog_id: str, **fields: Any) -> None:
    assert process.stdin
    response = {"type": "extension_ui_response", "id": dialog_id, **fields}
    process.stdin.write(json.dumps(response).encode() + b"\n")
