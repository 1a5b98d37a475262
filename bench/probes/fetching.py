"""Fetching missing replies from a model, through the user's own Pi."""

import asyncio

from pith.cli.headless import HeadlessPi
from pith.host.summarizer import look_up
from pith.host.wire import RemoteError
from pith.session.entries import parse_message
from probes.parts import Part, ProbeError, prompt, read_text, write_text


def fetch_replies(model_key: str, parts: list[Part]):
    """Each request is sent by itself, at the thinking level that the user's Pi starts with."""
    asyncio.run(_fetch_all(model_key, parts))


async def _fetch_all(model_key, parts):
    messages = []

    def listen(method, params):
        if method == "request_end":
            messages.append(parse_message(params["message"]))

    pi = HeadlessPi(listen)
    try:
        model = await look_up(pi, model_key, (await pi.call("defaults"))["level"])
        if not (model and model.authenticated):
            raise ProbeError(f"Pi cannot use {model_key}; `pi --list-models` shows what it has")
        target = {"provider": model.provider, "id": model.id, "level": model.level}
        for part in parts:
            print(f"Asking {model_key}: {part.request_path}", flush=True)
            request = {"system": prompt("system"), "user": read_text(part.request_path)}
            await pi.call("summarize", jobId="probe", prompt=request, **target)
            reply = messages[-1]  # Any before it were attempts that Pi retried.
            if reply.stop_reason != "stop" or not reply.text.strip():
                cause = reply.error_message or f'it ended with "{reply.stop_reason}"'
                raise ProbeError(f"{part.request_path} got no whole reply: {cause}")
            write_text(part.reply_path, reply.text)
    except RemoteError as error:
        raise ProbeError(f"Pi could not ask {model_key}: {error}") from error
    finally:
        await pi.close()
