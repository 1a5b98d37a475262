"""Numbers and foreign text, as people read them in a terminal."""

import re
from datetime import datetime

# C0 and C1 controls but tab and newline, bidirectional overrides, and lone surrogates.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Text that cannot drive a terminal: control characters are spelled out."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text.replace("\r\n", "\n"))


def short_tokens(tokens: float) -> str:
    """950, 37k, 37.5k, 1M."""
    if tokens >= 999_950:
        return f"{round(tokens / 1e6, 2):g}M"
    return f"{tokens:.0f}" if tokens < 1000 else f"{round(tokens / 1000, 1):g}k"


def dollars(amount: float) -> str:
    return f"${amount:.4f}" if 0 < amount < 0.01 else f"${amount:,.2f}"


def duration(milliseconds: float) -> str:
    return f"{milliseconds:.0f} ms" if milliseconds < 1000 else f"{milliseconds / 1000:,.1f} s"


def date_text(seconds: float) -> str:
    try:
        return f"{datetime.fromtimestamp(seconds):%Y-%m-%d %H:%M}" if seconds > 0 else ""
    except (ValueError, OverflowError, OSError):
        return ""


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
