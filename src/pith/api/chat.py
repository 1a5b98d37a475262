"""Chat messages of OpenAI and Anthropic, read as Pi's.

The two formats share no key with different meanings, so one reader serves both. The reading is
only what compaction and recall see: a message that is kept goes back to the caller as it came.
"""

import json
from typing import Any

import msgspec

from pith.compaction.calls import values_text
from pith.errors import SessionError

Json = dict[str, Any]

# As Pi words it for its own model.
_OPENING = (
    "The conversation history before this point was compacted into the following summary:"
    "\n\n<summary>\n"
)
_CLOSING = "\n</summary>"
_OPAQUE_KEYS = frozenset({"type", "id", "tool_use_id", "encrypted_content", "cache_control"})


def summary_message(summary: str) -> Json:
    return {"role": "user", "content": f"{_OPENING}{summary}{_CLOSING}"}


def summary_in(message: Json) -> str | None:
    """The summary, if this is a `summary_message`."""
    text = message.get("content")
    if message.get("role") == "user" and isinstance(text, str) and text.startswith(_OPENING):
        return text.removeprefix(_OPENING).removesuffix(_CLOSING)
    return None


def plain(value: object) -> Any:
    """A copy as JSON values. The objects of both SDKs are Pydantic models."""
    return msgspec.to_builtins(value, enc_hook=_dumped)


def read_message(message: Json, tool_names: dict[str, str]) -> list[Json]:
    """Pi's messages for one chat message. Results name their tool, which `tool_names` learns."""
    content = _parts(message.get("content"))
    match message.get("role"):
        case "system" | "developer":
            return [{"role": "system", "content": _blocks(content)}]
        case "assistant":
            blocks = _blocks(content) + _blocks(_parts(message.get("refusal")))
            blocks += map(_openai_call, message.get("tool_calls") or [])
            calls = {block["id"]: block["name"] for block in blocks if block["type"] == "toolCall"}
            tool_names.update(calls)
            stop_reason = "toolUse" if calls else "stop"
            return [{"role": "assistant", "content": blocks, "stopReason": stop_reason}]
        case "tool":
            return [_result(message["tool_call_id"], message, tool_names)]
        case "user":
            results = [_result(p["tool_use_id"], p, tool_names) for p in content if _is_result(p)]
            said = _blocks(without_results(message)["content"])
            return results + [{"role": "user", "content": said}] * (bool(said) or not results)
        case role:
            known = "system, developer, user, assistant or tool"
            raise SessionError(f"its role is {role!r}, but must be {known}")


def without_results(message: Json) -> Json:
    """A user's message less its tool results, for when their calls have been dropped."""
    return message | {"content": [p for p in _parts(message.get("content")) if not _is_result(p)]}


def images_in(message: Json, call_id: str | None) -> list[Json]:
    """The image blocks of a chat message, or of the result in it that answers `call_id`."""
    parts = _parts(message.get("content"))
    if call_id is not None and message.get("role") == "user":
        results = [part for part in parts if part.get("tool_use_id") == call_id]
        parts = [part for result in results for part in _parts(result.get("content"))]
    return list(filter(_is_image, parts))


def _dumped(value: Any) -> Any:
    if not hasattr(value, "model_dump"):
        raise TypeError(f"it holds a {type(value).__name__}, which is not JSON")
    return value.model_dump(exclude_none=True)


def _parts(content: object) -> list[Json]:
    if isinstance(content, str):
        return [{"type": "text", "text": content}]
    if content is None:
        return []
    if isinstance(content, list) and all(isinstance(part, dict) for part in content):
        return content
    raise SessionError("its content must be a string or a list of blocks")


def _is_result(part: Json) -> bool:
    return part.get("type") == "tool_result"


def _is_image(part: Json) -> bool:
    return part.get("type") in ("image", "image_url")


def _result(call_id: str, result: Json, tool_names: dict[str, str]) -> Json:
    return {
        "role": "toolResult",
        "toolCallId": call_id,
        "toolName": tool_names.get(call_id, "tool"),
        "content": _blocks(_parts(result.get("content"))),
        "isError": True if result.get("is_error") else None,  # Few callers report a failure so.
    }


def _blocks(parts: list[Json]) -> list[Json]:
    return [_block(part) for part in parts]


def _block(part: Json) -> Json:
    match part:
        case _ if _is_image(part):
            return {"type": "image"}
        case {"type": "thinking" | "redacted_thinking"}:
            return {"type": "thinking", "thinking": part.get("thinking", "")}
        case {"type": "tool_use"}:
            return _call(part["id"], part["name"], part.get("input"))
        case {"text": str(text)}:
            return {"type": "text", "text": text}
        case {"source": {"type": "text", "data": str(text)}}:
            return _attachment(f"[document] {text}")
        case {"source": {"type": "content", "content": content}}:
            return _attachment(f"[document] {values_text(_readable(content))}")
        case {"type": "document" | "file" | "input_audio" as kind}:
            return _attachment(f"[{kind}]")
    return _attachment(f"[{part.get('type')}] {values_text(_readable(part))}")


def _attachment(text: str) -> Json:
    return {"type": "attachment", "text": text}


def _readable(value: Any) -> Any:
    """A block of another kind, such as a server's tool result, less what nobody can read."""
    if isinstance(value, dict):
        return [_readable(inner) for key, inner in value.items() if key not in _OPAQUE_KEYS]
    return list(map(_readable, value)) if isinstance(value, list) else value


def _openai_call(call: Json) -> Json:
    function = call.get("custom") or call["function"]
    arguments = function.get("arguments") or function.get("input")
    try:
        return _call(call["id"], function["name"], json.loads(arguments))
    except (TypeError, ValueError):  # Models write invalid JSON, and some servers parse it first.
        return _call(call["id"], function["name"], arguments)


def _call(call_id: str, name: str, arguments: object) -> Json:
    named = arguments if isinstance(arguments, dict) else {"input": arguments} if arguments else {}
    return {"type": "toolCall", "id": call_id, "name": name, "arguments": named}
