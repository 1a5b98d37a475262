"""The branches that recall may read."""

import re
from collections.abc import Iterator
from itertools import accumulate
from typing import NamedTuple

from pith.checkpoint.calls import relative
from pith.checkpoint.kept import file_text, is_known_file, on_disk
from pith.checkpoint.text import one_line
from pith.display import counted
from pith.errors import SessionError
from pith.recall.documents import Document, OtherSession, Reached, entry_document, note_documents
from pith.recall.ranking import Passage, Scan
from pith.session.branch import Branch
from pith.session.tokens import CHARS_PER_TOKEN, head


class Reach:
    """This reaches one branch. `pith.history` extends it to the sessions on the disk.

    Branches are given one at a time, so that a large project is never in memory at once.
    """

    is_project = False  # This says whether the project's other sessions are in reach.

    def __init__(self, branch: Branch) -> None:
        self.branch = branch
        self.problems: list[str] = []  # Each is a sentence about a session that was left out.

    def lineage(self, *, oldest_first: bool = False) -> Iterator[Reached]:
        """The present branch, then the branches that it came from."""
        yield Reached(self.branch)

    def scan(self, scan: Scan) -> None:
        """Give a search all that is in reach."""
        for reached in self.lineage():
            scan.add(reached)

    def with_key(self, key: str) -> Iterator[Reached]:
        """The branches that are in reach in the session that has this key."""
        yield from ()


def reach_of(given: Branch | Reach) -> Reach:
    return given if isinstance(given, Reach) else Reach(given)


# A file's last known text, as a document that recall opens.

FILE_ID = "file:"  # With a path after it, this is the id of that file's text.

# A plain word is searched for, even if a file has that name. So is a path in quotes.
_PATH = re.compile(r"[^\"'`\n\0]*[./\\][^\n\0]*")
_MAX_PATH = 1000
_FILE_KINDS = {
    "equal": "file, equal to the one on the disk",
    "changed": "file, as the session last showed it, but the file now differs",
    "unreadable": "file, as the session last showed it, but the file is now gone or unreadable",
    "unchecked": "file, unchecked, as the session last showed it",
}


def file_document(reach: Reach, path: str) -> Document | None:
    disk = on_disk(path, reach.branch.cwd)
    text = file_text((branch for branch, _ in reach.lineage(oldest_first=True)), path, disk)
    kind = _FILE_KINDS[disk.state_of(text == disk.text)]
    return None if text is None else Document(FILE_ID + path, kind, text)


def path_in(reach: Reach, query: str) -> str | None:
    """The query as a path, if it names a file that the session has shown or changed."""
    if reach.is_project or len(query) > _MAX_PATH or not _PATH.fullmatch(query := query.strip()):
        return None
    # Pi's editor puts an "@" before a path, but a name may also start with one.
    paths = (relative(p, reach.branch.cwd) for p in dict.fromkeys([query, query.removeprefix("@")]))
    return next((p for p in paths if any(is_known_file(b, p) for b, _ in reach.lineage())), None)


def unproven(path: str) -> str:
    return f"The session does not show the whole last text of {one_line(path, 120)}."


# Opening an entry, a note or a file's text by its id, a page at a time.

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
            return (document := entry_document(reached, position)) and document.checked()
        if _NOTE_ID.fullmatch(own_id):
            for note in note_documents(reached, new_skills=reached.session is None):
                if note.own_id == own_id:
                    return note
    return None


# Finding the entries and notes that match a query.

HITS = 8


class Hit(NamedTuple):
    id: str  # It has the page, as in `ab12cd34:2`, if the match is not on the first.
    kind: str
    snippet: str
    score: float
    page: int
    source: str = ""  # This is the file or the command that the text came from.
    seconds: float = 0  # This is when it was written, in Unix time. A note has 0.
    session: OtherSession | None = None


def search(
    reach: Branch | Reach,
    query: str,
    limit: int = HITS,
    *,
    everything: bool = False,
    page_tokens: int = PAGE_TOKENS,
) -> list[Hit]:
    """The best matches among what is not in the context, or with `everything` in it as well.

    Where several entries match with the same words, such as two reads of a file or the copies in
    a fork, the best stands for them all.
    """
    passages = best_passages(reach_of(reach), query, limit, everything)
    return [hit_of(passage, page_tokens) for passage in passages]


def best_passages(reach: Reach, query: str, limit: int, everything: bool) -> list[Passage]:
    scan = Scan(query, limit, reach.branch, everything=everything)
    reach.scan(scan)
    return [each._replace(document=each.document.checked()) for each in scan.passages]


def hit_of(passage: Passage, page_tokens: int) -> Hit:
    document, score, offset, snippet = passage
    ends = accumulate(map(len, pages(document.opened, page_tokens)))
    page = 1 + sum(end <= len(document.before) + offset for end in ends)
    paged_id = f"{document.id}:{page}" if page > 1 else document.id
    about = document.source_at(offset), document.seconds, document.session
    return Hit(paged_id, document.kind, snippet, round(score, 3), page, *about)
