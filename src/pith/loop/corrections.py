"""The user's corrections: forgetting something, revising the checkpoint, and undoing a compaction.

Pi's entries never change, so a revision and an undo are each a new compaction entry. A revision
has the same cut as the one before it, and an undo has an earlier cut. A forgotten message that an
earlier cut brings back is emptied by an edit.
"""

from typing import Any, NamedTuple

import msgspec

from pith.checkpoint.kept import text_to_inherit
from pith.checkpoint.notebook import KEPT, all_notes, previous_notes, shed_notes
from pith.checkpoint.page import pins_appendix, write_checkpoint
from pith.checkpoint.pins import pin_remover, pins
from pith.checkpoint.quoting import one_line
from pith.checkpoint.words import compact_instructions
from pith.display import short_tokens
from pith.errors import SessionError
from pith.loop.assembly import Compaction
from pith.loop.snapshot import Sizes
from pith.policy.policy import STYLES
from pith.session import stored
from pith.session.branch import Branch
from pith.session.entries import CompactionEntry
from pith.session.messages import AssistantMessage, ContentMessage, Text, ToolCall

_NOTHING_DROPPED = "The user undid a compaction, so nothing is left out. All messages follow."
_BLANK = "[The user has removed this from the conversation.]"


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
    return found + [
        Forgettable(s.id, "message", s.text) for s in stored.inherited(branch).words[::-1]
    ]


def id_to_forget(branch: Branch, name: str) -> str:
    """`name` is an id, or the number of one of the user's messages in the checkpoint."""
    name = name.strip().strip("[].")
    numbers = {str(n): branch.entries[p].id for n, p in enumerate(branch.user_positions, 1)}
    wanted = name if name in branch.positions else numbers.get(name, name)
    known = [pin.id for pin in pins(branch)] + [note.id for note, _ in all_notes(branch)]
    known += stored.inherited(branch).entry_ids
    if wanted in known + [compaction.id for compaction, _ in compact_instructions(branch)]:
        return wanted
    position = branch.positions.get(wanted)
    if position is None or branch.recorded(position) is None:
        raise SessionError(f'there is no pin, note or message "{one_line(name, 40)}" to forget')
    if position >= branch.start:
        raise SessionError("that message is still in the context, and not in the checkpoint")
    return wanted


def with_sources(branch: Branch, name: str) -> list[str]:
    """A kept text is only a copy, so the dropped calls and results that showed it go with it."""
    paths = [n.text for n, _ in all_notes(branch) if n.id == name and n.section == KEPT]
    ids = [each for path in paths for each in text_to_inherit(branch, path).source_ids]
    typed = {said.id for said in stored.inherited(branch).words}
    typed.update(branch.entries[position].id for position in branch.user_positions)
    dropped = (each for each in ids if branch.positions.get(each, -1) < branch.start)
    return [name, *(each for each in dict.fromkeys(dropped) if each not in typed)]


def blanks(branch: Branch) -> list[dict[str, Any]]:
    """Drafts of the edits that empty forgotten messages, if they are back in the context.

    A message keeps its place and its calls, since servers insist on the order of roles and on a
    call for each result.
    """
    drafts = []
    for name in sorted(branch.forgotten):
        position = branch.positions.get(name, -1)
        message = branch.message(position) if position >= branch.start else None
        if isinstance(message, ContentMessage) and message.text != _BLANK:
            calls = message.calls if isinstance(message, AssistantMessage) else []
            content = [Text(_BLANK), *(ToolCall(call.id, call.name) for call in calls)]
            replacement = {"content": msgspec.to_builtins(content)}
            drafts.append({"type": "context_edit", "targetId": name, "replacement": replacement})
    return drafts


def needs_revision(branch: Branch, sizes: Sizes) -> bool:
    """Whether the summary in the context predates a pin or a forget, or could hold more notes."""
    if (latest := branch.compaction) is None:
        return False
    if (stored.details_of(latest).corrections or 0) == branch.corrections:
        return _has_room_for_shed_notes(branch, sizes)
    has_old_pins = pin_remover(branch)(latest.summary) != latest.summary
    has_appendix = stored.is_correction(latest) or stored.own_summary(latest) != latest.summary
    return shows_forgetting(branch) or has_appendix or has_old_pins or bool(pins(branch))


