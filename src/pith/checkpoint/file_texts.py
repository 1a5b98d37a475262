"""The text of a file or a skill, as far as the session proves it. The disk is never read.

A whole read or a write shows the text, and each later edit is applied to it. The text is unknown
again after anything that cannot be followed: an edit that does not match exactly, a command that
may have changed the file, or an entry that has been redacted or forgotten. Agents often tick off a
plan with a short `sed -i`, so such a command is listed beside the text instead.
"""

import os
import re
from bisect import bisect_left
from collections.abc import Callable, Iterator
from fnmatch import fnmatchcase
from functools import partial
from typing import Any, NamedTuple

from pith.checkpoint.calls import RECALL_TOOL, command_of, file_use, relative, values_text
from pith.session.branch import Branch, PerEntry
from pith.session.entries import MessageEntry, expansions_of
from pith.session.messages import (
    AssistantMessage,
    BashExecution,
    Message,
    NestedCall,
    ToolCall,
    ToolResult,
    UserMessage,
)
from pith.session.stored import ORIGIN_ENTRY, inherited

Change = Callable[[str | None], str | None]
"""From what was known of a text before a step, to what is known after it."""

_ANY_FILE = ""
_SEARCH_TOOLS = (RECALL_TOOL, "grep", "find", "ls")
_SKILL_FILE = re.compile(r"([^/\\]+)[/\\]SKILL\.md$")
_TRUNCATION = re.compile(
    r"(?i)\s*^(?:\[|\.\.\.).*(?:offset=|truncated|exceeds).*\s*\Z", re.MULTILINE
)
_QUOTED = r"""(?<!\\)(?:"(?:\\.|[^"\\\n])*+"|'[^'\n]*+')"""
_SIMPLE_COMMAND = re.compile(rf"(?:{_QUOTED}|>&|[^\n;|&])++")
_READER = re.compile(
    r"\s*#|\s*(?:\S*/)?(?:cat|head|tail|grep|rg|wc|ls|nl|diff|stat|echo|sed -n|pytest|npm test"
    r"|find(?!.* -(?:exec|delete))|python3? -m (?:pytest|unittest)"
    r"|git (?:add|blame|commit|diff|log|show)) "
)
_REDIRECTION = re.compile(r">\s*+(?!&|/dev/)")
# Such a command says all that it changes, so a reader can apply it to the text.
_PATCH = re.compile(r"(?=.{,200}$)(?:sed -i|perl -p?i|(?:echo|printf) .*>>)[^$`]*")
_MAX_PATCHES = 12
# These may change any file of the project without naming it.
_RESTORER = re.compile(
    r"git (?:checkout(?! -b)|switch(?! -c)|restore|stash(?! list)|reset --hard|pull|merge|rebase)\b"
)
_FORMATTER = re.compile(
    r"\b(?:ruff format|black|cargo fmt|gofmt -w)\b(?!.*--check)| --(?:fix|write)\b"
)
_REPLACEMENT_KEYS = (("oldText", "newText"), ("old_string", "new_string"), ("old_str", "new_str"))


class KnownText(NamedTuple):
    text: str
    patches: list[str]  # These commands came later. The session does not prove that they worked.


class Skill(NamedTuple):
    name: str
    entry_id: str  # This entry loaded it last. An inherited skill has `ORIGIN_ENTRY` here.


class _Step(NamedTuple):
    """Something that showed or changed the file at `path`, or a `command` that may change any."""

    positions: tuple[int, ...]  # These are the entries of the call and of its result.
    path: str = _ANY_FILE
    change: Change = lambda _: None
    command: str = ""
    skill: str = ""
    is_whole: bool = False
    is_broad: bool = False  # The command may change files that it does not name.


def file_text(branch: Branch, path: str, end: int) -> KnownText | None:
    """The whole text as the entries before position `end` last showed it, if they prove one."""
    return text_after(branch, path, end, inherited_text(branch, path))


def inherited_text(branch: Branch, path: str) -> KnownText | None:
    kept = inherited(branch).texts.get(path)
    return KnownText(kept.text, [*kept.patches]) if kept and kept.text is not None else None


def source_ids(branch: Branch, path: str) -> tuple[str, ...]:
    """The entries that a file's text may rest on, in this session and in those before it."""
    wanted, kept = _absolute(path, branch.cwd), inherited(branch).texts.get(path)
    ids = list(kept.source_ids) if kept else []
    for step in _STEPS.before(branch, len(branch)):
        if _changing(step, wanted, True) if step.command else _is_about(step, wanted, branch.cwd):
            ids = [] if step.is_whole else ids
            ids += [branch.entries[position].id for position in step.positions]
    return tuple(ids)


