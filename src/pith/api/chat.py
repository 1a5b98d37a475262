"""Reading chat messages of OpenAI and Anthropic as Pi's.

The two formats share no key with different meanings, so the same code serves both. The reading is
only what compaction and recall see. What goes back to the caller is made from the original message,
in `outgoing`.
"""

import base64
import json
import re
import zlib
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import msgspec

from pith.errors import SessionError
from pith.session.tokens import CHARS_PER_TOKEN, IMAGE_TOKENS, count_tokens

Json = dict[str, Any]
NewEntry = tuple[str, Json]  # These are the type of an entry, and its fields.

# An entry holds the caller's message under this key. Of several entries, the first holds it.
ORIGINAL = "original"
# A checkpoint stands between these in a chat. Pi uses the same words for its own model.
SUMMARY_OPENING = (
    "The conversation history before this point was compacted into the following summary:"
    "\n\n<summary>\n"
)
SUMMARY_CLOSING = "\n</summary>"
PAGE_TOKENS = IMAGE_TOKENS + 800  # The model gets a picture of the page, and its text.
_AUDIO_BYTES_PER_TOKEN = 1600  # This is ten tokens for each second at 128 kbit/s.
_BOOKKEEPING_KEYS = frozenset(
    {"type", "id", "tool_use_id", "caller", "cache_control", "signature", "encrypted_index"}
)
_PAGE = re.compile(rb"/Type\s*/Page\b")
# Since PDF 1.5, the objects that describe pages may be inside compressed "object streams".
_OBJECT_STREAM = re.compile(rb"/ObjStm\b.{0,500}?stream\r?\n(.*?)(?:endstream|\Z)", re.DOTALL)
_MAX_INFLATED_BYTES = 2**25
_TYPICAL_PAGE_BYTES = 50_000


@dataclass
class ChatReader:
    """Reads the messages of one conversation in order, and remembers the calls made so far."""

    _tool_names: dict[str, str] = field(default_factory=dict)  # The keys are the ids of calls.
    _open_server_calls: frozenset[str] = frozenset()

    def read_all(self, messages: Iterable[object]) -> list[NewEntry]:
        """The entries for these messages. After an error, it is as if none had been read."""
        trial = ChatReader(self._tool_names, self._open_server_calls)
        entries: list[NewEntry] = []
        for index, message in enumerate(messages):
            try:
                entries += trial._entries(_sendable(message))
            except KeyError as error:
                cause = f"the key {error} is missing"
                raise SessionError(f"cannot read message {index}: {cause}") from None
            except (SessionError, TypeError, AttributeError) as error:
                raise SessionError(f"cannot read message {index}: {error}") from None
        self._open_server_calls = trial._open_server_calls
        return entries

    def read_again(self, saved: Iterable[Json]) -> Iterator[Json]:
        """Saved records with today's reading of each original, whichever version saved them."""
        readings: deque[NewEntry] = deque()
        for record in saved:
            if ORIGINAL in record:
                try:
                    readings = deque(self.read_all([record[ORIGINAL]]))
                except SessionError:
                    readings.clear()  # The saved reading still serves.
            if readings and readings[0][0] == record.get("type"):
                yield record | readings.popleft()[1]
            else:
                yield record

    def _entries(self, message: object) -> list[NewEntry]:
        if not isinstance(given := plain(message), dict):
            raise SessionError("it must be a dict with a role and content")
        text = given.get("content")
        if (
            given.get("role") == "user"
            and isinstance(text, str)
            and text.startswith(SUMMARY_OPENING)
        ):
            summary = text.removeprefix(SUMMARY_OPENING).removesuffix(SUMMARY_CLOSING)
            return [("compaction", {"summary": summary})]
        first, *others = self._messages(given)
        return [
            ("message", {"message": first, ORIGINAL: message}),
            *(("message", {"message": other}) for other in others),
        ]

    def _messages(self, message: Json) -> list[Json]:
        parts = parts_of(message)
        match message.get("role"):
            case _ if is_system(message):
                # What is read here counts towards every later context, so it must be lasting.
                lasting = [] if is_for_one_turn(message) else parts
                return [{"role": "system", "content": _blocks(lasting)}]
            case "assistant":
                return [self._reply(message, parts)]
            case "tool":
                return [self._result(message["tool_call_id"], message)]
            case "user":
                return self._results_and_words(parts)
            case role:
                known = "system, developer, user, assistant or tool"
                raise SessionError(f"its role is {role!r}, but must be {known}")

    def _reply(self, message: Json, parts: list[Json]) -> Json:
        blocks = _blocks(parts + parts_of({"content": message.get("refusal")}))
        blocks += map(_openai_call, message.get("tool_calls") or [])
        calls = {block["id"]: block["name"] for block in blocks if block["type"] == "toolCall"}
        self._tool_names.update(calls)
        stop_reason = "toolUse" if calls else "stop"
        reply = {"role": "assistant", "content": blocks, "stopReason": stop_reason} | self._place()
        started = {part["id"] for part in parts if is_server_call(part)}
        answered = {part.get("tool_use_id") for part in parts}
        self._open_server_calls = (self._open_server_calls | started) - answered
        return reply

    def _results_and_words(self, parts: list[Json]) -> list[Json]:
        messages = [self._result(p["tool_use_id"], p) for p in parts if is_result(p)]
        if not messages:
            self._open_server_calls = frozenset()  # The user has begun another turn.
        said = _blocks([part for part in parts if not is_result(part)])
        if said or not messages:
            messages.append({"role": "user", "content": said} | self._place())
        return messages

    def _result(self, call_id: str, result: Json) -> Json:
        has_failed = result.get("is_error") or result.get("status") == "failed"
        return {
            "role": "toolResult",
            "toolCallId": call_id,
            "toolName": self._tool_names.get(call_id, "tool"),
            "content": _blocks(parts_of(result)),
            "isError": True if has_failed else None,  # Few callers report a failure so.
        }

    def _place(self) -> Json:
        return {"insideServerCall": True} if self._open_server_calls else {}


