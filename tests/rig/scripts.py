"""Conversations for the scripted server: made up, or replayed from a recording."""

from pathlib import Path

from pith.session.file import read_session
from pith.session.messages import AssistantMessage, ToolResult, UserMessage
from rig.provider import Call, Reply

SHARED = Path(__file__).parents[3] / "shared"
RECORDINGS = ["refactor-two-compactions.jsonl", "long-interactive.jsonl", "python-review.jsonl"]
PIXEL = (
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAA"
    "DUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="
)


def recording(name):
    """The path of a public recording. The test is skipped where they are absent."""
    import pytest

    path = SHARED / "sessions" / name
    if not path.exists():
        pytest.skip(f"the recorded session {name} is not beside this checkout")
    return path


def filler(label, tokens):
    """Text of this size, each of whose lines names the label and its own number."""
    lines = (f"{label} line {n} ".ljust(79, ".") for n in range(tokens // 20 + 1))
    return "\n".join(lines)[: tokens * 4]


def step(label, tokens, **reply):
    """A reply that runs one command, whose output has this size."""
    return Reply(calls=[Call("bash", {"command": f"make {label}"}, filler(label, tokens))], **reply)


def steps(count, tokens, label="step", **reply):
    return [step(f"{label}-{n}", tokens, **reply) for n in range(count)]


def replay(path, turns, **reply):
    """A recording's first turns, as a list of prompts, each with the replies that follow it."""
    messages = [message for _, message in read_session(path).branch().history()]
    results = {m.tool_call_id: m for m in messages if isinstance(m, ToolResult)}
    runs = []
    for message in messages:
        if isinstance(message, UserMessage):
            runs.append((message.text, []))
        elif isinstance(message, AssistantMessage) and not message.failed and runs and turns:
            turns -= 1
            calls = [
                Call(call.name, call.arguments, result.text, result.is_error)
                for call in message.calls
                if (result := results.get(call.id))
            ]
            text = message.text or ("" if calls else "ok")
            runs[-1][1].append(Reply(text, calls, recorded_at=message.timestamp / 1000, **reply))
    # A run that the user cut short is given an ending.
    ending = Reply("Stopping here.", **reply)
    return [(prompt, run + [ending] * bool(run[-1].calls)) for prompt, run in runs if run]
