"""What differs by model, by API and by provider, and where each fact is from.

The rig enforces these rules. None has been confirmed against a hosted provider.
"""

import math
import re
from functools import lru_cache
from typing import Any, NamedTuple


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
    lifetime: Lifetime = UNKNOWN_LIFETIME
    # Signed thinking is refused once anything before it has changed, as a compaction changes it.
    binds_thinking: bool = False
    # A user's message makes the server drop the thinking of the run before it, and so its cache.
    drops_run_thinking: bool = False
    # A user's message is refused right after a tool's result.
    has_strict_order: bool = False


class Family(NamedTuple):
    pattern: str  # It is looked for in the model's id and name.
    first_version: float
    traits: Traits
    source: str


_CLAUDE = Traits(Lifetime(300, 300))
_BINDING_CLAUDE = _CLAUDE._replace(binds_thinking=True)
_OLD_GPT = Traits(Lifetime(300, _DAY), drops_run_thinking=True)

# The first row that matches counts. A name without a version stands for the latest.
FAMILIES = (
    Family("claude", 5.5, _BINDING_CLAUDE, "Anthropic; `drop_block` in Pi's Anthropic client"),
    Family("claude.(fable|mythos)", 5.1, _BINDING_CLAUDE, "`supportsMidConvoEffort` in Pi's list"),
    Family("claude", 4.6, _CLAUDE, "Anthropic; `promptCache` in Pi's list of models"),
    Family("claude.opus", 4.5, _CLAUDE, "Anthropic"),
    Family("claude", 0, _CLAUDE._replace(drops_run_thinking=True), "Anthropic"),
    Family(r"gpt.(?=\d)", 5.6, Traits(Lifetime(1800, _DAY)), "OpenAI"),
    Family(r"gpt.(?=\d)", 0, _OLD_GPT, "OpenAI"),
    Family("deepseek", 0, Traits(Lifetime(3600, math.inf)), "DeepSeek: hours to days"),
    Family("qwen", 0, Traits(drops_run_thinking=True), "Qwen's chat templates"),
)


class Api(NamedTuple):
    """What a fork must know. An API that is not listed gets a transcript."""

    list_key: str  # The request has its messages under this key.
    text_type: str
    # The question goes before items that must come last, such as those that set the effort. An
    # item is of that kind if it has the fields of one of these patterns.
    trailing: list[dict[str, Any]]
    # The server may apply a chat template, and some refuse two of the user's messages in a row.
    may_need_alternation: bool = False


# These are from Pi's clients for the APIs.
_RESPONSES = Api("input", "input_text", [{"type": "configuration_update"}])
APIS = {
    "anthropic-messages": Api("messages", "text", [{"role": "system"}]),
    "openai-completions": Api("messages", "text", [{"role": "system", "content": []}], True),
    "openai-responses": _RESPONSES,
    "openai-codex-responses": _RESPONSES,
    "azure-openai-responses": _RESPONSES,
}

# Copilot charges for a request that the user has begun. This is from Pi's client for it.
JOB_HEADERS = {"github-copilot": {"X-Initiator": "agent"}}


@lru_cache(maxsize=64)
def family_traits(model_name: str) -> Traits:
    name = model_name.lower()
    for pattern, first_version, traits, _ in FAMILIES:
        if (found := re.search(pattern, name)) and _version(name[found.end() :]) >= first_version:
            return traits
    return Traits()


def _version(text: str) -> float:
    """4.5 for "-sonnet-4-5", and 4 for "-sonnet-4-20250514"."""
    found = re.search(r"(\d+)(?:[-.](\d)(?!\d))?", text)
    return float(f"{found[1]}.{found[2] or 0}") if found else math.inf
