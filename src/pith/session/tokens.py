"""Token estimates: Pi's own, which decides Pi's cuts, and one that follows reported usage."""

import json
from typing import NamedTuple

from pith.session import messages

CHARS_PER_TOKEN = 4
PI_CHARS_PER_TOKEN = 3.5  # Pi limits a reply by this count of text that has no usage yet.
IMAGE_TOKENS = 1200

to_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


def weight(text: str) -> int:
    """The length of ASCII text that takes as many tokens: 1 for `a`, 4 for `字`.

    The weight of joined texts is at most the sum of their weights.
    """
    if text.isascii():
        return len(text)
    extra_bytes = len(text.encode("utf-8", "surrogatepass")) - len(text)
    return len(text) + (3 * extra_bytes + 1) // 2


def count_tokens(text: str) -> int:
    """Four characters a token, fewer where the script is denser."""
    return -(-weight(text) // CHARS_PER_TOKEN)


def least_tokens(text: str) -> int:
    """A low estimate, for tokenizers that pack white space and other scripts tightly."""
    return (len(text) - 2 * text.count("  ")) // CHARS_PER_TOKEN


def head(text: str, limit: int) -> str:
    """A start of `text` whose weight is within `limit`, and nearly the longest such."""
    part = text[: max(limit, 0)]
    while part and (actual := weight(part)) > limit:
        part = part[: len(part) * limit // actual]
    return part


def tail(text: str, limit: int) -> str:
    """An end of `text` whose weight is within `limit`."""
    return head(text[-limit:][::-1], limit)[::-1]


class Size(NamedTuple):
    pi_tokens: int
    weight: int
    images: int


def size_of(message: messages.Message) -> Size:
    texts: list[str] = []
    images = encoded = 0
    match message:
        case messages.ContentMessage():
            for block in message.blocks:
                match block:
                    case messages.Text():
                        texts.append(block.text)
                    case messages.Thinking():
                        texts.append(block.thinking)
                    case messages.ToolCall():
                        texts += block.name, to_json(block.arguments)
                    case messages.Image():
                        images += 1
                    case messages.Encoded():
                        encoded += block.tokens
            if isinstance(message, messages.SystemMessage):
                texts += filter(None, message.sections.values())
                texts.append(to_json(message.tools_added) if message.tools_added else "")
        case messages.BashExecution(exclude_from_context=False):
            texts += message.command, message.output
        case messages.BranchSummary() | messages.CompactionSummary():
            texts.append(message.summary)
    pi_tokens = -(-sum(map(_js_length, texts)) // CHARS_PER_TOKEN) + images * IMAGE_TOKENS
    return Size(pi_tokens + encoded, sum(map(weight, texts)) + encoded * CHARS_PER_TOKEN, images)


def _js_length(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode("utf-16-le", "surrogatepass")) // 2


class Scale:
    """What this conversation's provider counts for text and for an image.

    The growth of the prompt from one reply to the next is the true size of what came between.
    """

    MAX_RATIO = 6  # Growth beyond this came from something else, such as a new system prompt.

    def __init__(self) -> None:
        # The ratio starts at 1, and moves as the evidence outweighs these tokens.
        self._estimated = self._reported = 2000.0
        self._image_tokens = float(IMAGE_TOKENS)

    @property
    def density(self) -> float:
        """Reported tokens for each estimated token of text."""
        return max(1.0, self._reported / self._estimated)

    @property
    def caution(self) -> float:
        """How much larger Pi takes unmeasured text to be, when it limits a reply."""
        return max(1.0, CHARS_PER_TOKEN / PI_CHARS_PER_TOKEN / self.density)

    def tokens(self, size: Size) -> int:
        text = size.weight / CHARS_PER_TOKEN * self.density
        return round(text + size.images * self._image_tokens)

    def learn(
        self,
        before: messages.AssistantMessage,
        between: list[Size],
        after: messages.AssistantMessage,
    ) -> None:
        growth = after.usage.prompt_tokens - before.reported_tokens
        text = sum(size.weight for size in between) / CHARS_PER_TOKEN
        images = sum(size.images for size in between)
        plausible = 0 < growth <= self.MAX_RATIO * (text + images * IMAGE_TOKENS)
        if before.model != after.model or not plausible:
            return
        if images:
            self._image_tokens = max(IMAGE_TOKENS, (growth - text * self.density) / images)
        else:
            self._estimated += text
            self._reported += growth
