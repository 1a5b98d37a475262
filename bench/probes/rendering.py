"""Conversations as plain text. Long strings keep their line breaks and are never escaped."""

import json

from pith.session.messages import (
    AssistantMessage,
    BashExecution,
    ContentMessage,
    ToolResult,
    UserMessage,
)


def render_request(request) -> str:
    """All that Pi sent to the scripted server, message by message."""
    blocks = [_block("tools", ", ".join(request.tools) or "none")]
    for message in request.messages:
        content = message.get("content") or ""
        if not isinstance(content, str):
            content = "\n".join(part.get("text", "[an image]") for part in content)
        calls = [
            _call(call["id"], call["function"]["name"], json.loads(call["function"]["arguments"]))
            for call in message.get("tool_calls") or []
        ]
        role = message["role"]
        label = f"tool result {message['tool_call_id']}" if role == "tool" else role
        blocks.append(_block(label, content, *calls))
    return "\n\n".join(blocks)


def render_messages(messages) -> str:
    return "\n\n".join(map(_message, messages))


def render_abridged(messages, limit_chars) -> str:
    """Only the text of the user and the assistant. The longest messages are cut until it fits."""
    spoken = [m for m in messages if isinstance(m, UserMessage | AssistantMessage) and m.text]
    longest = max((len(message.text) for message in spoken), default=0)
    while True:
        text = "\n\n".join(_block(_role(m), shorten(m.text, longest)) for m in spoken)
        if len(text) <= limit_chars or longest < 100:
            return shorten(text, limit_chars)
        longest = longest * 9 // 10


def shorten(text, limit_chars) -> str:
    """Remove the middle of a text that is too long, and say so."""
    if len(text) <= limit_chars:
        return text
    half = max(limit_chars, 0) // 2
    return f"{text[:half]}\n[... left out ...]\n{text[len(text) - half :]}"


def _message(message):
    match message:
        case AssistantMessage():
            calls = (_call(call.id, call.name, call.arguments) for call in message.calls)
            return _block("assistant", message.text, *calls)
        case ToolResult():
            outcome = " (failed)" if message.is_error else ""
            return _block(f"tool result {message.tool_call_id}{outcome}", message.text)
        case BashExecution():
            return _block("command run by the user", message.command, message.output)
        case ContentMessage():
            return _block(_role(message), message.text)
    return _block("summary of another branch", message.summary)


def _role(message):
    return message.__struct_config__.tag


def _block(label, *texts):
    return "\n".join([f"===== {label} =====", *filter(None, texts)])


def _call(call_id, name, arguments):
    return "\n".join([f"--- tool call {call_id}: {name} ---", *_arguments("", arguments)])


def _arguments(path, value):
    """One `path: value` for each leaf, so that the strings in nested edits are readable too."""
    if isinstance(value, dict) and value:
        for key, inner in value.items():
            yield from _arguments(f"{path}.{key}" if path else key, inner)
    elif isinstance(value, list) and value:
        for index, inner in enumerate(value):
            yield from _arguments(f"{path}[{index}]", inner)
    elif isinstance(value, str):
        yield f"{path}:\n{value}" if "\n" in value else f"{path}: {value}"
    elif path:
        yield f"{path}: {json.dumps(value)}"