def text_after(branch: Branch, path: str, end: int, start: KnownText | None) -> KnownText | None:
    """`start` is what was known of the file when the session began."""
    wanted = _absolute(path, branch.cwd)
    text, patches = (start.text, [*start.patches]) if start else (None, [])
    is_in_project = wanted.startswith(_absolute(".", branch.cwd))
    for step in _STEPS.before(branch, end):
        if step.command:
            changing = _changing(step, wanted, is_in_project) if text else []
            patches += [part for part in changing if part not in patches]
            is_patch = all(map(_is_patch, changing)) and len(patches) <= _MAX_PATCHES
            if changing and not (is_patch and _may_be_shown(branch, step)):
                text = None
        elif step.path == _ANY_FILE or _is_about(step, wanted, branch.cwd):
            text = step.change(text) if all(map(branch.is_intact, step.positions)) else None
            patches = [] if step.is_whole else patches
    return None if text is None else KnownText(text, patches)


def is_shown_from(branch: Branch, path: str, start: int) -> bool:
    """Whether the context holds a whole text of the file from this position on."""
    wanted, edited = _absolute(path, branch.cwd), {edit.target_id for edit in branch.edits}
    later = _STEPS.before(branch, len(branch))[len(_STEPS.before(branch, start)) :]
    return any(
        step.is_whole
        and _is_about(step, wanted, branch.cwd)
        and edited.isdisjoint(branch.entries[position].id for position in step.positions)
        for step in later
    )


def known_files(branch: Branch) -> list[str]:
    """The paths of the files that the session has shown or changed."""
    paths = (step.path for step in _STEPS.before(branch, len(branch)) if step.path)
    return list(dict.fromkeys([*inherited(branch).texts, *paths]))


def is_known_file(branch: Branch, path: str) -> bool:
    wanted = _absolute(path, branch.cwd)
    return any(_absolute(known, branch.cwd) == wanted for known in known_files(branch))


def loaded_skills(branch: Branch, end: int) -> dict[str, Skill]:
    """By path: those that the user called by name, and those whose file the agent read."""
    texts = inherited(branch).texts.items()
    return {path: Skill(text.skill, ORIGIN_ENTRY) for path, text in texts if text.skill} | {
        step.path: Skill(step.skill, branch.entries[step.positions[-1]].id)
        for step in _STEPS.before(branch, end)
        if step.skill and all(map(branch.is_intact, step.positions))
    }


def _steps_at(branch: Branch, position: int) -> Iterator[_Step]:
    """They come from the entries as first written, since a hidden change is still a change."""
    match _first_written(branch, position):
        case UserMessage() as message:
            for shown in expansions_of(message.text).texts:
                path, change = relative(shown.path, branch.cwd), partial(_becomes, shown.text)
                yield _Step((position,), path, change, skill=shown.skill, is_whole=bool(shown.text))
        case BashExecution(command=command) if command:
            yield _command_step((position,), command)
        case ToolResult() as result if earlier := bisect_left(branch.reply_positions, position):
            positions = branch.reply_positions[earlier - 1], position
            reply = _first_written(branch, positions[0])
            assert isinstance(reply, AssistantMessage)
            for nested in result.nested_calls.calls if result.nested_calls else ():
                if nested.status != "error" or command_of(nested):
                    yield from _steps_of_call(nested, None, positions, branch.cwd)
            for call in reply.calls:
                if call.id == result.tool_call_id and not (result.is_error and file_use(call)):
                    yield from _steps_of_call(call, result, positions, branch.cwd)


_STEPS = PerEntry(_steps_at)


def _steps_of_call(
    call: ToolCall | NestedCall, result: ToolResult | None, positions: tuple[int, int], cwd: str
) -> Iterator[_Step]:
    """A nested call has no result, since the model saw none."""
    if (use := file_use(call)) is None:
        words = command_of(call) or f"{call.name} " + " ".join(values_text(call.arguments).split())
        if call.name not in _SEARCH_TOOLS:
            yield (
                _command_step(positions, words)
                if command_of(call)
                else _Step(positions, command=words)
            )
    elif use.changes:
        is_done = result is not None or (isinstance(call, NestedCall) and call.status == "ok")
        content = call.arguments.get("content", call.arguments.get("file_text"))
        is_write = is_done and isinstance(content, str)
        change = partial(_becomes, content) if is_write else partial(_edited, call.arguments)
        for path in use.paths or [_ANY_FILE]:
            step = _Step(positions, relative(path, cwd), is_whole=is_write and result is not None)
            yield step._replace(change=change) if is_done and path else step
    elif result and use.paths and not result.images:
        path, is_whole = relative(use.paths[0], cwd), _is_whole_read(call.arguments, result.text)
        change = partial(_after_whole_read if is_whole else _after_part_read, result.text)
        skill = _SKILL_FILE.search(path)
        yield _Step(positions, path, change, skill=skill[1] if skill else "", is_whole=is_whole)


