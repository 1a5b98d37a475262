"""What goes along when the user leaves a conversation for a new session, or for another branch.

A new session starts from a checkpoint of all of the old one, and has what later checkpoints will
need. A branch gets a summary of the part that was left.
"""

from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from pith.checkpoint.calls import by_last_use, file_sections, used_paths
from pith.checkpoint.excerpts import activity_section
from pith.checkpoint.kept import text_to_inherit
from pith.checkpoint.notebook import (
    CoveringNotes,
    Notebook,
    fitted,
    note_texts,
    previous_notes,
    with_skills,
)
from pith.checkpoint.page import write_checkpoint
from pith.checkpoint.pins import pin_remover, pins
from pith.checkpoint.quoting import defused, excerpt
from pith.checkpoint.words import user_words_section, words_to_inherit
from pith.loop.assembly import Compaction, assemble
from pith.loop.situation import Situation
from pith.loop.state import Offered
from pith.session.branch import Branch
from pith.session.entries import FORGET_ENTRY, PIN_ENTRY, CompactionEntry, CustomEntry, Entry
from pith.session.messages import AssistantMessage
from pith.session.stored import ORIGIN_ENTRY, InheritedText, Origin, Said
from pith.session.tokens import CHARS_PER_TOKEN, count_tokens, weight
from pith.summarize.jobs import Summary

_EXCERPTS_SHARE = 0.4


class Handover(NamedTuple):
    entries: list[tuple[str, Any]]  # Each has the type and the data of a `custom` entry.
    compaction: Compaction  # It follows them, and keeps no tail.


def hand_over(whole: Situation, offer: Offered, origin: Origin) -> Handover:
    """`whole` is from `Situation.without_tail`. The origin needs only its ids."""
    branch, summary, cap_tokens = whole.branch, offer.summary, whole.budgets.summary
    notes = summary.notes(branch)
    notebook = _covering_all(branch, notes, cap_tokens)
    changed, read = map(by_last_use, used_paths(branch, len(branch)))
    words, left_out = words_to_inherit(branch, cap_tokens)
    origin = replace(origin, words=words, words_left_out=left_out, changed=changed, read=read)
    answer = _last_answer(branch, words, cap_tokens * CHARS_PER_TOKEN)
    origin = replace(origin, answer=answer, texts=_kept_texts(branch, notebook))
    entries = [(ORIGIN_ENTRY, msgspec.to_builtins(origin))]
    entries += [(PIN_ENTRY, pin.copy) for pin in pins(branch)]
    # Other extensions find their state as they would in a fork, so that a plan mode stays on.
    others = (e for e in branch.custom_entries if not e.custom_type.startswith("pith-"))
    entries += [(entry.custom_type, entry.data) for entry in others]
    # The checkpoint is written for the new session, so that a revision there comes out the same.
    customs = (CustomEntry(id=str(n), custom_type=t, data=d) for n, (t, d) in enumerate(entries))
    new = Branch(customs, branch.cwd)
    covering, recall = CoveringNotes(notebook, len(new)), whole.setup.has_recall
    text, notebook = write_checkpoint(new, len(new), covering, cap_tokens=cap_tokens, recall=recall)
    usual = assemble(branch, whole.sizes, offer)
    own = replace(
        usual.own,
        style=summary.style if summary.style == "extractive" else "pith",
        cause="handover",
        notebook=msgspec.to_builtins(notebook),
        through=msgspec.UNSET,
        corrections=new.corrections,
        recall=recall,
        pins_at=None,
        tokens_after=branch.overhead_tokens() + round(count_tokens(text) * branch.scale.density),
    )
    return Handover(entries, replace(usual, summary=text, details=usual.details | {"pith": own}))


def _covering_all(branch: Branch, notes: CoveringNotes, cap_tokens: int) -> Notebook:
    """The new session has no history to take excerpts from, so they become a note."""
    notebook = replace(with_skills(branch, notes.notebook, len(branch)), retired=())
    room = int(cap_tokens * CHARS_PER_TOKEN * _EXCERPTS_SHARE)
    if excerpts := activity_section(branch, notes.end, len(branch), room):
        later = replace(notebook, newest_from=notebook.next_number)
        return later.with_notes([("Summary", excerpts)])
    return notebook


def _last_answer(branch: Branch, words: tuple[Said, ...], length: int) -> Said | None:
    """The agent's last words, with the one of the user's messages that they answered."""
    for position in reversed(branch.reply_positions):
        reply = branch.recorded(position)
        if isinstance(reply, AssistantMessage) and reply.text.strip() and not reply.failed:
            asked = [branch.entries[p].id for p in branch.user_positions if p < position][-1:]
            question = next((said for said in words if said.id in asked), Said("", ""))
            text = excerpt(reply.text, length)
            return Said(branch.entries[position].id, text, question.text, question.id)
    return None


def _kept_texts(branch: Branch, notebook: Notebook) -> dict[str, InheritedText]:
    paths = [pin.path for pin in pins(branch) if pin.path] + [note.text for note in notebook.kept]
    return {path: text_to_inherit(branch, path) for path in paths}


# What is carried over from a branch that `/tree` leaves.

_INTRO = (
    "The user went back to an earlier point of this conversation. This is what is known of the "
    "branch that they left, so its goal and its open work may no longer be wanted. Its changes to "
    "files were not undone."
)
_FILES_SHARE, _WORDS_SHARE, _BRANCH_EXCERPTS_SHARE = 0.08, 0.12, 0.15  # These are of the cap.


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
    """Its notes are few, so excerpts stand beside them.

    They have no numbers, which would clash with those of the checkpoint.
    """
    earlier, end = previous_notes(part)
    notebook, cap = summary.notebook or earlier, cap_tokens * CHARS_PER_TOKEN
    has_notes = bool(summary.notebook and not summary.notes_end_entry_id)
    excerpts_room = int(cap * (_BRANCH_EXCERPTS_SHARE if has_notes else _EXCERPTS_SHARE))
    records = [
        activity_section(part, end, len(part), excerpts_room),
        user_words_section(part, len(part), int(cap * _WORDS_SHARE)),
        *file_sections(part, len(part), int(cap * _FILES_SHARE)),
    ]
    room = cap - sum(map(weight, [_INTRO, *records]))
    known = set(note_texts(shared))  # The other branch has these, and can forget them.
    own = tuple(note for note in notebook.written if (note.id, note.text) not in known)
    written = fitted(Notebook(own, newest_from=notebook.newest_from), room)
    notes = pin_remover(part)(written.markdown(is_current=has_notes, with_ids=False))
    return defused("\n\n".join(filter(None, [_INTRO, notes, *records])))
