"""What Pith's compactions have cost and saved in one session.

For the saving, a session's requests are priced twice by the one cost model: as they were sent, and
as stock Pi would have sent them. Nothing shows which of them only read a file again after a cut,
so both sides pay for those, and the saving is somewhat overstated.
"""

from itertools import pairwise
from typing import NamedTuple

from pith.analysis.bill import PricedSession, Profile, guessed_limits, recorded_prices
from pith.analysis.recording import recording_of
from pith.analysis.replay import Assumptions, Replay
from pith.analysis.timeline import conversation_model, piths_spending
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
    branch: Branch, prices: Prices, limits: Limits, pi: PiSettings, model: str | None = None
) -> Savings:
    """`prices` and `limits` are those of `model`, which by default is the session's latest.

    Requests to any other model are priced as the session recorded them. With no prices, the
    figures are in tokens.
    """
    paid, in_tokens = piths_spending(branch), not prices.is_known
    spent, unused = (paid.tokens, 0) if in_tokens else (paid.cost, paid.unused)
    is_compacted = any(details_of(entry).is_piths for entry in branch.compactions)
    if (recording := recording_of(branch) if is_compacted else None) is None:
        return Savings(spent, unused, -spent, 0 if in_tokens else None)
    model, profiles = model or conversation_model(branch), {}
    for key, requests in recording.by_model.items():
        own = prices if key == model else recorded_prices(requests) or Prices()
        own = _ONE_EACH if in_tokens else own
        if own.is_known and not own.cache_read and any(r.usage.cache_read for r in requests):
            return Savings(spent, unused, None)
        window = limits if key == model else guessed_limits(recording.largest_contexts[key])
        profiles[key] = Profile(Policy(), window, pi, prices=own, lifetime=_LONGEST_LIFETIME)
    session, count = PricedSession(recording, profiles), len(recording.requests)
    # Someone else's compaction would have happened without Pith too, so both sides start level
    # after each.
    others = [index for index, details in recording.compactions.items() if not details.is_piths]
    saved = sum(_saved(session, *stretch) for stretch in pairwise(sorted({0, *others, count})))
    stock = session.as_recorded(0, count) + saved if in_tokens else None
    return Savings(spent, unused, saved - spent, stock)


def _saved(session: PricedSession, start: int, end: int) -> float:
    """Stock Pi's bill for these requests and its summaries, less the bill for them as sent."""
    compactions = session.recording.compactions.items()
    causes = {i: own.cause for i, own in compactions if own.is_piths and start <= i <= end}
    if not causes:
        return 0
    manual = [index for index, cause in causes.items() if cause == "manual"]
    stock, assumed = dict.fromkeys(session.profiles, Policy()), Assumptions(reread_tokens=0)
    outcome = Replay(session, stock, assumed, range(start, end), manual).run()
    return outcome.bill.total - session.as_recorded(start, end)


def savings_line(savings: Savings) -> str:
    spent, unused, saved, of_tokens = savings
    if not (spent or saved):
        return "Pith has spent nothing on summaries, and has saved nothing yet."
    cost = f"Summaries cost {dollars(spent)}{unused_text(unused)}."
    if saved is None:
        return f"{cost} Without a cache price, the saving is unknown."
    if of_tokens is None:
        return f"{cost} {saving_text(saved)}."
    text = f"Summaries used {short_tokens(spent)} tokens."
    if not of_tokens:
        return text
    share = f"{abs(saved) / of_tokens:.0%} {'more' if saved < 0 else 'fewer'}"
    return f"{text} With them, the session took an estimated {share} tokens than under stock Pi."


def unused_text(cost: float) -> str:
    return f", of which {dollars(cost)} was not used" if cost else ""


def saving_text(saved: float) -> str:
    if saved < 0:
        return f"In all, Pith cost an estimated {dollars(-saved)} more than stock Pi"
    return f"Net of summaries, Pith saved an estimated {dollars(saved)} against stock Pi"
