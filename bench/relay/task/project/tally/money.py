"""Amounts, which are whole numbers of cents."""

import re

from .errors import TallyError


def parse_amount(text, *, line=None):
    """Return the cents in a text such as "-1234.50"."""
    found = re.fullmatch(r"(-?)(\d+)\.(\d\d)", text.strip())
    if not found:
        raise TallyError("E101", f"not an amount: {text!r}", line)
    cents = int(found[2]) * 100 + int(found[3])
    return -cents if found[1] else cents


def format_amount(cents):
    """Return a text such as "-1,234.50"."""
    whole, rest = divmod(abs(cents), 100)
    return f"{'-' if cents < 0 else ''}{whole:,}.{rest:02}"
