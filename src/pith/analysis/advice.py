"""Which policy to choose: every tape is replayed under a range of styles and thresholds.

Compacting earlier is almost always cheaper on paper, because the replay cannot see what a cut
makes the agent read again. So the advice is the *latest* threshold that comes close to the lowest
cost, among those that leave room to work, in the style that loses least.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from statistics import median
from typing import Any, NamedTuple

from pith.analysis.replay import (
    SUMMARY_SECONDS,
    Outcome,
    Replay,
)
from pith.analysis.tape import ASSUMED_PRICES, Meter, Tape, added, predicted_cost
from pith.compaction.budgets import (
    ASSUMED_WINDOW,
    TYPICAL_SUMMARY_TOKENS,
    Budgets,
    Limits,
    PiSettings,
)
from pith.policy.formats import RECOMMENDED
from pith.policy.policy import Policy, Threshold
from pith.policy.styles import StyleName
from pith.session.messages import Record

THRESHOLDS = (40_000, 60_000, 80_000, 100_000, 125_000, 150_000, 200_000, 300_000, 500_000)
WINDOWS = (ASSUMED_WINDOW, 400_000, 1_000_000, 2_000_000)
CLOSE_ENOUGH = 1.1  # Times the lowest cost.
_CANDIDATES = (Policy(), Policy(style="pith", background="auto"), Policy(style="extractive"))


class Setup(NamedTuple):
    """The user's settings for one conversation model."""

    policy: Policy
    pi: PiSettings


class Row(Record):
    style: StyleName
    background: bool
    threshold_tokens: int | None  # None leaves the moment to Pi.
    cost: float
    cache_reads: float
    cache_writes: float
    output: float
    summaries: float
    compactions: int
    waited_seconds: float


class Check(Record):
    """The cost model against a session's recorded cost."""

    session: str
    recorded: float
    is_priced: bool  # If not, that is its recorded tokens at assumed prices.
    predicted: float  # From sizes, times and prices alone.
    unforeseen_misses: int
    predicted_with_misses: float  # As the replay has it.


class Advice(Record):
    sessions: int
    requests: int
    rows: list[Row]
    current: Row | None  # None if automatic compaction is switched off.
    recommended: Row
    config: dict[str, Any]
    checks: list[Check]
    assumptions: list[str]
    not_modelled: list[str]


NOT_MODELLED = [
    "Files read again and work redone after a cut, which make early thresholds look too good.",
    "The quality of summaries, and of answers in a long context.",
    "Retries, cache warming, other branches, and prices that rise with the context's size.",
    "A summarizer with prices of its own, or on a local server that cannot work in the background.",
]


@dataclass
class _Player:
    tape: Tape
    setup: Setup
    limits: Limits
    seconds: float

    def __post_init__(self) -> None:
        self._meter = Meter(self.tape.requests)

    def budgets(self, policy: Policy) -> Budgets:
        return Budgets.of(policy, self.limits, self.setup.pi)

    def play(self, policy: Policy) -> Outcome:
        return Replay(self.tape, self._meter, policy, self.budgets(policy), self.seconds).run()

    def candidate(self, base: Policy, tokens: int | None) -> Policy:
        """A threshold beyond Pi's own is never proposed for this session's model."""
        own = replace(base, summary_tokens=self.setup.policy.summary_tokens)
        if tokens is None or tokens >= self.budgets(own).trigger:
            return own
        return replace(own, threshold=Threshold(tokens, "tokens"))

    @property
    def floor(self) -> int:
        """The context just after a compaction."""
        budgets = self.budgets(self.candidate(Policy(), None))
        return self.tape.overhead + round((budgets.summary + budgets.tail) * self.tape.density)


