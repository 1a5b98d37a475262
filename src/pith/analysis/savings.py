"""What Pith's compactions have cost in one session, and an estimate of what they have saved.

The session's requests are priced twice by the one cost model: as they were sent, and as stock Pi
would have sent them. Nothing shows which of them only read a file again after a cut, so both sides
pay for those, and the saving is somewhat overstated.
"""

from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

from pith.analysis.billing import PricedSession
from pith.analysis.profiles import ModelProfile, guessed_limits
from pith.analysis.recorded_prices import recorded_prices
from pith.analysis.recording import Recording, recording_of
from pith.analysis.replay import Assumptions, Replay
from pith.analysis.spending import spending_on_summaries
from pith.analysis.timeline import conversation_model
from pith.budgets import Limits, PiSettings
from pith.display import dollars, short_tokens
from pith.loop.cost import Prices
from pith.policy.policy import Policy
from pith.session.branch import Branch
from pith.session.stored import details_of
from pith.summarize.providers import Lifetime

# Except at a cold return, the request after a compaction cannot show whether stock Pi would have
# found the cache. Taking the longest likely lifetime gives stock Pi the benefit of that doubt.
_LONGEST_LIFETIME = Lifetime(1800, 1800)
# At these prices every token costs one, so a bill counts the tokens that were read and written.
_ONE_EACH = Prices(1e6, 1e6, 1e6, 1e6)


class Savings(NamedTuple):
    """These are in dollars, unless `of_tokens` is set."""

    spent: float  # Pith's summaries cost this.
    unused: float  # No compaction has used this part of `spent`.
    # This is an estimate against stock Pi, after `spent`. It may be negative, and is None where
    # the prices do not allow one.
    saved: float | None
    of_tokens: float | None = None  # Stock Pi would have read and written so many.


def session_savings(
    branch: Branch,
    prices: Prices,
    limits: Limits,
    pi_settings: PiSettings,
    model: str | None = None,
) -> Savings:
    """`prices` and `limits` are those of `model`, which by default is the session's latest.

    Requests to any other model are priced as the session recorded them. With no prices, the
    figures are in tokens.
    """
    spending, in_tokens = spending_on_summaries(branch), not prices.is_known
    spent, unused = (spending.tokens, 0) if in_tokens else spending[:2]
    is_compacted = any(details_of(entry).is_piths for entry in branch.compactions)
    if (recording := recording_of(branch) if is_compacted else None) is None:
        return Savings(spent, unused, -spent, 0 if in_tokens else None)
    model = model or conversation_model(branch)
    known = ModelProfile(prices, limits, pi_settings, _LONGEST_LIFETIME)
    profiles = {
        key: known if key == model else _recorded_profile(recording, key, pi_settings)
        for key in recording.by_model
    }
    if in_tokens:
        profiles = {key: replace(own, prices=_ONE_EACH) for key, own in profiles.items()}
    if any(
        r.usage.cache_read and _lacks_cache_price(profiles[r.model]) for r in recording.requests
    ):
        return Savings(spent, unused, None)
    session, count = PricedSession(recording, profiles), len(recording.requests)
    # Someone else's compaction would have happened without Pith too, so both sides start level
    # after each.
    others = [index for index, details in recording.compactions.items() if not details.is_piths]
    stretches = pairwise(sorted({0, *others, count}))
    saved = sum(_saved(session, range(*stretch)) for stretch in stretches)
    stock = session.as_recorded(0, count) + saved if in_tokens else None
    return Savings(spent, unused, saved - spent, stock)


def savings_line(savings: Savings) -> str:
    spent, unused, saved, of_tokens = savings
    if not (spent or saved):
        return "Pith has spent nothing on summaries, and has saved nothing yet."
    if saved is None:
        return f"{spending_text(spent, unused)}. Without a cache price, the saving is unknown."
    if of_tokens is None:
        return f"{spending_text(spent, unused)}. {saving_text(saved)}."
    text = f"Summaries used {short_tokens(spent)} tokens."
    if not of_tokens:
        return text
    share = f"{abs(saved) / of_tokens:.0%} {'more' if saved < 0 else 'fewer'}"
    return f"{text} With them, the session took an estimated {share} tokens than under stock Pi."


def spending_text(spent: float, unused: float) -> str:
    text = f"Summaries cost {dollars(spent)}"
    return f"{text}, of which {dollars(unused)} was not used" if unused else text


def saving_text(saved: float) -> str:
    if saved < 0:
        return f"In all, Pith cost an estimated {dollars(-saved)} more than stock Pi"
    return f"Net of summaries, Pith saved an estimated {dollars(saved)} against stock Pi"


def _lacks_cache_price(profile: ModelProfile) -> bool:
    return profile.prices.is_known and not profile.prices.cache_read


def _recorded_profile(recording: Recording, model: str, pi_settings: PiSettings) -> ModelProfile:
    prices = recorded_prices(request.usage for request in recording.by_model[model])
    limits = guessed_limits(recording.largest_contexts[model])
    return ModelProfile(prices or Prices(), limits, pi_settings, _LONGEST_LIFETIME)


def _saved(session: PricedSession, stretch: range) -> float:
    """Stock Pi's bill for these requests and its summaries, less the bill for them as sent."""
    compactions = session.recording.compactions.items()
    causes = {
        i: details.cause
        for i, details in compactions
        if details.is_piths and stretch.start <= i <= stretch.stop
    }
    if not causes:
        return 0
    manual = [index for index, cause in causes.items() if cause == "manual"]
    stock = Replay(session, lambda _: Policy(), Assumptions(reread_tokens=0), stretch, manual).run()
    return stock.bill.total - session.as_recorded(stretch.start, stretch.stop)
