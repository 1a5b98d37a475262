"""The digest: what a model reads to write the narrative.

It holds all that the user and the assistant said, every command, and a line for each file touched.
Output is elastic: its two ends get the room that keeps the whole near a third of a full transcript.
"""

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pith.compaction.ledger.calls import (
    RECALL_TOOL,
    argument_text,
    command_of,
    signature,
    touches,
)
from pith.compaction.ledger.speech import split_skill
from pith.compaction.ledger.steps import reports_error
from pith.compaction.ledger.text import excerpt, one_line, quoted, two_ends
from pith.masking import mask
from pith.session.branch import Item
from pith.session.messages import (
    AssistantMessage,
    BashExecution,
    BranchSummary,
    CompactionSummary,
    CustomMessage,
    Message,
    ToolCall,
    ToolResult,
    UserMessage,
)
from pith.session.tokens import weight

_SHARE = 0.37  # Of the transcript that Pi would send, less the request's instructions.
_INSTRUCTIONS = 2000
_PI_RESULT_LIMIT = 2000
# The weight allowed to the output of a command that succeeded.
_ALLOWANCES = range(120, 1601, 20)
_FAILED = _COMMAND = 3  # Allowances for the output of a failure, and for a command itself.
_LABEL = r"(?m)^(?=\[(?:User|Assistant))"


class _Part(NamedTuple):
    """A label that is always whole, and a body that gets some number of allowances."""

    label: str
    body: str = ""
    allowances: int = 1
    is_output: bool = True

    def size(self, allowance: int) -> int:
        return weight(self.label) + 2 + min(weight(self.body), self.allowances * allowance)

    def text(self, allowance: int) -> str:
        limit = self.allowances * allowance
        if not self.is_output:
            return self.label + _unlabelled(two_ends(self.body, limit, 0.7))
        body = quoted(two_ends(self.body, limit, 0.4))
        return f"{self.label}\n{body}" if body and self.label else self.label + body


def digest(items: Sequence[Item], cwd: str = "") -> list[str]:
    """Pieces in order, masked, each of which can be read without the others."""
    messages = [item.message for item in items]
    pieces = list(_pieces(messages, cwd))
    parts = [part for piece in pieces for part in piece]
    room = _SHARE * sum(map(_transcript_size, messages)) - _INSTRUCTIONS
    fitting = bisect_right(_ALLOWANCES, room, key=lambda a: sum(part.size(a) for part in parts))
    allowance = _ALLOWANCES[max(fitting - 1, 0)]
    return ["\n".join(filter(None, [part.text(allowance) for part in piece])) for piece in pieces]


def _pieces(messages: list[Message], cwd: str) -> Iterator[list[_Part]]:
    waiting: dict[str, ToolCall] = {}
    for message in [*messages, AssistantMessage()]:
        if isinstance(message, AssistantMessage | UserMessage):
            yield from (_call(call, None, cwd) for call in waiting.values())
            waiting = {}
        match message:
            case UserMessage():
                skill, text = split_skill(message)
                if skill:
                    yield [_Part(f"[Skill loaded]: {one_line(mask(skill.name), 80)}")]
                if text.strip():
                    yield [_Part(f"[User]: {text}")]
            case AssistantMessage():
                if text := message.text.strip():
                    author = "Assistant, interrupted" if message.failed else "Assistant"
                    yield [_Part(f"[{author}]: {_unlabelled(mask(text))}")]
                waiting = {call.id: call for call in message.calls}
            case ToolResult():
                call = waiting.pop(message.tool_call_id, ToolCall(name=message.tool_name))
                yield _call(call, message, cwd)
            case BashExecution():
                failed = message.cancelled or bool(message.exit_code)
                label = f"[Shell, run by the user{', failed' * failed}]: "
                yield [_command(label, message.command), _output(message.output, failed)]
            case CustomMessage():
                kind = one_line(mask(message.custom_type), 40)
                yield [_Part(f"[Extension {kind}]:", _body(message.text), _FAILED)]
            case BranchSummary() | CompactionSummary():
                yield [_Part(f"[Summary of other work]:\n{quoted(mask(message.summary))}")]


def _call(call: ToolCall, result: ToolResult | None, cwd: str) -> list[_Part]:
    failed = result is not None and result.is_error
    ending = ", no result" if result is None else ", failed" * failed
    label = f"[{one_line(call.name, 60)}{ending}]: "
    # What recall gave is a copy of other entries, which an edit may have removed since.
    output = result.text if result and call.name != RECALL_TOOL else ""
    if paths := [touch.path for touch in touches(call, cwd)]:
        parts = [_Part(label + one_line(mask(", ".join(paths)), 400))]
        return [*parts, _output(output, False)] if failed else parts
    if command := command_of(call):
        parts = [_command(label, command)]
        failed = failed or reports_error(command, output)
    else:
        arguments = signature(call, _ALLOWANCES[-1]).removeprefix(call.name).lstrip()
        parts = [_Part(label, arguments, 2, is_output=False)]
    for nested in result.nested_calls.calls if result and result.nested_calls else ():
        inner = ToolCall(name=nested.name, arguments=nested.arguments)
        if touches(inner, cwd) or command_of(inner):
            parts += _call(inner, ToolResult(is_error=nested.status != "ok"), cwd)
    return [*parts, _output(output, failed)]


def _command(label: str, command: str) -> _Part:
    """Only a script is shortened: a command of a few lines fits the smallest allowance."""
    return _Part(label, _body(command), _COMMAND, is_output=False)


def _output(text: str, failed: bool) -> _Part:
    return _Part("", _body(text), _FAILED if failed else 1)


def _body(text: str) -> str:
    return excerpt(text, _FAILED * _ALLOWANCES[-1]).strip()


def _unlabelled(text: str) -> str:
    """`text` with no line that could pass as the start of a message."""
    return re.sub(_LABEL, r"\\", text)


def _transcript_size(message: Message) -> int:
    """A lower bound on what Pi's own summary request holds of a message."""
    match message:
        case ToolResult():
            return weight(message.text[:_PI_RESULT_LIMIT]) + len("[Tool result]: ")
        case AssistantMessage():
            calls = sum(weight(argument_text(call)) + 40 for call in message.calls)
            return weight(message.text) + calls
        case UserMessage() | CustomMessage():
            return weight(message.text)
        case BashExecution():
            return weight(message.command) + weight(message.output)
    return 0
