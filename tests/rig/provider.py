"""A scripted model server on loopback. The path of a request chooses one of the APIs in `APIS`.

It is as strict as a real one: it enforces the window and the reply limit, and rejects a tool call
without its result. A fork, or a request with no tools, is a summary request.
"""

import json
import re
import select
import sys
import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count

import zstandard

from rig.apis import APIS, api_at
from rig.cache import PrefixCache
from rig.request import Request
from rig.rules import without_run_thinking
from rig.tokens import count_tokens, message_text

SUMMARY = "## Goal\nFinish the work.\n\n## Progress\n- Summary number {number}.\n"
_call_numbers, _detail_numbers = count(1), count(1)


@dataclass
class Call:
    """A tool call, and the result that the replay extension gives it."""

    name: str
    arguments: dict
    output: str | list = "done"
    failed: bool = False
    id: str = field(default_factory=lambda: f"call_{next(_call_numbers)}")


@dataclass
class Until:
    """A `hold` that lasts until a condition is true."""

    is_set: Callable[[], object]


@dataclass
class Reply:
    text: str = ""
    calls: list[Call] = field(default_factory=list)
    thinking: str = ""  # The Responses APIs do not send it.
    delay: float = 0
    speed: float | None = None  # It is written at so many tokens a second. Else at once.
    hold: threading.Event | Until | None = None  # The stream stays open until this is set.
    finish: str | None = None
    status: int = 200  # With any other, `text` is the error message.
    broken: bool = False  # The connection drops in mid-stream.
    recorded_at: float = 0  # For a replayed one, when its request was sent, in Unix seconds.

    @property
    def tokens(self):
        calls = "".join(call.name + json.dumps(call.arguments) for call in self.calls)
        return count_tokens(self.thinking + self.text + calls)

    def cut_to(self, limit):
        """What is written before the reply limit. Thinking comes first, and counts against it."""
        length = len(self.thinking + self.text) * limit // self.tokens
        text = self.text[: max(length - len(self.thinking), 0)]
        return replace(self, thinking=self.thinking[:length], text=text, calls=[])


def enough(text, **fields):
    """A reply with this text, and with just enough more notes to cover what it has read."""

    def reply(request):
        asked = re.search(r"Write at least (\d+) lines", message_text(request.messages[-1]))
        count = int(asked[1]) * 2 // 5 + 1 if asked else 0
        more = [f"- Detail {next(_detail_numbers)}." for _ in range(count)]
        start = text() if callable(text) else text
        return Reply("\n".join([start, "## Learned", *more]) if more else start, **fields)

    return reply


class Provider:
    """Listens on two ports, so that a summarizer can be on another server than the conversation."""

    def __init__(self):
        self.requests = []
        self.windows = {}  # The real limit of each model.
        self.chat = deque()  # Replies, or functions from a request to a reply. Then "ok".
        self.summaries = deque()  # The same. Then `summarize`.
        self.summarize = enough(lambda: SUMMARY.format(number=len(self.summary_requests)))
        self.one_at_a_time = False
        self.counts_reply_limit = False  # The input and the reply limit must fit together.
        self.reads_at_most = None  # A longer prompt is cut to this size, as Ollama does.
        self.rules = []  # These are from `rules`.
        self.drops_run_thinking = False  # It does so once a user's message follows the run.
        self.cache = PrefixCache()
        self.calls = {}
        self._lock = threading.Lock()
        self.closed = False
        self._servers = [_Server(self), _Server(self)]
        self.url, self.side_url = (f"http://127.0.0.1:{s.server_port}" for s in self._servers)
        for server in self._servers:
            threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()

    @property
    def chat_requests(self):
        return [request for request in self.requests if request.is_chat]

    @property
    def summary_requests(self):
        return [request for request in self.requests if request.is_summary]

    @property
    def rejected(self):
        return [request for request in self.requests if request.status != 200]

    def close(self):
        self.closed = True
        for server in self._servers:
            server.shutdown()
            server.server_close()

    def receive(self, api, body, headers, started):
        parts = api.parts(without_run_thinking(body) if self.drops_run_thinking else body)
        request = Request(api.name, body, headers, sum(part.tokens for part in parts), started)
        with self._lock:
            busy = self.one_at_a_time and any(r.ended is None for r in self.requests)
            last_turn = next((r for r in reversed(self.requests) if r.is_chat), None)
            request.is_warming = last_turn is not None and request.warms(last_turn)
            self.requests.append(request)
            reply = Reply("Too many requests", status=429) if busy else self._refusal(request)
            reply = reply or self._next_reply(request)
        reply = reply(request) if callable(reply) else reply
        self.calls |= {call.id: call for call in reply.calls}
        request.status = reply.status
        if reply.status == 200:
            with self._lock:
                request.cache_read, request.cache_write = self.cache.use(request.model, parts)
            if self.reads_at_most and request.tokens > self.reads_at_most:
                request.tokens, request.was_cut = self.reads_at_most, True
                request.cache_read = request.cache_write = 0
        return request, reply

    def _next_reply(self, request):
        if request.is_warming:
            return Reply("ok")
        if request.is_summary:
            return self.summaries.popleft() if self.summaries else self.summarize
        return self.chat.popleft() if self.chat else Reply("ok")

    def _refusal(self, request):
        api, window = APIS[request.api], self.windows[request.model]
        if request.tokens > window:
            message = api.overflow_message.format(tokens=request.tokens, window=window)
            return Reply(message, status=400)
        if self.counts_reply_limit and request.tokens + (request.reply_limit or 0) > window:
            return Reply("input length and `max_tokens` exceed context limit", status=400)
        broken = (rule(request.body) for rule in [api.violation, *self.rules])
        if violation := next(filter(None, broken), None):
            return Reply(violation, status=400)
        messages = request.messages
        calls = [call["id"] for message in messages for call in message.get("tool_calls") or []]
        results = [message["tool_call_id"] for message in messages if message["role"] == "tool"]
        if sorted(calls) != sorted(results) or "No result provided" in map(message_text, messages):
            return Reply("Tool calls and results are not paired.", status=400)
        return None


