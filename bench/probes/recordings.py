"""A recorded session, reduced to a conversation that real Pi can send to a strict server."""

import zlib
from pathlib import Path
from typing import NamedTuple

from pith.session.entries import MessageEntry, parse_entry
from pith.session.file import read_records, read_session
from pith.session.messages import AssistantMessage, ToolResult, UserMessage

_ZEROS = {"input": 0, "output": 0, "cacheRead": 0, "cacheWrite": 0}
_NO_USAGE = _ZEROS | {"totalTokens": 0, "cost": _ZEROS | {"total": 0}}


class Recording(NamedTuple):
    """The messages of the active branch, as Pi's JSON and, in the same order, as typed entries."""

    name: str
    records: list[dict]
    entries: list[MessageEntry]


def read_recording(path: Path) -> Recording:
    """Leave out whatever is not a message, failed replies, and calls that have no result."""
    by_id = {record.get("id"): record for record in read_records(path)}
    history = read_session(path).branch().history()
    replies = [m for _, m in history if isinstance(m, AssistantMessage) and not m.failed]
    called = {call.id for reply in replies for call in reply.calls}
    paired = called & {m.tool_call_id for _, m in history if isinstance(m, ToolResult)}
    records = []
    for entry_id, message in history:
        record = by_id[entry_id]
        if isinstance(message, UserMessage) and records and _is_result(records[-1]):
            records.append(_closing_reply(records[-1]))
        if isinstance(message, AssistantMessage):
            reply = _cleaned_reply(record["message"], paired)
            if not message.failed and reply["content"]:
                records.append(record | {"message": reply})
        elif not isinstance(message, ToolResult) or message.tool_call_id in paired:
            records.append(record)
    return Recording(path.stem, records, list(map(parse_entry, records)))


def _is_result(record):
    return record.get("message", {}).get("role") == "toolResult"


def _closing_reply(result):
    """A run that the user cut short is given an ending, or else it could not be repeated live."""
    reply = {
        "role": "assistant",
        "content": [{"type": "text", "text": "Stopping here."}],
        "api": "openai-completions",
        "provider": "main",
        "model": "chat",
        "usage": _NO_USAGE,
        "stopReason": "stop",
        "timestamp": result["message"].get("timestamp", 0),
    }
    return result | {"id": f"{zlib.crc32(result['id'].encode()):08x}", "message": reply}


def _cleaned_reply(reply, paired_call_ids):
    """Remove the usage and the thinking.

    The usage describes the recording's own context, and would make Pi compact too early. The
    scripted server cannot replay thinking, so a replayed turn would differ from the recorded one.
    """
    content = [
        block
        for block in reply.get("content") or []
        if (block.get("type") == "text" and block.get("text", "").strip())
        or (block.get("type") == "toolCall" and block.get("id") in paired_call_ids)
    ]
    return reply | {"content": content, "usage": _NO_USAGE}
