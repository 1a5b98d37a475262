"""Reading chat messages as Pi's.

The reading is only what compaction and recall see. What goes back to the caller is made from the
original message, in `outgoing`.
"""

import json
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from pith.api import chat
from pith.api.chat import Json, parts_of
from pith.api.encoded import encrypted_tokens, text_and_tokens
from pith.api.records import ORIGINAL
from pith.errors import SessionError
from pith.session.tokens import count_tokens

NewEntry = tuple[str, Json]
"""The type of an entry, and its fields."""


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
                entries += trial._entries(chat.sendable(message))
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
        if not isinstance(given := chat.plain(message), dict):
            raise SessionError("it must be a dict with a role and content")
        if (summary := chat.summary_in(given)) is not None:
            return [("compaction", {"summary": summary})]
        first, *others = self._messages(given)
        return [
            ("message", {"message": first, ORIGINAL: message}),
            *(("message", {"message": other}) for other in others),
        ]

    def _messages(self, message: Json) -> list[Json]:
        parts = parts_of(message)
        match message.get("role"):
            case _ if chat.is_system(message):
                # What is read here counts towards every later context, so it must be lasting.
                lasting = [] if chat.is_for_one_turn(message) else parts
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
        started = {part["id"] for part in parts if chat.is_server_call(part)}
        answered = {part.get("tool_use_id") for part in parts}
        self._open_server_calls = (self._open_server_calls | started) - answered
        return reply

    def _results_and_words(self, parts: list[Json]) -> list[Json]:
        messages = [self._result(p["tool_use_id"], p) for p in parts if chat.is_result(p)]
        if not messages:
            self._open_server_calls = frozenset()  # The user has begun another turn.
        said = _blocks([part for part in parts if not chat.is_result(part)])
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
        case _ if chat.is_image(part):
            return {"type": "image"}, 0
        case _ if chat.is_thinking(part):
            shown = part.get("thinking") or ""  # This may be only a summary of the thinking.
            hidden = encrypted_tokens(chat.signature_of(part)) - count_tokens(shown)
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
