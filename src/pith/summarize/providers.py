"""What differs by model, by API and by provider, and where each fact is from.

The rig enforces these rules. None has been confirmed against a hosted provider.
"""

import math
import re
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any, Literal, NamedTuple


class Lifetime(NamedTuple):
    """How many seconds an unused entry of the prompt cache lasts."""

    at_least: float
    at_most: float

    @property
    def has_known_end(self) -> bool:
        return self.at_most < math.inf and self.at_most <= 2 * self.at_least

    def after_hit(self, pause_seconds: float) -> "Lifetime":
        """A reply has read the cache after this pause. A lifetime may overrun, but not by much."""
        if pause_seconds <= self.at_most:
            return Lifetime(max(self.at_least, pause_seconds), self.at_most)
        if pause_seconds <= 2 * self.at_most:
            return Lifetime(self.at_least, 2 * self.at_most)
        return Lifetime(pause_seconds, math.inf)


UNKNOWN_LIFETIME = Lifetime(300, math.inf)
_DAY = 24 * 3600


class Traits(NamedTuple):
    """How one model behaves on its server."""

    lifetime: Lifetime = UNKNOWN_LIFETIME
    # A user's message makes the server drop the thinking of the run before it, and so its cache.
    drops_run_thinking: bool = False
    # A user's message is refused right after a tool's result.
    has_strict_order: bool = False


class Family(NamedTuple):
    pattern: str = ""  # It is looked for in the model's id and name.
    first_version: float = 0
    lifetime: Lifetime = UNKNOWN_LIFETIME
    # What becomes of a run's thinking once a user's message follows it.
    run_thinking: Literal["kept", "kept on request", "dropped", "unknown"] = "unknown"
    # Signed thinking is refused once the history, the system prompt or the tools have changed.
    binds_thinking: bool = False


_QWEN = r"qwen.?(?=\d(?![\db]))"  # In "qwen-7b", the number is no version.
_CLAUDE_CACHE = Lifetime(300, 300)

# The first row that matches counts. A name without a version stands for the latest.
FAMILIES = (
    # From Qwen's chat templates. They come first, since a Qwen may be named after its teacher too.
    Family(_QWEN, 3.8, run_thinking="kept"),
    Family(_QWEN, 3.6, run_thinking="kept on request"),
    Family("qwen", run_thinking="dropped"),
    # From Anthropic's documentation, and `drop_block` and `promptCache` in Pi.
    Family("claude", 5.5, _CLAUDE_CACHE, binds_thinking=True),
    Family("claude.(fable|mythos)", 5.1, _CLAUDE_CACHE, binds_thinking=True),
    Family("claude", 4.6, _CLAUDE_CACHE),
    Family("claude.opus", 4.5, _CLAUDE_CACHE),
    Family("claude", 0, _CLAUDE_CACHE, "dropped"),
    # From OpenAI's documentation, and DeepSeek's, which promises hours to days.
    Family(r"gpt.(?=\d)", 5.6, Lifetime(1800, _DAY)),
    Family(r"gpt.(?=\d)", 0, Lifetime(300, _DAY), "dropped"),
    Family("deepseek", 0, Lifetime(3600, math.inf)),
)

Json = dict[str, Any]
NOTES_EFFORT = "low"  # Notes need no deep thinking.


class Api(NamedTuple):
    """What a fork must know. An API that is not listed gets a transcript."""

    path: tuple[str | int, ...]  # It leads to the list in the request that takes the question.
    question: Callable[[str], Json]
    # The question goes before items that must come last, such as those that set the effort. An
    # item is of that kind if it has the fields of one of these patterns.
    trailing: tuple[Json, ...] = ()
    notes_effort: Json | None = None  # As the last item, it sets the effort and keeps the cache.
    # The server may apply a chat template, and some refuse two of the user's messages in a row.
    may_need_alternation: bool = False


def _message(text: str, kind: str = "text") -> Json:
    return {"role": "user", "content": [{"type": kind, "text": text}]}


# These are from Pi's clients for the APIs.
_UPDATE, _EFFORT = {"type": "configuration_update"}, {"effort": NOTES_EFFORT}
_EMPTY_SYSTEM = {"role": "system", "content": []}
_RESPONSES = Api(
    ("input",), partial(_message, kind="input_text"), (_UPDATE,), _UPDATE | {"reasoning": _EFFORT}
)
APIS = {
    "anthropic-messages": Api(
        ("messages",), _message, ({"role": "system"},), _EMPTY_SYSTEM | {"output_config": _EFFORT}
    ),
    "openai-completions": Api(("messages",), _message, (_EMPTY_SYSTEM,), may_need_alternation=True),
    "openai-responses": _RESPONSES,
    "openai-codex-responses": _RESPONSES,
    "azure-openai-responses": _RESPONSES,
    "bedrock-converse-stream": Api(("messages", -1, "content"), lambda text: {"text": text}),
    "pi-messages": Api(("context", "messages"), lambda text: _message(text) | {"timestamp": 0}),
}

# Copilot charges for a request that the user has begun. This is from Pi's client for it.
JOB_HEADERS = {"github-copilot": {"X-Initiator": "agent"}}


@lru_cache(maxsize=64)
def family_traits(model_name: str) -> Family:
    name = model_name.lower()
    for family in FAMILIES:
        found = re.search(family.pattern, name)
        if found and _version(name[found.end() :]) >= family.first_version:
            return family
    return Family()


def _version(text: str) -> float:
    """4.5 for "-sonnet-4-5", 4 for "-sonnet-4-20250514", and 3 for "3-8b"."""
    found = re.search(r"(\d+)(?:[-._p](\d)(?![\db]))?", text)
    return float(f"{found[1]}.{found[2] or 0}") if found else math.inf
