"""What recall can reach, as documents that it searches and opens: entries, notes and files."""

import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from pith.checkpoint import calls
from pith.checkpoint.kept import file_text, is_known_file, is_outdated, on_disk
from pith.checkpoint.notebook import all_notes, note_texts
from pith.checkpoint.quoting import one_line
from pith.checkpoint.words import written_at
from pith.display import counted
from pith.errors import SessionError
from pith.session import messages
from pith.session.branch import Branch
from pith.session.entries import CompactionEntry, ContextEdit, Entry, MessageEntry
from pith.session.messages import AssistantMessage, ContentMessage, Text, ToolCall, ToolResult
from pith.session.tokens import CHARS_PER_TOKEN, head

_SOURCE_WEIGHT = 120
_EARLIER_ANSWER = "(An earlier answer of recall. Ask again for it.)"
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
    files: tuple[calls.FileUse, ...] = ()  # It shows texts of these, in the folder `cwd`.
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
        files = [use for call in message.calls for use in calls.uses_of(call, branch.cwd)]
    else:  # Pi rewords a skill that the user calls, and no entry shows a nested call's text.
        uses = calls.uses_at(branch, position)
        files = [use for use in uses if type(use.call) is ToolCall or not (use.call or use.skill)]
    document = Document(entry.id, _kind(message), text, session, written_at(branch, position))
    document = document._replace(images_of=images_of, files=tuple(files), cwd=branch.cwd)
    match message:
        case ToolResult():
            if message.tool_name == calls.RECALL_TOOL:
                document = document._replace(after=_EARLIER_ANSWER)
            if call := calls.call_of(branch, position, message):
                before, source = f"{_call_text(call)}\n\nResult:\n", _source(call, branch.cwd)
                return document._replace(before=before, sources=((0, source),))
        case AssistantMessage(calls=made) if made:
            starts = ((text.rfind(_call_text(call)), call) for call in made)
            sources = tuple((at, _source(call, branch.cwd)) for at, call in starts if at >= 0)
            return document._replace(after=_results_line(branch, position, made), sources=sources)
        case messages.BashExecution():
            return document._replace(sources=((0, one_line(message.command, _SOURCE_WEIGHT)),))
    return document


def searched_text(message: messages.Message | None) -> str:
    """Recall's own calls and answers are copies, and are passed over.

    A search of a project calls this for every message, so it goes through the blocks only once.
    """
    if isinstance(message, ContentMessage):
        if isinstance(message, ToolResult) and message.tool_name == calls.RECALL_TOOL:
            return ""
        if isinstance(blocks := message.content, str):
            return blocks
        texts, call_texts, images = [], [], 0
        for block in blocks:
            if isinstance(block, Text):
                texts.append(block.text)
            elif type(block) is ToolCall and block.name != calls.RECALL_TOOL:
                call_texts.append(_call_text(block))
            elif type(block) is messages.Image:
                images += 1
        text = "\n".join(texts)
        if isinstance(message, AssistantMessage):
            return "\n\n".join([text, *call_texts] if text else call_texts)
        return f"{text}\n[{counted(images, 'image')}]" if images else text
    if isinstance(message, messages.BashExecution):
        return f"$ {message.command}\n{message.output}"
    if isinstance(message, messages.BranchSummary | messages.CompactionSummary):
        return message.summary
    return ""


def texts_of(entry: Entry) -> Iterator[str]:
    """All that a search might read of an entry, if it knew nothing of its branch."""
    if isinstance(entry, MessageEntry):
        yield searched_text(entry.message)
    elif isinstance(entry, CompactionEntry):
        yield from (text for _, text in note_texts(Branch([entry])))
    elif isinstance(entry, ContextEdit) and entry.replacement:
        yield searched_text(messages.UserMessage(content=entry.replacement.content))


def _call_text(call: ToolCall) -> str:
    return f"Call: {call.name}\n{calls.arguments_text(call)}".rstrip("\n")


def _source(call: ToolCall, cwd: str) -> str:
    return one_line(calls.subject_of(call, cwd), _SOURCE_WEIGHT)


def _results_line(branch: Branch, position: int, made: list[ToolCall]) -> str:
    ids = {call.id for call in made}
    results = [
        f"[{item.id}]"
        for item in branch.history(position + 1, position + 1 + 2 * len(made))
        if isinstance(item.message, ToolResult) and item.message.tool_call_id in ids
    ]
    return f"\n\nResults: {' '.join(results)}" if results else ""


def _kind(message: messages.Message) -> str:
    match message:
        case messages.UserMessage():
            return "user"
        case AssistantMessage():
            return "assistant"
        case ToolResult():
            return f"{one_line(message.tool_name, 40)} {'error' if message.is_error else 'result'}"
        case messages.BashExecution():
            return "user's shell command"
        case messages.CustomMessage():
            return "extension message"
    return "summary"


# The branches in reach

Sieve = Callable[[Path, list[bytes]], bool]
"""It says whether some lines of a session's file can change the hits of a search."""


