"""What a session really cost, and how close the cost model comes to that."""

from pith.analysis.billing import PricedSession
from pith.session.messages import Record


class CostCheck(Record):
    """These costs are of the conversation's own requests, without summaries."""

    session: str
    recorded: float  # The tokens that the provider reported cost this at the replay's prices.
    is_priced: bool  # This is False if every price had to be assumed.
    predicted: float  # This follows from sizes, times and prices alone.
    unforeseen_misses: int  # No pause, compaction or change of model explains these cache misses.
    predicted_with_misses: float  # The replay uses this figure.


def check_cost(name: str, session: PricedSession) -> CostCheck:
    recording, count = session.recording, len(session.prompts)
    from_times = PricedSession(recording, session.profiles, ignores_misses=True)
    return CostCheck(
        session=name,
        recorded=sum(_reported_cost(session, index) for index in range(count)),
        is_priced=any(profile.prices_from != "assumed" for profile in session.profiles.values()),
        predicted=from_times.as_recorded(0, count),
        unforeseen_misses=sum(
            request.was_warm is False
            and index not in session.expected_cold
            and session.profile_at(index).prices.cache_read > 0
            for index, request in enumerate(recording.requests)
        ),
        predicted_with_misses=session.as_recorded(0, count),
    )


def _reported_cost(session: PricedSession, index: int) -> float:
    """A request that reported no tokens is priced by its estimated size."""
    request, prices = session.recording.requests[index], session.profile_at(index).prices
    if not (tokens := request.usage.prompt_tokens):
        return session.as_recorded(index, index + 1)
    return prices.billed(request.usage) + request.refreshes * prices.request(tokens, tokens)
