"""What to set, from replays of the user's sessions.

The advice is the recommended policy, whose `saveCost` picks the moment to compact. A fixed
threshold is added only if it is clearly cheaper, because each extra compaction loses detail and a
replay cannot see what that costs.
"""

from collections.abc import Sequence
from typing import Any

import msgspec

from pith.analysis import candidates
from pith.analysis.billing import PricedSession, added
from pith.analysis.candidates import Candidate
from pith.analysis.caveats import NOT_MODELLED, ModelBasis, assumptions, model_bases
from pith.analysis.cost_check import CostCheck, check_cost
from pith.analysis.replay import SUMMARY_SECONDS, Assumptions, Replay
from pith.loop.cost import REREAD_TOKENS
from pith.policy.files import RECOMMENDED
from pith.policy.policy import StyleName
from pith.session.messages import Record

CLEAR_SAVING = 0.1  # A fixed threshold must save this share of the bill to be advised.
# A replay with this larger allowance shows how much the advice rests on the usual one.
HEAVY_REREAD_TOKENS = 3 * REREAD_TOKENS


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


def advise(
    named: dict[str, PricedSession], *, summary_seconds: float = SUMMARY_SECONDS, all_rows: bool
) -> Advice:
    """`named` is not empty. Without `all_rows`, only the rows that could be advised are played."""
    sessions, assumed = list(named.values()), Assumptions(summary_seconds)
    profiles = {model: own for session in sessions for model, own in session.profiles.items()}
    own = candidates.users_own(profiles)

    def rows_for(base: Candidate) -> list[tuple[Candidate, Row]]:
        variants = [base, *candidates.with_thresholds(base, sessions)]
        return [(variant, _row(variant, sessions, assumed)) for variant in variants]

    advisable = rows_for(candidates.recommended(own))
    best, best_row = _choose(advisable)
    others = [pair for base in candidates.alternatives(own) if all_rows for pair in rows_for(base)]
    is_automatic = all(p.policy.enabled and p.pi_settings.enabled for p in profiles.values())
    heavy = assumed._replace(reread_tokens=HEAVY_REREAD_TOKENS)
    checks = [check_cost(name, session) for name, session in named.items()]
    recordings, bases = [session.recording for session in sessions], model_bases(sessions)
    return Advice(
        sessions=len(sessions),
        requests=sum(len(recording.requests) for recording in recordings),
        paid=sum(c.recorded for c in checks) + sum(r.summary_cost for r in recordings),
        billed=sum(recording.billed for recording in recordings),
        recorded_compactions=sum(recording.compaction_count for recording in recordings),
        is_subscription=any(profile.is_subscription for profile in profiles.values()),
        rows=[row for _, row in [*others, *advisable]],
        current=_current_row(own, sessions, assumed) if is_automatic else None,
        recommended=best_row,
        cost_with_heavy_rereading=_row(best, sessions, heavy).cost,
        config=_config(best),
        is_configured=is_automatic and own.policies == best.policies,
        overriding=_overriding(own, best),
        models=bases,
        checks=[check for check in checks if check.recorded],
        assumptions=assumptions(bases, assumed),
        not_modelled=NOT_MODELLED,
    )


def _row(candidate: Candidate, sessions: Sequence[PricedSession], assumed: Assumptions) -> Row:
    """Where the models' policies differ, the row is labelled with the first one's."""
    policy_for = candidate.policies.__getitem__
    outcomes = [Replay(session, policy_for, assumed).run() for session in sessions]
    bill = added(outcome.bill for outcome in outcomes)
    policy = next(iter(candidate.policies.values()))
    return Row(
        style=policy.style,
        background=bool(policy.background),
        save_cost=policy.save_cost,
        threshold_tokens=candidate.threshold_tokens,
        cost=bill.total,
        **bill._asdict(),
        compactions=sum(outcome.compactions for outcome in outcomes),
        waited_seconds=sum(outcome.waited_seconds for outcome in outcomes),
    )


def _current_row(own: Candidate, sessions: Sequence[PricedSession], assumed: Assumptions) -> Row:
    profile = sessions[0].profile_at(0)
    threshold = profile.cost_model(profile.policy, 0).budgets.threshold
    return msgspec.structs.replace(_row(own, sessions, assumed), threshold_tokens=threshold)


def _choose(advisable: list[tuple[Candidate, Row]]) -> tuple[Candidate, Row]:
    """The first has no fixed threshold."""
    cheapest = min(advisable, key=lambda pair: pair[1].cost)
    is_clear = cheapest[1].cost < (1 - CLEAR_SAVING) * advisable[0][1].cost
    return cheapest if is_clear else advisable[0]


def _config(best: Candidate) -> dict[str, Any]:
    """The threshold is for the models that were replayed: it may not suit another's window."""
    models = {
        model: {"auto": {"thresholdTokens": best.threshold_tokens}}
        for model, policy in best.policies.items()
        if policy.threshold
    }
    return {"defaults": RECOMMENDED} | ({"models": models} if models else {})


def _overriding(own: Candidate, best: Candidate) -> list[str]:
    places = [
        str(policy.sources["threshold"])
        for model, policy in own.policies.items()
        if policy.threshold not in (None, best.policies[model].threshold)
        and "threshold" in policy.sources
    ]
    return list(dict.fromkeys(places))
