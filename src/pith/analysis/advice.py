"""What to set, from replays of the user's sessions, and what that advice rests on.

The advice is the recommended policy, whose `saveCost` picks the moment to compact. A fixed
threshold is added only if it is clearly cheaper, because each extra compaction loses detail and a
replay cannot see what that costs.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from pith.analysis.bill import Origin, PricedSession, added
from pith.analysis.replay import Assumptions, Replay
from pith.budgets import TYPICAL_SUMMARY_TOKENS
from pith.display import counted, short_tokens
from pith.loop.cost import EARLIEST_TOKENS, REREAD_TOKENS, Prices
from pith.policy.files import RECOMMENDED, values_of
from pith.policy.policy import Policy, StyleName, Threshold
from pith.session.messages import Record

THRESHOLDS = (EARLIEST_TOKENS, 125_000, 150_000, 200_000, 300_000, 500_000)
CLEAR_SAVING = 0.1  # A fixed threshold must save this share of the bill to be advised.
# A replay with this larger allowance shows how much the advice rests on the usual one.
HEAVY_REREAD_TOKENS = 3 * REREAD_TOKENS
_NOT_MODELLED = [
    "Which files the agent would really read again after a cut, and what work it would redo.",
    "The quality of summaries, and of answers in a long context.",
    "Retries, other branches, and a summary prepared after a session's last request.",
    "The waits on a local server that serves one request at a time.",
]
_ORIGINS = {"option": "from --prices", "pi": "from Pi", "recorded": "as recorded"}

Policies = dict[str, Policy]  # Each model of the conversation has its own.


class Row(Record):
    style: StyleName
    background: bool
    save_cost: bool
    threshold_tokens: int | None  # None leaves the moment to `saveCost`, or else to Pi.
    cost: float
    cache_reads: float
    cache_writes: float
    output: float
    summaries: float
    compactions: int
    waited_seconds: float


class ModelBasis(Record):
    """The figures that some of the requests were replayed with."""

    model: str
    requests: int
    prices: Prices  # If sessions recorded different prices, these are the first session's.
    prices_from: Origin
    window: int
    window_from: Origin

    def __str__(self) -> str:
        prices, origin = self.prices, _ORIGINS.get(self.prices_from, "assumed")
        rates = (prices.input, prices.output, prices.cached, prices.fresh)
        parts = [",".join(f"{rate:.4g}" for rate in rates)]
        parts += [f"others above {short_tokens(tier.input_tokens_above)}" for tier in prices.tiers]
        is_free = self.prices_from == "pi" and not prices.is_known
        return (
            f"{self.model}, {counted(self.requests, 'request')}: "
            f"{'Pi lists no price' if is_free else f'prices {origin}'} ({'; '.join(parts)}), and a "
            f"window of {short_tokens(self.window)}{' assumed' * (self.window_from == 'assumed')}."
        )


class CostCheck(Record):
    """What a session's requests really cost, and how close the cost model comes to that."""

    session: str
    recorded: float  # The tokens that the provider reported cost this at the replay's prices.
    is_priced: bool  # This is False if every price had to be assumed.
    predicted: float  # This follows from sizes, times and prices alone.
    unforeseen_misses: int  # No pause, compaction or change of model explains these cache misses.
    predicted_with_misses: float  # The replay uses this figure.


class Advice(Record):
    sessions: int
    requests: int
    paid: float  # This adds the recorded summaries to the recorded tokens at the replay's prices.
    billed: float  # The sessions themselves record this many dollars.
    recorded_compactions: int
    is_subscription: bool  # The dollars are then list prices, which only say what the shares are.
    rows: list[Row]
    current: Row | None  # This is None if automatic compaction is switched off.
    recommended: Row
    cost_with_heavy_rereading: float  # This applies to the recommended row.
    config: dict[str, Any]
    is_configured: bool  # The user's config already amounts to `config`.
    overriding: list[str]  # In these places the user has set a threshold that `config` lacks.
    models: list[ModelBasis]
    checks: list[CostCheck]
    assumptions: list[str]
    not_modelled: list[str]