def _blocks(parts: list[Json]) -> list[Json]:
    blocks = []
    for part in parts:
        block, encoded_tokens = _block(part)
        blocks.append(block)
        if encoded_tokens > 0:
            blocks.append({"type": "encoded", "tokens": encoded_tokens})
    return blocks


def _block(part: Json) -> tuple[Json, int]:
    """Pi's block for a part, and the tokens of the encoded data that the block leaves out."""
    match part:
        case _ if is_image(part):
            return {"type": "image"}, 0
        case _ if is_thinking(part):
            shown = part.get("thinking") or ""  # This may be only a summary of the thinking.
            hidden = _encrypted_tokens(signature_of(part)) - count_tokens(shown)
            return {"type": "thinking", "thinking": shown}, hidden
        case {"type": "tool_use"}:
            return _call(part["id"], part["name"], part.get("input")), 0
        case {"text": str(text)}:
            return {"type": "text", "text": text}, 0
    text, tokens = text_and_tokens(part)
    return {"type": "attachment", "text": f"[{part.get('type')}] {text}".rstrip()}, tokens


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


# The parts of a message


def plain(value: object) -> Any:
    """A copy as JSON values. The objects of both SDKs are Pydantic models."""
    return msgspec.to_builtins(value, enc_hook=_dumped)


def _dumped(value: Any) -> Any:
    if not hasattr(value, "model_dump"):
        raise TypeError(f"it holds a {type(value).__name__}, which is not JSON")
    if not type(value).__module__.startswith("anthropic."):
        return value.model_dump(exclude_none=True)
    # This is how Anthropic's SDK sends its own objects. Some fields are required even when null.
    private = getattr(value, "__api_exclude__", None)
    return value.model_dump(mode="json", by_alias=True, exclude_unset=True, exclude=private)


def _sendable(message: Any) -> Any:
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


# A provider decodes a PDF, a recording or an encrypted result before its model reads it. So the
# base64 must not be treated as text, but what it stands for still takes room in the window.


def text_and_tokens(block: dict[str, Any]) -> tuple[str, int]:
    """All that can be read in a block, and the estimated tokens of all that cannot."""
    pieces = list(_pieces(block))
    text = "\n".join(piece for piece in pieces if isinstance(piece, str))
    return text, sum(piece for piece in pieces if isinstance(piece, int))


def _encrypted_tokens(data: str) -> int:
    """Encrypted text is taken to be as long as the text itself."""
    return len(data) * 3 // 4 // CHARS_PER_TOKEN


def _pieces(value: Any) -> Iterator[str | int]:
    """Each text inside a JSON value, and a number of tokens for each piece of encoded data."""
    match value:
        case {"type": "image" | "image_url"}:
            yield IMAGE_TOKENS
        case {"type": "text", "data": str(text)}:
            yield text
        case {"type": "base64", "data": str(data)}:
            yield PAGE_TOKENS * _count_pages(data)
        case {"file_data": str(data), **others}:
            yield from _pieces(others)
            yield PAGE_TOKENS * _count_pages(data)
        case {"type": "input_audio", "input_audio": {"data": str(data)}}:
            yield max(1, len(data) * 3 // 4 // _AUDIO_BYTES_PER_TOKEN)
        case {"type": "url", "url": name} | {"type": "file", "file_id": name}:
            yield str(name)
            yield PAGE_TOKENS  # Only the provider has the file, so its length is unknown.
        case {"type": "file", "file": {"file_id": _} as file}:
            yield from _pieces({"type": "file"} | file)
        case dict():
            for key, inner in value.items():
                if key in _BOOKKEEPING_KEYS:
                    continue
                if key.startswith("encrypted_") and isinstance(inner, str):
                    yield _encrypted_tokens(inner)
                else:
                    yield from _pieces(inner)
        case list() | tuple():
            for inner in value:
                yield from _pieces(inner)
        case str() | int() | float():
            yield str(value)


def _count_pages(data: str) -> int:
    """`data` is a PDF in base64, which OpenAI's callers put in a `data:` URL.

    If no page can be found, as in an encrypted file, the count is a guess from the length.
    """
    try:
        pdf = base64.b64decode(data.rpartition(",")[2] + "==")
    except ValueError:
        return 1
    pages, room = len(_PAGE.findall(pdf)), _MAX_INFLATED_BYTES
    for stream in _OBJECT_STREAM.finditer(pdf):
        with suppress(zlib.error):
            objects = zlib.decompressobj().decompress(stream[1], room)
            pages += len(_PAGE.findall(objects))
            if (room := room - len(objects)) <= 0:
                break
    return pages or max(1, len(pdf) // _TYPICAL_PAGE_BYTES)
