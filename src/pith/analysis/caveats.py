"""What the advice rests on, and what it leaves out."""

from collections import Counter
from collections.abc import Sequence

from pith.analysis.billing import PricedSession
from pith.analysis.profiles import Origin
from pith.analysis.replay import Assumptions
from pith.budgets import TYPICAL_SUMMARY_TOKENS
from pith.display import counted, short_tokens
from pith.loop.cost import Prices
from pith.session.messages import FrozenRecord

NOT_MODELLED = [
    "Which files the agent would really read again after a cut, and what work it would redo.",
    "The quality of summaries, and of answers in a long context.",
    "Retries, other branches, and a summary prepared after a session's last request.",
    "The waits on a local server that serves one request at a time.",
]
_PRICES_FROM: dict[Origin, str] = {
    "option": "from --prices",
    "pi": "from Pi",
    "recorded": "as recorded",
    "assumed": "assumed",
}


class ModelBasis(FrozenRecord, frozen=True):
    """The figures that some of the requests were replayed with."""

    model: str
    requests: int
    prices: Prices  # If sessions recorded different prices, these are the first session's.
    prices_from: Origin
    window: int
    window_from: Origin

    @property
    def prices_text(self) -> str:
        if self.prices_from == "pi" and not self.prices.is_known:
            return "Pi lists no price"
        return f"prices {_PRICES_FROM[self.prices_from]}"

    @property
    def window_text(self) -> str:
        text = f"a window of {short_tokens(self.window)}"
        return f"{text} assumed" if self.window_from == "assumed" else text


def model_bases(sessions: Sequence[PricedSession]) -> list[ModelBasis]:
    """One for each model and origin of its prices, the most used first."""
    counts: Counter[tuple[str, Origin]] = Counter()
    profiles = {}
    for session in reversed(sessions):
        for model, requests in session.recording.by_model.items():
            key = model, session.profiles[model].prices_from
            counts[key] += len(requests)
            profiles[key] = session.profiles[model]
    return [
        ModelBasis(key[0], count, own.prices, own.prices_from, own.limits.window, own.window_from)
        for key, count in counts.most_common()
        for own in [profiles[key]]
    ]


def assumptions(bases: Sequence[ModelBasis], assumed: Assumptions) -> list[str]:
    return [
        *map(_basis_in_full, bases),
        f"A summary takes {assumed.summary_seconds:g} s (--summary-seconds). A native one has "
        f"{TYPICAL_SUMMARY_TOKENS:,} tokens, and a checkpoint fills its cap.",
        f"After each compaction the agent reads {assumed.reread_tokens:,} tokens of files again.",
        "The prompt cache hits and misses where the recording did, and is lost at each compaction.",
        "Pi stays open during every pause, so saveCost can prepare a summary in it.",
    ]


def _basis_in_full(basis: ModelBasis) -> str:
    prices = basis.prices
    rates = (prices.input, prices.output, prices.cached, prices.fresh)
    parts = [",".join(f"{rate:.4g}" for rate in rates)]
    parts += [f"others above {short_tokens(tier.input_tokens_above)}" for tier in prices.tiers]
    return (
        f"{basis.model}, {counted(basis.requests, 'request')}: {basis.prices_text} "
        f"({'; '.join(parts)}), and {basis.window_text}."
    )
