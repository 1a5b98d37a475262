"""The statements of Alder Bank, which are CSV with a header."""

import csv
from datetime import date

from .errors import TallyError
from .model import Transaction
from .money import parse_amount


def read_alder(text):
    """Return the transactions of a statement, in the order of the file."""
    rows = enumerate(csv.reader(text.splitlines()), 1)
    return tuple(_transaction(row, line) for line, row in rows if row and line > 1)


def _transaction(row, line):
    if len(row) != 6:
        raise TallyError("E201", f"expected 6 fields, found {len(row)}", line)
    day, amount, currency, payee, ref, memo = row
    try:
        day = date.fromisoformat(day)
    except ValueError:
        raise TallyError("E202", f"not a date: {day!r}", line) from None
    return Transaction(day, parse_amount(amount, line=line), currency, payee, ref, memo)
