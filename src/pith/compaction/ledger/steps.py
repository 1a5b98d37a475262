"""One tool call or `!` command and how it ended, in the words that a checkpoint shows."""

import re
from typing import NamedTuple

from pith.compaction.ledger.calls import command_of, from_cwd, signature
from pith.compaction.ledger.text import excerpt, one_line
from pith.session.messages import BashExecution, ToolCall

_TITLE = 140
_BRIEF = 64
_EXIT = re.compile(r"\s*Command (?:exited with code (\d+)|(timed out|aborted)).*\s*")
_ERROR = re.compile(
    r"(?:rror|ERROR|xception|FAIL|fatal|panic)(?:\w{0,3}[:\[]| TS\d|(?<=FAIL)(?:ED)? )"
    r"|command not found|No such file|Permission denied"
)
_CD = r"(?:cd \S+(?: &&|;)? )?"
_LOOKS = re.compile(
    rf"{_CD}(?:grep|rg|find|fd|ls|cat(?! *[<>])|head|tail|wc|nl|tree|sed -n"
    r"|git (?:diff|show|log|grep))\b"
)
_FOLDERS = re.compile(r"(?<= )/?(?:[\w.@~-]+/){2,}(?=[\w.-])")
_RULES = re.compile(r"[=_*#~-]{4,}")
_VERBOSITY = re.compile(r" (?:-[vq]+|--verbose|--quiet)(?= |$)")
_PLUMBING = re.compile(r" (?:2>&1|2>/dev/null|\| (?:head|tail|grep|wc|tee|sed|cut)\b)")


class Step(NamedTuple):
    title: str
    goal: str  # Equal for two attempts at the same thing.
    status: str
    detail: str  # The line of output that says most about the ending.
    failed: bool  # By its status, or by its output where a pipe hides the status.
    only_looks: bool  # Its output is file content, which says nothing of how it ended.

    @property
    def brief(self) -> str:
        """Enough to tell it by. The folders of its paths are the first to go."""
        brief = re.sub(f"^{_CD}", "", self.goal)
        return one_line(_FOLDERS.sub("…/", brief) if len(brief) > _BRIEF else brief, _BRIEF)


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


def reports_error(command: str, output: str) -> bool:
    """Whether the end of a command's output names an error, and is not a file that it shows."""
    return not _LOOKS.match(command) and bool(_ERROR.search(output[-1500:]))


def _command_step(command: str, output: str, status: str, cwd: str) -> Step:
    title = one_line(from_cwd(excerpt(command, 1000), cwd), _TITLE)
    looks = bool(_LOOKS.match(title))
    goal = _PLUMBING.split(title if looks else _VERBOSITY.sub("", title))[0]
    output = output.replace("(no output)", "").strip()
    if looks and not output and status in ("exit 0", "exit 1"):
        return Step(title, goal, "nothing found", "", False, True)
    if status not in ("exit 0", "aborted") or reports_error(title, output):
        return Step(title, goal, status, _error_line(output), True, False)
    detail = "" if looks else one_line(_RULES.sub("", output.rpartition("\n")[2][:400]), 80)
    return Step(title, goal, status, detail, False, looks)


def _error_line(output: str) -> str:
    """The last line that names an error, or else the end of the output."""
    lines = output[-4000:].strip().splitlines()
    errors = (line for line in reversed(lines) if _ERROR.search(line) and "npm " not in line[:4])
    return one_line(next(errors, " ".join(lines[-2:])), 200)
