"""What is carried over from a branch that `/tree` leaves."""

from pith.compaction.checkpoint.activity import activity_section
from pith.compaction.checkpoint.files import file_sections
from pith.compaction.jobs import Summary
from pith.compaction.notes.notebook import Notebook
from pith.compaction.notes.shedding import fitted
from pith.compaction.notes.stored import note_texts, previous_notes
from pith.compaction.pins import all_pins, pin_remover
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


def branch_summary(part: Branch, shared: Branch, summary: Summary, cap_tokens: int) -> str:
    """Its notes have no numbers, which would clash with those of the checkpoint."""
    notebook, end = previous_notes(part)
    if summary.notebook:
        end_id = summary.notes_end_entry_id or summary.first_kept_entry_id
        notebook, end = summary.notebook, part.positions[end_id]
    cap = cap_tokens * CHARS_PER_TOKEN
    listings = file_sections(part, len(part), int(cap * _FILES_SHARE))
    excerpts = activity_section(part, end, len(part), int(cap * _EXCERPTS_SHARE))
    room = cap - sum(map(weight, [_INTRO, excerpts, *listings]))
    known = set(note_texts(shared))  # The other branch has these, and can forget them.
    own = tuple(note for note in notebook.written if (note.id, note.text) not in known)
    written = fitted(Notebook(own, newest_from=notebook.newest_from), room)
    notes = pin_remover(part)(written.markdown(is_current=not excerpts, with_ids=False))
    return defused("\n\n".join(filter(None, [_INTRO, notes, excerpts, *listings])))


def still_to_forget(old: Branch, new: Branch) -> list[str]:
    """The ids that were forgotten on `old`, and that stand for the same thing on `new`."""
    if not (ids := old.forgotten - new.forgotten):
        return []
    old_texts, new_texts = (
        {*note_texts(branch), *((pin.id, pin.text) for pin in all_pins(branch))}
        for branch in (old, new)
    )
    numbered, same = ({name for name, _ in texts} for texts in (old_texts, old_texts & new_texts))
    # An id that neither branch has is one of an earlier session.
    elsewhere = ids - numbered - old.positions.keys()
    return sorted(ids & (same | new.positions.keys() | elsewhere))
