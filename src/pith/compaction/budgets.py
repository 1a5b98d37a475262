"""How a model's window is shared out, and where its trigger lines lie.

    0 ---- prepare ---- trigger ---- ceiling -- window
             |<- lead ->|

The trigger is the user's threshold if there is one, else Pi's line, else (where Pi's cannot work)
the ceiling. Past the ceiling the next request might not fit, so the agent has to wait.
"""

from dataclasses import dataclass
from typing import NamedTuple

from pith.policy.policy import Policy

SAFETY_TOKENS = 4096  # Pi limits a reply to `window - input - 4096`.
REPLY_TOKENS = 8192
SUMMARY_TOKENS = 8000
ASSUMED_WINDOW = 200_000  # For a model that states none.
# A job starts this many tail budgets before the trigger. With half a budget left uncut, a quarter
# remains for the turn that crosses the trigger before the tail is twice its budget.
LEAD = 1.25


class Limits(NamedTuple):
    window: int = ASSUMED_WINDOW
    max_output: int = REPLY_TOKENS

    @property
    def usable(self) -> int:
        """The window less Pi's safety margin and room for the reply."""
        reply = min(self.max_output or REPLY_TOKENS, REPLY_TOKENS, self.window // 8)
        return max(self.window - SAFETY_TOKENS - reply, self.window // 4)


class PiSettings(NamedTuple):
    """Pi's own `compaction` settings for the conversation model."""

    enabled: bool = True
    reserve_tokens: int = 16384
    keep_recent_tokens: int = 20000


@dataclass(frozen=True)
class Budgets:
    usable: int
    tail: int
    summary: int
    pi_line: int
    pi_keeps: int
    threshold: int | None
    trigger: int
    ceiling: int

    @classmethod
    def of(cls, policy: Policy, limits: Limits, pi: PiSettings) -> "Budgets":
        usable = limits.usable
        pi_line = limits.window - pi.reserve_tokens
        threshold = None
        if policy.threshold:
            threshold = min(policy.threshold.tokens(limits.window), usable)
        # Pi needs room to answer at its line, and more history there than it would keep.
        pi_works = (
            pi.reserve_tokens > SAFETY_TOKENS and pi_line >= pi.keep_recent_tokens + SAFETY_TOKENS
        )
        pi_decides = pi_works and (threshold is None or threshold <= pi_line)
        summary = policy.summary_tokens or min(SUMMARY_TOKENS, limits.window // 10)
        return cls(
            usable=usable,
            tail=min(pi.keep_recent_tokens, usable // 4),
            summary=min(summary, usable // 2),
            pi_line=pi_line,
            pi_keeps=pi.keep_recent_tokens,
            threshold=threshold,
            trigger=threshold if threshold is not None else pi_line if pi_works else usable,
            ceiling=max(usable, pi_line) if pi_decides else usable,
        )

    @property
    def prepare(self) -> int:
        return self.trigger - round(LEAD * self.tail)

    @property
    def overrules_pi(self) -> bool:
        """Whether the user's threshold is later than Pi's."""
        return self.threshold is not None and self.threshold > self.pi_line
