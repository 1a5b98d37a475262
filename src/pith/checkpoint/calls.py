"""What a session's tool calls are known to have done: their arguments as text, and their files.

One record, of `FileUse`s, gives the lists of files, the skills and the texts in `kept`. It has only
what file tools did, and nothing is guessed about a shell command.
"""

import re
from bisect import bisect_left
from collections.abc import Iterator
from typing import NamedTuple

from pith.checkpoint.quoting import excerpt, one_line
from pith.display import counted
from pith.session import messages
from pith.session.branch import Branch, PerEntry
from pith.session.entries import MessageEntry, expansions_of
from pith.session.messages import AssistantMessage, NestedCall, ToolCall, ToolResult
from pith.session.stored import ORIGIN_ENTRY, inherited
from pith.session.tokens import weight

RECALL_TOOL = "pith_recall"
CHANGED = "## Files changed"
READ = "## Files read"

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
_SKILL_FILE = re.compile(r"([^/\\]+)[/\\]SKILL\.md$")
_LINE_WEIGHT, _LEFT_OUT_WEIGHT = 240, 24


class FileUse(NamedTuple):
    """One read or change of a file."""

    path: str  # It is empty where the session does not record it.
    changes: bool
    call: ToolCall | NestedCall | None = None  # A file that came in the user's message has none.
    text: str | None = None  # A read showed this, or a write wrote it.
    skill: str = ""  # It loaded the skill of this name.
    positions: tuple[int, ...] = ()  # These are the entries of the call and of its result.
    has_worked: bool = True
    is_listed: bool = False  # A tool did it, and nobody has hidden the call.


def call_of(branch: Branch, position: int, result: ToolResult) -> ToolCall | None:
    """The call that the result at `position` answers, unless an edit has removed it."""
    earlier = bisect_left(branch.reply_positions, position)
    reply = branch.recorded(branch.reply_positions[earlier - 1]) if earlier else None
    for block in reply.blocks if isinstance(reply, AssistantMessage) else ():
        if isinstance(block, ToolCall) and block.id == result.tool_call_id:
            return block
    return None


def uses_of(
    call: ToolCall | NestedCall, cwd: str, result: ToolResult | None = None
) -> list[FileUse]:
    """What a call does to files if it succeeds. Nothing for a tool that is not known for that."""
    name, arguments = call.name.lower(), call.arguments
    if name == "apply_patch":
        paths = re.findall(_PATCHED_FILE, values_text(arguments)) or [""]
        return [FileUse(relative(path, cwd), True, call) for path in paths]
    command = arguments.get("command") if name in _EDITORS else None
    changes = name in _WRITERS or command in _EDITOR_CHANGES
    if not (changes or name in _READERS or command == "view"):
        return []
    path = relative(_first_string(call, _PATH_KEYS), cwd)
    if changes:
        content = arguments.get("content", arguments.get("file_text"))
        return [FileUse(path, True, call, content if isinstance(content, str) else None)]
    if result is None or result.is_error or result.images:
        return [FileUse(path, False, call)]
    skill = path.endswith("SKILL.md") and _SKILL_FILE.search(path)
    return [FileUse(path, False, call, result.text, skill[1] if skill else "")]


def relative(path: str, cwd: str) -> str:
    """A path as it is seen from `cwd`, if it is inside that folder."""
    path = path.removeprefix("./")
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


def subject_of(call: ToolCall, cwd: str) -> str:
    """The files that a call uses, or else the command that it runs, or nothing."""
    return ", ".join([use.path for use in uses_of(call, cwd)]) or command_of(call)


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
    pending, texts = [value], []
    while pending:
        value = pending.pop()
        if isinstance(value, dict):
            pending += reversed(value.values())
        elif isinstance(value, list):
            pending += reversed(value)
        else:
            texts.append(str(value))
    return "\n".join(texts)


def _first_string(call: ToolCall | NestedCall, keys: tuple[str, ...]) -> str:
    for key in keys:
        if isinstance(value := call.arguments.get(key), str):
            return value
    return ""


# The record


def file_uses(branch: Branch, end: int) -> list[FileUse]:
    """Those that worked before position `end`, even if their entries have been hidden since."""
    return _WORKED.before(branch, end)


