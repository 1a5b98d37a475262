"""Time `/compact` on a real local server: stock Pi's request beside Pith's fork.

Start a server that keeps one prompt only, so that an unrelated request clears its cache:

    llama-server -m MODEL.gguf --ctx-size 8192 --parallel 1 --cache-ram 0 --port 8080
    PYTHONPATH=tests .venv/bin/python bench/local_server.py http://127.0.0.1:8080/v1

The time to the first token is the time that the server takes to read the prompt. The total also
depends on how much the model writes, which says nothing if the model is a tiny one.

With `--pause` it times the first prompt after a compaction instead. The server still reads each
summary request, but the proxy answers it with scripted notes, which a tiny model could not write.
"""

import argparse
import json
import socket
import tempfile
import threading
import time
from collections import defaultdict
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from http.client import HTTPConnection, HTTPException
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import product
from pathlib import Path
from statistics import median
from urllib.parse import urlsplit

from pith.policy.files import RECOMMENDED
from rig import rpc
from rig.apis import APIS
from rig.builder import SessionBuilder
from rig.provider import SUMMARY, enough
from rig.request import Request
from rig.world import DEFAULT_API, World, eventually

# Pi keeps 4,096 tokens of the window free, and a fork needs room for its notes beside them.
WINDOW, REPLY_TOKENS, SUMMARY_TOKENS, KEPT_TOKENS = 8192, 150, 300, 200
MOST_SUMMARIES = 2  # Pith asks again if a reply is cut off, and a tiny model's often is.
PATIENCE_SECONDS = 900
LOOPBACK = ("127.0.0.1", "localhost", "::1")
PARTS = ("parser", "scheduler", "exporter", "importer", "logger", "mailer", "router")
FAULTS = ("drops the last record", "hangs on an empty file", "counts each retry twice")
# Pi's line lies just past the default session, in a window that the session is far from filling.
# Pith forks only if the reply limit has room for notes.
PAUSE_MODEL = {"contextWindow": 16_384, "maxTokens": 2000}
PAUSE_SETTINGS = {"enabled": True, "keepRecentTokens": 800, "reserveTokens": 16_384 - 3600}
# The prompt follows stock Pi's `/compact`, or comes after, during or without the server's reading.
PAUSES = ("stock", "read", "reading", "unread")


@dataclass
class Exchange:
    """One request and its streamed reply. The times are seconds since the request arrived."""

    body: dict
    started: float = field(default_factory=time.perf_counter)
    first_token: float | None = None
    total: float | None = None
    usage: dict = field(default_factory=dict)
    finish: str = "unfinished"

    @property
    def request(self):
        return Request(DEFAULT_API, self.body, {}, 0, self.started)

    def hear(self, line):
        if not line.startswith(b"data: {"):
            return
        chunk = json.loads(line.removeprefix(b"data: "))
        self.usage = chunk.get("usage") or self.usage
        for choice in chunk.get("choices", ()):
            self.finish = choice.get("finish_reason") or self.finish
            has_token = any(text for key, text in choice["delta"].items() if key != "role")
            if self.first_token is None and (has_token or choice.get("finish_reason")):
                self.first_token = time.perf_counter() - self.started

    def is_fork_of(self, turn):
        """Whether this is the turn's request with one more message, and no other change."""
        return self.body | {"messages": self.body["messages"][:-1]} == turn.body

    def figures(self):
        assert self.usage, f"the server reported no usage, and its reply was {self.finish}"
        cached = self.usage.get("prompt_tokens_details", {}).get("cached_tokens", 0)
        written = self.usage["completion_tokens"]
        return self.usage["prompt_tokens"], cached, written, self.first_token, self.total


@contextmanager
def post(server, body, client=None):
    """The client hangs up when it cancels a request, and then so does this, even in silence."""

    def hang_up(upstream):
        with suppress(OSError):
            client.recv(1)
        with suppress(OSError):
            upstream.shutdown(socket.SHUT_RDWR)

    path = f"{server.path.rstrip('/')}/chat/completions"
    with closing(HTTPConnection(server.hostname, server.port, PATIENCE_SECONDS)) as connection:
        connection.request("POST", path, body, {"Content-Type": "application/json"})
        if client:
            threading.Thread(target=hang_up, args=[connection.sock], daemon=True).start()
        with connection.getresponse() as response:
            yield response


def shortened(request):
    """A tiny model may ramble, and Pi would take a reply that is cut off for a full window."""
    if request.is_summary:
        return json.dumps(request.body | {"max_tokens": 1, "max_completion_tokens": 1})
    return json.dumps(request.body | {"stop": [".", ",", "\n"], "temperature": 0})


