"""What a recording's requests cost once a compaction has made each of them smaller.

A request reads the one before it from the prompt cache and writes the rest, unless the cache was
cold. Running totals of tokens make a long stretch of requests as quick to bill as a short one.
"""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping
from itertools import accumulate, pairwise
from typing import NamedTuple

from pith.analysis.profiles import ModelProfile
from pith.analysis.recording import Recording

_MILLION = 1e6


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
        self,
        recording: Recording,
        profiles: Mapping[str, ModelProfile],
        *,
        ignores_misses: bool = False,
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

    def profile_at(self, index: int) -> ModelProfile:
        return self.profiles[self.recording.requests[index].model]

    def bill(self, start: int, end: int, removed: int) -> Bill:
        """For the requests from `start` up to `end`, each smaller by `removed` tokens."""
        stretches = self._stretches_at_one_price(start, end, removed)
        return added(self._bill_at_one_price(*stretch, removed) for stretch in stretches)

    def correction(self, index: int, removed: int, *, cached_tokens: int) -> Bill:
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
        rewrites = [
            self.correction(
                index, requests[index].removed, cached_tokens=self.cached_after_compaction(index)
            )
            for index in compactions
            if start <= index < end
        ]
        return added([*bills, *rewrites]).total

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
