"""Pi's models as rows, each with its window and its price."""

from collections.abc import Iterable

from pith.display import short_tokens
from pith.host.protocol import Model
from pith.host.protocol.screens import Row
from pith.host.protocol.services import Catalogue

LEGEND = "Window · $ per 1M tokens in/out"


class PricedCatalogue:
    """Pi's models as they were when a menu opened."""

    def __init__(self, catalogue: Catalogue, current: Model | None) -> None:
        self.models = {model.key: model for model in catalogue.all}
        self.available = [key for key, model in self.models.items() if model.authenticated]
        if current:  # Pi can converse with a model that its catalogue lacks.
            self.models.setdefault(current.key, current)
        unscoped = [current.key, *self.available] if current else self.available
        self.scoped = list(dict.fromkeys(catalogue.scoped or unscoped))
        self._rows = {key: _row(model) for key, model in self.models.items()}

    def rows(self, keys: Iterable[str]) -> list[Row]:
        return [self._rows.get(key) or _missing_row(key) for key in keys]


def _row(model: Model) -> Row:
    window, prices = model.context_window, model.cost
    size = f"{window / 1e6:.2g}M" if window >= 1e6 else short_tokens(round(window, -3) or window)
    is_priced = prices.input > 0 or prices.output > 0
    price = f"${round(prices.input, 2):g}/${round(prices.output, 2):g}" if is_priced else "no price"
    remark = "" if model.authenticated else "\nNo credentials; /login adds them."
    return Row(
        model.key,
        model.id,
        f"{size if window else '?':>4}  {price:>11}",
        detail=f"{model.name or model.id} · {model.key}{remark}",
        tag=f" [{model.provider}]",
        keywords=f"{model.id} {model.provider} {model.name}",
    )


def _missing_row(key: str) -> Row:
    provider, _, model_id = key.partition("/")
    detail = f"{key}\nPi's catalogue has no such model."
    return Row(key, model_id, "unknown", detail=detail, tag=f" [{provider}]", keywords=key)
