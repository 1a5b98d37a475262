"""A job is one attempt at a summary, and a `Summary` is what a job that worked has become."""

import hashlib
from typing import NamedTuple

import msgspec

from pith.checkpoint.notebook import (
    CoveringNotes,
    Notebook,
    lasting_ids,
    previous_notes,
    renumbered,
    summary_as_notes,
    without_forgotten,
)
from pith.checkpoint.pins import forgotten_history
from pith.policy.policy import STYLES, Policy, SavedPrompt, StyleName
from pith.session.branch import Branch
from pith.session.cuts import Cut
from pith.session.entries import MISFIT, CustomEntry, Replacement
from pith.session.messages import FrozenRecord, Usage
from pith.session.stored import FORMAT, details_of, standing_summaries

# Pith's `custom` entries have these types.
SUMMARY_ENTRY = "pith-job"
CANCEL_ENTRY = "pith-cancel"
# With a job's id after it, this is the note on a `usage` entry.
JOB_NOTE = "pith job "
ASIDE_NOTE = "pith summary "  # The summary went to a new session or another branch.


class Spent(FrozenRecord, frozen=True):
    job_id: str
    provider: str
    model: str
    usage: Usage


class Notes(NamedTuple):
    """What a job in the `pith` style has written. These are fields of its `Summary`."""

    notebook: Notebook
    first_new_number: int = 0
    # These are set if the notes are too few to stand for the history that their writer read.
    notes_end_entry_id: str | None = None
    shortfall: str = ""


Content = str | Notes


class CutIds(NamedTuple):
    """A `Cut`, by the ids of its entries."""

    first_kept_entry_id: str
    turn_start_entry_id: str


class Job(FrozenRecord, frozen=True):
    id: str
    style: StyleName
    first_kept_entry_id: str
    turn_start_entry_id: str
    basis: str  # This is a digest of its `Basis`.
    # A fork also reads the kept tail, up to this entry.
    last_read_entry_id: str | None = None
    extends: str | None = None  # This job builds on the summary of the job with this id.
    provider: str = ""
    model: str = ""
    thinking_level: str = "off"
    usage: Usage = msgspec.field(default_factory=Usage)

    @property
    def model_key(self) -> str | None:
        return f"{self.provider}/{self.model}" if self.model else None

    @property
    def spent(self) -> Spent:
        return Spent(self.id, self.provider, self.model, self.usage)

    @property
    def cut_ids(self) -> CutIds:
        return CutIds(self.first_kept_entry_id, self.turn_start_entry_id)

    @property
    def entry_ids(self) -> tuple[str, ...]:
        return (*self.cut_ids, self.last_read_entry_id) if self.last_read_entry_id else self.cut_ids

    def with_model(self, provider: str, model: str, thinking_level: str) -> "Job":
        """A router, or Pi's choice of a thinking level, may differ from what was planned."""
        used = {"provider": provider, "model": model, "thinking_level": thinking_level}
        return msgspec.structs.replace(self, **used)

    def cut(self, branch: Branch) -> Cut:
        return Cut(*(branch.positions[entry_id] for entry_id in self.cut_ids))


class Summary(Job, frozen=True):
    """One that is not committed at once is stored in the session, in this shape."""

    version: int = FORMAT
    text: str = ""
    notebook: Notebook | None = None  # The `pith` style has this in place of `text`.
    first_new_number: int = 0  # The job's own notes begin with this one. Format 3 lacks it.
    # If `notebook` stops before the cut, this is the first entry that it does not cover.
    notes_end_entry_id: str | None = None
    shortfall: str = ""  # This says why, if the summarizer wrote too little.
    duration_ms: int = 0
    billed: bool = False  # This is True if the session's totals already hold the usage.

    @classmethod
    def of(cls, job: Job, content: Content = "", duration_ms: int = 0) -> "Summary":
        written = {"text": content} if isinstance(content, str) else content._asdict()
        return cls(**msgspec.structs.asdict(job) | written, duration_ms=duration_ms)

    @classmethod
    def of_excerpts(cls, job: Job, base: "Summary | None") -> "Summary":
        """For a job without a model. The notes of `base` stand, and excerpts cover the rest."""
        if base is None:
            return cls.of(job)
        end_id = base.notes_end_entry_id or base.first_kept_entry_id
        fields = {name: getattr(base, name) for name in ("text", "notebook", "first_new_number")}
        return msgspec.structs.replace(cls.of(job), **fields, notes_end_entry_id=end_id)

    def notes(self, branch: Branch) -> CoveringNotes:
        """The notes with this summary's. A text, such as a narrative of format 1, is one note."""
        if not (self.notebook or self.text):
            return previous_notes(branch)
        end = branch.positions[self.notes_end_entry_id or self.first_kept_entry_id]
        notebook = self.notebook or summary_as_notes(branch, self.text)
        if self.first_new_number:
            notebook = renumbered(branch, notebook, self.first_new_number)
        return CoveringNotes(without_forgotten(branch, notebook), end)


def stored_summary(branch: Branch) -> Summary | None:
    """The newest since the latest compaction, unless the user has cancelled it.

    An older one is never used: the newer one extended it or took its place. A correction, or a
    compaction that did not wait for its notes, counts only if it has taken this summary in.
    """
    since, taken_in = 0, set()
    for compaction in reversed(branch.compactions):
        own = details_of(compaction)
        if not (own.notes_follow or own.is_correction):
            since = branch.positions[compaction.id]
            break
        taken_in |= {own.id, own.extends}
    entries = branch.custom_since(since, SUMMARY_ENTRY, CANCEL_ENTRY)
    summary = summary_in(entries[-1]) if entries else None
    return summary if summary and summary.id not in taken_in else None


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


class Basis(NamedTuple):
    """A job holds only for as long as these stay the same, beside the settings."""

    # A compaction that did not wait for its notes does not count, since its job goes on.
    previous_compaction_id: str | None = None
    # Each has the position and the id of an entry that someone has edited, and the replacement.
    edits: tuple[tuple[int, str, Replacement | None], ...] = ()
    forgotten: tuple[str, ...] = ()

    @classmethod
    def of(cls, branch: Branch) -> "Basis":
        edits = tuple(
            (branch.positions[edit.target_id], edit.target_id, edit.replacement)
            for edit in branch.edits_before(len(branch))
        )
        made = ((entry, details_of(entry)) for entry in standing_summaries(branch))
        latest = next((e for e, own in made if own.brings_notes or not own.notes_follow), None)
        forgotten = forgotten_history(branch)
        harmless = lasting_ids(latest) if latest and forgotten else set()
        forgotten = [name for name in forgotten if name not in harmless]
        return cls(latest.id if latest else None, edits, tuple(forgotten))

    def digest(self, end: int, policy: Policy) -> str:
        """It is for a job that reads the entries before position `end`."""
        edits = [(entry_id, new) for position, entry_id, new in self.edits if position < end]
        parts = self.previous_compaction_id, edits, summary_settings(policy), *self.forgotten
        return hashlib.blake2s(ascii(parts).encode()).hexdigest()[:16]
