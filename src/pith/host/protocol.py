"""What the bridge tells the engine about Pi."""

import re
from typing import Any, Literal

from msgspec import field

from pith.compaction.budgets import ASSUMED_WINDOW, Limits, PiSettings
from pith.session.messages import Cost, Record

VERSION = 2


class Input(Record):
    """A prompt as it was sent, before Pi expands or queues it."""

    text: str
    source: str
    is_queued: bool


class Memory(Record):
    """The session's own switches. The bridge keeps a copy, and returns it to a restarted engine."""

    stock: bool = False  # `/cpt` has handed compaction back to Pi.
    one_request_at_a_time: bool = False
    forbids_fallback: bool = False
    greeted: bool = False
    fork_failures: int = 0  # In a row.
    forks_to_skip: int = 0
    extension_inputs: list[Input] = field(default_factory=list)  # Those not yet seen as messages.
    said: list[str] = field(default_factory=list)


class Hello(Record):
    agent_dir: str
    cwd: str
    mode: Literal["tui", "rpc", "json", "print"]
    session_file: str | None = None
    can_bill: bool = False  # Pi has `appendUsage` from 1.8.0.
    taken_commands: list[str] = field(default_factory=list)
    memory: Memory = field(default_factory=Memory)

    @property
    def is_headless(self) -> bool:
        return self.mode in ("json", "print")


class Model(Record):
    provider: str
    id: str
    name: str = ""
    api: str = ""
    base_url: str = ""
    context_window: float = 0
    max_tokens: float = 0
    cost: Cost = field(default_factory=Cost)  # For a million tokens.
    prompt_cache: dict[str, float] | None = None  # Lifetimes in seconds, by kind of retention.
    # Only where the model was looked up:
    levels: list[str] = field(default_factory=list)
    level: str = "off"  # The level that was asked for, clamped by Pi.
    authenticated: bool = True

    @property
    def key(self) -> str:
        return f"{self.provider}/{self.id}"

    @property
    def host(self) -> str:
        """The server's name, without its port."""
        return re.sub(r"^\w+://|(:\d+)?(/.*)?$", "", self.base_url)

    @property
    def limits(self) -> Limits:
        return Limits(int(self.context_window) or ASSUMED_WINDOW, int(self.max_tokens))


class Catalogue(Record):
    all: list[Model]
    scoped: list[str]


class CompactionSettings(Record):
    enabled: bool
    reserve_tokens: int
    keep_recent_tokens: int


class LastRequest(Record):
    """The conversation's latest request, whose payload the bridge keeps for a fork."""

    number: int
    leaf_id: str
    model: str
    thinking_level: str
    used_at: float  # When its cache entry was last read or written, in Unix milliseconds.


class State(Record):
    """Sent with every event."""

    entries: list[dict[str, Any]]  # Those on the branch that the engine has not been sent.
    leaf_id: str | None
    thinking_level: str
    compaction: CompactionSettings
    retries: bool
    tools: list[str]
    model: Model | None = None
    last_request: LastRequest | None = None

    @property
    def limits(self) -> Limits:
        return self.model.limits if self.model else Limits()

    @property
    def settings(self) -> PiSettings:
        own = self.compaction
        return PiSettings(own.enabled, own.reserve_tokens, own.keep_recent_tokens)


class Trust(Record):
    trusted: bool
    saved: bool | None
    by_default: str
    asked: bool
    approved: bool | None = None

    @property
    def was_decided(self) -> bool:
        """Pi trusts a folder unasked where `.pi` holds only files that Pi does not know."""
        decided = self.saved or self.approved or self.asked
        return self.trusted and bool(
            decided or (self.by_default == "always" and self.saved is None)
        )
