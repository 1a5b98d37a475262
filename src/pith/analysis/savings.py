"""What Pith's compactions have cost in one session, and an estimate of what they have saved.

The session's requests are priced twice by the one cost model: as they were sent, and as stock Pi
would have sent them. Nothing shows which of them only read a file again after a cut, so both sides
pay for those, and the saving is somewhat overstated.
"""

from itertools import pairwise
from typing import NamedTuple

from pith.analysis.billing import PricedSession
from pith.analysis.profiles import ModelProfile, guessed_limits
from pith.analysis.recorded_prices import recorded_prices
from pith.analysis.recording import Recording, recording_of
from pith.analysis.replay import Assumptions, Replay
from pith.analysis.spending import spending_on_summaries
from pith.analysis.timeline import conversation_model
from pith.compaction.budgets import Limits, PiSettings
from pith.compaction.cost import UNKNOWN_LIFETIME, Lifetime, Prices
from pith.compaction.history import pith_details
from pith.display import dollars
from pith.policy.policy import Policy
from pith.session.branch import Branch

# The request after a compaction cannot show whether stock Pi would have found the cache. Taking
# the longest likely lifetime gives stock Pi the benefit of that doubt.
_LONGEST_LIFETIME = Lifetime(UNKNOWN_LIFETIME.at_most, UNKNOWN_LIFETIME.at_most)


class Savings(NamedTuple):
    """In dollars."""

    spent: float  # On Pith's summaries.
    unused: float  # The part of `spent` that no compaction has used.
    saved: float  # An estimate against stock Pi, after `spent`. It may be negative.


def session_savings(
    branch: Branch,
    prices: Prices,
    limits: Limits,
    pi_settings: PiSettings,
    model: str | None = None,
) -> Savings:
    """`prices` and `limits` are those of `model`, which by default is the session's latest.

    Requests to any other model are priced as the session recorded them.
    """
    spent, unused = spending_on_summaries(branch)
    recording = recording_of(branch) if any(map(pith_details, branch.compactions)) else None
    if recording is None:
        return Savings(spent, unused, -spent)
    model = model or conversation_model(branch)
    known = ModelProfile(prices, limits, pi_settings, _LONGEST_LIFETIME)
    profiles = {
        key: known if key == model else _recorded_profile(recording, key, pi_settings)
        for key in recording.by_model
    }
    session, count = PricedSession(recording, profiles), len(recording.requests)
    # Someone else's compaction would have happened without Pith too, so both sides start level
    # after each.
    others = [index for index, details in recording.compactions.items() if not details]
    stretches = pairwise(sorted({0, *others, count}))
    return Savings(spent, unused, sum(_saved(session, range(*s)) for s in stretches) - spent)


def savings_line(savings: Savings) -> str:
    if not any(savings):
        return "Pith has spent nothing on summaries, and has saved nothing yet."
    return f"{spending_text(savings.spent, savings.unused)}. {saving_text(savings.saved)}."


def spending_text(spent: float, unused: float) -> str:
    text = f"Summaries cost {dollars(spent)}"
    return f"{text}, of which {dollars(unused)} was not used" if unused else text


def saving_text(saved: float) -> str:
    if saved < 0:
        return f"In all, Pith cost an estimated {dollars(-saved)} more than stock Pi"
    return f"Net of summaries, Pith saved an estimated {dollars(saved)} against stock Pi"


def _recorded_profile(recording: Recording, model: str, pi_settings: PiSettings) -> ModelProfile:
    prices = recorded_prices(request.usage for request in recording.by_model[model])
    limits = guessed_limits(recording.largest_contexts[model])
    return ModelProfile(prices or Prices(), limits, pi_settings, _LONGEST_LIFETIME)


def _saved(session: PricedSession, stretch: range) -> float:
    """Stock Pi's bill for these requests and its summaries, less the bill for them as sent."""
    compactions = session.recording.compactions.items()
    causes = {i: details.get("cause") for i, details in compactions if details and i in stretch}
    if not causes:
        return 0
    manual = [index for index, cause in causes.items() if cause == "manual"]
    stock = Replay(session, lambda _: Policy(), Assumptions(reread_tokens=0), stretch, manual).run()
    return stock.bill.total - session.as_recorded(stretch.start, stretch.stop)
