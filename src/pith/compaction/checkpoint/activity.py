"""What happened where no notes cover it: the assistant's messages and its commands, in order."""

import re
from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

from pith.compaction.calls import RECALL_TOOL, arguments_text, call_of, command_of, file_use
from pith.compaction.checkpoint.fitting import Passage, fit, total_weight
from pith.compaction.checkpoint.user_words import message_number
from pith.compaction.text import ending, quoted, shortened
from pith.session.branch import Branch
from pith.session.messages import (
    AssistantMessage,
    BashExecution,
    BranchSummary,
    CustomMessage,
    NestedCall,
    ToolCall,
    ToolResult,
)
from pith.session.tokens import weight

HEADING = "## What happened"

_INTRO = f"{HEADING}\nExcerpts, oldest first. A later one may outdate an earlier one."
_DIVIDER_WEIGHT = 32
_LAST_LINES = 6
_STATUS = re.compile(r"Command (?:exited with code (\d+)|(timed out|aborted)).*")


class _Event(NamedTuple):
    position: int
    show: Passage


class _Kind(NamedTuple):
    """Events of one kind share a limit, and may take this share of the room that is left."""

    events: list[_Event]
    share: float
    shortest: int
    longest: int


def activity_section(branch: Branch, start: int, end: int, room: int) -> str:
    """The entries between two positions, within `room`."""
    room -= weight(_INTRO) + 1
    closings, remarks, commands = _events(branch, start, end, room)
    # A divider names the user's message that a group of events came after.
    requests = message_number(branch, end) - message_number(branch, start) + 1
    divider_room = min(requests * _DIVIDER_WEIGHT, room // 12)
    kinds = [
        _Kind(closings, 0.6, 700, room),
        _Kind(remarks, 0.55, 300, 2000),
        _Kind(commands, 1, 120, 600),
    ]
    shown: list[list[str]] = [[], [], []]
    # The second pass hands on the room that a later kind did not need.
    for index, share in [*enumerate(kind.share for kind in kinds), (0, 1), (1, 1)]:
        kind, shown[index] = kinds[index], []
        left = int(share * (room - divider_room - sum(map(total_weight, shown))))
        passages = (event.show for event in kind.events)
        shown[index] = fit(passages, left, min(kind.shortest, left // 2), kind.longest)
    lines = sorted(
        (event.position, -age, text)
        for kind, texts in zip(kinds, shown, strict=True)
        for age, (event, text) in enumerate(zip(kind.events, texts, strict=False))
    )
    groups = [
        "\n".join([_divider(number), *(text for _, _, text in group)])
        for number, group in groupby(lines, lambda line: message_number(branch, line[0]))
    ]
    while groups and total_weight(groups) > room:
        del groups[0]
    return "\n".join([_INTRO, *groups]) if groups else ""


def _divider(number: int) -> str:
    return f"After the user's message {number}:" if number else "At the start:"


def _events(
    branch: Branch, start: int, end: int, room: int
) -> tuple[list[_Event], list[_Event], list[_Event]]:
    """Closing messages, remarks made while working, and commands. Each list is newest first."""
    closings: list[_Event] = []
    remarks: list[_Event] = []
    commands: list[_Event] = []
    most = room // 30  # No event is shown in less, so this bounds the time on a long session.
    for position in range(end - 1, start - 1, -1):
        entry_id = branch.entries[position].id
        match branch.recorded(position):
            case AssistantMessage() as reply if text := reply.text.strip():
                is_remark = reply.calls or reply.failed
                author = "Assistant, interrupted" if reply.failed else "Assistant"
                event = _Event(position, _speech(entry_id, author, text))
                (remarks if is_remark else closings).append(event)
            case CustomMessage() as message if text := message.text.strip():
                remarks.append(_Event(position, _speech(entry_id, "An extension", text)))
            case BranchSummary(summary=text):
                author = "Summary of a branch that was left"
                closings.append(_Event(position, _speech(entry_id, author, text)))
            case ToolResult() as result if len(commands) < most:
                runs = _runs(entry_id, call_of(branch, position, result), result)
                commands += [_Event(position, run) for run in reversed(list(runs))]
            case BashExecution() as run:
                status = "no exit status" if run.exit_code is None else f"exit {run.exit_code}"
                status = "aborted" if run.cancelled else status
                show = _run(entry_id, "The user ran ", run.command, status, run.output)
                commands.append(_Event(position, show))
        if len(closings) + len(remarks) > most:
            break
    return closings, remarks, commands


def _speech(entry_id: str, author: str, text: str) -> Passage:
    def show(limit: int) -> str:
        part = shortened(text, limit, 0.6)
        label = author if part == text else f"[{entry_id}] {author}"
        return (
            f"- {label}: {part}" if part.splitlines() == [part] else f"- {label}:\n{quoted(part)}"
        )

    return show


def _runs(entry_id: str, call: ToolCall | None, result: ToolResult) -> Iterator[Passage]:
    """The commands behind a result, or the call itself. The file lists stand for file tools."""
    if call is None or call.name == RECALL_TOOL or file_use(call):
        return
    for nested in result.nested_calls.calls if result.nested_calls else ():
        if command := command_of(nested):
            yield _run(entry_id, "", command, *_nested_ending(nested))
    if command := command_of(call):
        yield _run(entry_id, "", command, *_ending(result.text, result.is_error))
    else:
        status = "failed" if result.is_error else ""
        yield _run(entry_id, "", f"{call.name} {arguments_text(call)}", status, result.text)


def _nested_ending(call: NestedCall) -> tuple[str, str]:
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


def _run(entry_id: str, prefix: str, command: str, status: str, output: str) -> Passage:
    def show(limit: int) -> str:
        title = " ".join(shortened(command, limit, 0.6).split())
        line = f"- [{entry_id}] {prefix}`{title}`" + (f" → {status}" if status else "")
        lines = quoted(ending(output, limit)).split("\n")[-_LAST_LINES:]
        last_lines = "" if output == "(no output)" else "\n".join(lines)
        return f"{line}\n{last_lines}" if last_lines else line

    return show
