"""The summary of a branch that `/tree` leaves."""

from pith.compaction.checkpoint.activity import activity_section
from pith.compaction.checkpoint.files import file_sections
from pith.compaction.jobs import Summary
from pith.compaction.notes.notebook import Notebook
from pith.compaction.notes.shedding import fitted
from pith.compaction.notes.stored import previous_notes
from pith.compaction.pins import pin_remover
from pith.compaction.text import defused
from pith.session.branch import Branch
from pith.session.entries import CompactionEntry, CustomEntry, Entry
from pith.session.marks import FORGET_ENTRY, PIN_ENTRY
from pith.session.tokens import CHARS_PER_TOKEN, weight

_INTRO = (
    "The user went back to an earlier point of this conversation. These are a model's notes on the "
    "branch that they left, so its goal and its open work may no longer be wanted. Its changes to "
    "files were not undone."
)
_FILES_SHARE, _EXCERPTS_SHARE = 0.08, 0.4


def left_part(branch: Branch, common_ancestor_id: str | None) -> Branch:
    """The entries after the common ancestor, as a conversation of their own.

    Pins are numbered through the whole branch, so the earlier corrections come along. A compaction
    stays only if its notes cover some of this part, which then need not be read again.
    """
    first = branch.positions.get(common_ancestor_id or "", -1) + 1

    def belongs(position: int, entry: Entry) -> bool:
        if isinstance(entry, CustomEntry) and entry.custom_type in (PIN_ENTRY, FORGET_ENTRY):
            return True
        is_earlier = isinstance(entry, CompactionEntry) and branch.first_kept(entry) <= first
        return position >= first and not is_earlier

    return Branch((e for p, e in enumerate(branch.entries) if belongs(p, e)), branch.cwd)


def branch_summary(part: Branch, summary: Summary, cap_tokens: int) -> str:
    """Its notes have no numbers, which would clash with those of the checkpoint."""
    notebook, end = previous_notes(part)
    if summary.notebook:
        end_id = summary.notes_end_entry_id or summary.first_kept_entry_id
        notebook, end = summary.notebook, part.positions[end_id]
    cap = cap_tokens * CHARS_PER_TOKEN
    listings = file_sections(part, len(part), int(cap * _FILES_SHARE))
    excerpts = activity_section(part, end, len(part), int(cap * _EXCERPTS_SHARE))
    room = cap - sum(map(weight, [_INTRO, excerpts, *listings]))
    written = fitted(Notebook(tuple(notebook.written), newest_from=notebook.newest_from), room)
    notes = pin_remover(part)(written.markdown(is_current=not excerpts, with_ids=False))
    return defused("\n\n".join(filter(None, [_INTRO, notes, excerpts, *listings])))
