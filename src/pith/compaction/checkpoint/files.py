"""The files read or changed, as far as calls that succeeded prove it."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from pith.compaction.calls import FileUse, call_of, file_use, relative
from pith.compaction.text import excerpt, one_line
from pith.display import counted
from pith.session.branch import Branch
from pith.session.messages import ToolResult
from pith.session.origin import inherited
from pith.session.per_entry import PerEntry
from pith.session.tokens import weight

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
