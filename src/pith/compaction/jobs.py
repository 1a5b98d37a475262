"""A job is one attempt at a summary, and a `Summary` is what a job that worked has become."""

import hashlib
from typing import NamedTuple

import msgspec

from pith.compaction.history import latest_with_new_cut, position_of_new_cut
from pith.compaction.notes.notebook import Notebook
from pith.compaction.notes.stored import CoveringNotes, summary_as_notes, without_forgotten
from pith.compaction.pins import forgotten_history
from pith.policy.policy import Policy, SavedPrompt
from pith.policy.styles import STYLES, StyleName
from pith.session.branch import Branch
from pith.session.cuts import Cut
from pith.session.entries import MISFIT, CustomEntry
from pith.session.messages import FrozenRecord, Usage

FORMAT = 3  # Of a stored summary, and of `details.pith`.
# The types of Pith's `custom` entries.
SUMMARY_ENTRY = "pith-job"
CANCEL_ENTRY = "pith-cancel"
JOB_NOTE = "pith job "  # With a job's id after it, this is the note on its `usage` entries.


class ShortNotes(NamedTuple):
    """Notes that are too few to stand for the history that their writer read."""

    notebook: Notebook
    uncovered_entry_id: str
    shortfall: str


Content = str | Notebook | ShortNotes


class Job(FrozenRecord, frozen=True):
    id: str
    style: StyleName
    first_kept_entry_id: str
    turn_start_entry_id: str
    basis: str  # See `basis_of`.
    # A fork also reads the kept tail, up to this entry.
    last_read_entry_id: str | None = None
    extends: str | None = None  # The id of the job whose summary this one builds on.
    provider: str = ""
    model: str = ""
    thinking_level: str = "off"
    usage: Usage = msgspec.field(default_factory=Usage)

    @property
    def model_key(self) -> str | None:
        return f"{self.provider}/{self.model}" if self.model else None

    def cut(self, branch: Branch) -> Cut:
        positions = branch.positions
        return Cut(positions[self.first_kept_entry_id], positions[self.turn_start_entry_id])

    def holds(self, branch: Branch, policy: Policy) -> bool:
        """Whether a job started now, at the same cut, would be given the same to read."""
        ids = self.first_kept_entry_id, self.turn_start_entry_id, self.last_read_entry_id
        if any(entry_id not in branch.positions for entry_id in filter(None, ids)):
            return False
        first_kept = branch.positions[self.first_kept_entry_id]
        return self.basis == basis_of(branch, first_kept, self.last_read_entry_id, policy)


class Summary(Job, frozen=True):
    """One that is not committed at once is stored in the session, in this shape."""

    version: int = FORMAT
    text: str = ""
    notebook: Notebook | None = None  # In the `pith` style, in place of `text`.
    # The first entry that `notebook` does not cover, if that is before the cut.
    notes_end_entry_id: str | None = None
    shortfall: str = ""  # This says why, if the summarizer wrote too little.
    duration_ms: int = 0
    billed: bool = False  # Whether the session's totals already hold the usage.

    @classmethod
    def of(cls, job: Job, content: Content = "", duration_ms: int = 0) -> "Summary":
        summary = cls(**msgspec.structs.asdict(job), duration_ms=duration_ms)
        if isinstance(content, str):
            return msgspec.structs.replace(summary, text=content)
        if isinstance(content, Notebook):
            return msgspec.structs.replace(summary, notebook=content)
        notebook, end_id, shortfall = content
        return msgspec.structs.replace(
            summary, notebook=notebook, notes_end_entry_id=end_id, shortfall=shortfall
        )

    def notes(self, branch: Branch) -> CoveringNotes:
        """Its content as notes. A text, such as a narrative of format 1, becomes one note."""
        end = branch.positions[self.notes_end_entry_id or self.first_kept_entry_id]
        notebook = self.notebook or summary_as_notes(branch, self.text)
        return CoveringNotes(without_forgotten(branch, notebook), end)


def stored_summary(branch: Branch) -> Summary | None:
    """The newest since the latest compaction, unless the user has cancelled it.

    An older one is never used: the newer one extended it or took its place.
    """
    entries = branch.custom_since(position_of_new_cut(branch), SUMMARY_ENTRY, CANCEL_ENTRY)
    return summary_in(entries[-1]) if entries else None


def summary_in(entry: CustomEntry) -> Summary | None:
    if entry.custom_type != SUMMARY_ENTRY:
        return None
    try:
        summary = msgspec.convert(entry.data, Summary)
    except MISFIT:
        return None  # A stored summary only saves time, so one that cannot be read is done again.
    return summary if summary.version <= FORMAT else None


def summary_settings(policy: Policy) -> tuple[object, ...]:
    """The fields of a policy that decide what a summary says."""
    style = STYLES[policy.style]
    prompt = policy.prompt.body if isinstance(policy.prompt, SavedPrompt) else policy.prompt
    return (
        policy.style,
        prompt if style.takes_prompt else None,
        policy.model,
        policy.effort,
        policy.instructions,
        policy.summary_tokens if style.request == "notes" else None,
    )


def basis_of(branch: Branch, first_kept: int, last_read_id: str | None, policy: Policy) -> str:
    """A hash of the previous compaction, what is edited or forgotten, and the settings."""
    end = max(first_kept, branch.positions[last_read_id] + 1) if last_read_id else first_kept
    edits = [(edit.target_id, edit.replacement) for edit in branch.edits_before(end)]
    previous = latest.id if (latest := latest_with_new_cut(branch)) else None
    everything = ascii((previous, edits, summary_settings(policy), *forgotten_history(branch)))
    return hashlib.blake2s(everything.encode()).hexdigest()[:16]
