"""A scripted model server on loopback, speaking OpenAI's chat completions.

It is as strict as a real one: it enforces the window and the reply limit, and rejects a tool call
without its result. A request with no tools is a summary request.
"""

import json
import select
import sys
import threading
import time
from collections import deque
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count

SUMMARY = "## Goal\nFinish the work.\n\n## Progress\n- Summary number {number}.\n"
_call_numbers = count(1)


@dataclass
class Call:
    """A tool call, and the result that the replay extension gives it."""

    name: str
    arguments: dict
    output: str | list = "done"
    failed: bool = False
    id: str = field(default_factory=lambda: f"call_{next(_call_numbers)}")


@dataclass
class Reply:
    text: str = ""
    calls: list[Call] = field(default_factory=list)
    delay: float = 0
    hold: threading.Event | None = None  # The stream stays open until this is set.
    finish: str | None = None
    status: int = 200  # With any other, `text` is the error message.
    broken: bool = False  # The connection drops in mid-stream.


@dataclass
class Request:
    body: dict
    headers: dict
    tokens: int
    started: float
    ended: float | None = None
    status: int = 200
    usage: int = 0  # The tokens reported to Pi.
    hung_up: bool = False

    @property
    def model(self):
        return self.body["model"]

    @property
    def is_summary(self):
        return not self.body.get("tools")

    @property
    def messages(self):
        return self.body["messages"]

    @property
    def text(self):
        return "\n".join(map(message_text, self.messages))

    @property
    def tools(self):
        return [tool["function"]["name"] for tool in self.body.get("tools", [])]


def message_text(message):
    content = message.get("content") or ""
    if not isinstance(content, str):
        content = "".join(part.get("text", "") for part in content)
    calls = (call["function"] for call in message.get("tool_calls") or [])
    return content + "".join(call["name"] + call["arguments"] for call in calls)


def count_tokens(text):
    """One for each CJK character, one for four of the others."""
    wide = 0 if text.isascii() else sum(char >= "\u2e80" for char in text)
    return wide + -(-(len(text) - wide) // 4)


class Provider:
    """Listens on two ports, so that a summarizer can be on another server than the conversation."""

    IMAGE_TOKENS = 5000

    def __init__(self):
        self.requests = []
        self.windows = {}  # The real limit of each model.
        self.chat = deque()  # Replies, or functions from a request to a reply. Then "ok".
        self.summaries = deque()  # The same. Then `summarize`.
        self.summarize = lambda _: Reply(SUMMARY.format(number=len(self.summary_requests)))
        self.one_at_a_time = False
        self.calls = {}
        self._lock = threading.Lock()
        self.closed = False
        self._servers = [_Server(self), _Server(self)]
        self.url, self.side_url = (f"http://127.0.0.1:{s.server_port}" for s in self._servers)
        for server in self._servers:
            threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()

    @property
    def chat_requests(self):
        return [request for request in self.requests if not request.is_summary]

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

    def receive(self, body, headers):
        started = time.perf_counter()
        request = Request(body, headers, self._count(body), started)
        with self._lock:
            busy = self.one_at_a_time and any(r.ended is None for r in self.requests)
            self.requests.append(request)
            reply = Reply("Too many requests", status=429) if busy else self._refusal(request)
            if reply is None:
                script = self.summaries if request.is_summary else self.chat
                default = self.summarize if request.is_summary else Reply("ok")
                reply = script.popleft() if script else default
        reply = reply(request) if callable(reply) else reply
        self.calls |= {call.id: call for call in reply.calls}
        request.status = reply.status
        return request, reply

    def _count(self, body):
        texts = [json.dumps(body.get("tools", "")), *map(message_text, body["messages"])]
        parts = (
            p for m in body["messages"] if isinstance(m["content"], list) for p in m["content"]
        )
        images = sum(part["type"] == "image_url" for part in parts)
        return sum(map(count_tokens, texts)) + images * self.IMAGE_TOKENS

    def _refusal(self, request):
        window = self.windows[request.model]
        if request.tokens > window:
            return Reply(f"This model's maximum context length is {window} tokens.", status=400)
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
        call = self.server.provider.calls[self.path.removeprefix("/")]
        self._send_json(200, {"output": call.output, "failed": call.failed})

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        request, reply = self.server.provider.receive(body, dict(self.headers))
        try:
            if reply.status != 200:
                request.ended = time.perf_counter()
                self._send_json(reply.status, {"error": {"message": reply.text}})
            else:
                self._stream(request, reply)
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

    def _stream(self, request, reply):
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.send_header("transfer-encoding", "chunked")
        self.end_headers()
        self._write([_delta({"role": "assistant"})])
        request.hung_up = not self._wait(reply)
        if request.hung_up or reply.broken:
            self.close_connection = True
            return
        text, finish = reply.text, reply.finish or ("tool_calls" if reply.calls else "stop")
        calls = [
            {"index": index, "id": call.id, "type": "function"}
            | {"function": {"name": call.name, "arguments": json.dumps(call.arguments)}}
            for index, call in enumerate(reply.calls)
        ]
        output = count_tokens(message_text({"content": text, "tool_calls": calls}))
        limit = request.body.get("max_completion_tokens") or request.body.get("max_tokens")
        if limit and output > limit:
            text, calls, finish, output = text[:limit], [], "length", limit
        request.usage = request.tokens + output
        usage = {"prompt_tokens": request.tokens, "completion_tokens": output}
        content = _delta({"content": text, "tool_calls": calls})
        request.ended = time.perf_counter()
        self._write([content, _delta({}, finish) | {"usage": usage}], last=True)

    def _wait(self, reply):
        """False if the client hangs up first."""
        until = time.perf_counter() + reply.delay
        while (left := until - time.perf_counter()) > 0 or (reply.hold and not reply.hold.is_set()):
            hung_up, _, _ = select.select([self.connection], [], [], left if left > 0 else 0.005)
            if hung_up or self.server.provider.closed:
                return False
        return True

    def _write(self, events, last=False):
        data = "".join(f"data: {json.dumps(event)}\n\n" for event in events).encode()
        data += b"data: [DONE]\n\n" * last
        self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data) + b"0\r\n\r\n" * last)


def _delta(delta, finish=None):
    return {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}
