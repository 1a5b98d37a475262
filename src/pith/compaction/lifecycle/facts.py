"""What the lifecycle may ask about the conversation.

`Situation` answers from a real branch, and `pith advise` from the sizes of recorded requests.
"""

from typing import Literal, NamedTuple, Protocol

from pith.compaction.budgets import Budgets
from pith.compaction.jobs import Job, Summary
from pith.compaction.writers import Writer
from pith.policy.policy import Policy

# Which cut a job gets: ahead of the trigger, at the trigger, or whenever someone insists.
CutRule = Literal["ahead", "due", "forced"]


class Plan(NamedTuple):
    job: Job
    policy: Policy  # The configured one, or the fallback.
    writer: Writer | None  # None in a style that calls no model.
    tokens_before: int


class SavedCompaction(NamedTuple):
    entry_id: str
    job_id: str | None  # None if someone else made it.


class Facts(Protocol):
    @property
    def policy(self) -> Policy: ...

    @property
    def budgets(self) -> Budgets: ...

    @property
    def background(self) -> bool:
        """Whether a job may run beside the conversation."""

    @property
    def exiting(self) -> bool:
        """Whether a headless run has given its final answer."""

    @property
    def tokens(self) -> int: ...

    @property
    def is_full(self) -> bool:
        """Whether the next request might not fit."""

    @property
    def turns_since_compaction(self) -> int | None:
        """None before the first compaction."""

    @property
    def latest_compaction(self) -> SavedCompaction | None: ...

    @property
    def was_cancelled(self) -> bool:
        """Whether the user has cancelled a job since the latest compaction."""

    def stored_summary(self) -> Summary | None: ...

    def holds(self, job: Job, policy: Policy) -> bool:
        """Whether what the job read is still on the branch, unchanged, under this policy."""

    def tail_tokens(self, job: Job) -> int:
        """The size of what comes after the job's cut."""

    def tokens_after(self, summary: Summary) -> int:
        """The most that the context can hold once this summary is committed."""

    def droppable_tokens(self, rule: CutRule, base: Summary | None) -> int:
        """How much a job started now would cover, beyond `base`."""

    def plan(
        self, job_id: str, policy: Policy, rule: CutRule, base: Summary | None, instructions: str
    ) -> Plan | None:
        """A job that extends `base`, if one is given. None if it would cover nothing new."""
