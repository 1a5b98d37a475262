"""Tally reads bank statements."""

from .alder import read_alder
from .errors import TallyError
from .model import Transaction
from .money import format_amount, parse_amount

__all__ = ["TallyError", "Transaction", "format_amount", "parse_amount", "read_alder"]
