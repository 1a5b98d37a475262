"""The failures that Pith expects. Each message is written for the user and names the cause."""

from pith.masking import mask


class PithError(Exception):
    """Something outside Pith is wrong. Any other exception is a bug in Pith."""


class ConfigError(PithError):
    """A config file or a saved prompt cannot be read, understood or written."""


class SessionError(PithError):
    """A session cannot be read, or does not hold what was asked for."""


class SummaryError(PithError):
    """The summarizer could not be reached, or its reply is not fit to replace history."""

    def __init__(self, message: object = "") -> None:
        super().__init__(mask(str(message)))  # A provider may echo the key that it refused.


class TooLongError(SummaryError):
    """The provider refused a summary request for its size, or read only a part of it."""

    def __init__(self, message: object = "", fitting_share: float = 2 / 3) -> None:
        super().__init__(message)
        self.fitting_share = fitting_share  # The next request has this share of the size.


class CutOffError(SummaryError):
    """The summarizer ran out of output tokens."""


class SummaryTimeoutError(SummaryError):
    """`timeoutSeconds` passed."""
