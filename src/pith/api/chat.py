"""Chat messages of OpenAI and Anthropic as JSON, and the parts that they are made of.

The two formats share no key with different meanings, so the same code serves both.
"""

from typing import Any

import msgspec

from pith.errors import SessionError

Json = dict[str, Any]

# Pi uses the same words for its own model.
_OPENING = (
    "The conversation history before this point was compacted into the following summary:"
    "\n\n<summary>\n"
)
_CLOSING = "\n</summary>"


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


def sendable(message: Any) -> Any:
    """A whole response of Anthropic's has fields, such as `usage`, that no request may have."""
    if isinstance(message, dict):
        if message.get("type") == "message" and "usage" in message:
            return {"role": message["role"], "content": message["content"]}
    elif getattr(message, "type", None) == "message" and hasattr(message, "usage"):
        return {"role": message.role, "content": list(message.content)}
    return message


def parts_of(holder: Json) -> list[Json]:
    """The content of a message or of a tool result, as a list of blocks."""
    content = holder.get("content")
    if isinstance(content, str):
        return [{"type": "text", "text": content}]
    if content is None:
        return []
    if isinstance(content, list | tuple) and all(isinstance(part, dict) for part in content):
        return list(content)
    raise SessionError("its content must be a string or a list of blocks")


def is_system(message: Json) -> bool:
    return message.get("role") in ("system", "developer")


def is_result(part: Json) -> bool:
    """Whether this is the result of a tool that the caller ran."""
    return part.get("type") == "tool_result"


def is_server_call(part: Json) -> bool:
    """Whether this calls a tool that Anthropic runs: `server_tool_use` or `mcp_tool_use`."""
    return str(part.get("type")).endswith("_tool_use")


def is_thinking(part: Json) -> bool:
    return part.get("type") in ("thinking", "redacted_thinking")


def signature_of(thinking: Json) -> str:
    """The encrypted form of a thinking block. Servers that imitate Anthropic's may give none."""
    return str(thinking.get("signature") or thinking.get("data") or "")


def is_for_one_turn(system: Json) -> bool:
    """Whether the model stops seeing this system message's text at the next user message."""
    return system.get("clear_at") == "next_user_message"


def is_image(part: Json) -> bool:
    return part.get("type") in ("image", "image_url")


def images_in(message: Json, call_id: str | None) -> list[Json]:
    """The image blocks of a chat message, or of the result in it that answers `call_id`."""
    parts = parts_of(message)
    if call_id is not None and message.get("role") == "user":
        results = [part for part in parts if part.get("tool_use_id") == call_id]
        parts = [part for result in results for part in parts_of(result)]
    return list(filter(is_image, parts))


def _dumped(value: Any) -> Any:
    if not hasattr(value, "model_dump"):
        raise TypeError(f"it holds a {type(value).__name__}, which is not JSON")
    if not type(value).__module__.startswith("anthropic."):
        return value.model_dump(exclude_none=True)
    # This is how Anthropic's SDK sends its own objects. Some fields are required even when null.
    private = getattr(value, "__api_exclude__", None)
    return value.model_dump(mode="json", by_alias=True, exclude_unset=True, exclude=private)
