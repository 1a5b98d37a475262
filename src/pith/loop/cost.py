"""What requests and compactions cost. The trigger and `pith advise` share this one model.

Every turn pays to read the context from the prompt cache. A compaction costs a summary and a fresh
write of the smaller context, and then makes every later turn cheaper.
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

from pith.budgets import LEAD, TYPICAL_SUMMARY_TOKENS, Budgets
from pith.policy.policy import Style
from pith.session.messages import FrozenRecord, Usage
from pith.summarize.model import expected_tokens
from pith.summarize.providers import Lifetime

EARLIEST_TOKENS = 100_000  # A smaller context is worth more to the agent than it costs.
REREAD_TOKENS = 10_000  # An allowance for the files that the agent reads again after a cut.
# A summary for a cold return is paid for on a guess: how likely the user is to come back to this
# session, and for how many turns.
RETURN_CHANCE = 0.5
TURNS_AFTER_RETURN = 10
# A larger checkpoint is mostly kept texts, which the allowance for reading again has already.
_TYPICAL_CHECKPOINT_TOKENS = 12_000
_JOB_TURNS = 12  # The agent takes about so many turns while a model writes the notes.
_STEP_MARGIN = 0.97  # Sizes are estimates until the provider has counted them.
_MILLION = 1e6


class CacheUse(NamedTuple):
    """When the conversation last used the prompt cache, in Unix seconds."""

    used_at: float | None = None  # A reply, a refresh or a fork did. None if there is no reply.
    request_at: float | None = None  # The last request that Pi has kept was sent or refreshed.
    is_other_model: bool = False  # The last reply came from another model than the present one.

    def is_cold(self, lifetime: Lifetime, at: float) -> bool:
        """Whether the next request is sure to find nothing of the context in the cache."""
        if self.used_at is None:
            return False
        return self.is_other_model or at - self.used_at >= lifetime.at_most

    def is_request_warm(self, lifetime: Lifetime, at: float) -> bool:
        return self.request_at is not None and at - self.request_at < lifetime.at_least

    def last_chance_at(self, lifetime: Lifetime) -> float | None:
        """The latest moment for a fork of the last request, if its cache is known to end then.

        Pi's cache warmer acts 10 seconds or a tenth of the lifetime before the end, whichever is
        more. This comes after that, so that it is reached only where Pi has let the cache go.
        """
        seconds = lifetime.at_least
        if self.request_at is None or not lifetime.has_known_end:
            return None
        return self.request_at + seconds - min(max(seconds / 20, 5), seconds / 4)


class Rates(FrozenRecord, frozen=True):
    """Dollars for a million tokens, as Pi lists them."""

    input: float = 0
    output: float = 0
    cache_read: float = 0
    cache_write: float = 0

    @property
    def cached(self) -> float:
        """A token that an earlier request held costs this. Without a price there is no cache."""
        return self.cache_read or self.input

    @property
    def fresh(self) -> float:
        """Any other token costs this. A lower price for a write is a fee on top of the input."""
        return max(self.cache_write, self.input)


class Tier(Rates, frozen=True):
    """It applies to the whole of a request that is larger than this."""

    input_tokens_above: float = 0


class Prices(Rates, frozen=True):
    tiers: tuple[Tier, ...] = ()

    @property
    def is_known(self) -> bool:
        return self.input > 0

    def at(self, tokens: float) -> Rates:
        reached = (tier for tier in self.tiers if tokens > tier.input_tokens_above)
        return max(reached, key=lambda tier: tier.input_tokens_above, default=self)

    def request(self, tokens: float, cached: float, output: float = 0) -> float:
        """The dollars for a request of the conversation, of which `cached` tokens are warm."""
        rates = self.at(tokens)
        cost = cached * rates.cached + (tokens - cached) * rates.fresh + output * rates.output
        return cost / _MILLION

    def billed(self, usage: Usage) -> float:
        """The dollars for a request whose tokens the provider has reported."""
        rates = self.at(usage.prompt_tokens)
        written = usage.cache_write * (rates.cache_write or rates.input)
        cached = usage.cache_read * rates.cached + written
        return (usage.input * rates.input + cached + usage.output * rates.output) / _MILLION

    def one_off(self, tokens: float, output: float) -> float:
        """The dollars for a request that neither reads nor writes the cache."""
        rates = self.at(tokens)
        return (tokens * rates.input + output * rates.output) / _MILLION


@dataclass(frozen=True)
class CostModel:
    style: Style
    budgets: Budgets
    overhead: int  # The system prompt and the tools have so many tokens.
    prices: Prices  # These are the conversation model's.
    summarizer: Prices
    can_fork: bool

    @property
    def summary_tokens(self) -> int:
        """The likely size of a summary."""
        if self.style.is_checkpoint:
            return min(self.budgets.summary, _TYPICAL_CHECKPOINT_TOKENS)
        return TYPICAL_SUMMARY_TOKENS

    @property
    def tokens_after(self) -> int:
        """The likely size of the context once it is compacted and the agent has read on."""
        return self.overhead + self.summary_tokens + self.budgets.tail + REREAD_TOKENS

    def summary(self, tokens: int, dropped: int) -> float:
        """The dollars for summarizing `dropped` tokens of a context of this size."""
        if not self.style.uses_model:
            return 0
        if self.style.request != "notes":
            return self.summarizer.one_off(dropped, TYPICAL_SUMMARY_TOKENS)
        written = expected_tokens(dropped, self.budgets.summary)
        if self.can_fork:
            return self.prices.request(tokens, tokens, written)
        return self.summarizer.one_off(dropped, written)

    def early_budgets(self, growth: float, *, not_before: int = 0) -> Budgets:
        """The budgets, with a trigger that saves money if there is one before the present one.

        `growth` is the tokens that a turn adds.
        """
        budgets = self.budgets
        if budgets.threshold is not None or not self.prices.is_known:
            return budgets
        # Nothing is urgent at this line, so the job starts there and not ahead of it. A session
        # that ends just short of the line then pays for no summary.
        if (line := max(self._break_even(growth), not_before)) < budgets.trigger:
            prepare = min(line, budgets.prepare)
            budgets = replace(budgets, threshold=line, trigger=line, prepare=prepare, cause="cost")
            budgets = replace(budgets, job_growth=round(_JOB_TURNS * growth))
        if (step := self.price_step()) and step >= not_before:
            ahead = step - round(LEAD * budgets.tail)
            if step < budgets.trigger:
                budgets = replace(budgets, threshold=step, trigger=step, cause="price step")
            budgets = replace(budgets, prepare=min(ahead, budgets.prepare))
        return budgets

    def cold_return_saving(self, tokens: int) -> float:
        """The dollars that compacting saves, once paid for, if the next prompt finds no cache."""

        def turns(size: int) -> float:
            first, later = self.prices.request(size, 0), self.prices.request(size, size)
            return first + TURNS_AFTER_RETURN * later

        return turns(tokens) - turns(self.tokens_after)

    def is_worth_preparing_for_return(self, tokens: int, dropped: int) -> bool:
        return RETURN_CHANCE * self.cold_return_saving(tokens) > self.summary(tokens, dropped)

    def _break_even(self, growth: float) -> int:
        """The size at which the turns so far have paid as much for history as a compaction costs.

        A context that has grown by `x` over `x / growth` turns has carried `x / 2` on average.
        Compacting at that point each time gives the lowest bill for a long session.
        """
        after, prices, line = self.tokens_after, self.prices, EARLIEST_TOKENS
        # The system prompt and the tools stay in the cache.
        rewrite = max(prices.request(after, self.overhead) - prices.request(after, after), 0)
        carried = prices.at(after).cached / _MILLION
        for _ in range(2):  # A later line has a dearer summary, which moves it a little further.
            dropped = max(line - self.overhead - self.budgets.tail, 0)
            compaction = self.summary(line, dropped) + rewrite
            gain = math.sqrt(2 * compaction * growth / carried) if carried > 0 else math.inf
            line = round(min(max(after + max(gain, (after - self.overhead) / 2), line), 2**53))
        return line

    def price_step(self) -> int | None:
        """The size to stay under, so as not to pay a higher tier's prices."""
        lowest = max(EARLIEST_TOKENS, 1.5 * self.tokens_after)
        steps = [
            tier.input_tokens_above
            for tier in self.prices.tiers
            if tier.input_tokens_above >= lowest
            and tier.cached > self.prices.at(tier.input_tokens_above).cached
        ]
        return round(min(steps) * _STEP_MARGIN) if steps else None
