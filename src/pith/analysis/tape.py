"""A recorded session reduced to what decides its cost: the size, time and prices of each request.

Sizes are the provider's counts where it gave them, added up as if the context had never been
compacted. A compaction is then one number: the tokens that it removes from every later request.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from pith.analysis.timeline import conversation_model, summary_tokens
from pith.compaction.transcript import RESULT_CHARS
from pith.session.branch import Branch
from pith.session.entries import CompactionEntry, MessageEntry
from pith.session.messages import AssistantMessage, ToolResult, Usage
from pith.session.tokens import CHARS_PER_TOKEN

CACHE_SECONDS = 300
_MILLION = 1e6


class Prices(NamedTuple):
    """Dollars for a million tokens."""

    input: float
    output: float
    cache_read: float
    cache_write: float  # For any token of a conversation's request that is not read from the cache.


ASSUMED_PRICES = Prices(3, 15, 0.3, 3.75)


class Request(NamedTuple):
    prompt: int
    output: int
    transcript: int  # What Pi would send a summarizer of everything before this request.
    seconds: float
    prices: Prices
    model: str
    hit: bool | None  # Whether it found the request before in the cache, where that was recorded.

    def should_hit(self, before: "Request") -> bool:
        return self.model == before.model and self.seconds - before.seconds <= CACHE_SECONDS


@dataclass(frozen=True)
class Tape:
    model: str | None
    requests: list[Request]
    overhead: int
    density: float
    peak: int  # The largest context that was recorded.
    removed: dict[int, int]  # The recorded compactions, by the first request after each.
    recorded_cost: float  # Of these requests: their reported tokens at their prices.
    is_priced: bool  # False where prices had to be assumed.

    @property
    def unforeseen_misses(self) -> int:
        """Cache misses that no pause, compaction or change of model explains."""
        return sum(
            request.hit is False and request.should_hit(before)
            for before, request in pairwise(self.requests)
            if request.prices.cache_read != request.prices.cache_write
        )


class Bill(NamedTuple):
    cache_reads: float = 0
    cache_writes: float = 0
    output: float = 0
    summaries: float = 0

    @property
    def total(self) -> float:
        return sum(self)


def added(bills: Sequence[Bill]) -> Bill:
    return Bill(*map(sum, zip(*bills, strict=True)))


class Meter:
    """The cost of a run of requests, in time that barely depends on how long the run is.

    A request reads the one before it from the cache and writes the rest. `blind` ignores the
    hits and misses that were recorded, and so knows only sizes, times and prices.
    """

    def __init__(self, requests: list[Request], *, blind: bool = False) -> None:
        self._requests = requests
        # For each request, in dollars: its bill, then what it saves for each token removed.
        rows = []
        for before, request in zip([requests[0], *requests], requests, strict=False):
            _, output, read, write = (price / _MILLION for price in request.prices)
            is_guessed = blind or request.hit is None
            if request.should_hit(before) if is_guessed else request.hit:
                new = request.prompt - before.prompt
                rows.append((before.prompt * read, new * write, request.output * output, read, 0.0))
            else:
                rows.append((0.0, request.prompt * write, request.output * output, 0.0, write))
        self._columns = list(zip(*rows, strict=True))

    def bill(self, start: int, end: int, removed: int) -> Bill:
        """Requests that follow a compaction, or the session's start. The first finds no cache."""
        if start >= end:
            return Bill()
        first = self._requests[start]
        reads, writes, output, read_rate, write_rate = (
            sum(column[start + 1 : end]) for column in self._columns
        )
        rewrite = (first.prompt - removed) * first.prices.cache_write / _MILLION
        return Bill(
            cache_reads=reads - removed * read_rate,
            cache_writes=writes - removed * write_rate + rewrite,
            output=output + first.output * first.prices.output / _MILLION,
        )


