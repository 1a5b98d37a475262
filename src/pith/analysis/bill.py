"""What a recording's requests cost, at its models' prices, once a compaction has shrunk them.

A request reads the one before it from the prompt cache and writes the rest, unless the cache was
cold. Running totals of tokens make a long stretch of requests as quick to bill as a short one.
"""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from operator import attrgetter
from typing import Literal, NamedTuple

from pith.analysis.recording import Recording, Request
from pith.budgets import ASSUMED_WINDOW, Limits
from pith.loop.cost import CostModel, Prices, Tier
from pith.loop.snapshot import Setup, Sizes
from pith.policy.policy import CURRENT_MODEL, Policy
from pith.session.messages import Usage

_COMMON_WINDOWS = (ASSUMED_WINDOW, 400_000, 1_000_000, 2_000_000)
_LEAST_STEP = 1.15  # A smaller rise in price is taken for rounding, and not for a tier.
_MILLION = 1e6

# Where a figure comes from: an option of the command, Pi's catalogue, the session, or a guess.
Origin = Literal["option", "pi", "recorded", "assumed"]


@dataclass(frozen=True)
class Profile(Setup):
    """A conversation model under the user's own policy."""

    is_subscription: bool = False  # Its prices are then not what the user pays.
    prices_from: Origin = "pi"
    window_from: Origin = "pi"

    def under(self, policy: Policy) -> Setup:
        summarizer = self.prices if policy.model == CURRENT_MODEL else self.summarizer_prices
        switched_on = self.pi_settings._replace(enabled=True)
        return replace(self, policy=policy, summarizer_prices=summarizer, pi_settings=switched_on)

    def cost_model(self, policy: Policy, overhead: int) -> CostModel:
        sizes = Sizes(setup=self.under(policy), overhead_tokens=overhead)
        return sizes.cost_model(can_fork=self.can_fork)


class Bill(NamedTuple):
    cache_reads: float = 0
    cache_writes: float = 0  # This includes plain input, which neither reads nor writes the cache.
    output: float = 0
    summaries: float = 0

    @property
    def total(self) -> float:
        return sum(self)


def added(bills: Iterable[Bill]) -> Bill:
    return Bill(*map(sum, zip(*bills, strict=True)))


class PricedSession:
    """With `ignores_misses`, only times and models decide whether a request finds the cache."""

    def __init__(
        self, recording: Recording, profiles: Mapping[str, Profile], *, ignores_misses: bool = False
    ) -> None:
        self.recording, self.profiles = recording, profiles
        requests = recording.requests
        self.prompts = [request.prompt for request in requests]
        # These are the indexes of the requests that follow a change of model, or a pause that is
        # longer than the cache is sure to last.
        self.model_changes: list[int] = []
        self.long_pauses: list[int] = []
        for index, (before, request) in enumerate(pairwise(requests), 1):
            if request.model != before.model:
                self.model_changes.append(index)
            if request.sent_at - before.cache_used_at > profiles[before.model].lifetime.at_least:
                self.long_pauses.append(index)
        self.expected_cold = {0, *self.model_changes, *self.long_pauses}
        self._is_warm = [
            index not in self.expected_cold
            if ignores_misses or request.was_warm is None
            else request.was_warm
            for index, request in enumerate(requests)
        ]
        earlier = zip([0, *self.prompts], self._is_warm, strict=False)
        self._prompt_tokens = _running_totals(self.prompts)
        self._cached_tokens = _running_totals([tokens if warm else 0 for tokens, warm in earlier])
        self._warm_requests = _running_totals(self._is_warm)
        self._output_tokens = _running_totals([request.output for request in requests])
        self._refreshes = _running_totals([request.refreshes for request in requests])
        self._refreshed_tokens = _running_totals([r.refreshes * r.prompt for r in requests])

    def profile_at(self, index: int) -> Profile:
        return self.profiles[self.recording.requests[index].model]

    def bill(self, start: int, end: int, removed: int) -> Bill:
        """For the requests from `start` up to `end`, each smaller by `removed` tokens."""
        stretches = self._stretches_at_one_price(start, end, removed)
        return added(self._bill_at_one_price(*stretch, removed) for stretch in stretches)

    def correction(self, index: int, removed: int, cached_tokens: int) -> Bill:
        """What `bill` is off by, if this request finds so many tokens in the cache after all."""
        assumed = self.prompts[index - 1] - removed if index and self._is_warm[index] else 0
        rates = self.profile_at(index).prices.at(self.prompts[index] - removed)
        millions = (cached_tokens - assumed) / _MILLION
        return Bill(millions * rates.cached, -millions * rates.fresh)

    def cached_after_compaction(self, index: int) -> int:
        """The system prompt and the tools stay in the cache, if it is warm."""
        return self.recording.overhead if self._is_warm[index] else 0

    def as_recorded(self, start: int, end: int) -> float:
        """The dollars for these requests after the compactions that really happened."""
        requests, compactions = self.recording.requests, self.recording.compactions
        changes = [
            i for i in range(start + 1, end) if requests[i].removed != requests[i - 1].removed
        ]
        bills = [self.bill(a, b, requests[a].removed) for a, b in pairwise([start, *changes, end])]
        for index in [i for i in compactions if start <= i < end]:
            cached = self.cached_after_compaction(index)
            bills.append(self.correction(index, requests[index].removed, cached))
        return added(bills).total

    def _stretches_at_one_price(
        self, start: int, end: int, removed: int
    ) -> Iterator[tuple[int, int]]:
        """Sizes never shrink, so each model's requests cross each of its tiers at most once."""
        changes = [index for index in self.model_changes if start < index < end]
        for first, last in pairwise([start, *changes, end] if start < end else []):
            steps = [
                bisect_right(self.prompts, tier.input_tokens_above + removed, first, last)
                for tier in self.profile_at(first).prices.tiers
            ]
            yield from pairwise(sorted({first, *steps, last}))

    def _bill_at_one_price(self, start: int, end: int, removed: int) -> Bill:
        def total(running: list[int]) -> int:
            return running[end] - running[start]

        rates = self.profile_at(start).prices.at(self.prompts[start] - removed)
        cached = total(self._cached_tokens) - removed * total(self._warm_requests)
        fresh = total(self._prompt_tokens) - removed * (end - start) - cached
        refreshed = total(self._refreshed_tokens) - removed * total(self._refreshes)
        return Bill(
            cache_reads=(cached + refreshed) * rates.cached / _MILLION,
            cache_writes=fresh * rates.fresh / _MILLION,
            output=total(self._output_tokens) * rates.output / _MILLION,
        )


