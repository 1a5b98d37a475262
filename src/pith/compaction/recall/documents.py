"""Entries and notes as the texts that recall searches and opens."""

from typing import NamedTuple

from pith.compaction.calls import RECALL_TOOL, arguments_text, call_of
from pith.compaction.notes.notebook import Note
from pith.compaction.text import one_line
from pith.display import counted
from pith.session.branch import Branch, Item
from pith.session.messages import (
    AssistantMessage,
    BashExecution,
    BranchSummary,
    CompactionSummary,
    ContentMessage,
    CustomMessage,
    Message,
    ToolCall,
    ToolResult,
    UserMessage,
)


class Document(NamedTuple):
    id: str
    kind: str
    text: str  # What a search reads.


def note_document(note: Note, is_retired: bool) -> Document:
    kind = "note, retired as outdated or needless" if is_retired else "note"
    return Document(note.id, f"{kind} ({note.section})", note.text)


def entry_document(item: Item) -> Document:
    return Document(item.id, _kind(item.message), searched_text(item.message))


def surroundings(branch: Branch, entry_id: str) -> tuple[str, str]:
    """What an opened entry has before and after its own text, so that one id shows a whole step."""
    if (position := branch.positions.get(entry_id)) is None:
        return "", ""
    match branch.recorded(position):
        case ToolResult() as result:
            call = call_of(branch, position, result)
            is_copy = result.tool_name == RECALL_TOOL
            remark = "(An earlier answer of recall. Ask again for it.)" if is_copy else ""
            return f"{_call_text(call)}\n\nResult:\n" if call else "", remark
        case AssistantMessage(calls=calls) if calls:
            ids = {call.id for call in calls}
            following = branch.history(position + 1, position + 1 + 2 * len(calls))
            results = [
                f"[{item.id}]"
                for item in following
                if isinstance(item.message, ToolResult) and item.message.tool_call_id in ids
            ]
            return "", f"\n\nResults: {' '.join(results)}" if results else ""
    return "", ""


def _call_text(call: ToolCall) -> str:
    return f"Call: {call.name}\n{arguments_text(call)}".rstrip("\n")


def searched_text(message: Message) -> str:
    """Recall's own calls and answers are copies, and are passed over."""
    match message:
        case AssistantMessage():
            calls = [_call_text(call) for call in message.calls if call.name != RECALL_TOOL]
            return "\n\n".join(filter(None, [message.text, *calls]))
        case ToolResult() if message.tool_name == RECALL_TOOL:
            return ""
        case ContentMessage():
            images = message.images
            return f"{message.text}\n[{counted(images, 'image')}]" if images else message.text
        case BashExecution():
            return f"$ {message.command}\n{message.output}"
        case BranchSummary() | CompactionSummary():
            return message.summary
    return ""


def _kind(message: Message) -> str:
    match message:
        case UserMessage():
            return "user"
        case AssistantMessage():
            return "assistant"
        case ToolResult():
            return f"{one_line(message.tool_name, 40)} {'error' if message.is_error else 'result'}"
        case BashExecution():
            return "user's shell command"
        case CustomMessage():
            return "extension message"
    return "summary"