def advise(
    tapes: dict[str, Tape],
    setup_for: Callable[[str | None], Setup],
    *,
    window: int | None = None,
    summary_seconds: float = SUMMARY_SECONDS,
) -> Advice:
    """`tapes` is by session name, and not empty."""
    players = [
        _Player(tape, setup_for(tape.model), Limits(window or _window_of(tape)), summary_seconds)
        for tape in tapes.values()
    ]
    reach = max(min(p.budgets(Policy()).trigger, p.tape.requests[-1].prompt) for p in players)
    floor = median(player.floor for player in players)
    rows = [
        _row(base, tokens, [player.play(player.candidate(base, tokens)) for player in players])
        for base in _CANDIDATES
        for tokens in [*(tokens for tokens in THRESHOLDS if floor < tokens < reach), None]
    ]
    recommended = _choose(rows, floor)
    return Advice(
        sessions=len(players),
        requests=sum(len(tape.requests) for tape in tapes.values()),
        rows=rows,
        current=_current(players),
        recommended=recommended,
        config=_config(recommended.threshold_tokens, players),
        checks=[_check(name, tape) for name, tape in tapes.items() if tape.recorded_cost],
        assumptions=_assumptions(players, is_window_known=window is not None),
        not_modelled=NOT_MODELLED,
    )


def _window_of(tape: Tape) -> int:
    return next((window for window in WINDOWS if window >= tape.peak), tape.peak)


def _row(policy: Policy, tokens: int | None, outcomes: Sequence[Outcome]) -> Row:
    bill = added([outcome.bill for outcome in outcomes])
    return Row(
        style=policy.style,
        background=bool(policy.background),
        threshold_tokens=tokens,
        cost=bill.total,
        **bill._asdict(),
        compactions=sum(outcome.compactions for outcome in outcomes),
        waited_seconds=sum(outcome.waited_seconds for outcome in outcomes),
    )


def _current(players: list[_Player]) -> Row | None:
    """Each session under its model's policy. The row is labelled with the first one's."""
    if not all(player.setup.policy.enabled and player.setup.pi.enabled for player in players):
        return None
    policy = players[0].setup.policy
    outcomes = [player.play(player.setup.policy) for player in players]
    return _row(policy, players[0].budgets(policy).threshold, outcomes)


def _choose(rows: list[Row], floor: float) -> Row:
    """A threshold leaves room to work if a compaction there frees at least half of the context."""
    sensible = [
        row
        for row in rows
        if row.style == "pith"
        and (row.threshold_tokens is None or row.threshold_tokens >= 2 * floor)
    ]
    lowest = min(row.cost for row in sensible)
    return next(row for row in reversed(sensible) if row.cost <= CLOSE_ENOUGH * lowest)


def _config(tokens: int | None, players: list[_Player]) -> dict[str, Any]:
    """The threshold is for the models that were replayed: it may not suit another's window."""
    models = {
        player.tape.model: {"auto": {"thresholdTokens": tokens}}
        for player in players
        if player.tape.model and player.candidate(Policy(), tokens).threshold
    }
    return {"defaults": RECOMMENDED} | ({"models": models} if models else {})


def _check(name: str, tape: Tape) -> Check:
    return Check(
        session=name,
        recorded=tape.recorded_cost,
        is_priced=tape.is_priced,
        predicted=predicted_cost(tape, blind=True),
        unforeseen_misses=tape.unforeseen_misses,
        predicted_with_misses=predicted_cost(tape, blind=False),
    )


def _assumptions(players: list[_Player], *, is_window_known: bool) -> list[str]:
    lines = [
        f"A summary takes {players[0].seconds:g} s (--summary-seconds) at the conversation's "
        f"prices. A native one has {TYPICAL_SUMMARY_TOKENS:,} tokens; a checkpoint fills its cap, "
        "and its model reads the conversation from the prompt cache.",
        "The prompt cache hits and misses where the recording did, and is lost at each compaction.",
    ]
    if not is_window_known:
        windows = " or ".join(f"{w:,}" for w in sorted({p.limits.window for p in players}))
        lines.append(f"The window is {windows} tokens (--window); sessions do not record it.")
    if unpriced := sum(not player.tape.is_priced for player in players):
        prices = ",".join(f"{price:g}" for price in ASSUMED_PRICES)
        lines.append(
            f"Where no cost was recorded ({unpriced} of {len(players)} sessions), "
            f"--prices is {prices}."
        )
    return lines
