"""The settings that `pith advise` compares, each laid over the user's own policy."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from pith.analysis.billing import PricedSession
from pith.analysis.profiles import ModelProfile
from pith.loop.cost import EARLIEST_TOKENS
from pith.policy.files import RECOMMENDED, values_of
from pith.policy.policy import Policy, Threshold

THRESHOLDS = (EARLIEST_TOKENS, 125_000, 150_000, 200_000, 300_000, 500_000)
_RECOMMENDED_VALUES = values_of(RECOMMENDED)


@dataclass(frozen=True)
class Candidate:
    policies: dict[str, Policy]  # Each model of the conversation has its own.
    threshold_tokens: int | None = None  # Only the models that it suits have it in their policy.


def users_own(profiles: dict[str, ModelProfile]) -> Candidate:
    return Candidate({model: profile.policy for model, profile in profiles.items()})


def recommended(own: Candidate) -> Candidate:
    return _changed(own, **_RECOMMENDED_VALUES, threshold=None, enabled=True)


def alternatives(own: Candidate) -> list[Candidate]:
    """Stock Pi, and the style that pays for no summary."""
    stock = Candidate(dict.fromkeys(own.policies, Policy()))
    free = _changed(recommended(own), style="extractive", background=False, save_cost=False)
    return [stock, free]


def with_thresholds(base: Candidate, sessions: Sequence[PricedSession]) -> Iterator[Candidate]:
    """The candidate at each fixed threshold that suits a model, and that a session reaches."""
    bounds = {model: _threshold_bound(model, base, sessions) for model in base.policies}
    for tokens in THRESHOLDS:
        threshold = Threshold(tokens, "tokens")
        suited = {
            model: replace(policy, threshold=threshold)
            for model, policy in base.policies.items()
            if tokens < bounds[model]
        }
        if suited:
            yield Candidate(base.policies | suited, tokens)


def _changed(candidate: Candidate, **values: Any) -> Candidate:
    policies = candidate.policies.items()
    return Candidate({model: replace(policy, **values) for model, policy in policies})


def _threshold_bound(model: str, base: Candidate, sessions: Sequence[PricedSession]) -> int:
    """A threshold must come before Pi's own and before a price step, and be reached at all."""
    own = [session for session in sessions if model in session.profiles]
    bounds = [max(session.prompts[-1] for session in own)]
    for session in own:
        costs = session.profiles[model].cost_model(base.policies[model], session.recording.overhead)
        bounds += [costs.budgets.trigger, costs.price_step() or costs.budgets.trigger]
    if own[0].profiles[model].window_from == "assumed":
        # The real window may be smaller, and is only sure to hold what the sessions put in it.
        bounds.append(max(session.recording.largest_contexts[model] for session in own))
    return min(bounds)
