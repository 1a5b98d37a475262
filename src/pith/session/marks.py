"""How Pith's own shortening of a tool result is told from anyone else's edit.

A `context_edit` has no field for its author, so the text ends with a checksum of itself. An edit
that someone derives from it, such as a redaction, fails the check and is honoured as theirs.
"""

import zlib

from pith.session.entries import ContextEdit
from pith.session.messages import UserMessage


def marked(text: str) -> str:
    return f"{text}\n[pith:{zlib.crc32(text.encode('utf-8', 'replace')):08x}]"


def is_own_shortening(edit: ContextEdit) -> bool:
    if edit.replacement is None:
        return False
    text = UserMessage(content=edit.replacement.content).text
    return text == marked(text.rpartition("\n")[0])
