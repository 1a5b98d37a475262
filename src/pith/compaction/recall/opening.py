"""Opening an entry or a note by its id, a page at a time."""

import re
from typing import NamedTuple

from pith.compaction.notes.stored import all_notes
from pith.compaction.recall.documents import Document, entry_document, note_document, surroundings
from pith.compaction.text import one_line
from pith.display import counted
from pith.errors import SessionError
from pith.session.branch import Branch
from pith.session.messages import ContentMessage
from pith.session.tokens import CHARS_PER_TOKEN, head

PAGE_TOKENS = 2000
MIN_PAGE_TOKENS = 100

_PAGE_FRAME = 200  # The weight of a page's first and last line.


class EntryPage(NamedTuple):
    id: str
    kind: str
    text: str
    number: int
    last: int  # The number of the entry's last page.
    images_of: str | None  # The entry that has the images, if there are any.


def can_open(branch: Branch, text: str) -> bool:
    return _find(branch, split_id(branch, text)[0]) is not None


def split_id(branch: Branch, text: str) -> tuple[str, int]:
    """An id may carry a page, as in `ab12cd34:2`."""
    text = text.strip().strip("[]")
    paged = None if text in branch.positions else re.fullmatch(r"(.+):(\d{1,9})", text)
    return (paged[1], int(paged[2])) if paged else (text, 1)


def open_entry(branch: Branch, paged_id: str, *, page_tokens: int = PAGE_TOKENS) -> EntryPage:
    entry_id, number = split_id(branch, paged_id)
    if (document := _find(branch, entry_id)) is None:
        raise SessionError(f'this branch has no message with the id "{one_line(entry_id, 40)}"')
    before, after = surroundings(branch, entry_id)
    parts = pages(before + document.text + after, page_tokens)
    if not 1 <= number <= len(parts):
        raise SessionError(f"entry {entry_id} has {counted(len(parts), 'page')}, no page {number}")
    message = branch.recorded(branch.positions[entry_id]) if entry_id in branch.positions else None
    has_images = isinstance(message, ContentMessage) and message.images and document.text
    images_of = branch.content_holder(entry_id) if has_images else None
    return EntryPage(entry_id, document.kind, parts[number - 1], number, len(parts), images_of)


def page_room(page_tokens: int) -> int:
    return max(page_tokens, MIN_PAGE_TOKENS) * CHARS_PER_TOKEN - _PAGE_FRAME


def pages(text: str, page_tokens: int) -> list[str]:
    """Parts that join to `text`, each ending with a line where one ends near."""
    room = page_room(page_tokens)
    parts = []
    start = 0
    while start < len(text):
        part = head(text[start : start + room], room)
        if start + len(part) < len(text):
            part = part[: part.rfind("\n", len(part) * 3 // 4) + 1] or part
        parts.append(part)
        start += len(part)
    return parts or [""]


def _find(branch: Branch, entry_id: str) -> Document | None:
    if (position := branch.positions.get(entry_id)) is not None:
        return next(map(entry_document, branch.history(position, position + 1)), None)
    notes = (note_document(*note) for note in all_notes(branch))
    return next((note for note in notes if note.id == entry_id), None)