def shows_forgetting(branch: Branch) -> bool:
    """Whether the summary in the context is a checkpoint, from which code can take things out."""
    source = _source(branch, branch.start)
    return source is not None and _is_checkpoint(source)


def revision(branch: Branch, sizes: Sizes) -> Compaction | None:
    """The summary with today's pins and forgetting, if it lacks them."""
    return (
        _rewritten(branch, sizes, branch.start, "revision")
        if needs_revision(branch, sizes)
        else None
    )


def undo(branch: Branch, sizes: Sizes) -> Compaction:
    """The compaction entry that brings back what the latest one dropped."""
    if not branch.history(0, branch.start):
        raise SessionError("there is no compaction to undo")
    earlier = _source(branch, branch.start - 1)
    restored = _rewritten(branch, sizes, branch.first_kept(earlier) if earlier else 0, "undo")
    limit = min(sizes.budgets.ceiling, sizes.window_trigger)
    if restored.tokens_after + branch.margin(restored.tokens_after) >= limit:
        raise SessionError(
            f"the history would make {short_tokens(restored.tokens_after)} tokens, and this "
            f"model is compacted at {short_tokens(limit)}; choose one with a larger window first"
        )
    return restored


def _has_room_for_shed_notes(branch: Branch, sizes: Sizes) -> bool:
    """This happens after a change to a model with a larger window."""
    budgets = sizes.budgets
    gain = budgets.summary - _cap_in_force(branch, sizes)
    if gain <= 0 or not (STYLES[sizes.policy.style].is_checkpoint and shows_forgetting(branch)):
        return False
    return sizes.tokens + gain * branch.scale.density < budgets.prepare and any(shed_notes(branch))


def _cap_in_force(branch: Branch, sizes: Sizes, start: int | None = None) -> int:
    standing = stored.standing_compactions(branch, branch.start if start is None else start)
    caps = (stored.details_of(compaction).cap_tokens for compaction in standing)
    return next(filter(None, caps), sizes.budgets.summary)


def _source(branch: Branch, start: int) -> CompactionEntry | None:
    """The compaction that wrote the summary for a context that starts here, or before."""
    return next(
        (c for c in stored.standing_compactions(branch, start) if not stored.is_correction(c)), None
    )


def _is_checkpoint(compaction: CompactionEntry) -> bool:
    name = stored.details_of(compaction).style
    return any(style.is_checkpoint and style.name == name for style in STYLES.values())


def _rewritten(branch: Branch, sizes: Sizes, first_kept: int, cause: str) -> Compaction:
    """It stores no notes of its own, so a note that gives way to a pin comes back without it."""
    source = _source(branch, first_kept)
    may_grow = cause == "revision" and _has_room_for_shed_notes(branch, sizes)
    cap_tokens = sizes.budgets.summary if may_grow else _cap_in_force(branch, sizes, first_kept)
    pins_at = None
    if source and _is_checkpoint(source):
        recall, notes = stored.details_of(source).recall, previous_notes(branch, first_kept)
        recall = sizes.setup.has_recall if recall is None else recall
        text, _ = write_checkpoint(branch, first_kept, notes, cap_tokens=cap_tokens, recall=recall)
    else:
        text = pin_remover(branch)(stored.own_summary(source)) if source else _NOTHING_DROPPED
        pins_at = len(text)
        text += pins_appendix(branch, first_kept, cap_tokens)
    own = stored.Details(
        version=stored.FORMAT,
        cause=cause,
        corrections=branch.corrections,
        cap_tokens=cap_tokens,
        pins_at=pins_at,
        tokens_after=branch.tokens_with(text, first_kept),
    )
    listed = source.details if source and isinstance(source.details, dict) else {}
    details = {key: listed.get(key, []) for key in ("readFiles", "modifiedFiles")} | {"pith": own}
    return Compaction(text, branch.entries[first_kept].id, branch.pi_tokens(), details)
