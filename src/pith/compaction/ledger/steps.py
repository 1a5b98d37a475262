"""One tool call or `!` command and how it ended, in the words that a checkpoint shows."""

import re
from typing import NamedTuple

from pith.compaction.ledger.calls import command_of, signature
from pith.compaction.ledger.text import excerpt, one_line
from pith.session.messages import BashExecution, ToolCall

_TITLE = 140
_EXIT = re.compile(r"\s*Command (?:exited with code (\d+)|(timed out|aborted)).*\s*")
_ERROR = re.compile(
    r"(?:rror|ERROR|xception|FAIL|fatal|panic)(?:\w{0,3}[:\[]| TS\d|(?<=FAIL)(?:ED)? )"
    r"|not found|No such file|denied"
)
_LOOKS = re.compile(
    r"(?:cd \S+ && )?(?:grep|rg|find|fd|ls|cat(?! *[<>])|head|tail|wc|nl|tree|sed -n"
    r"|git (?:diff|show|log|grep))\b"
)
_PLUMBING = re.compile(r" (?:2>&1|2>/dev/null|\|)")


class Step(NamedTuple):
    title: str
    goal: str  # Equal for two attempts at the same thing.
    status: str
    detail: str  # The line of output that says most about the ending.
    failed: bool
    only_looks: bool  # Its output is file content, which says nothing of how it ended.


def call_step(call: ToolCall, output: str, failed: bool, cwd: str) -> Step:
    """`output` is already masked."""
    if not (command := command_of(call)):
        title = signature(call, _TITLE)
        status = "failed" if failed else "ok"
        looks = call.name in ("grep", "find", "ls") and not failed
        detail = "" if looks else _error_line(output) if failed else one_line(output, 80)
        return Step(title, title, status, detail, failed, looks)
    status = "failed" if failed else "exit 0"
    before, _, last = output.rstrip().rpartition("\n")
    if failed and (ending := _EXIT.fullmatch(last)):
        output, status = before, ending[2] or f"exit {ending[1]}"
    return _command_step(command, output, status, cwd)


def shell_step(run: BashExecution, output: str, cwd: str) -> Step:
    status = "aborted" if run.cancelled else f"exit {run.exit_code or 0}"
    step = _command_step(run.command, output, status, cwd)
    return step._replace(title=f"!{step.title}")


def _command_step(command: str, output: str, status: str, cwd: str) -> Step:
    command = excerpt(command, 1000)
    if cwd:
        command = command.removeprefix(f"cd {cwd} && ").replace(f" {cwd}/", " ")
    title = one_line(command, _TITLE)
    output = output.replace("(no output)", "").strip()
    looks = bool(_LOOKS.match(title))
    if looks and not output and status in ("exit 0", "exit 1"):
        return Step(title, title, "nothing found", "", False, True)
    failed = status != "exit 0"
    if failed or (not looks and _ERROR.search(output[-2000:])):
        detail = _error_line(output)
    else:
        detail = "" if looks else one_line(output.rpartition("\n")[2], 80)
    return Step(title, _PLUMBING.split(title, 1)[0], status, detail, failed, looks and not failed)


def _error_line(output: str) -> str:
    """The last line that names an error, or else the end of the output."""
    lines = output[-4000:].strip().splitlines()
    errors = (line for line in reversed(lines) if _ERROR.search(line) and "npm " not in line[:4])
    return one_line(next(errors, " ".join(lines[-2:])), 200)
