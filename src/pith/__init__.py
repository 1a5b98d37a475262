"""Context compaction for the Pi coding agent, and for agents written in Python."""

# The engine imports this package at every start of Pi, so the API is loaded on first use.
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pith.api import (
        Compacted,
        ConfigError,
        Hit,
        PithError,
        Session,
        SessionError,
        Summarize,
        SummaryError,
        TooLongError,
    )
else:

    def __getattr__(name):
        if name not in __all__:
            raise AttributeError(f"module 'pith' has no attribute {name!r}")
        from pith import api

        return getattr(api, name)

    def __dir__():
        return [*globals(), *__all__]


__all__ = [
    "Compacted",
    "ConfigError",
    "Hit",
    "PithError",
    "Session",
    "SessionError",
    "Summarize",
    "SummaryError",
    "TooLongError",
]