class _Server(ThreadingHTTPServer):
    daemon_threads = True

    def __init__(self, provider):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.provider = provider

    def handle_error(self, request, client_address):
        if not isinstance(sys.exception(), ConnectionError):
            super().handle_error(request, client_address)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def do_GET(self):
        if "upgrade" in self.headers:  # Pi's Codex client then falls back to server-sent events.
            self.send_error(404, "This server has no WebSocket")
            return
        call = self.server.provider.calls[self.path.removeprefix("/")]
        self._send_json(200, {"output": call.output, "failed": call.failed})

    def do_POST(self):
        content = self.rfile.read(int(self.headers["content-length"]))
        started = time.perf_counter()  # Benchmarks must not count the server's own work.
        if self.headers["content-encoding"] == "zstd":
            content = zstandard.decompress(content, max_output_size=2**30)
        api = api_at(self.path)
        body = api.read(self.path, json.loads(content))
        request, reply = self.server.provider.receive(api, body, dict(self.headers), started)
        try:
            if reply.status != 200:
                request.ended = time.perf_counter()
                self._send_json(reply.status, api.error(reply.status, reply.text))
            else:
                self._stream(api, request, reply)
        except ConnectionError:
            request.hung_up = self.close_connection = True
        finally:
            request.ended = request.ended or time.perf_counter()

    def _send_json(self, status, payload):
        content = json.dumps(payload).encode()
        self.send_response(status)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    def _stream(self, api, request, reply):
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.send_header("transfer-encoding", "chunked")
        self.end_headers()
        self._write(api.opening(request))
        if api.reports_input_first:
            request.usage = request.tokens
        request.hung_up = not self._wait(reply.delay, reply.hold)
        if request.hung_up or reply.broken:
            self.close_connection = True
            return
        finish = reply.finish or ("tool_calls" if reply.calls else "stop")
        output, limit = reply.tokens, request.reply_limit
        if limit and output > limit:
            reply, finish, output = reply.cut_to(limit), "length", limit
        request.output = output
        reported, request.usage = request.usage, request.tokens + output
        events = api.closing(request, reply, finish)
        if reply.speed:
            *paced, last = events
            started, seconds = time.perf_counter(), output / reply.speed
            for number, event in enumerate(paced, 1):
                if not self._wait(started + seconds * number / len(paced) - time.perf_counter()):
                    request.output, request.usage = output * number // len(paced), reported
                    raise ConnectionError
                self._write([event])
            events = [last]
        request.ended = time.perf_counter()
        self._write(events, last=True)

    def _wait(self, seconds, hold=None):
        """False if the client hangs up first."""
        until = time.perf_counter() + seconds
        while (left := until - time.perf_counter()) > 0 or (hold and not hold.is_set()):
            hung_up, _, _ = select.select([self.connection], [], [], left if left > 0 else 0.005)
            if hung_up or self.server.provider.closed:
                return False
        return True

    def _write(self, events, last=False):
        data = b"".join(event if isinstance(event, bytes) else event.encode() for event in events)
        ending = b"0\r\n\r\n" if last else b""
        self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data) + ending)
