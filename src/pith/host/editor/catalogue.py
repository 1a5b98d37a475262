"""Pi's models as rows: each one's window, its price, and what compacting with it would cost now."""

from collections.abc import Iterable
from typing import NamedTuple

from pith.budgets import TYPICAL_SUMMARY_TOKENS
from pith.checkpoint.notebook import previous_notes
from pith.display import dollars, short_tokens
from pith.host.protocol import Model
from pith.host.protocol.screens import Row
from pith.host.protocol.services import Catalogue
from pith.host.session import PiSession
from pith.loop.situation import Situation
from pith.policy.policy import STYLES, StyleName
from pith.session.tokens import count_tokens
from pith.summarize.model import expected_tokens
from pith.summarize.texts import TextWriter


class Workload(NamedTuple):
    """The tokens of one compaction."""

    read: int
    written: int

    @classmethod
    def of(cls, situation: Situation, name: StyleName) -> "Workload | None":
        """None where no model would be called."""
        branch, style = situation.branch, STYLES[name]
        if not style.uses_model or (cut := situation.cut("forced")) is None:
            return None
        if style.request == "notes":
            notebook, start = previous_notes(branch)
            read = branch.span_tokens(start, cut.first_kept)
            written = expected_tokens(read, situation.budgets.summary)
            return cls(read + count_tokens(notebook.markdown()), written)
        writer = TextWriter(branch, cut, situation.setup.policy)
        texts = [writer.previous or "", *(piece.text for piece in writer.pieces())]
        return cls(round(sum(map(count_tokens, texts)) * writer.density), TYPICAL_SUMMARY_TOKENS)

    def cost(self, model: Model) -> float:
        return (self.read * model.cost.input + self.written * model.cost.output) / 1e6


class PricedCatalogue:
    """Pi's models, each priced for compacting the conversation as it was when a menu opened."""

    def __init__(self, catalogue: Catalogue, current: Model | None, situation: Situation) -> None:
        self.models = {model.key: model for model in catalogue.all}
        self.available = [key for key, model in self.models.items() if model.authenticated]
        if current:  # Pi can converse with a model that its catalogue lacks.
            self.models.setdefault(current.key, current)
        self.current = current.key if current else None
        unscoped = [self.current, *self.available] if self.current else self.available
        self.scoped = list(dict.fromkeys(catalogue.scoped or unscoped))
        self._situation = situation
        self._priced: dict[StyleName, tuple[Workload | None, dict[str, Row]]] = {}

    @classmethod
    async def of(cls, session: PiSession) -> "PricedCatalogue":
        return cls(await session.catalogue(), session.state.model, await session.situation())

    def rows(self, keys: Iterable[str], style: StyleName) -> list[Row]:
        _, rows = self._priced_for(style)
        return [rows.get(key) or _missing_row(key) for key in keys]

    def legend(self, style: StyleName) -> str:
        work, _ = self._priced_for(style)
        cost = f" · to compact {short_tokens(work.read)} now" if work else ""
        return f"Window · $ per 1M tokens in/out{cost}"

    def _priced_for(self, style: StyleName) -> tuple[Workload | None, dict[str, Row]]:
        if style not in self._priced:
            work = Workload.of(self._situation, style)
            self._priced[style] = work, {key: _row(m, work) for key, m in self.models.items()}
        return self._priced[style]


def _row(model: Model, work: Workload | None) -> Row:
    window, prices = model.context_window, model.cost
    size = f"{window / 1e6:.2g}M" if window >= 1e6 else short_tokens(round(window, -3) or window)
    is_priced = prices.input > 0 or prices.output > 0
    price = f"${round(prices.input, 2):g}/${round(prices.output, 2):g}" if is_priced else "no price"
    cost = f"  ≈{dollars(work.cost(model))}" if work and is_priced else ""
    if not model.authenticated:
        remark = "\nNo credentials; /login adds them."
    elif work and work.read > model.limits.usable:
        remark = "\nIt would read this conversation in several parts."
    else:
        remark = ""
    return Row(
        model.key,
        model.id,
        f"{size if window else '?':>4}  {price:>11}{cost}",
        detail=f"{model.name or model.id} · {model.key}{remark}",
        tag=f" [{model.provider}]",
        keywords=f"{model.id} {model.provider} {model.name}",
    )


def _missing_row(key: str) -> Row:
    provider, _, model_id = key.partition("/")
    detail = f"{key}\nPi's catalogue has no such model."
    return Row(key, model_id, "unknown", detail=detail, tag=f" [{provider}]", keywords=key)
