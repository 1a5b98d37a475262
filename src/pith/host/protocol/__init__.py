"""The messages between bridge and engine.

`events` come from the bridge, and `services` go to it. This module has the parts that they share.
`bridge/protocol.ts` is generated from these by `scripts/protocol`, and a test keeps it current.
"""

from functools import cache
from typing import Any, Generic, Literal, TypeVar, get_args, get_origin

from msgspec import field

from pith.budgets import ASSUMED_WINDOW, Limits, PiSettings
from pith.loop.cost import Prices
from pith.loop.state import Forks, Rival
from pith.session.entries import parse_message
from pith.session.messages import AssistantMessage, Record
from pith.summarize.jobs import Spent

VERSION = 5

R = TypeVar("R")
Json = dict[str, Any]  # An object in one of Pi's own formats.


class Message(Record, tag_field="method"):
    """It gets no answer, unless it is a `Call`. Its class names the JSON-RPC method."""


class Call(Message, Generic[R]):
    """A message that is answered with an `R`."""


@cache
def result_type(kind: type[Message]) -> Any:
    bases = getattr(kind, "__orig_bases__", ())
    return next(get_args(base)[0] for base in bases if get_origin(base) is Call)


# Pi offers these to no extension. `bridge/internals.ts` reaches them.
PrivatePart = Literal["headers", "payloads", "events", "saving", "routes"]


class SentPrompt(Record):
    """A prompt that has not become a message yet."""

    checksum: int
    is_extensions: bool
    is_queued: bool


class EngineMemory(Record):
    """What must outlive the engine. The bridge keeps a copy, and returns it after a restart."""

    is_off: bool = False  # `/cpt` has handed compaction back to Pi.
    one_request_at_a_time: bool = False
    greeted: bool = False
    rival: Rival | None = None
    forks: Forks = Forks()
    unbilled: Spent | None = None
    sent_prompts: list[SentPrompt] = field(default_factory=list)
    said_once: list[str] = field(default_factory=list)  # Topics that are not to be repeated.
    complaints: list[str] = field(default_factory=list)  # The user knows these about the config.


class Compat(Record):
    """These are some of Pi's switches for how a server differs from the usual one."""

    supports_mid_convo_system_messages: bool = False
    supports_mid_convo_tool_changes: bool = False
    requires_assistant_after_tool_result: bool = False
    thinking_format: str = ""
    chat_template_kwargs: Json = field(default_factory=dict)


class Model(Record):
    provider: str
    id: str
    name: str = ""
    api: str = ""
    base_url: str = ""
    context_window: float = 0
    max_tokens: float = 0
    cost: Prices = field(default_factory=Prices)
    prompt_cache: dict[str, float] | None = None  # Lifetimes in seconds, by kind of retention.
    cache_retention: str | None = None
    compat: Compat = field(default_factory=Compat)
    is_subscription: bool = False
    # These are set only where the model was looked up.
    levels: list[str] = field(default_factory=list)
    level: str = "off"  # The level that was asked for, clamped by Pi.
    authenticated: bool = True

    @property
    def key(self) -> str:
        return f"{self.provider}/{self.id}"

    @property
    def paid(self) -> Prices:
        """On a subscription, Pi still lists the prices that others pay."""
        return Prices() if self.is_subscription else self.cost

    @property
    def limits(self) -> Limits:
        return Limits(int(self.context_window) or ASSUMED_WINDOW, int(self.max_tokens))


class ModelReply(Record):
    message: Json
    too_long: bool  # The request exceeded the model's window.

    @property
    def parsed(self) -> AssistantMessage:
        message = parse_message(self.message)
        assert isinstance(message, AssistantMessage)
        return message


class LastRequest(Record):
    """The conversation's latest request, whose payload the bridge keeps for a fork."""

    number: int
    leaf_id: str
    model: str
    thinking_level: str
    sent_at: float  # This and the next are in Unix milliseconds.
    used_at: float  # Its cache entry was last read or written then.
    has_effort_item: bool = False  # Its effort was set by an item, and not for the whole request.


class PiState(Record):
    """Sent with every event."""

    entries: list[Json]  # The engine has not been sent these yet.
    leaf_id: str | None
    thinking_level: str
    settings: PiSettings
    retries: bool
    tools: list[str]
    model: Model | None = None
    routed: Model | None = None  # Under a virtual model, the latest reply is from this one.
    last_request: LastRequest | None = None
    has_request_filter: bool = False  # Another extension or a setting may change each request.

    @property
    def answering(self) -> Model | None:
        return self.routed or self.model

    @property
    def limits(self) -> Limits:
        return self.answering.limits if self.answering else Limits()
