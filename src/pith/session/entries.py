"""The entries of a session: their types, their conversion from JSON, and who wrote what in them.

Pi validates nothing that it reads, so whatever does not fit these types is left out piece by piece
(a block, a field) and the entry keeps its place in the tree.
"""

import re
import zlib
from datetime import datetime
from typing import Any, NamedTuple, TypeVar, get_args

import msgspec

from pith.session import messages

R = TypeVar("R", bound=messages.Record)

# Pith's `custom` entries have these types.
SENT_BY_EXTENSION = "pith-sent-by-extension"
PIN_ENTRY = "pith-pin"  # It has the pinned `text`, or the `path` of a pinned file.
FORGET_ENTRY = "pith-forget"  # It has the `id` of a pin, a note or a dropped message.

_SKILL = re.compile(r'(?s)<skill name="([^"]+)" location="([^"]+)">\n(.*?)\n</skill>(?:\n\n|\Z)')
_FILE = re.compile(r'(?s)<file name="([^"\n]+)">(?:\n(.*?)\n|[^\n]*?)</file>\n')


class Entry(messages.Record):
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

    message: messages.Message = msgspec.field(default_factory=messages.UnknownMessage)


class CompactionEntry(Entry):
    summary: str = ""
    first_kept_entry_id: str | None = None
    tokens_before: int = 0
    details: Any = None
    usage: messages.Usage | None = None
    from_hook: bool = False
    system_message: messages.SystemMessage | None = None


class Replacement(messages.Record):
    content: str | list[messages.Block] = ""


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
    usage: messages.Usage = msgspec.field(default_factory=messages.Usage)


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
_ROLES = {kind.__struct_config__.tag: kind for kind in get_args(messages.Message)}
_BLOCKS = {kind.__struct_config__.tag: kind for kind in get_args(messages.Block)}
_NESTED: dict[str, type[messages.Record]] = {
    "replacement": Replacement,
    "usage": messages.Usage,
    "cost": messages.Cost,
}
MISFIT = (msgspec.ValidationError, UnicodeError)  # The latter for a lone surrogate in a key.


def parse_entry(raw: dict[str, Any]) -> Entry:
    """Type one entry of format 2 or 3."""
    kind = str(raw.get("type"))
    if kind == "custom_message":
        return _holding(_convert(raw, messages.CustomMessage), raw)
    if kind == "branch_summary" and raw.get("summary"):
        return _holding(_convert(raw, messages.BranchSummary), raw)
    if kind == "message":
        try:
            return msgspec.convert(raw, MessageEntry)
        except MISFIT:
            return _holding(parse_message(raw.get("message")), raw)
    return _convert(raw, _ENTRY_TYPES.get(kind, Entry))


def parse_message(raw: object) -> messages.Message:
    if not isinstance(raw, dict):
        return messages.UnknownMessage()
    role = "custom" if raw.get("role") == "hookMessage" else str(raw.get("role"))
    message: messages.Message = _convert(
        raw | {"role": role}, _ROLES.get(role, messages.UnknownMessage)
    )
    return message


def _holding(message: messages.Message, raw: dict[str, Any]) -> MessageEntry:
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
        elif field.name in _NESTED and isinstance(value, dict):
            values[field.name] = _convert(value, _NESTED[field.name])
        else:
            try:
                values[field.name] = msgspec.convert(value, field.type, strict=False)
            except MISFIT:
                continue
    return kind(**values)


def _salvage_blocks(blocks: list[Any]) -> list[messages.Block]:
    return [
        _convert(block, kind)
        for block in blocks
        if isinstance(block, dict) and (kind := _BLOCKS.get(str(block.get("type"))))
    ]


def marked(text: str) -> str:
    """An edit has no field for its author, so Pith's shortening ends with a checksum of itself.

    An edit that someone derives from it, such as a redaction, fails the check and counts as theirs.
    """
    return f"{text}\n[pith:{zlib.crc32(text.encode('utf-8', 'replace')):08x}]"


def is_own_shortening(edit: ContextEdit) -> bool:
    if edit.replacement is None:
        return False
    text = messages.UserMessage(content=edit.replacement.content).text
    return text == marked(text.rpartition("\n")[0])


def marked_timestamp(entry: CustomEntry) -> object:
    """A message that an extension sends with `sendUserMessage` is stored like one that the user
    typed, so Pith puts an entry before it that names its timestamp. Other entries give None.
    """
    is_mark = entry.custom_type == SENT_BY_EXTENSION and isinstance(entry.data, dict)
    return entry.data.get("timestamp") if is_mark else None


class Expansion(NamedTuple):
    path: str
    text: str | None  # An image has none.
    skill: str = ""


class Expanded(NamedTuple):
    texts: list[Expansion]
    typed: str


def expansions_of(message: str) -> Expanded:
    """Pi puts a skill, and the files of `pi @file`, in front of the text that the user typed."""
    found = []
    if skill := _SKILL.match(message):
        message = message[skill.end() :]
        found.append(Expansion(skill[2], skill[3], skill[1]))
    while file := _FILE.match(message):
        message = message[file.end() :]
        found.append(Expansion(file[1], file[2]))
    return Expanded(found, message)
