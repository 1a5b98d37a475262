"""The user's corrections: forgetting something, revising the checkpoint, and undoing a compaction.

Pi's entries never change, so a revision and an undo are each a new compaction entry. A revision
has the same cut as the one before it, and an undo has an earlier cut.
"""

from typing import Any, NamedTuple

import msgspec

from pith.compaction.assembly import Compaction
from pith.compaction.checkpoint.page import write_checkpoint
from pith.compaction.checkpoint.user_words import compact_instructions
from pith.compaction.history import pith_details, standing_compactions
from pith.compaction.jobs import FORMAT
from pith.compaction.notes.stored import all_notes, previous_notes
from pith.compaction.pins import PIN_ENTRY, pins
from pith.compaction.situation import Situation
from pith.compaction.text import one_line
from pith.display import short_tokens
from pith.errors import SessionError
from pith.policy.styles import STYLES
from pith.session.branch import Branch
from pith.session.entries import CompactionEntry
from pith.session.marks import FORGET_ENTRY
from pith.session.messages import ContentMessage

_NOTHING_DROPPED = "The user undid a compaction, so nothing is left out. All messages follow."


class Forgettable(NamedTuple):
    id: str
    kind: str
    text: str


def forgettables(branch: Branch) -> list[Forgettable]:
    """The pins, the notes and the user's dropped messages, with the newest messages first."""
    found = [Forgettable(pin.id, "pin", pin.text) for pin in pins(branch)]
    notes = previous_notes(branch).notebook.notes
    found += [Forgettable(note.id, note.section, note.text) for note in notes]
    found += [Forgettable(c.id, "/compact", text) for c, text in compact_instructions(branch)]
    for number, position in reversed(list(enumerate(branch.user_positions, 1))):
        message = branch.recorded(position) if position < branch.start else None
        if isinstance(message, ContentMessage):
            found.append(
                Forgettable(branch.entries[position].id, f"message {number}", message.text)
            )
    return found


def id_to_forget(branch: Branch, name: str) -> str:
    """`name` is an id, or the number of one of the user's messages in the checkpoint."""
    name = name.strip().strip("[].")
    numbers = {str(n): branch.entries[p].id for n, p in enumerate(branch.user_positions, 1)}
    wanted = name if name in branch.positions else numbers.get(name, name)
    known = [pin.id for pin in pins(branch)] + [note.id for note, _ in all_notes(branch)]
    if wanted in known + [compaction.id for compaction, _ in compact_instructions(branch)]:
        return wanted
    position = branch.positions.get(wanted)
    if position is None or branch.recorded(position) is None:
        raise SessionError(f'there is no pin, note or message "{one_line(name, 40)}" to forget')
    if position >= branch.start:
        raise SessionError("that message is still in the context, and not in the checkpoint")
    return wanted


def revision(now: Situation) -> Compaction | None:
    """The checkpoint written again, if it needs that."""
    latest = now.branch.compaction
    return _again(now, latest, "revision") if latest and needs_revision(now.branch) else None


def needs_revision(branch: Branch) -> bool:
    """Whether something has been pinned or forgotten since the checkpoint was written."""
    latest = branch.compaction
    if latest is None or not _is_checkpoint(latest):
        return False
    return bool(branch.custom_since(branch.positions[latest.id], PIN_ENTRY, FORGET_ENTRY))


def undo(now: Situation) -> Compaction:
    """The compaction entry that brings back what the latest one dropped."""
    branch = now.branch
    if not branch.history(0, branch.start):
        raise SessionError("there is no compaction to undo")
    if earlier := next(standing_compactions(branch, branch.start - 1), None):
        restored = _again(now, earlier, "undo")
    else:
        restored = _entry(branch, _NOTHING_DROPPED, 0, {}, {"style": "extractive", "cause": "undo"})
    limit = min(now.budgets.ceiling, now.window_trigger)
    if restored.tokens_after + branch.margin(restored.tokens_after) >= limit:
        raise SessionError(
            f"the history would make {short_tokens(restored.tokens_after)} tokens, and this "
            f"model is compacted at {short_tokens(limit)}; choose one with a larger window first"
        )
    return restored


def _is_checkpoint(compaction: CompactionEntry) -> bool:
    style = STYLES.get(pith_details(compaction).get("style", "native"))
    return bool(style and style.is_checkpoint) and compaction.summary != _NOTHING_DROPPED


def _again(now: Situation, source: CompactionEntry, cause: str) -> Compaction:
    """An entry with the cut and the content of `source`, and today's pins and forgetting."""
    branch, first_kept, text = now.branch, now.branch.first_kept(source), source.summary
    before = pith_details(source)
    own = {key: before[key] for key in ("style", "capTokens") if key in before} | {"cause": cause}
    if _is_checkpoint(source):
        notes = previous_notes(branch, first_kept)
        cap_tokens = before.get("capTokens", now.budgets.summary)
        recall = before.get("recall", now.has_recall)
        text, notebook = write_checkpoint(
            branch, first_kept, notes, cap_tokens=cap_tokens, recall=recall
        )
        own["recall"] = recall
        if "through" in before:
            own |= {"notebook": msgspec.to_builtins(notebook), "through": before["through"]}
    details = source.details if isinstance(source.details, dict) else {}
    return _entry(branch, text, first_kept, details, own)


def _entry(
    branch: Branch, text: str, first_kept: int, details: dict[str, Any], own: dict[str, Any]
) -> Compaction:
    files = {key: details.get(key, []) for key in ("readFiles", "modifiedFiles")}
    own = {"version": FORMAT, **own, "tokensAfter": branch.tokens_with(text, first_kept)}
    return Compaction(
        text, branch.entries[first_kept].id, branch.pi_tokens(), files | {"pith": own}
    )