def _command_step(positions: tuple[int, ...], command: str) -> _Step:
    is_broad = "*" in command or bool(_RESTORER.search(command) or _FORMATTER.search(command))
    return _Step(positions, command=command, is_broad=is_broad)


def _is_whole_read(arguments: dict[str, Any], output: str) -> bool:
    given = {key: value for key, value in arguments.items() if value is not None}
    offset, limit = given.pop("offset", 1), given.pop("limit", None)
    has_all_lines = limit is None or (isinstance(limit, int) and output.count("\n") < limit - 1)
    is_cut = _TRUNCATION.search(output[-400:])
    return len(given) == 1 and offset in (0, 1) and has_all_lines and not is_cut


def _becomes(text: str | None, _: str | None) -> str | None:
    return text


def _after_whole_read(output: str, known: str | None) -> str | None:
    """Some extensions answer a repeated read with one line, such as "The file is unchanged"."""
    return None if known and "\n" in known.strip() and "\n" not in output.strip() else output


def _after_part_read(output: str, known: str | None) -> str | None:
    notice = _TRUNCATION.search(output, max(len(output) - 400, 0))
    return known if known and output[: notice.start() if notice else None] in known else None


def _edited(arguments: dict[str, Any], text: str | None) -> str | None:
    """Pi matches each replacement against the text as it was before the call."""
    edits = arguments.get("edits")
    pairs = [
        (part[old], part[new])
        for part in [*(edits if isinstance(edits, list) else []), arguments]
        for old, new in _REPLACEMENT_KEYS
        if isinstance(part, dict) and old in part and new in part
    ]
    if text is None or not pairs or not all(isinstance(x, str) for pair in pairs for x in pair):
        return None
    ending = "\r\n" if "\r\n" in text else "\n"
    lines = [[re.sub(r"\r?\n", ending, side) for side in pair] for pair in pairs]
    if any(text.count(old) != 1 for old, _ in lines):
        return None
    for start, old, new in sorted(
        ((text.index(old), old, new) for old, new in lines), reverse=True
    ):
        text = text[:start] + new + text[start + len(old) :]
    return text


def _changing(step: _Step, path: str, is_in_project: bool) -> list[str]:
    """The parts of a command that may have changed the file."""
    is_broad = step.is_broad and is_in_project
    if not (is_broad or path.rpartition("/")[2] in step.command):
        return []
    parts = (part.strip() for part in _SIMPLE_COMMAND.findall(step.command))
    return [
        part
        for part in parts
        if not _READER.match(part) or _REDIRECTION.search(re.sub(_QUOTED, "''", part))
        if _names(part, path) or (is_broad and (_RESTORER.match(part) or _is_formatter(part)))
    ]


def _names(command: str, path: str) -> bool:
    """Running a script does not change it. A glob counts if it has a file name's ending."""
    command = re.sub(r"python3? \S+\.py\b", "", command)
    words = re.findall(r"[\w./~@+*$-]+", command) + re.findall(r"[\"']([^\"']+)", command)
    names = (re.sub(r"^(?:(?:[~.]{0,2}|\$\w+)/)+", "", word) for word in words)
    return any(
        fnmatchcase(path, f"*/{name}")
        if re.search(r"\*\.\w+$", name)
        else path.endswith(f"/{name}")
        for name in names
    )


def _may_be_shown(branch: Branch, step: _Step) -> bool:
    """A `!!` command is intact, but no model may read it."""
    return all(branch.is_intact(p) and branch.recorded(p) is not None for p in step.positions)


def _is_formatter(command: str) -> bool:
    return len(command) <= 200 and bool(_FORMATTER.search(command))


def _is_patch(command: str) -> bool:
    return bool(_PATCH.fullmatch(command)) or _is_formatter(command)


def _is_about(step: _Step, absolute_path: str, cwd: str) -> bool:
    is_candidate = step.path and step.path[-4:] == absolute_path[-len(step.path[-4:]) :]
    return bool(is_candidate) and _absolute(step.path, cwd) == absolute_path


def _absolute(path: str, cwd: str) -> str:
    joined = os.path.join(cwd or "/", os.path.expanduser(path))  # noqa: PTH111, PTH118
    return os.path.normpath(joined).replace("\\", "/")


def _first_written(branch: Branch, position: int) -> Message | None:
    entry = branch.entries[position]
    return entry.message if isinstance(entry, MessageEntry) else None
