"""A conversation as plain text, holding what Pi shows its own summarizer."""

from typing import NamedTuple

from pith.session.messages import (
    AssistantMessage,
    BashExecution,
    BranchSummary,
    CompactionSummary,
    CustomMessage,
    Message,
    ToolResult,
    UserMessage,
)
from pith.session.tokens import to_json

RESULT_CHARS = 2000


class Piece(NamedTuple):
    """Text for a summarizer to read, and the message that it renders, if a whole one."""

    text: str
    message: Message | None = None


def transcribe(message: Message) -> Piece:
    return Piece(_render(message), message)


def _render(message: Message) -> str:
    match message:
        case UserMessage():
            return f"[User] {message.text}"
        case AssistantMessage():
            said = [f"[Assistant] {message.text}"] if message.text else []
            calls = [f"[Assistant calls {c.name}] {to_json(c.arguments)}" for c in message.calls]
            return "\n".join(said + calls)
        case ToolResult():
            text, label = message.text, "Error from" if message.is_error else "Output of"
            rest = len(text) - RESULT_CHARS
            note = f"\n[{rest} characters not shown]" if rest > 0 else ""
            return f"[{label} {message.tool_name}] {text[:RESULT_CHARS]}{note}"
        case BashExecution():
            return f"[User ran, exit code {message.exit_code}] {message.command}\n{message.output}"
        case CustomMessage():
            return f"[Message from an extension] {message.text}"
        case BranchSummary() | CompactionSummary():
            return f"[Summary of other work] {message.summary}"
    return ""
