"""What a replay must know about a conversation model, and the guesses for what nobody knows."""

from dataclasses import dataclass, field
from typing import Literal

from pith.budgets import ASSUMED_WINDOW, Limits, PiSettings
from pith.loop.cost import CostModel, Prices
from pith.loop.snapshot import Setup, Snapshot
from pith.policy.policy import CURRENT_MODEL, Policy
from pith.summarize.providers import UNKNOWN_LIFETIME, Lifetime

ASSUMED_PRICES = Prices(3, 15, 0.3, 3.75)
_COMMON_WINDOWS = (ASSUMED_WINDOW, 400_000, 1_000_000, 2_000_000)

# Where a figure comes from: an option of the command, Pi's catalogue, the session, or a guess.
Origin = Literal["option", "pi", "recorded", "assumed"]


@dataclass(frozen=True)
class ModelProfile:
    prices: Prices
    limits: Limits
    pi_settings: PiSettings
    lifetime: Lifetime = UNKNOWN_LIFETIME
    policy: Policy = field(default_factory=Policy)  # This is the user's, for this model.
    summarizer_prices: Prices | None = None  # The policy's model has these, if they are known.
    can_fork: bool = False
    is_subscription: bool = False  # Its prices are then not what the user pays.
    prices_from: Origin = "pi"
    window_from: Origin = "pi"

    def setup(self, policy: Policy) -> Setup:
        named = self.summarizer_prices if policy.model != CURRENT_MODEL else None
        return Setup(
            policy=policy,
            limits=self.limits,
            pi_settings=self.pi_settings._replace(enabled=True),
            prices=self.prices,
            summarizer_prices=named or self.prices,
            lifetime=self.lifetime,
            can_fork=self.can_fork,
        )

    def cost_model(self, policy: Policy, overhead: int) -> CostModel:
        sizes = Snapshot(setup=self.setup(policy), overhead_tokens=overhead)
        return sizes.cost_model(can_fork=self.can_fork)


def guessed_limits(largest_context: int) -> Limits:
    """Sessions do not record a window, so it is taken to be the smallest common one that fits."""
    return Limits(next((w for w in _COMMON_WINDOWS if w >= largest_context), largest_context))
