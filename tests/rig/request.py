"""The record of one request to the scripted server, which reads the same on every API."""

from dataclasses import dataclass
from functools import cached_property

from rig.apis import APIS
from rig.apis.base import without_markers
from rig.tokens import message_text

FORK_OPENING = "This message is from Pith"
# Pi's cache warmer asks for one token, which its Responses clients raise to that API's minimum.
WARMING_REPLY_TOKENS = 16


@dataclass
class Request:
    api: str
    body: dict  # For Bedrock and Radius, this is what they would pass on to Anthropic.
    headers: dict
    tokens: int  # The whole prompt, cached or not.
    started: float
    ended: float | None = None
    status: int = 200
    usage: int = 0  # The tokens reported to Pi.
    cache_read: int = 0
    cache_write: int = 0
    output: int = 0
    hung_up: bool = False
    is_warming: bool = False
    was_cut: bool = False  # The server read only `tokens` of a longer prompt.

    @property
    def model(self):
        return self.body["model"]

    @property
    def items(self):
        """The `messages` or `input` list, as it was sent."""
        return APIS[self.api].items(self.body)

    @cached_property
    def messages(self):
        """The system prompt and the items, in the shape of chat completions."""
        return APIS[self.api].messages(self.body)

    @property
    def text(self):
        return "\n".join(map(message_text, self.messages))

    @cached_property
    def tools(self):
        return [tool.get("function", tool)["name"] for tool in APIS[self.api].tools(self.body)]

    @property
    def reply_limit(self):
        fields = ("max_completion_tokens", "max_tokens", "max_output_tokens")
        return next(filter(None, map(self.body.get, fields)), None)

    @property
    def effort(self):
        """The latest item that sets it overrules the request's own setting."""
        *_, latest = self.body, *filter(APIS[self.api].is_effort, self.items)
        setting = latest.get("output_config") or latest.get("reasoning")
        return setting["effort"] if setting else latest.get("reasoning_effort")

    @property
    def plain_input(self):
        """The tokens of the prompt that were neither read from the cache nor written to it."""
        return self.tokens - self.cache_read - self.cache_write

    @cached_property
    def is_fork(self):
        """Whether this is a conversation's request with a question from Pith at its end."""
        last = self.messages[-1]
        return last["role"] == "user" and message_text(last).startswith(FORK_OPENING)

    @property
    def is_summary(self):
        return not self.is_warming and (self.is_fork or not self.tools)

    @property
    def is_chat(self):
        return not (self.is_summary or self.is_warming)

    def cost(self, prices):
        """In dollars. A refused request is free, and one that was cut short pays for its prompt."""
        if self.status != 200:
            return 0.0
        tokens = {
            "input": self.plain_input,
            "output": self.output,
            "cacheRead": self.cache_read,
            "cacheWrite": self.cache_write,
        }
        return sum(count * prices[kind] for kind, count in tokens.items()) / 1e6

    def extends(self, earlier):
        """Whether the prompt starts with the whole of an earlier request's."""
        (head, items), (earlier_head, earlier_items) = self._prompt(), earlier._prompt()
        return head == earlier_head and items[: len(earlier_items)] == earlier_items

    def warms(self, earlier):
        """Whether this repeats an earlier request, with the reply limit lowered to almost nothing.

        A small limit alone proves nothing, because Pi also sends one when the window is full.
        """
        limit = self.reply_limit
        if limit is None or limit > WARMING_REPLY_TOKENS:
            return False
        lowered = earlier.reply_limit is None or limit < earlier.reply_limit
        return lowered and self._prompt() == earlier._prompt()

    def _prompt(self):
        """The tools and system prompt, and the items without markers or trailing effort items."""
        api = APIS[self.api]
        items = list(map(without_markers, self.items))
        while items and api.is_effort(items[-1]):
            items.pop()
        head = [*self.body.get("tools", []), *api.system(self.body)]
        return list(map(without_markers, head)), items