def scripted_reply(server, request, pause):
    """The events with which the proxy itself answers a request, if it does."""
    if request.is_summary:
        with post(server, shortened(request)) as response:
            assert response.status == 200, response.read()
            response.read()
    elif not (pause == "unread" and request.reply_limit == 1):
        return None
    api, reply = APIS[DEFAULT_API], enough(SUMMARY.format(number=1))(request)
    return "".join([*api.opening(request), *api.closing(request, reply, "stop")]).encode()


@contextmanager
def proxy_to(server, pause=None):
    """Pass requests on, or script some. Yields the proxy's URL and the list of what has come."""
    exchanges = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            exchanges.append(exchange := Exchange(json.loads(body)))
            if pause and (events := scripted_reply(server, exchange.request, pause)):
                self.send_response(200)
                self.send_header("Content-Type", "text/event-stream")
                self.end_headers()
                self.wfile.write(events)
            else:
                self.pass_on(shortened(exchange.request) if pause else body, exchange)
            exchange.total = time.perf_counter() - exchange.started

        def pass_on(self, body, exchange):
            with suppress(OSError, HTTPException), post(server, body, self.connection) as response:
                self.send_response(response.status)
                self.send_header("Content-Type", response.getheader("Content-Type"))
                self.end_headers()
                for line in response:
                    exchange.hear(line)
                    self.wfile.write(line)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as proxy:
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{proxy.server_port}/v1", exchanges
        finally:
            proxy.shutdown()


def clear_cache(server, model):
    messages = [{"role": "system", "content": "Forget."}, {"role": "user", "content": "Hello."}]
    body = json.dumps({"model": model, "messages": messages, "max_tokens": 1})
    with post(server, body) as response:
        assert response.status == 200, response.read()


def write_session(world, model, turns):
    """It holds prose only: a small model's chat template may leave tool calls out."""
    session = SessionBuilder(str(world.project))
    for turn in range(turns):
        part, fault = PARTS[turn % len(PARTS)], FAULTS[turn % len(FAULTS)]
        session.user(f"The {part} {fault}. Please find the cause, fix it and run the tests.")
        session.assistant(
            f"I read the {part} and found why it {fault}. The loop in its main function checks "
            "its state before the last step is done, so the caller sees an old value. I moved "
            "the check to the end of the loop and added a test for that case. The test failed "
            f"before the change and passes now, as do the other tests of the {part}. I have "
            "not committed anything, and the documents still describe the old behavior.",
            provider="local",
            model=model,
        )
    return session.write(world.root / "session.jsonl")


def start_pi(world, url, style, options):
    """Nothing compacts by itself, except for Pith in a pause."""
    model = {"id": options.model, "contextWindow": WINDOW, "maxTokens": REPLY_TOKENS}
    model |= PAUSE_MODEL if options.pause else {}
    local = {"baseUrl": url, "api": "openai-completions", "apiKey": "none", "models": [model]}
    world.write("models.json", {"providers": {"local": local}})
    compaction = {"enabled": False, "keepRecentTokens": KEPT_TOKENS, "reserveTokens": 1000}
    compaction |= PAUSE_SETTINGS if options.pause else {}
    world.settings(defaultProvider="local", defaultModel=options.model, compaction=compaction)
    if style == "stock":
        world.uninstall()
    elif options.pause:
        world.configure(**RECOMMENDED | {"onError": "cancel"})  # So `/compact` waits for its fork.
    else:
        world.configure(style=style, summaryTokens=SUMMARY_TOKENS)
    return world.start("--session", write_session(world, options.model, options.turns))


def cancel_a_fork(pi, exchanges):
    """Cancel `/compact` once the server has read the question and begun to answer."""
    turn, count = exchanges[-1], len(exchanges)
    compact_until(pi, lambda: exchanges[count:] and exchanges[count].first_token)
    assert exchanges[count].is_fork_of(turn), "Pith sent no fork; try fewer turns"
    assert not pi.compactions(), "the fork ended before it could be cancelled"


def compact_until(pi, is_enough):
    """Run `/compact`, and cancel it if the condition holds before it ends."""
    since, request_id = len(pi.events), pi.send("compact")

    def has_ended():
        return any(event.get("id") == request_id for event in pi.events[since:])

    eventually(lambda: has_ended() or is_enough(), PATIENCE_SECONDS)
    if not has_ended():
        pi.request("abort")
    return pi.response(request_id)