def record(branch: Branch, prices: Prices | None = None) -> Tape | None:
    """None if no request was answered. `prices` replace the recorded ones."""
    replies = _billed_replies(branch)
    if not replies:
        return None
    usages: dict[str, list[Usage]] = defaultdict(list)
    for reply in replies.values():
        usages[reply.model].append(reply.usage)
    known = {model: prices or _prices_of(own) for model, own in usages.items()}

    requests: list[Request] = []
    removed: dict[int, int] = {}
    before = [branch.overhead_tokens()]  # By position: the size of everything before that entry.
    transcript = 0
    previous: AssistantMessage | None = (
        None  # The reply before, if the cache could hold its prompt.
    )
    unsent = 0  # How much of the uncompacted context the provider's counts leave out.
    for position, entry in enumerate(branch.entries):
        if isinstance(entry, CompactionEntry):
            dropped = before[branch.first_kept(entry)] - before[0]
            removed[len(requests)], previous = dropped - summary_tokens(branch, entry), None
        if answer := replies.get(position):
            if previous and (previous.model != answer.model or not previous.usage.prompt_tokens):
                previous = None
            if previous and answer.usage.prompt_tokens:
                before[-1] = max(answer.usage.prompt_tokens + unsent, requests[-1].prompt)
            elif not requests and not removed and answer.usage.prompt_tokens:
                before[-1] = answer.usage.prompt_tokens
            else:
                unsent = before[-1] - answer.usage.prompt_tokens
            requests.append(
                Request(
                    prompt=before[-1],
                    output=answer.usage.output or branch.span_tokens(position, position + 1),
                    transcript=transcript,
                    seconds=answer.timestamp / 1000,
                    prices=known[answer.model] or ASSUMED_PRICES,
                    model=answer.model,
                    hit=_hit(previous.usage, answer.usage) if previous else None,
                )
            )
            previous = answer
        sent, shown = _sizes(branch, position)
        before.append(before[-1] + sent)
        transcript += shown
    return Tape(
        model=conversation_model(branch),
        requests=requests,
        overhead=before[0],
        density=branch.scale.density,
        peak=max(reply.usage.context_tokens for reply in replies.values()),
        removed=removed,
        recorded_cost=sum(
            _cost_of(reply.usage, request.prices)
            for reply, request in zip(replies.values(), requests, strict=True)
        ),
        is_priced=all(known.values()),
    )


def predicted_cost(tape: Tape, *, blind: bool) -> float:
    """What the cost model makes of the session as it was recorded, compactions and all."""
    meter = Meter(tape.requests, blind=blind)
    removed = {0: 0} | tape.removed
    ends = [*list(removed)[1:], len(tape.requests)]
    return sum(
        meter.bill(start, end, tokens).total
        for (start, tokens), end in zip(removed.items(), ends, strict=True)
    )


def _billed_replies(branch: Branch) -> dict[int, AssistantMessage]:
    return {
        position: reply
        for position, entry in enumerate(branch.entries)
        if isinstance(entry, MessageEntry)
        and isinstance(reply := entry.message, AssistantMessage)
        and (reply.usage.prompt_tokens or not reply.failed)
    }


def _sizes(branch: Branch, position: int) -> tuple[int, int]:
    """What an entry adds to the context, and to the transcript that a summarizer is sent."""
    tokens = branch.span_tokens(position, position + 1)
    match branch.message(position):
        case AssistantMessage(failed=True):
            return 0, 0
        case ToolResult():
            return tokens, min(tokens, round(RESULT_CHARS / CHARS_PER_TOKEN * branch.scale.density))
    return tokens, tokens


def _hit(previous: Usage, usage: Usage) -> bool:
    return usage.cache_read >= min(previous.prompt_tokens, usage.prompt_tokens) / 2


def _prices_of(usages: list[Usage]) -> Prices | None:
    """A model's prices, from what it charged. None if it recorded no cost."""

    def price(*kinds: str) -> float | None:
        tokens = sum(getattr(usage, kind) for usage in usages for kind in kinds)
        dollars = sum(getattr(usage.cost, kind) for usage in usages for kind in kinds)
        return float(_MILLION * dollars / tokens) if tokens > 0 else None

    if not (fresh := price("input", "cache_write")):
        return None
    read = price("cache_read")
    return Prices(
        price("input") or fresh, price("output") or 0, fresh if read is None else read, fresh
    )


def _cost_of(usage: Usage, prices: Prices) -> float:
    fresh = (usage.input + usage.cache_write) * prices.cache_write
    return (fresh + usage.cache_read * prices.cache_read + usage.output * prices.output) / _MILLION
