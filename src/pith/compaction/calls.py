"""What a tool call is known to do, and its arguments as text."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from typing import Any, NamedTuple

from pith.session.branch import Branch
from pith.session.messages import AssistantMessage, NestedCall, ToolCall, ToolResult

RECALL_TOOL = "pith_recall"

# Only whole names count, since a part of a name proves nothing: "credit" contains "edit".
_READERS = frozenset({"read", "read_file", "view_file"})
_WRITERS = frozenset(
    {"edit", "write", "edit_file", "write_file", "create_file", "multi_edit", "multiedit"}
)
# Anthropic's editor tools, whose `command` says what they do.
_EDITORS = frozenset({"str_replace_editor", "str_replace_based_edit_tool"})
_EDITOR_CHANGES = ("create", "str_replace", "insert", "undo_edit")
_PATH_KEYS = ("path", "file_path", "filePath", "file")
_NEW_TEXT_KEYS = ("newText", "content", "new_string", "new_str", "file_text")
_PATCHED_FILE = r"(?m)^\*\*\* (?:Add File|Update File|Delete File|Move to): (.+)"


class FileUse(NamedTuple):
    paths: list[str]  # Empty where the session does not record them.
    changes: bool


def call_of(branch: Branch, position: int, result: ToolResult) -> ToolCall | None:
    """The call that the result at `position` answers, unless an edit has removed it."""
    earlier = bisect_left(branch.reply_positions, position)
    reply = branch.recorded(branch.reply_positions[earlier - 1]) if earlier else None
    for block in reply.blocks if isinstance(reply, AssistantMessage) else ():
        if isinstance(block, ToolCall) and block.id == result.tool_call_id:
            return block
    return None


def file_use(call: ToolCall | NestedCall) -> FileUse | None:
    """What a call does to files if it succeeds. None for any tool that is not known for that."""
    name = call.name.lower()
    if name == "apply_patch":
        return FileUse(re.findall(_PATCHED_FILE, values_text(call.arguments)), True)
    command = call.arguments.get("command") if name in _EDITORS else None
    changes = name in _WRITERS or command in _EDITOR_CHANGES
    if not (changes or name in _READERS or command == "view"):
        return None
    path = _first_string(call, _PATH_KEYS)
    return FileUse([path] if path else [], changes)


def relative(path: str, cwd: str) -> str:
    """A path as it is seen from `cwd`, if it is inside that folder."""
    path = path.removeprefix("@").removeprefix("./")
    if cwd and path.startswith((f"{cwd}/", f"{cwd}\\")):
        return path[len(cwd) + 1 :] or "."
    return path


def written_text(call: ToolCall) -> str:
    """The new text in a call that changes a file."""
    edits = call.arguments.get("edits")
    parts = [call.arguments, *(edits if isinstance(edits, list) else [])]
    values = [part.get(key) for part in parts if isinstance(part, dict) for key in _NEW_TEXT_KEYS]
    return "\n[…]\n".join(value for value in values if isinstance(value, str))


def command_of(call: ToolCall | NestedCall) -> str:
    """The shell command that a call runs, or nothing."""
    return _first_string(call, ("command", "cmd")) if call.name in ("bash", "powershell") else ""


def arguments_text(call: ToolCall | NestedCall) -> str:
    """Each argument under its name, without JSON's escapes. A list of edits is spelled out."""
    lines = []
    for key, value in call.arguments.items():
        if isinstance(value, str):
            lines.append(f"{key}: {value}")
            continue
        for member in value if isinstance(value, list) else [value]:
            for name, inner in member.items() if isinstance(member, dict) else [(key, member)]:
                lines.append(f"{name}: {inner if isinstance(inner, str) else values_text(inner)}")
    return "\n".join(lines)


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
