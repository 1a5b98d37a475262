"""The user's models, reached through a headless Pi: for a summary, or for their prices.

The other end is `bridge/headless.ts`.
"""

import asyncio
import json
import os
import shutil
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

import msgspec

from pith.analysis.bill import Origin, PricedSession, Profile, guessed_limits, recorded_prices
from pith.analysis.recording import Recording, Request
from pith.budgets import Limits
from pith.cli import output
from pith.cli.settings import Settings
from pith.errors import SummaryError
from pith.host.connection import RemoteError, decode_result, encode
from pith.host.models import PiSummarizer, choose_model, look_up
from pith.host.protocol import Call, Model
from pith.host.protocol.events import Report, RequestEnded, RequestStarted
from pith.host.protocol.services import GetDefaults, GetModels
from pith.host.servers import can_fork, traits_of
from pith.install.loader import BRIDGE
from pith.loop.cost import Prices
from pith.loop.snapshot import Plan
from pith.masking import mask
from pith.policy.places import default_agent_dir
from pith.policy.policy import CURRENT_MODEL
from pith.session.messages import Usage
from pith.summarize.model import Summarizer
from pith.summarize.providers import family_traits

R = TypeVar("R")

START_SECONDS = 60
EXIT_SECONDS = 2
ASSUMED_PRICES = Prices(3, 15, 0.3, 3.75)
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
        if (pi := shutil.which("pi")) is None:
            raise SummaryError("Pi is not on the PATH; --style extractive needs no Pi")
        self._folder = TemporaryDirectory(prefix="pith-", ignore_cleanup_errors=True)
        env = os.environ | {"PITH": "off", "PI_CODING_AGENT_DIR": str(default_agent_dir())}
        try:
            with self._stderr.open("wb") as stderr:
                self._process = await asyncio.create_subprocess_exec(
                    Path.cwd() / pi,  # The PATH may name a relative folder.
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


def _respond(process: asyncio.subprocess.Process, dialog_id: str, **fields: Any) -> None:
    assert process.stdin
    response = {"type": "extension_ui_response", "id": dialog_id, **fields}
    process.stdin.write(json.dumps(response).encode() + b"\n")


class Models:
    """A recorded session's model and thinking level, where it names them, as Pi has them now."""

    def __init__(self, recorded: str | None, level: str | None, progress: output.Progress) -> None:
        self._recorded, self._level, self._progress = recorded, level, progress
        self.pi = HeadlessPi(self._hear)
        self._requests = 0
        self.usage = Usage()

    async def limits(self) -> Limits | None:
        """The conversation model's. A Pi that fails here fails `connect` too, under `onError`."""
        self._progress.show("Starting Pi", fleeting=True)
        try:
            model = await look_up(self.pi, self._recorded) if self._recorded else None
        except SummaryError:
            return None
        return model.limits if model else None

    async def connect(self, plan: Plan) -> Summarizer:
        policy, defaults = plan.policy, await self.pi.call(GetDefaults())
        current = self._recorded
        if policy.model == CURRENT_MODEL:
            current = await self._as_on_resuming(defaults.model)
        elif "model" not in policy.sources:
            await self._check_named(policy.model)
        model = await choose_model(self.pi, policy, current, self._level or defaults.level)
        return PiSummarizer(self.pi, plan.job.id, model)

    async def _as_on_resuming(self, default: str | None) -> str:
        """The session's model, or Pi's default where that one cannot be used."""
        for key in filter(None, [self._recorded, default]):
            if (model := await look_up(self.pi, key)) and model.authenticated:
                if self._recorded not in (None, key):
                    output.note(f"Pi cannot use {self._recorded}, so its default, {key}, is asked.")
                return key
        raise SummaryError(
            "Pi has no model with credentials; log in to one in Pi, or use --style extractive"
        )

    async def _check_named(self, key: str) -> None:
        model = await look_up(self.pi, key)
        if not (model and model.authenticated):
            lacks = "credentials for" if model else "model"
            raise SummaryError(f"Pi has no {lacks} {key}; `pi --list-models` shows what it has")

    def _hear(self, report: Report) -> None:
        if isinstance(report, RequestStarted):
            self._requests += 1
            name = f"{report.request.provider}/{report.request.model}"
            self._progress.show(f"Summarizing with {name}, request {self._requests}")
        elif isinstance(report, RequestEnded):
            self.usage += report.reply.parsed.usage


def priced_sessions(
    recordings: dict[str, Recording], settings: Settings, window: int | None, prices: Prices | None
) -> dict[str, PricedSession]:
    """The command's options outrank what Pi says, and that outranks what the sessions show."""
    catalogue, policy_for = asyncio.run(_catalogue()), cache(settings.policy)

    @cache
    def limits_of(key: str) -> tuple[Limits, Origin]:
        if window:
            return Limits(window), "option"
        if (model := catalogue.get(key)) and model.context_window:
            return model.limits, "pi"
        largest = max(own.largest_contexts.get(key, 0) for own in recordings.values())
        return guessed_limits(largest), "assumed"

    def prices_of(key: str, requests: list[Request]) -> tuple[Prices, Origin]:
        if prices or key in catalogue:
            return (prices, "option") if prices else (catalogue[key].cost, "pi")
        recorded = recorded_prices(requests)
        return (recorded, "recorded") if recorded else (ASSUMED_PRICES, "assumed")

    def profile(key: str, requests: list[Request]) -> Profile:
        model, policy = catalogue.get(key), policy_for(key)
        (own_prices, prices_from), (limits, window_from) = prices_of(key, requests), limits_of(key)
        summarizer = catalogue.get(policy.model) if policy.model != key else None
        # The thinking level changes within a session, so a policy that sets one is not forked.
        is_forkable = can_fork(model, policy, "") if model else policy.model in (CURRENT_MODEL, key)
        return Profile(
            policy=policy,
            limits=limits,
            pi_settings=settings.pi(key),
            prices=own_prices,
            summarizer_prices=summarizer.cost if summarizer else own_prices,
            lifetime=(traits_of(model) if model else family_traits(key)).lifetime,
            can_fork=is_forkable and any(request.usage.cache_read for request in requests),
            is_subscription=bool(model and model.is_subscription and prices_from == "pi"),
            prices_from=prices_from,
            window_from=window_from,
        )

    return {
        name: PricedSession(own, {key: profile(key, group) for key, group in own.by_model.items()})
        for name, own in recordings.items()
    }


async def _catalogue() -> dict[str, Model]:
    if not shutil.which("pi"):  # That is no failure: the answer says where its prices are from.
        return {}
    pi = HeadlessPi(lambda _: None)
    try:
        with output.Progress() as progress:
            progress.show("Asking Pi for its prices", fleeting=True)
            return {model.key: model for model in (await pi.call(GetModels())).all}
    except (SummaryError, RemoteError) as error:
        output.note(f"Pi cannot be asked for its prices and windows: {error}")
        return {}
    finally:
        await pi.close()
