"""Fetching missing replies from a model, through the user's own Pi."""

import asyncio

from pith.cli.headless import HeadlessPi
from pith.errors import SummaryError
from pith.host.models import PiSummarizer, look_up
from pith.host.protocol.services import GetDefaults
from pith.summarize.model import Prompt, accept
from probes.parts import Part, ProbeError, prompt, read_text, write_text


def fetch_replies(model_key: str, parts: list[Part]):
    """Each request is sent by itself, at the thinking level that the user's Pi starts with."""
    asyncio.run(_fetch_all(model_key, parts))


async def _fetch_all(model_key, parts):
    pi = HeadlessPi(lambda _: None)
    try:
        model = await look_up(pi, model_key, (await pi.call(GetDefaults())).level)
        if not (model and model.authenticated):
            raise ProbeError(f"Pi cannot use {model_key}; `pi --list-models` shows what it has")
        for part in parts:
            print(f"Asking {model_key}: {part.request_path}", flush=True)
            request = Prompt(prompt("system"), read_text(part.request_path))
            answer = await PiSummarizer(pi, "probe", model).ask(request)
            try:
                write_text(part.reply_path, accept(answer, sectioned=False))
            except SummaryError as error:
                raise ProbeError(f"{part.request_path} got no whole reply: {error}") from error
    finally:
        await pi.close()
