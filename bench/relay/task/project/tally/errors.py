"""The one exception that Tally raises."""


class TallyError(Exception):
    """Bad input. The codes are listed in docs/errors.md, and lines are counted from 1."""

    def __init__(self, code, message, line=None):
        super().__init__(f"{code}: {message}" + (f" (line {line})" if line else ""))
        self.code, self.message, self.line = code, message, line
