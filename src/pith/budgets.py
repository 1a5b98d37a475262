"""How a model's window is shared out: where its trigger lines lie, and where a tail is cut.

    0 ---- prepare ---- trigger ---- ceiling -- window
             |<- lead ->|

The trigger is the user's threshold if there is one, else Pi's line, else (where Pi's cannot work)
the ceiling. `cost` may move it forward. Past the ceiling the next request might not fit, so a
compaction cannot be put off.
"""

from dataclasses import dataclass
from typing import Literal, NamedTuple, get_args

from pith.policy.policy import STYLES, Policy
from pith.session.branch import Branch
from pith.session.cuts import Cut, last_cut, later_if_longer, measured_cut, pi_cut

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


SavingCause = Literal["cost", "price step", "cold return"]  # These only save money.
SAVING_CAUSES = get_args(SavingCause)
# Why a compaction entry is made. A revision drops nothing, and brings the notes that followed.
Cause = Literal["manual", "overflow", "window", "threshold", "idle", "revision", SavingCause]
# A job's cut is made ahead of the trigger, at the trigger, or because someone insists.
CutRule = Literal["ahead", "due", "forced"]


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
    job_growth: int = 0  # The context is likely to grow by so much while a job runs.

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
            ceiling=max(usable, pi_line) if pi_works else usable,
            overrules_pi=overrules_pi,
        )


def cut_now(branch: Branch, budgets: Budgets) -> Cut | None:
    """Pi's cut for the tail budget, unless the provider counts that tail as more than twice it."""
    limit = 2 * budgets.tail
    cut = pi_cut(branch, budgets.tail)
    if branch.span_tokens(cut.first_kept if cut else branch.start) <= limit:
        return cut
    if cut := measured_cut(branch, budgets.tail):
        return later_if_longer(branch, cut, limit)
    # The very first message fills the budget, so the tail is all that follows it.
    sizes = (branch.span_tokens(position, position + 1) for position in branch.context())
    return measured_cut(branch, branch.span_tokens(branch.start) - next(filter(None, sizes), 0))


def tail_ahead(budgets: Budgets, tokens: int) -> int | None:
    """The tail that a background job aims at in a context of this size. None for a whole one.

    Before the trigger, the tail grows to its size meanwhile. Past it, the job keeps half if a whole
    one would leave the context just under the trigger, since the next turn would then compact
    again. To save money it aims at half at most, since the tail then grows while the job runs.
    """
    tail, to_trigger = budgets.tail, max(budgets.trigger - tokens, 0)
    if budgets.cause == "cost":
        return max(tail // 4, min(tail // 2 - to_trigger, tail - budgets.job_growth))
    if to_trigger:
        return max(tail // 4, tail - to_trigger)
    return tail // 2 if tail < budgets.trigger - budgets.fixed < 1.5 * tail else None


def cut_ahead(branch: Branch, budgets: Budgets, due: Cut | None) -> Cut | None:
    """The cut for a background job. It keeps less than it aims at if that would grow too long.

    `due` is the cut of `cut_now`.
    """
    tokens = branch.tokens()
    if (tail := tail_ahead(budgets, tokens)) is None:
        return due
    if (cut := measured_cut(branch, tail)) is None or tokens >= budgets.trigger:
        return cut
    # The turn that crosses the trigger may add a quarter of a tail before the tail is too long.
    return later_if_longer(branch, cut, 1.75 * budgets.tail - (budgets.trigger - tokens))


def cut_on_request(branch: Branch) -> Cut | None:
    """A cut where the whole conversation fits in the tail budget. It keeps a quarter."""
    return measured_cut(branch, branch.span_tokens(branch.start) // 4) or last_cut(branch)
