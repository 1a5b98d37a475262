"""A model's prices, worked out from what it charged for each request."""

from collections.abc import Iterable, Iterator
from itertools import accumulate, pairwise
from operator import attrgetter

from pith.loop.cost import Prices, Tier
from pith.session.messages import Usage

_PROMPT_KINDS = ("input", "cache_read", "cache_write")
_LEAST_STEP = 1.15  # A smaller rise in price is taken for rounding, and not for a tier.
_MILLION = 1e6


def recorded_prices(usages: Iterable[Usage]) -> Prices | None:
    """None if no request recorded a cost. Those that recorded none are left out."""
    priced = [usage for usage in usages if usage.prompt_tokens > 0 and _prompt_cost(usage) > 0]
    if not priced:
        return None
    priced.sort(key=lambda usage: usage.prompt_tokens)
    markups = _markups(priced)
    starts = list(_tier_starts(markups))
    ends = [*starts, len(priced)]
    base = rates = _mean_rates(priced[: ends[0]])
    tiers = []
    for start, end in pairwise(ends):
        # A kind of token that this tier never charged for is taken to rise as the others do.
        rise = markups[start] / markups[start - 1]
        rates = {kind: rise * rate for kind, rate in rates.items()} | _mean_rates(priced[start:end])
        above = _roundest(priced[start - 1].prompt_tokens, priced[start].prompt_tokens)
        tiers.append(Tier(**_with_input(rates), input_tokens_above=above))
    return Prices(**_with_input(base), tiers=tuple(tiers))


def _prompt_cost(usage: Usage) -> float:
    return usage.cost.input + usage.cost.cache_read + usage.cost.cache_write


def _markups(usages: list[Usage]) -> list[float]:
    """What each prompt cost, as a multiple of its cost at the first rates that were charged."""
    first = [next(_rates(usages, kind), 0) for kind in _PROMPT_KINDS]
    return [
        _prompt_cost(usage)
        / (usage.input * first[0] + usage.cache_read * first[1] + usage.cache_write * first[2] or 1)
        for usage in usages
    ]


def _rates(usages: list[Usage], kind: str) -> Iterator[float]:
    for usage in usages:
        if (tokens := getattr(usage, kind)) > 0 and (dollars := getattr(usage.cost, kind)) > 0:
            yield dollars / tokens


def _tier_starts(markups: list[float]) -> Iterator[int]:
    """Each index from which every request was dearer than all the smaller ones."""
    if max(markups) <= _LEAST_STEP * min(markups):
        return
    highest_before = list(accumulate(markups, max))
    lowest_after = list(accumulate(reversed(markups), min))[::-1]
    for index in range(1, len(markups)):
        if lowest_after[index] > _LEAST_STEP * highest_before[index - 1] > 0:
            yield index


def _mean_rates(usages: list[Usage]) -> dict[str, float]:
    """Dollars for a million tokens, for each kind that these requests used."""
    return {
        kind: _MILLION * sum(map(attrgetter(f"cost.{kind}"), usages)) / tokens
        for kind in (*_PROMPT_KINDS, "output")
        if (tokens := sum(map(attrgetter(kind), usages))) > 0
    }


def _with_input(rates: dict[str, float]) -> dict[str, float]:
    """A provider may count every new token as a cache write, and so never show an input price."""
    return {"input": rates.get("cache_write") or rates.get("cache_read", 0)} | rates


def _roundest(low: int, high: int) -> int:
    """The likeliest place for a price step: the roundest number from `low` to just under `high`."""
    multiples = ((high - 1) // unit * unit for unit in (100_000, 8000, 1000))
    return next((multiple for multiple in multiples if multiple >= low), low)
