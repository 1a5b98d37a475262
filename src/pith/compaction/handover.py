"""What a new session starts from: a checkpoint of all of another, and what later ones will need."""

from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from pith.compaction.assembly import Compaction, assemble
from pith.compaction.checkpoint.activity import activity_section
from pith.compaction.checkpoint.files import used_paths
from pith.compaction.checkpoint.page import write_checkpoint
from pith.compaction.checkpoint.user_words import words_to_inherit
from pith.compaction.file_texts import file_text, loaded_skills, source_ids
from pith.compaction.lifecycle.state import Offered
from pith.compaction.notes.notebook import Notebook
from pith.compaction.notes.stored import CoveringNotes, previous_notes, with_skills
from pith.compaction.pins import pins
from pith.compaction.situation import Situation
from pith.session.branch import Branch
from pith.session.entries import CustomEntry
from pith.session.marks import PIN_ENTRY
from pith.session.origin import ORIGIN_ENTRY, InheritedText, Origin
from pith.session.tokens import CHARS_PER_TOKEN, count_tokens

_EXCERPTS_SHARE = 0.4


class Handover(NamedTuple):
    entries: list[tuple[str, Any]]  # Each has the type and the data of a `custom` entry.
    compaction: Compaction  # It follows them, and keeps no tail.


def hand_over(whole: Situation, offer: Offered, origin: Origin) -> Handover:
    """`whole` is from `Situation.without_tail`. The origin needs only its ids and first message."""
    branch, summary, cap_tokens = whole.branch, offer.summary, whole.budgets.summary
    notes = summary.notes(branch) if summary.notebook or summary.text else previous_notes(branch)
    notebook = _covering_all(branch, notes, cap_tokens)
    (changed, read), (words, left_out) = used_paths(branch), words_to_inherit(branch, cap_tokens)
    origin = replace(origin, words=words, words_left_out=left_out, changed=changed, read=read)
    origin = replace(origin, texts=_kept_texts(branch, notebook))
    entries = [(ORIGIN_ENTRY, msgspec.to_builtins(origin))]
    entries += [(PIN_ENTRY, pin.stored) for pin in pins(branch)]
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


def _kept_texts(branch: Branch, notebook: Notebook) -> dict[str, InheritedText]:
    skills, texts = loaded_skills(branch, len(branch)), {}
    for path in [pin.path for pin in pins(branch) if pin.path] + [n.text for n in notebook.kept]:
        text, patches = file_text(branch, path, len(branch)) or (None, [])
        skill = skills[path].name if path in skills else ""
        texts[path] = InheritedText(text, tuple(patches), skill, source_ids(branch, path))
    return texts
