"""Opening an entry, a note or a file's text by its id, a page at a time."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from pith.compaction.recall.documents import (
    Document,
    OtherSession,
    Reached,
    entry_document,
    note_documents,
)
from pith.compaction.recall.files import FILE_ID, file_document
from pith.compaction.recall.reach import Reach, reach_of
from pith.compaction.text import one_line
from pith.display import counted
from pith.errors import SessionError
from pith.session.branch import Branch
from pith.session.tokens import CHARS_PER_TOKEN, head

PAGE_TOKENS = 2000
MIN_PAGE_TOKENS = 100
ONE_PAGE = 2**30  # Pages protect a model's context, and a person can scroll instead.

_PAGE_FRAME = 200  # This is the weight of a page's first and last line.
_KEYED_ID = re.compile(r"([0-9a-f]{8})/(\S+)")
_NOTE_ID = re.compile(r"n\d+")


class EntryPage(NamedTuple):
    id: str
    kind: str
    text: str
    number: int
    last: int  # This is the number of the entry's last page.
    images_of: str | None  # This is the entry that has the images, if there are any.
    session: OtherSession | None


def split_id(branch: Branch, text: str) -> tuple[str, int]:
    """An id may carry a page, as in `ab12cd34:2`."""
    text = text.strip()
    text = text if text.startswith(FILE_ID) else text.strip("[]")
    paged = None if text in branch.positions else re.fullmatch(r"(.+):(\d{1,9})", text)
    return (paged[1], int(paged[2])) if paged else (text, 1)


def has_key(paged_id: str) -> bool:
    """Whether an id names its session, as those of another session's hits do."""
    return bool(_KEYED_ID.fullmatch(paged_id.strip().strip("[]")))


def find(reach: Reach, paged_id: str) -> Document | None:
    """An id without a session's key means the nearest branch of the lineage that has it."""
    wanted, _ = split_id(reach.branch, paged_id)
    if wanted.startswith(FILE_ID):
        return file_document(reach, wanted.removeprefix(FILE_ID))
    if keyed := _KEYED_ID.fullmatch(wanted):
        return _find_in(reach.with_key(keyed[1]), keyed[2])
    return _find_in(reach.lineage(), wanted)


def require(reach: Reach, paged_id: str) -> Document:
    if document := find(reach, paged_id):
        return document
    wanted = one_line(split_id(reach.branch, paged_id)[0], 60)
    where = "the project" if reach.is_project else "this branch"
    missing = f'{where} has no message with the id "{wanted}"'
    raise SessionError(". ".join([missing, *reach.problems[:1]]))


def open_entry(
    reach: Branch | Reach, paged_id: str, *, page_tokens: int = PAGE_TOKENS
) -> EntryPage:
    reach = reach_of(reach)
    return page_of(require(reach, paged_id), split_id(reach.branch, paged_id)[1], page_tokens)


def page_of(document: Document, number: int, page_tokens: int) -> EntryPage:
    parts = pages(document.opened, page_tokens)
    if not 1 <= number <= len(parts):
        raise SessionError(
            f"entry {document.id} has {counted(len(parts), 'page')}, no page {number}"
        )
    text, about = parts[number - 1], (document.images_of, document.session)
    return EntryPage(document.id, document.kind, text, number, len(parts), *about)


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


def _find_in(branches: Iterator[Reached], own_id: str) -> Document | None:
    for reached in branches:
        if (position := reached.branch.positions.get(own_id)) is not None:
            return entry_document(reached, position)
        for note in note_documents(reached) if _NOTE_ID.fullmatch(own_id) else ():
            if note.own_id == own_id:
                return note
    return None
