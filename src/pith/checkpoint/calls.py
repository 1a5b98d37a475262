"""What a tool call is known to do, and its arguments as text."""

import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from pith.checkpoint.text import excerpt, one_line
from pith.display import counted
from pith.session.branch import Branch, Item, PerEntry
from pith.session.messages import AssistantMessage, NestedCall, ToolCall, ToolResult
from pith.session.stored import inherited
from pith.session.tokens import weight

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


# The files read and modified, which every compaction entry carries on from the one before.


class FileLists(NamedTuple):
    read: list[str]
    modified: list[str]

    def appendix(self) -> str:
        """As Pi appends them to a summary."""
        lists = {"read-files": self.read, "modified-files": self.modified}
        return "".join(
            "\n".join(["\n", f"<{tag}>", *paths, f"</{tag}>"])
            for tag, paths in lists.items()
            if paths
        )


def file_lists(branch: Branch, first_kept: int) -> FileLists:
    """The latest compaction's lists, whoever wrote it, and the files touched up to the cut."""
    details = branch.compaction.details if branch.compaction else None
    read, modified = _listed(details, "readFiles"), _listed(details, "modifiedFiles")
    for call in _calls(branch.history(branch.start, first_kept)):
        if isinstance(path := call.arguments.get("path"), str) and path:
            if call.name == "read":
                read.add(path)
            elif call.name in ("write", "edit"):
                modified.add(path)
    return FileLists(sorted(read - modified), sorted(modified))


def _listed(details: object, key: str) -> set[str]:
    paths = details.get(key) if isinstance(details, dict) else None
    return {path for path in paths if isinstance(path, str)} if isinstance(paths, list) else set()


def _calls(items: list[Item]) -> Iterable[ToolCall | NestedCall]:
    for _, message in items:
        if isinstance(message, AssistantMessage):
            yield from message.calls
        elif isinstance(message, ToolResult) and message.nested_calls:
            yield from message.nested_calls.calls


# The files read or changed, as far as calls that succeeded prove it.

CHANGED = "## Files changed"
READ = "## Files read"

_LINE_WEIGHT = 240
_LEFT_OUT_WEIGHT = 24


@dataclass
class _Paths:
    """Each table is in order of last use."""

    changed: dict[str, None] = field(default_factory=dict)
    read: dict[str, None] = field(default_factory=dict)
    unrecorded_changes: int = 0


def file_sections(branch: Branch, end: int, room: int) -> list[str]:
    """The sections for the entries before position `end`, within `room`."""
    paths = _paths(branch, end)
    remark = "By file tools that reported no error. Commands may have changed others."
    if paths.unrecorded_changes:
        remark += f" Pi did not record the path of {counted(paths.unrecorded_changes, 'change')}."
    changed = _listing(f"{CHANGED}\n{remark}", list(paths.changed), room * 2 // 3)
    if paths.unrecorded_changes and not changed and weight(remark) * 2 < room:
        changed = f"{CHANGED}\n{remark}"
    only_read = [path for path in paths.read if path not in paths.changed]
    return [changed, _listing(READ, only_read, room - weight(changed))]


def used_paths(branch: Branch) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The files that were changed and those that were read, each in order of last use."""
    paths = _paths(branch, len(branch))
    return tuple(paths.changed), tuple(paths.read)


def _paths(branch: Branch, end: int) -> _Paths:
    origin = inherited(branch)
    paths = _Paths(dict.fromkeys(origin.changed), dict.fromkeys(origin.read))
    for use in _USES.before(branch, end):
        table = paths.changed if use.changes else paths.read
        paths.unrecorded_changes += use.changes and not use.paths
        for path in use.paths:
            path = relative(path, branch.cwd)
            table.pop(path, None)
            table[path] = None
    return paths


def _uses_at(branch: Branch, position: int) -> Iterator[FileUse]:
    if isinstance(result := branch.recorded(position), ToolResult):
        call = None if result.is_error else call_of(branch, position, result)
        if call and (use := file_use(call)):
            yield use
        for nested in result.nested_calls.calls if result.nested_calls else ():
            if nested.status == "ok" and (use := file_use(nested)):
                yield use


_USES = PerEntry(_uses_at)


def _listing(heading: str, oldest_first: list[str], room: int) -> str:
    room -= weight(heading) + _LEFT_OUT_WEIGHT
    lines = []
    for item in reversed(oldest_first):
        line = f"- {one_line(excerpt(item, _LINE_WEIGHT), _LINE_WEIGHT)}"
        if (room := room - weight(line) - 1) < 0:
            break
        lines.append(line)
    left_out = len(oldest_first) - len(lines)
    note = [f"({left_out} more left out.)"] if left_out else []
    return "\n".join([heading, *sorted(lines), *note]) if lines else ""