class Reach:
    """This reaches one branch. `project.History` extends it to the sessions on the disk.

    Branches are given one at a time, so that a large project is never in memory at once.
    """

    is_project = False  # This says whether the project's other sessions are in reach.

    def __init__(self, branch: Branch) -> None:
        self.branch = branch
        self.problems: list[str] = []  # Each is a sentence about a session that was left out.

    def lineage(self, *, oldest_first: bool = False) -> Iterator[Reached]:
        """The present branch, then the branches that it came from."""
        yield Reached(self.branch)

    def others(self, may_matter: Sieve) -> Iterator[Reached]:
        """The project's other sessions. One may be passed over if none of its lines matter."""
        yield from ()

    def with_key(self, key: str) -> Iterator[Reached]:
        """The branches that are in reach in the session that has this key."""
        yield from ()


def reach_of(given: Branch | Reach) -> Reach:
    return given if isinstance(given, Reach) else Reach(given)


# A file's last known text, as a document that recall opens.

FILE_ID = "file:"  # With a path after it, this is the id of that file's text.

# A plain word is searched for, even if a file has that name. So is a path in quotes.
_PATH = re.compile(r"[^\"'`\n\0]*[./\\][^\n\0]*")
_MAX_PATH = 1000
_FILE_KINDS = {
    "equal": "file, equal to the one on the disk",
    "changed": "file, as the session last showed it, but the file now differs",
    "unreadable": "file, as the session last showed it, but the file is now gone or unreadable",
    "unchecked": "file, unchecked, as the session last showed it",
}


def file_document(reach: Reach, path: str) -> Document | None:
    disk = on_disk(path, reach.branch.cwd)
    text = file_text((branch for branch, _ in reach.lineage(oldest_first=True)), path, disk)
    kind = _FILE_KINDS[disk.state_of(text == disk.text)]
    return None if text is None else Document(FILE_ID + path, kind, text)


def path_in(reach: Reach, query: str) -> str | None:
    """The query as a path, if it names a file that the session has shown or changed."""
    if reach.is_project or len(query) > _MAX_PATH or not _PATH.fullmatch(query := query.strip()):
        return None
    # Pi's editor puts an "@" before a path, but a name may also start with one.
    spellings = dict.fromkeys([query, query.removeprefix("@")])
    paths = (calls.relative(path, reach.branch.cwd) for path in spellings)
    return next((p for p in paths if any(is_known_file(b, p) for b, _ in reach.lineage())), None)


# Opening an entry, a note or a file's text by its id, a page at a time.

PAGE_TOKENS = 2000
MIN_PAGE_TOKENS = 100
ONE_PAGE = 2**30  # Pages protect a model's context, and a person can scroll instead.

_PAGE_FRAME = 200  # This is the weight of a page's first and last line.
_KEYED_ID = re.compile(r"([0-9a-f]{8})/(\S+)")


def split_id(branch: Branch, text: str) -> tuple[str, int]:
    """An id may carry a page, as in `ab12cd34:2`."""
    text = text.strip()
    text = text if text.startswith(FILE_ID) else text.strip("[]")
    paged = None if text in branch.positions else re.fullmatch(r"(.+):(\d{1,9})", text)
    return (paged[1], int(paged[2])) if paged else (text, 1)


def has_key(paged_id: str) -> bool:
    """Whether an id names its session, as those of another session's hits do."""
    return bool(_KEYED_ID.fullmatch(paged_id.strip().strip("[]")))


def find(reach: Reach, paged_id: str) -> Document | None:
    """An id without a session's key means the nearest branch of the lineage that has it."""
    wanted, _ = split_id(reach.branch, paged_id)
    if wanted.startswith(FILE_ID):
        return file_document(reach, wanted.removeprefix(FILE_ID))
    if keyed := _KEYED_ID.fullmatch(wanted):
        return _find_in(reach.with_key(keyed[1]), keyed[2])
    return _find_in(reach.lineage(), wanted)


def open_entry(reach: Branch | Reach, paged_id: str) -> Document:
    reach = reach_of(reach)
    if document := find(reach, paged_id):
        return document
    wanted = one_line(split_id(reach.branch, paged_id)[0], 60)
    where = "the project" if reach.is_project else "this branch"
    missing = f'{where} has no message with the id "{wanted}"'
    raise SessionError(". ".join([missing, *reach.problems[:1]]))


def page_room(page_tokens: int) -> int:
    return max(page_tokens, MIN_PAGE_TOKENS) * CHARS_PER_TOKEN - _PAGE_FRAME


def pages(text: str, page_tokens: int) -> list[str]:
    """Parts that join to `text`, each ending with a line where one ends near."""
    room = page_room(page_tokens)
    parts = []
    start = 0
    while start < len(text):
        part = head(text[start : start + room], room)
        if start + len(part) < len(text):
            part = part[: part.rfind("\n", len(part) * 3 // 4) + 1] or part
        parts.append(part)
        start += len(part)
    return parts or [""]


def _find_in(branches: Iterator[Reached], own_id: str) -> Document | None:
    for reached in branches:
        if (position := reached.branch.positions.get(own_id)) is not None:
            return (document := entry_document(reached, position)) and document.checked()
        if re.fullmatch(r"n\d+", own_id):
            for note in note_documents(reached, new_skills=reached.session is None):
                if note.own_id == own_id:
                    return note
    return None
