"""What the wire formats have in common."""

import json
from abc import ABC, abstractmethod
from itertools import pairwise

from rig.cache import Part
from rig.tokens import count_messages, count_tokens

# A change to one of these fields loses the cached conversation.
CACHED_SETTINGS = ("thinking", "output_config", "reasoning", "reasoning_effort", "tool_choice")


class Api(ABC):
    """Reads the requests of one API and writes its replies. The defaults are OpenAI's."""

    name: str
    path: str  # The path of a request ends in this.
    base_path = ""  # This part of it is in the provider's `baseUrl`.
    items_field = "messages"
    overflow_message: str  # A template, which may use `tokens` and `window`.
    reports_input_first = False  # Whether a stream that is cut short has reported the prompt.

    # Requests

    def read(self, path, sent):
        """The body in the shape that the other methods take."""
        return sent

    def tools(self, body):
        return body.get("tools", [])

    def items(self, body):
        return body[self.items_field]

    def system(self, body):
        """The system prompt as a list of messages, if it is sent apart from the items."""
        return []

    def is_effort(self, item):
        """Whether the item only sets the reasoning effort."""
        return False

    @abstractmethod
    def convert(self, item):
        """One item as a list of chat completions messages."""

    def messages(self, body):
        items = [*self.system(body), *self.items(body)]
        return [message for item in items for message in self.convert(item)]

    def violation(self, body):
        """The error message if the request breaks a rule of this API alone, or else empty."""
        is_doubled = any(map(all, pairwise(map(self.is_effort, self.items(body)))))
        return "Two items in a row set the effort." * is_doubled

    def wants_cache(self, body):
        return "prompt_cache_key" in body

    def parts(self, body):
        """The prompt as the cache sees it. The tokens of the parts add up to the request's."""
        cached = self.wants_cache(body)
        first, *rest = (
            Part(without_markers(item), count_messages(self.convert(item)), cached)
            for item in [*self.system(body), *self.items(body)]
        )
        # The tools and settings share a part with the system prompt, so they are read together.
        tools = list(map(without_markers, body.get("tools", [])))
        tool_tokens = count_tokens(json.dumps(body.get("tools", "")))
        head = [tools, cached_settings(body), first.content]
        return [Part(head, tool_tokens + first.tokens, cached), *rest]

    # Replies

    @abstractmethod
    def error(self, status, message):
        """The body of an error response."""

    @abstractmethod
    def opening(self, request):
        """The server-sent events that come before any delay."""

    @abstractmethod
    def closing(self, request, reply, finish):
        """The remaining events. `finish` is a finish reason of chat completions."""


def cached_settings(body):
    return [body.get(name) for name in CACHED_SETTINGS]


def pieces(text):
    """A text as a model streams it."""
    size = max(100, len(text) // 200)
    return [text[start : start + size] for start in range(0, len(text), size)]


def content_blocks(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def without_markers(value):
    """An item, block or tool, in a form that is the same with and without `cache_control`.

    To mark a message whose content is a string, Pi turns the string into a text block.
    """
    plain = {key: field for key, field in value.items() if key != "cache_control"}
    if plain.get("content"):
        plain["content"] = list(map(without_markers, content_blocks(plain["content"])))
    return plain


def tool_call(call_id, name, arguments):
    """A call in the shape of chat completions, whose arguments are JSON text."""
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}


def event(kind, **fields):
    return f"event: {kind}\ndata: {json.dumps({'type': kind, **fields})}\n\n"
