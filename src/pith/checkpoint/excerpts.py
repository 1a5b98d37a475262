"""What happened where no notes cover it: the assistant's messages, commands and edits, in order."""

import re
from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

from pith.checkpoint import calls, quoting
from pith.checkpoint.words import message_number
from pith.session import messages
from pith.session.branch import Branch
from pith.session.tokens import weight

HEADING = "## What happened"

_INTRO = f"{HEADING}\nExcerpts, oldest first. A later one may outdate an earlier one."
_DIVIDER_WEIGHT = 32
_LAST_LINES = 6
_LONGEST_COMMAND, _LONGEST_EDIT = 600, 1500
_STATUS = re.compile(r"Command (?:exited with code (\d+)|(timed out|aborted)).*")


class _Event(NamedTuple):
    position: int
    show: quoting.Passage


class _Events(NamedTuple):
    """Each list is newest first."""

    closings: list[_Event]  # The assistant ended a run with each of these messages.
    remarks: list[_Event]  # It said these while it was working.
    commands: list[_Event]
    edits: list[_Event]


class _Kind(NamedTuple):
    """Events of one kind share a limit, and may take this share of the room that is left."""

    events: list[_Event]
    share: float
    shortest: int
    longest: int


def activity_section(branch: Branch, start: int, end: int, room: int) -> str:
    """The entries between two positions, within `room`."""
    room -= weight(_INTRO) + 1
    events = _events(branch, start, end, room)
    # A divider names the user's message that a group of events came after.
    requests = message_number(branch, end) - message_number(branch, start) + 1
    divider_room = min(requests * _DIVIDER_WEIGHT, room // 12)
    kinds = [
        _Kind(events.closings, 0.5, 700, room),
        _Kind(events.remarks, 0.45, 300, 2000),
        _Kind(events.commands, 0.65, 120, _LONGEST_COMMAND),
        _Kind(events.edits, 1, 160, _LONGEST_EDIT),
    ]
    shown: list[list[str]] = [[] for _ in kinds]
    # The second pass hands on the room that a later kind did not need.
    for index, share in [*enumerate(kind.share for kind in kinds), (0, 1), (1, 1), (2, 1)]:
        kind, shown[index] = kinds[index], []
        left = int(share * (room - divider_room - sum(map(quoting.total_weight, shown))))
        passages = (event.show for event in kind.events)
        shown[index] = quoting.fit(passages, left, min(kind.shortest, left // 2), kind.longest)
    lines = sorted(
        (event.position, -age, text)
        for kind, texts in zip(kinds, shown, strict=True)
        for age, (event, text) in enumerate(zip(kind.events, texts, strict=False))
    )
    groups = [
        "\n".join([_divider(number), *(text for _, _, text in group)])
        for number, group in groupby(lines, lambda line: message_number(branch, line[0]))
    ]
    while groups and quoting.total_weight(groups) > room:
        del groups[0]
    return "\n".join([_INTRO, *groups]) if groups else ""


def _divider(number: int) -> str:
    return f"After the user's message {number}:" if number else "At the start:"


def _events(branch: Branch, start: int, end: int, room: int) -> _Events:
    closings, remarks, commands, edits = events = _Events([], [], [], [])
    most = room // 30  # No event is shown in less, so this bounds the time on a long session.
    for position in range(end - 1, start - 1, -1):
        entry_id = branch.entries[position].id
        match branch.recorded(position):
            case messages.AssistantMessage() as reply if text := reply.text.strip():
                is_remark = reply.calls or reply.failed
                author = "Assistant, interrupted" if reply.failed else "Assistant"
                event = _Event(position, _speech(entry_id, author, text, room))
                (remarks if is_remark else closings).append(event)
            case messages.CustomMessage() as message if text := message.text.strip():
                remarks.append(_Event(position, _speech(entry_id, "An extension", text, room)))
            case messages.BranchSummary(summary=text):
                author = "Summary of a branch that was left"
                closings.append(_Event(position, _speech(entry_id, author, text, room)))
            case messages.ToolResult() as result if len(commands) + len(edits) < most:
                call = calls.call_of(branch, position, result)
                if call is None or call.name == calls.RECALL_TOOL:
                    continue
                if not (uses := calls.uses_of(call, branch.cwd)):
                    runs = _runs(entry_id, call, result, branch.cwd)
                    commands += [_Event(position, run) for run in reversed(list(runs))]
                    continue
                title = " ".join([call.name, *(use.path for use in uses)])
                if result.is_error:
                    show = _run(entry_id, "", title, "failed", result.text)
                    commands.append(_Event(position, show))
                elif uses[0].changes:
                    edits.append(_Event(position, _edit(entry_id, title, calls.written_text(call))))
            case messages.BashExecution() as run:
                status = "no exit status" if run.exit_code is None else f"exit {run.exit_code}"
                status = "aborted" if run.cancelled else status
                show = _run(entry_id, "The user ran ", run.command, status, run.output)
                commands.append(_Event(position, show))
        if len(closings) + len(remarks) > most:
            break
    return events


def _speech(entry_id: str, author: str, text: str, room: int) -> quoting.Passage:
    safe_text = quoting.lazy_excerpt(text, room)

    def show(limit: int) -> str:
        part = quoting.two_ends(safe_text(), limit, 0.6)
        label = author if part == text else f"[{entry_id}] {author}"
        is_one_line = part.splitlines() == [part]
        return f"- {label}: {part}" if is_one_line else f"- {label}:\n{quoting.quoted(part)}"

    return show


def _runs(
    entry_id: str, call: messages.ToolCall, result: messages.ToolResult, cwd: str
) -> Iterator[quoting.Passage]:
    """The commands behind a result, or else the call itself."""
    for nested in result.nested_calls.calls if result.nested_calls else ():
        if command := calls.command_of(nested):
            yield _run(entry_id, "", command, *_nested_ending(nested))
    if command := calls.command_of(call).removeprefix(f"cd {cwd} && "):  # It runs there anyway.
        yield _run(entry_id, "", command, *_ending(result.text, result.is_error))
    else:
        status = "failed" if result.is_error else ""
        yield _run(entry_id, "", f"{call.name} {calls.arguments_text(call)}", status, result.text)


def _edit(entry_id: str, title: str, written: str) -> quoting.Passage:
    safe_title = quoting.lazy_excerpt(title, 200)
    safe_text = quoting.lazy_excerpt(written, _LONGEST_EDIT)

    def show(limit: int) -> str:
        line = f"- [{entry_id}] `{quoting.one_line(safe_title(), 200)}`"
        text = " ".join(quoting.two_ends(safe_text(), limit, 0.7).split())
        return f"{line} wrote: {text}" if text else line

    return show


def _nested_ending(call: messages.NestedCall) -> tuple[str, str]:
    if call.status == "error":
        return _ending(call.error, failed=True)
    return ("exit 0" if call.status == "ok" else "outcome unknown"), ""


def _ending(output: str, failed: bool | None) -> tuple[str, str]:
    """A command's status, and its output less the line in which Pi gives that status."""
    if not failed:
        return ("" if failed is None else "exit 0"), output
    before, _, last = output.rstrip().rpartition("\n")
    if status := _STATUS.fullmatch(last):
        return status[2] or f"exit {status[1]}", before
    return "failed", output


def _run(entry_id: str, prefix: str, command: str, status: str, output: str) -> quoting.Passage:
    if status == "exit 0" and " | " in command:  # An earlier part of the pipe may have failed.
        status = "exit 0 from the pipe's last command"
    safe_command = quoting.lazy_excerpt(command, _LONGEST_COMMAND)
    safe_output = quoting.lazy_excerpt(output, _LONGEST_COMMAND)

    def show(limit: int) -> str:
        title = " ".join(quoting.two_ends(safe_command(), limit, 0.6).split())
        line = f"- [{entry_id}] {prefix}`{title}`" + (f" → {status}" if status else "")
        lines = [line for line in quoting.ending(safe_output(), limit).splitlines() if line.strip()]
        if len(lines) > _LAST_LINES:
            lines = [f"…{lines[-_LAST_LINES]}", *lines[1 - _LAST_LINES :]]
        last_lines = "" if output == "(no output)" else quoting.quoted("\n".join(lines))
        return f"{line}\n{last_lines}" if last_lines else line

    return show
