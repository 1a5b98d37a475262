"""What the user can forget on a branch, and what goes with it.

A forgotten message that an earlier cut brings back is emptied by an edit.
"""

from typing import Any, NamedTuple

import msgspec

from pith.checkpoint.kept import text_to_inherit
from pith.checkpoint.notebook import KEPT, all_notes, previous_notes
from pith.checkpoint.pins import pins
from pith.checkpoint.quoting import one_line
from pith.checkpoint.words import compact_instructions
from pith.errors import SessionError
from pith.session import stored
from pith.session.branch import Branch
from pith.session.messages import AssistantMessage, ContentMessage, Text, ToolCall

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
