"""How a model's window is shared out, and where its trigger lines lie.

    0 ---- prepare ---- trigger ---- ceiling -- window
             |<- lead ->|

The trigger is the user's threshold if there is one, else Pi's line, else (where Pi's cannot work)
the ceiling. `cost` may move it forward. Past the ceiling the next request might not fit, so the
agent has to wait.
"""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from pith.policy.policy import Policy
from pith.policy.styles import STYLES

SAFETY_TOKENS = 4096  # Pi limits a reply to `window - input - 4096`.
REPLY_TOKENS = 8192
NOTES_TOKENS = 20_000
EXCERPTS_TOKENS = 12_000  # Excerpts fill any cap, so they get a smaller one than notes.
MIN_TAIL_TOKENS = 250
MIN_SUMMARY_TOKENS = 2000
# The tail and the checkpoint together get at most this share of the room beside the system prompt.
# It is the largest at which the benchmark's bills stay level with stock Pi's.
KEPT_SHARE = 0.23
TYPICAL_SUMMARY_TOKENS = 2000  # Costs are estimated from this in a style that has no cap.
ASSUMED_WINDOW = 200_000  # A model that states no window is taken to have this one.
# A job starts this many tail budgets before the trigger, and keeps a quarter of one uncut.
LEAD = 1.25


# Why a compaction happens. The last three only save money, so they can be left out.
Cause = Literal[
    "manual", "overflow", "window", "threshold", "idle", "cost", "price step", "cold return"
]
SAVING_CAUSES: tuple[Cause, ...] = ("cost", "price step", "cold return")


class Limits(NamedTuple):
    window: int = ASSUMED_WINDOW
    max_output: int = REPLY_TOKENS

    @property
    def reply_tokens(self) -> int:
        return min(self.max_output or REPLY_TOKENS, REPLY_TOKENS, self.window // 8)

    @property
    def usable(self) -> int:
        """The window less Pi's safety margin and room for the reply."""
        return max(self.window - SAFETY_TOKENS - self.reply_tokens, self.window // 4)


class PiSettings(NamedTuple):
    """Pi's own `compaction` settings for the conversation model."""

    enabled: bool = True
    reserve_tokens: int = 16384
    keep_recent_tokens: int = 20000


@dataclass(frozen=True)
class Budgets:
    usable: int
    fixed: int  # This is the size of the system prompt, the tools and the present summary.
    tail: int
    summary: int
    pi_line: int
    pi_keeps: int
    threshold: int | None
    prepare: int
    trigger: int
    cause: Cause  # A compaction at the trigger has this one.
    ceiling: int
    overrules_pi: bool  # The user's threshold is later than the point at which Pi asks.

    @classmethod
    def of(
        cls, policy: Policy, limits: Limits, pi: PiSettings, overhead: int = 0, carried: int = 0
    ) -> "Budgets":
        """`overhead` is the size of the system prompt and tools, `carried` of the summary."""
        usable, pi_line = limits.usable, limits.window - pi.reserve_tokens
        usual = NOTES_TOKENS if STYLES[policy.style].request == "notes" else EXCERPTS_TOKENS
        summary = policy.summary_tokens or min(usual, limits.window // 10)
        summary = min(summary, usable // 2)
        threshold = None
        if policy.threshold:
            threshold = min(policy.threshold.tokens(limits.window), usable)
        # Pi asks only once there is more history than it would keep, and needs room to answer.
        pi_asks = max(pi_line, overhead + carried + pi.keep_recent_tokens)
        pi_works = pi.reserve_tokens > SAFETY_TOKENS and pi_asks <= max(usable, pi_line)
        overrules_pi = threshold is not None and threshold > pi_asks
        trigger = threshold if threshold is not None else pi_asks if pi_works else usable
        tail = min(pi.keep_recent_tokens, usable // 4)
        # Each compaction writes its tail and its checkpoint to the cache anew, so in a tight window
        # they must shrink, or there would be more compactions than stock Pi has, and dearer ones.
        room = max(pi_line - overhead, pi.keep_recent_tokens) if pi_works else usable - overhead
        keeps_more = STYLES[policy.style].is_checkpoint or policy.background
        share = KEPT_SHARE if keeps_more and threshold is None else 0.5
        scale = min(share * max(room, 0) / (tail + summary), 1)
        tail = max(round(tail * scale), min(tail, MIN_TAIL_TOKENS))
        if not policy.summary_tokens:
            summary = max(round(summary * scale), min(summary, MIN_SUMMARY_TOKENS))
        return cls(
            usable=usable,
            fixed=overhead + carried,
            tail=tail,
            summary=summary,
            pi_line=pi_line,
            pi_keeps=pi.keep_recent_tokens,
            threshold=threshold,
            prepare=trigger - round(LEAD * tail),
            trigger=trigger,
            cause="window" if threshold is None else "threshold",
            ceiling=max(usable, pi_line) if pi_works and not overrules_pi else usable,
            overrules_pi=overrules_pi,
        )