def advise(named: dict[str, PricedSession], assumed: Assumptions, *, all_rows: bool) -> Advice:
    """`named` is not empty. Without `all_rows`, only the rows that could be advised are played."""
    sessions = list(named.values())
    profiles = {model: own for session in sessions for model, own in session.profiles.items()}
    own = {model: profile.policy for model, profile in profiles.items()}

    def row(policies: Policies, threshold: int | None, assumed: Assumptions = assumed) -> Row:
        """Where the models' policies differ, the row is labelled with the first one's."""
        outcomes = [Replay(session, policies, assumed).run() for session in sessions]
        bill, first = added(outcome.bill for outcome in outcomes), next(iter(policies.values()))
        compactions = sum(outcome.compactions for outcome in outcomes)
        waited = sum(outcome.waited_seconds for outcome in outcomes)
        label = first.style, bool(first.background), first.save_cost, threshold
        return Row(*label, bill.total, *bill, compactions, waited)

    base = _changed(own, **values_of(RECOMMENDED), threshold=None, enabled=True)
    advisable = [(row(*variant), variant[0]) for variant in _variants(base, sessions)]
    cheapest = min(advisable, key=lambda pair: pair[0].cost)
    is_clear = cheapest[0].cost < (1 - CLEAR_SAVING) * advisable[0][0].cost
    best, policies = cheapest if is_clear else advisable[0]
    stock = dict.fromkeys(own, Policy())
    free = _changed(base, style="extractive", background=False, save_cost=False)
    others = [row(*v) for other in (stock, free) if all_rows for v in _variants(other, sessions)]

    is_automatic = all(profile.is_automatic for profile in profiles.values())
    first = sessions[0].profile_at(0)
    own_threshold = first.cost_model(first.policy, 0).budgets.threshold
    # A threshold is set only for the models that were replayed: it may not suit another's window.
    setting = {"auto": {"thresholdTokens": best.threshold_tokens}}
    models = {model: setting for model, policy in policies.items() if policy.threshold}
    overriding = [
        str(policy.sources["threshold"])
        for model, policy in own.items()
        if policy.threshold not in (None, policies[model].threshold)
        and "threshold" in policy.sources
    ]
    heavy = row(policies, None, assumed._replace(reread_tokens=HEAVY_REREAD_TOKENS))
    checks = [_check(name, session) for name, session in named.items()]
    recordings, bases = [session.recording for session in sessions], _model_bases(sessions)
    compactions = [details for r in recordings for details in r.compactions.values()]
    return Advice(
        sessions=len(sessions),
        requests=sum(len(recording.requests) for recording in recordings),
        paid=sum(c.recorded for c in checks) + sum(r.summary_cost for r in recordings),
        billed=sum(recording.billed for recording in recordings),
        recorded_compactions=sum(not details.is_correction for details in compactions),
        is_subscription=any(profile.is_subscription for profile in profiles.values()),
        rows=others + [row for row, _ in advisable],
        current=row(own, own_threshold) if is_automatic else None,
        recommended=best,
        cost_with_heavy_rereading=heavy.cost,
        config={"defaults": RECOMMENDED} | ({"models": models} if models else {}),
        is_configured=is_automatic and own == policies,
        overriding=list(dict.fromkeys(overriding)),
        models=bases,
        checks=[check for check in checks if check.recorded],
        assumptions=[*map(str, bases), *_assumptions(assumed)],
        not_modelled=_NOT_MODELLED,
    )


def _changed(policies: Policies, **values: Any) -> Policies:
    return {model: replace(policy, **values) for model, policy in policies.items()}


def _variants(
    base: Policies, sessions: Sequence[PricedSession]
) -> Iterator[tuple[Policies, int | None]]:
    """The policies as they are, and then at each fixed threshold for the models that it suits."""
    yield base, None
    bounds = {model: _threshold_bound(model, policy, sessions) for model, policy in base.items()}
    for tokens in THRESHOLDS:
        if suited := {model: base[model] for model in base if tokens < bounds[model]}:
            yield base | _changed(suited, threshold=Threshold(tokens, "tokens")), tokens


def _threshold_bound(model: str, policy: Policy, sessions: Sequence[PricedSession]) -> int:
    """A threshold must come before Pi's own and before a price step, and be reached at all."""
    own = [session for session in sessions if model in session.profiles]
    bounds = [max(session.prompts[-1] for session in own)]
    for session in own:
        costs = session.profiles[model].cost_model(policy, session.recording.overhead)
        bounds += [costs.budgets.trigger, costs.price_step() or costs.budgets.trigger]
    if own[0].profiles[model].window_from == "assumed":
        # The real window may be smaller, and is only sure to hold what the sessions put in it.
        bounds.append(max(session.recording.largest_contexts[model] for session in own))
    return min(bounds)


def _check(name: str, session: PricedSession) -> CostCheck:
    requests, recorded, misses = session.recording.requests, 0.0, 0
    for index, request in enumerate(requests):
        prices = session.profiles[request.model].prices
        if size := request.usage.prompt_tokens:
            refreshes = request.refreshes * prices.request(size, size)
            recorded += prices.billed(request.usage) + refreshes
        else:  # A request that reported no tokens is priced by its estimated size.
            recorded += session.as_recorded(index, index + 1)
        if request.was_warm is False and prices.cache_read > 0:
            misses += index not in session.expected_cold
    is_priced = any(profile.prices_from != "assumed" for profile in session.profiles.values())
    blind = PricedSession(session.recording, session.profiles, ignores_misses=True)
    predicted, with_misses = (each.as_recorded(0, len(requests)) for each in (blind, session))
    return CostCheck(name, recorded, is_priced, predicted, misses, with_misses)


def _model_bases(sessions: Sequence[PricedSession]) -> list[ModelBasis]:
    """One for each model and origin of its prices, the most used first."""
    counts: Counter[tuple[str, Origin]] = Counter()
    bases = {}
    for session in reversed(sessions):
        for model, own in session.profiles.items():
            key, window = (model, own.prices_from), (own.limits.window, own.window_from)
            counts[key] += len(session.recording.by_model[model])
            bases[key] = ModelBasis(model, counts[key], own.prices, own.prices_from, *window)
    return sorted(bases.values(), key=lambda basis: -basis.requests)


def _assumptions(assumed: Assumptions) -> list[str]:
    return [
        f"A summary takes {assumed.summary_seconds:g} s (--summary-seconds). A native one has "
        f"{TYPICAL_SUMMARY_TOKENS:,} tokens, and a checkpoint fills its cap.",
        f"After each compaction the agent reads {assumed.reread_tokens:,} tokens of files again.",
        "The prompt cache hits and misses where the recording did, and is lost at each compaction.",
        "Pi stays open during every pause, so saveCost can prepare a summary in it.",
    ]
