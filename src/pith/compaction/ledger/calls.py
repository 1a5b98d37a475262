"""What a tool call does, told from its name and the shape of its arguments."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from pith.compaction.ledger.text import excerpt, one_line
from pith.session.branch import Branch
from pith.session.entries import Entry, MessageEntry
from pith.session.messages import AssistantMessage, NestedCall, ToolCall, ToolResult

RECALL_TOOL = "pith_recall"

_PATH_KEYS = ("path", "file_path", "filePath", "file")
_READERS = frozenset({"read", "read_file", "view_file"})
_WRITERS = re.compile("edit|write|patch|replace")
_PRINTS_FILE = re.compile(
    r"(?:cat|head|tail|nl|sed -n \S+)(?: -\w+| \d+)* (?!-)([\w./@~+-]+)"
    r"(?: \| (?:head|tail|sed -n) [^|;&>]*)?"
)
_PATCHED_FILE = r"(?m)^\*\*\* (?:Add|Update|Delete) File: (.+)"


class Touch(NamedTuple):
    path: str
    changes: bool


def is_reply(entry: Entry) -> bool:
    return isinstance(entry, MessageEntry) and isinstance(entry.message, AssistantMessage)


def call_of(branch: Branch, position: int) -> ToolCall | None:
    """The call that the entry at `position` answers, unless an edit has removed it."""
    entry = branch.entries[position]
    if not isinstance(entry, MessageEntry) or not isinstance(entry.message, ToolResult):
        return None
    while position > 0 and not is_reply(branch.entries[position]):
        position -= 1
    for _, reply in branch.history(position, position + 1):
        for call in reply.calls if isinstance(reply, AssistantMessage) else ():
            if call.id == entry.message.tool_call_id:
                return call
    return None


def touches(call: ToolCall | NestedCall, cwd: str) -> list[Touch]:
    """The files that a call reads or changes, relative to `cwd` where they are inside it."""
    name = call.name.lower()
    changes = name not in _READERS
    if changes and not _WRITERS.search(name):
        return []
    if path := _first_string(call, _PATH_KEYS):
        paths = [path]
    else:
        paths = re.findall(_PATCHED_FILE, argument_text(call))
    return [Touch(relative(path, cwd), changes) for path in paths]


def relative(path: str, cwd: str) -> str:
    path = path.removeprefix("@").removeprefix("./")
    if cwd and path.startswith((f"{cwd}/", f"{cwd}\\")):
        return path[len(cwd) + 1 :] or "."
    return path


def file_shown(call: ToolCall, cwd: str) -> list[Touch]:
    """The file that a command does nothing but print. Some models read in no other way."""
    match = _PRINTS_FILE.fullmatch(from_cwd(command_of(call)[:400], cwd))
    return [Touch(relative(match[1], cwd), False)] if match else []


def from_cwd(command: str, cwd: str) -> str:
    """A command without the mentions of `cwd` that change nothing."""
    if not cwd:
        return command
    return f" {command.removeprefix(f'cd {cwd} && ')}".replace(f" {cwd}/", " ")[1:]


def command_of(call: ToolCall) -> str:
    """The shell command that a call runs, or nothing."""
    return _first_string(call, ("command", "cmd")) if call.name in ("bash", "powershell") else ""


def signature(call: ToolCall, limit: int) -> str:
    """A call on one line, masked. Short arguments come first: they say what the call is about."""
    values = ((key, values_text(value)) for key, value in call.arguments.items())
    shown = [
        f"{key}={one_line(excerpt(value, limit), limit * 2 // 3)}"
        for key, value in sorted(values, key=lambda pair: len(pair[1]) > limit // 2)
    ]
    return one_line(excerpt(" ".join([call.name, *shown]), limit), limit)


def argument_text(call: ToolCall | NestedCall) -> str:
    return values_text(call.arguments)


def values_text(value: object) -> str:
    """Every value inside a JSON value, as it was written: without escapes."""
    return "\n".join(_strings(value))


def _first_string(call: ToolCall | NestedCall, keys: tuple[str, ...]) -> str:
    for key in keys:
        if isinstance(value := call.arguments.get(key), str):
            return value
    return ""


def _strings(value: Any) -> Iterator[str]:
    pending = [value]
    while pending:
        value = pending.pop()
        if isinstance(value, dict):
            pending += reversed(value.values())
        elif isinstance(value, list):
            pending += reversed(value)
        else:
            yield str(value)
