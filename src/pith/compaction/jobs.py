"""A job: one attempt at a summary, what it rests on, and how it is stored."""

import hashlib
import os
from collections.abc import Iterator

import msgspec

from pith.compaction.notes.notebook import Notebook
from pith.compaction.notes.stored import summary_as_notes
from pith.policy.formats import Style
from pith.policy.policy import Policy, SavedPrompt
from pith.session.branch import Branch
from pith.session.cuts import Cut
from pith.session.entries import MISFIT, CustomEntry
from pith.session.messages import Record, Usage

FORMAT = 2  # Of a stored job, and of `details.pith`.
CUSTOM_TYPE = "pith-job"


class Job(Record):
    """Once finished in the background, a job is stored as a `custom` entry in this shape."""

    id: str
    style: Style
    first_kept_entry_id: str
    turn_start_entry_id: str
    basis: str | None
    version: int = FORMAT
    text: str = ""
    notebook: Notebook | None = None  # In the `pith` style, in place of `text`.
    # A fork also reads the kept tail, up to this entry.
    last_read_entry_id: str | None = None
    provider: str = ""
    model: str = ""
    thinking_level: str = "off"
    duration_ms: int = 0
    usage: Usage = msgspec.field(default_factory=Usage)
    billed: bool = False  # Whether the session's totals already hold the usage.

    @classmethod
    def at(cls, branch: Branch, cut: Cut, policy: Policy, last_read_id: str | None = None) -> "Job":
        return cls(
            id=os.urandom(8).hex(),
            style=policy.style,
            first_kept_entry_id=branch.entries[cut.first_kept].id,
            turn_start_entry_id=branch.entries[cut.turn_start].id,
            basis=_basis(branch, cut.first_kept, last_read_id, policy),
            last_read_entry_id=last_read_id,
        )

    def cut(self, branch: Branch) -> Cut:
        positions = branch.positions
        return Cut(positions[self.first_kept_entry_id], positions[self.turn_start_entry_id])

    def is_valid(self, branch: Branch, policy: Policy) -> bool:
        """Whether a job started now, at the same cut, would be given the same to read."""
        position = branch.positions.get(self.first_kept_entry_id)
        if position is None:
            return False
        return self.basis == _basis(branch, position, self.last_read_entry_id, policy)

    def notes(self, branch: Branch) -> Notebook:
        """A `pith` job of format 1 has a narrative in `text`."""
        return self.notebook or summary_as_notes(branch, self.text)


def stored_jobs(branch: Branch) -> Iterator[Job]:
    """The jobs stored since the latest compaction, newest first."""
    since = branch.positions[branch.compaction.id] if branch.compaction else 0
    for entry in reversed(branch.entries[since:]):
        if isinstance(entry, CustomEntry) and entry.custom_type == CUSTOM_TYPE:
            try:
                job = msgspec.convert(entry.data, Job)
            except MISFIT:
                continue  # A job only saves time: one that cannot be read is done again.
            if job.version <= FORMAT and job.turn_start_entry_id in branch.positions:
                yield job


def shape(policy: Policy) -> tuple[object, ...]:
    """The fields that decide what a summary says."""
    prompt = policy.prompt.body if isinstance(policy.prompt, SavedPrompt) else policy.prompt
    return (
        policy.style,
        prompt if policy.style == "custom" else None,
        policy.model,
        policy.effort,
        policy.instructions,
        policy.summary_tokens if policy.style == "pith" else None,
    )


def _basis(branch: Branch, first_kept: int, last_read_id: str | None, policy: Policy) -> str | None:
    """A hash of the previous compaction, the edits to what is read, and the policy's shape."""
    end = first_kept
    if last_read_id is not None:
        if last_read_id not in branch.positions:
            return None
        end = max(end, branch.positions[last_read_id] + 1)
    edits = [(edit.target_id, edit.replacement) for edit in branch.edits_before(end)]
    previous = branch.compaction.id if branch.compaction else None
    return hashlib.blake2s(ascii((previous, edits, shape(policy))).encode()).hexdigest()[:16]
