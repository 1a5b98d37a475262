"""What requests cost."""

from pith.session.messages import FrozenRecord


class Prices(FrozenRecord, frozen=True):
    """Dollars for a million tokens."""

    input: float = 0
    output: float = 0
    cache_read: float = 0
    cache_write: float = 0