def uses_at(branch: Branch, position: int) -> Iterator[FileUse]:
    """They come from the entries as first written, since a hidden change is still a change."""
    message, at = _first_written(branch, position), position
    calls: list[tuple[ToolCall | NestedCall, ToolResult | None, bool]] = []
    if isinstance(message, ToolResult) and (earlier := bisect_left(branch.reply_positions, at)):
        reply = _first_written(branch, at := branch.reply_positions[earlier - 1])
        assert isinstance(reply, AssistantMessage)
        nested = message.nested_calls.calls if message.nested_calls else ()
        calls += [(call, None, call.status == "ok") for call in nested]
        own = (call for call in reply.calls if call.id == message.tool_call_id)
        calls += [(call, message, not message.is_error) for call in own]
    elif isinstance(message, AssistantMessage) and message.failed:  # Its calls were never run.
        calls += [(call, None, False) for call in message.calls]
    elif isinstance(message, messages.UserMessage):
        for path, text, skill in expansions_of(message.text).texts:
            yield FileUse(relative(path, branch.cwd), False, None, text, skill, (position,))
    for call, result, has_worked in calls:
        for use in uses_of(call, branch.cwd, result):
            # The path is in the call, so a result that was only replaced does not hide it.
            is_listed = branch.is_intact(at) and branch.recorded(position) is not None
            yield use._replace(positions=(at, position), has_worked=has_worked, is_listed=is_listed)


_WORKED = PerEntry(lambda branch, at: [use for use in uses_at(branch, at) if use.has_worked])


def _first_written(branch: Branch, position: int) -> messages.Message | None:
    entry = branch.entries[position]
    return entry.message if isinstance(entry, MessageEntry) else None


def known_files(branch: Branch) -> list[str]:
    """The paths of the files that the session has shown or changed."""
    paths = (use.path for use in file_uses(branch, len(branch)) if use.path)
    return list(dict.fromkeys([*inherited(branch).texts, *paths]))


class Skill(NamedTuple):
    name: str
    entry_id: str  # This entry loaded it last. An inherited skill has `ORIGIN_ENTRY` here.


def loaded_skills(branch: Branch, end: int) -> dict[str, Skill]:
    """By path: those that the user called by name, and those whose file the agent read."""
    texts = inherited(branch).texts.items()
    return {path: Skill(text.skill, ORIGIN_ENTRY) for path, text in texts if text.skill} | {
        use.path: Skill(use.skill, branch.entries[use.positions[-1]].id)
        for use in file_uses(branch, end)
        if use.skill and all(map(branch.is_intact, use.positions))
    }


# The lists of files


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
    """Pi's own: the latest compaction's, and each path that Pi's tools were given up to the cut."""
    details = branch.compaction.details if branch.compaction else None
    read, modified = _listed(details, "readFiles"), _listed(details, "modifiedFiles")
    for use in (use for at in range(branch.start, first_kept) for use in uses_at(branch, at)):
        if use.call and use.call.name in ("read", "write", "edit") and use.is_listed:
            (modified if use.changes else read).add(_first_string(use.call, ("path",)))
    return FileLists(sorted(read - modified - {""}), sorted(modified - {""}))


def _listed(details: object, key: str) -> set[str]:
    paths = details.get(key) if isinstance(details, dict) else None
    return {path for path in paths if isinstance(path, str)} if isinstance(paths, list) else set()


def used_paths(branch: Branch, end: int) -> tuple[list[str], list[str]]:
    """The path of each change and of each read that worked before position `end`, in order."""
    origin = inherited(branch)
    changed, read = [*origin.changed], [*origin.read]
    for use in file_uses(branch, end):
        if use.is_listed:
            (changed if use.changes else read).append(use.path)
    return changed, read


def by_last_use(paths: list[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(filter(None, reversed(paths))))[::-1]


def file_sections(branch: Branch, end: int, room: int) -> list[str]:
    """The checkpoint's sections for the entries before position `end`, within `room`."""
    changes, reads = used_paths(branch, end)
    remark = "By file tools that reported no error. Commands may have changed others."
    if unrecorded := changes.count(""):
        remark += f" Pi did not record the path of {counted(unrecorded, 'change')}."
    changed = _listing(f"{CHANGED}\n{remark}", changes, room * 2 // 3)
    if unrecorded and not changed and weight(remark) * 2 < room:
        changed = f"{CHANGED}\n{remark}"
    changed_paths = set(changes)
    only_read = [path for path in reads if path not in changed_paths]
    return [changed, _listing(READ, only_read, room - weight(changed))]


def _listing(heading: str, uses: list[str], room: int) -> str:
    room -= weight(heading) + _LEFT_OUT_WEIGHT
    paths, lines = by_last_use(uses), []
    for path in reversed(paths):
        line = f"- {one_line(excerpt(path, _LINE_WEIGHT), _LINE_WEIGHT)}"
        if (room := room - weight(line) - 1) < 0:
            break
        lines.append(line)
    left_out = len(paths) - len(lines)
    note = [f"({left_out} more left out.)"] if left_out else []
    return "\n".join([heading, *sorted(lines), *note]) if lines else ""