def _running_totals(values: Iterable[int]) -> list[int]:
    return list(accumulate(values, initial=0))


# A model that Pi does not list has only the window and the prices that its requests show.


def guessed_limits(largest_context: int) -> Limits:
    """Sessions do not record a window, so it is taken to be the smallest common one that fits."""
    return Limits(next((w for w in _COMMON_WINDOWS if w >= largest_context), largest_context))


def recorded_prices(requests: Iterable[Request]) -> Prices | None:
    """None if no request recorded a cost. Those that recorded none, or no output, are left out.

    Tiers are told apart by the price of output, since every request pays that, whatever the cache.
    """
    priced = [r.usage for r in requests if _is_priced(r.usage)]
    if not priced:
        return None
    priced.sort(key=lambda usage: usage.prompt_tokens)
    levels = [usage.cost.output / usage.output for usage in priced]
    ends = [*_tier_starts(levels), len(priced)]
    base = rates = _mean_rates(priced[: ends[0]])
    tiers = []
    for start, end in pairwise(ends):
        # A kind of token that this tier never charged for is taken to rise as the others do.
        rise = levels[start] / levels[start - 1]
        rates = {kind: rise * rate for kind, rate in rates.items()} | _mean_rates(priced[start:end])
        above = _roundest(priced[start - 1].prompt_tokens, priced[start].prompt_tokens)
        tiers.append(Tier(**_with_input(rates), input_tokens_above=above))
    return Prices(**_with_input(base), tiers=tuple(tiers))


def _is_priced(usage: Usage) -> bool:
    prompt_cost = usage.cost.input + usage.cost.cache_read + usage.cost.cache_write
    return min(usage.prompt_tokens, usage.output, prompt_cost) > 0


def _tier_starts(levels: list[float]) -> list[int]:
    """Each index from which every request was dearer than all the smaller ones."""
    highest = list(accumulate(levels, max))
    lowest = list(accumulate(reversed(levels), min))[::-1]
    return [i for i in range(1, len(levels)) if lowest[i] > _LEAST_STEP * highest[i - 1] > 0]


def _mean_rates(usages: list[Usage]) -> dict[str, float]:
    """Dollars for a million tokens, for each kind that these requests used."""
    return {
        kind: _MILLION * sum(map(attrgetter(f"cost.{kind}"), usages)) / tokens
        for kind in ("input", "cache_read", "cache_write", "output")
        if (tokens := sum(map(attrgetter(kind), usages))) > 0
    }


def _with_input(rates: dict[str, float]) -> dict[str, float]:
    """A provider may count every new token as a cache write, and so never show an input price."""
    return {"input": rates.get("cache_write") or rates.get("cache_read", 0)} | rates


def _roundest(low: int, high: int) -> int:
    """The likeliest place for a price step: the roundest number from `low` to just under `high`."""
    multiples = ((high - 1) // unit * unit for unit in (100_000, 8000, 1000))
    return next((multiple for multiple in multiples if multiple >= low), low)