def measure(style, server, options):
    """The requests of one session by name, and how its `/compact` ended."""
    clear_cache(server, options.model)
    with (
        tempfile.TemporaryDirectory() as folder,
        proxy_to(server) as (url, exchanges),
        closing(World(Path(folder))) as world,
    ):
        pi = start_pi(world, url, style, options)
        pi.prompt("Did the tests pass? Answer yes or no.")
        named = {"first turn": exchanges[-1]}
        if style == "pith":
            cancel_a_fork(pi, exchanges)
        pi.prompt("Did you commit anything? Answer yes or no.")
        turn, count = exchanges[-1], len(exchanges)
        named["turn after a cancelled fork" if style == "pith" else "second turn"] = turn
        logged = len(world.log("request_start"))
        response = compact_until(pi, lambda: len(exchanges) > count + MOST_SUMMARIES)
        summaries = exchanges[count:][:MOST_SUMMARIES]
        eventually(lambda: all(exchange.total for exchange in summaries))
        for number, exchange in enumerate(summaries, 1):
            is_fork = exchange.is_fork_of(turn)
            named[f"summary {number}, {'fork' if is_fork else 'transcript'}"] = exchange
            if style == "pith":
                assert world.log("request_start")[logged + number - 1]["fork"] == is_fork
        if len(exchanges) > count + MOST_SUMMARIES:
            return named, f"The compaction was cancelled after {MOST_SUMMARIES} requests."
        return named, response.get("error", "The compaction was committed.")


def measure_pause(style, server, options):
    """The first prompt after a compaction. Its times count from when Pi was given the prompt."""
    clear_cache(server, options.model)
    with (
        tempfile.TemporaryDirectory() as folder,
        proxy_to(server, style) as (url, exchanges),
        closing(World(Path(folder))) as world,
    ):
        pi = start_pi(world, url, style, options)
        pi.prompt("Did the tests pass? Answer yes or no.")
        named = {"first turn": exchanges[0]}
        assert not exchanges[0].request.is_summary, "the session is too long; try fewer turns"
        if style == "stock":
            assert pi.compact()["success"]
        else:
            eventually(lambda: world.log("compaction_start"))  # A short session fails here.
            eventually(lambda: exchanges[-1].request.reply_limit == 1, PATIENCE_SECONDS)
            reading = exchanges[-1]
            assert exchanges[1].request.is_fork, "Pith sent no fork"
            if style == "reading":
                time.sleep(1)
                assert not reading.total, "the server had already read the new context"
            else:
                eventually(lambda: reading.total, PATIENCE_SECONDS)
            if style == "read":
                named["reading in the pause"] = reading
        count, sent = len(exchanges), time.perf_counter()
        pi.prompt("Did you commit anything? Answer yes or no.")
        named["prompt after compaction"] = turn = exchanges[count]
        eventually(lambda: turn.total)
        turn.first_token += turn.started - sent
        turn.total += turn.started - sent
        [compaction] = pi.compactions()
        assert style == "stock" or compaction["details"]["pith"]["cause"] == "idle"
        assert not pi.complaints(), pi.complaints()
        return named, "The notes were scripted: the model did not write them."


def row(name, figures):
    prompt, cached, written, first, total = figures
    return f"{name:<36}{prompt:>8,.0f}{cached:>8,.0f}{written:>8,.0f}{first:>13.2f}{total:>9.2f}"


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("url", type=urlsplit, help="the base URL of a server on loopback")
    parser.add_argument("--model", default="local", help="the name that the server expects")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--turns", type=int, default=24, help="the length of the session")
    parser.add_argument("--pause", action="store_true", help="time the prompt after a compaction")
    options = parser.parse_args()
    if options.url.scheme != "http" or options.url.hostname not in LOOPBACK:
        parser.error("the URL must be on loopback, as http://127.0.0.1:8080/v1 is")
    rpc.TIMEOUT_SECONDS = PATIENCE_SECONDS  # Pi says nothing while the server reads a prompt.
    print(f"{'':<36}{'prompt':>8}{'cached':>8}{'reply':>8}{'first token':>13}{'total':>9}")
    taken = defaultdict(list)
    run, styles = (measure_pause, PAUSES) if options.pause else (measure, ("stock", "pith"))
    for number, style in product(range(1, options.rounds + 1), styles):
        named, outcome = run(style, options.url, options)
        print(f"## Round {number}, {style}")
        for name, exchange in named.items():
            taken[f"{style}: {name}"].append(exchange.figures())
            print(row(name, exchange.figures()), exchange.finish)
        print(outcome, flush=True)
    print("## Medians, in tokens and seconds")
    for name, rounds in taken.items():
        medians = map(median, zip(*rounds, strict=True))
        print(row(name, medians), f"in {len(rounds)} of {options.rounds} rounds")


if __name__ == "__main__":
    main()
