"""The marks by which Pith records what a session's entries do not say themselves.

A `context_edit` has no field for its author, so Pith's shortening of a tool result ends with a
checksum of itself. An edit that someone derives from it, such as a redaction, fails the check and
is honoured as theirs.

A message that an extension sends with `sendUserMessage` is stored like one that the user typed, so
Pith puts a `custom` entry before it that names its timestamp.
"""

import zlib

from pith.session.entries import ContextEdit, CustomEntry
from pith.session.messages import UserMessage

SENT_BY_EXTENSION = "pith-sent-by-extension"
PIN_ENTRY = "pith-pin"  # It has the pinned `text`, or the `path` of a pinned file.
FORGET_ENTRY = "pith-forget"  # It has the `id` of a pin, a note or a dropped message.


def marked(text: str) -> str:
    return f"{text}\n[pith:{zlib.crc32(text.encode('utf-8', 'replace')):08x}]"


def is_own_shortening(edit: ContextEdit) -> bool:
    if edit.replacement is None:
        return False
    text = UserMessage(content=edit.replacement.content).text
    return text == marked(text.rpartition("\n")[0])


def marked_timestamp(entry: CustomEntry) -> object:
    """The timestamp of the message that this entry says an extension sent, if it says so."""
    is_mark = entry.custom_type == SENT_BY_EXTENSION and isinstance(entry.data, dict)
    return entry.data.get("timestamp") if is_mark else None
