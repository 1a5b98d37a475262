"""The entries of a session, and their conversion from JSON.

Pi validates nothing that it reads, so whatever does not fit these types is left out piece by piece
(a block, a field) and the entry keeps its place in the tree.
"""

from datetime import datetime
from typing import Any, TypeVar, get_args

import msgspec

from pith.session.messages import (
    Block,
    BranchSummary,
    CustomMessage,
    Message,
    Record,
    SystemMessage,
    UnknownMessage,
    Usage,
)

R = TypeVar("R", bound=Record)


class Entry(Record):
    """A node of the session tree. Entry types that Pith does not read are plain `Entry`s."""

    id: str = ""
    parent_id: str | None = None
    timestamp: str = ""

    @property
    def seconds(self) -> float:
        """When it was written, in Unix seconds, or 0 if that cannot be read."""
        try:
            return datetime.fromisoformat(self.timestamp).timestamp()
        except ValueError:
            return 0


class MessageEntry(Entry):
    """An entry that the model sees: `message`, `custom_message` or `branch_summary`."""

    message: Message = msgspec.field(default_factory=UnknownMessage)


class CompactionEntry(Entry):
    summary: str = ""
    first_kept_entry_id: str | None = None
    tokens_before: int = 0
    details: Any = None
    usage: Usage | None = None
    from_hook: bool = False
    system_message: SystemMessage | None = None


class Replacement(Record):
    content: str | list[Block] = ""


class ContextEdit(Entry):
    target_id: str = ""
    replacement: Replacement | None = None


class CustomEntry(Entry):
    custom_type: str = ""
    data: Any = None

    def text_field(self, key: str) -> str:
        value = self.data.get(key) if isinstance(self.data, dict) else None
        return value if isinstance(value, str) else ""


class UsageEntry(Entry):
    """Usage that belongs to no message, such as that of a refresh of the prompt cache."""

    kind: str = ""
    note: str = ""
    usage: Usage = msgspec.field(default_factory=Usage)


class ModelChange(Entry):
    provider: str = ""
    model_id: str = ""


class SessionInfo(Entry):
    name: str = ""


_ENTRY_TYPES: dict[str, type[Entry]] = {
    "message": MessageEntry,
    "compaction": CompactionEntry,
    "context_edit": ContextEdit,
    "custom": CustomEntry,
    "usage": UsageEntry,
    "model_change": ModelChange,
    "session_info": SessionInfo,
}
_ROLES = {kind.__struct_config__.tag: kind for kind in get_args(Message)}
_BLOCKS = {kind.__struct_config__.tag: kind for kind in get_args(Block)}
MISFIT = (msgspec.ValidationError, UnicodeError)  # The latter for a lone surrogate in a key.


def parse_entry(raw: dict[str, Any]) -> Entry:
    """Type one entry of format 2 or 3."""
    kind = str(raw.get("type"))
    if kind == "custom_message":
        return _holding(_convert(raw, CustomMessage), raw)
    if kind == "branch_summary" and raw.get("summary"):
        return _holding(_convert(raw, BranchSummary), raw)
    if kind == "message":
        try:
            return msgspec.convert(raw, MessageEntry)
        except MISFIT:
            return _holding(parse_message(raw.get("message")), raw)
    return _convert(raw, _ENTRY_TYPES.get(kind, Entry))


def parse_message(raw: object) -> Message:
    if not isinstance(raw, dict):
        return UnknownMessage()
    role = "custom" if raw.get("role") == "hookMessage" else str(raw.get("role"))
    message: Message = _convert(raw | {"role": role}, _ROLES.get(role, UnknownMessage))
    return message


def _holding(message: Message, raw: dict[str, Any]) -> MessageEntry:
    return MessageEntry(**msgspec.structs.asdict(_convert(raw, Entry)), message=message)


def _convert(raw: dict[str, Any], kind: type[R]) -> R:
    try:
        return msgspec.convert(raw, kind)
    except MISFIT:
        return _salvage(raw, kind)


def _salvage(raw: dict[str, Any], kind: type[R]) -> R:
    """Keep each field that fits; the others take their defaults."""
    values: dict[str, Any] = {}
    for field in msgspec.structs.fields(kind):
        value = raw.get(field.encode_name)
        if field.name == "content" and isinstance(value, list):
            values["content"] = _salvage_blocks(value)
        elif field.name == "replacement" and isinstance(value, dict):
            values["replacement"] = _convert(value, Replacement)
        else:
            try:
                values[field.name] = msgspec.convert(value, field.type, strict=False)
            except MISFIT:
                continue
    return kind(**values)


def _salvage_blocks(blocks: list[Any]) -> list[Block]:
    return [
        _convert(block, kind)
        for block in blocks
        if isinstance(block, dict) and (kind := _BLOCKS.get(str(block.get("type"))))
    ]
