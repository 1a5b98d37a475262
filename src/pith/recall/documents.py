"""Entries and notes as the texts that recall searches and opens."""

from collections.abc import Iterator
from typing import NamedTuple

from pith.checkpoint.calls import (
    RECALL_TOOL,
    FileUse,
    arguments_text,
    call_of,
    command_of,
    uses_at,
    uses_of,
)
from pith.checkpoint.kept import is_outdated
from pith.checkpoint.notebook import all_notes
from pith.checkpoint.text import one_line
from pith.checkpoint.words import written_at
from pith.display import counted
from pith.session.branch import Branch
from pith.session.messages import (
    AssistantMessage,
    BashExecution,
    BranchSummary,
    CompactionSummary,
    ContentMessage,
    CustomMessage,
    Image,
    Message,
    Text,
    ToolCall,
    ToolResult,
    UserMessage,
)

_SOURCE_WEIGHT = 120
_OUTDATED = "but the file now differs or cannot be read"


class OtherSession(NamedTuple):
    """How an answer names a session that is not the present one."""

    key: str  # An id such as `KEY/ab12cd34` opens one of its entries.
    id: str
    title: str
    path: str
    seconds: float  # This is when it began.


class Reached(NamedTuple):
    branch: Branch
    session: OtherSession | None = None


class Document(NamedTuple):
    own_id: str  # This is its id inside its session.
    kind: str
    text: str  # A search reads only this.
    session: OtherSession | None = None
    seconds: float = 0
    # An opened entry has these around its text, so that one id shows a whole step.
    before: str = ""
    after: str = ""
    # These are the files and commands that the text came from, each with the offset of its part.
    sources: tuple[tuple[int, str], ...] = ()
    images_of: str | None = None  # This is the entry that has its images.
    files: tuple[FileUse, ...] = ()  # It shows texts of these, in the folder `cwd`.
    cwd: str = ""

    @property
    def id(self) -> str:
        return f"{self.session.key}/{self.own_id}" if self.session else self.own_id

    @property
    def opened(self) -> str:
        return self.before + self.text + self.after

    def checked(self) -> "Document":
        """With a warning in its kind, if a file has ceased to hold what it shows."""
        is_stale = any(is_outdated(use, self.cwd) for use in self.files)
        return self._replace(kind=f"{self.kind}, {_OUTDATED}") if is_stale else self

    def source_at(self, offset: int) -> str:
        return next((source for start, source in self.sources[::-1] if start <= offset), "")


def note_documents(reached: Reached, *, new_skills: bool = False) -> Iterator[Document]:
    """A search does without `new_skills`, which are slow to find and hold only a path."""
    for note, is_retired in all_notes(reached.branch, new_skills=new_skills):
        kind = "note, retired as outdated or needless" if is_retired else "note"
        yield Document(note.id, f"{kind} ({note.section})", note.text, reached.session)


def entry_document(reached: Reached, position: int) -> Document | None:
    branch, session = reached
    if (message := branch.recorded(position)) is None:
        return None
    entry, text = branch.entries[position], searched_text(message)
    has_images = isinstance(message, ContentMessage) and message.images and text
    images_of = branch.content_holder(entry.id) if has_images else None
    if isinstance(message, AssistantMessage):
        files = [use for call in message.calls for use in uses_of(call, branch.cwd)]
    else:  # Pi rewords a skill that the user calls, and no entry shows a nested call's text.
        uses = uses_at(branch, position)
        files = [use for use in uses if type(use.call) is ToolCall or not (use.call or use.skill)]
    document = Document(entry.id, _kind(message), text, session, written_at(branch, position))
    document = document._replace(images_of=images_of, files=tuple(files), cwd=branch.cwd)
    match message:
        case ToolResult():
            if message.tool_name == RECALL_TOOL:
                document = document._replace(
                    after="(An earlier answer of recall. Ask again for it.)"
                )
            if call := call_of(branch, position, message):
                before, source = f"{_call_text(call)}\n\nResult:\n", _source(call, branch.cwd)
                return document._replace(before=before, sources=((0, source),))
        case AssistantMessage(calls=calls) if calls:
            starts = ((text.rfind(_call_text(call)), call) for call in calls)
            sources = tuple((at, _source(call, branch.cwd)) for at, call in starts if at >= 0)
            return document._replace(after=_results_line(branch, position, calls), sources=sources)
        case BashExecution():
            return document._replace(sources=((0, one_line(message.command, _SOURCE_WEIGHT)),))
    return document


def searched_text(message: Message | None) -> str:
    """Recall's own calls and answers are copies, and are passed over.

    A search of a project calls this for every message, so it goes through the blocks only once.
    """
    if isinstance(message, ContentMessage):
        if isinstance(message, ToolResult) and message.tool_name == RECALL_TOOL:
            return ""
        if isinstance(blocks := message.content, str):
            return blocks
        texts, calls, images = [], [], 0
        for block in blocks:
            if isinstance(block, Text):
                texts.append(block.text)
            elif type(block) is ToolCall and block.name != RECALL_TOOL:
                calls.append(_call_text(block))
            elif type(block) is Image:
                images += 1
        text = "\n".join(texts)
        if isinstance(message, AssistantMessage):
            return "\n\n".join([text, *calls] if text else calls)
        return f"{text}\n[{counted(images, 'image')}]" if images else text
    if isinstance(message, BashExecution):
        return f"$ {message.command}\n{message.output}"
    return message.summary if isinstance(message, BranchSummary | CompactionSummary) else ""


def _call_text(call: ToolCall) -> str:
    return f"Call: {call.name}\n{arguments_text(call)}".rstrip("\n")


def _source(call: ToolCall, cwd: str) -> str:
    paths = ", ".join(use.path for use in uses_of(call, cwd))
    return one_line(paths or command_of(call), _SOURCE_WEIGHT)


def _results_line(branch: Branch, position: int, calls: list[ToolCall]) -> str:
    ids = {call.id for call in calls}
    results = [
        f"[{item.id}]"
        for item in branch.history(position + 1, position + 1 + 2 * len(calls))
        if isinstance(item.message, ToolResult) and item.message.tool_call_id in ids
    ]
    return f"\n\nResults: {' '.join(results)}" if results else ""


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
