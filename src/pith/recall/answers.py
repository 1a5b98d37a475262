"""What a query finds, and the words in which the agent, the reader and the CLI are told of it."""

from functools import partial
from pathlib import PurePath
from typing import NamedTuple

from pith.checkpoint.quoting import fit, one_line
from pith.display import counted, date_text
from pith.errors import SessionError
from pith.recall import documents
from pith.recall.documents import PAGE_TOKENS, Document, OtherSession, Reach
from pith.recall.finding import HITS, Hit, Passage, best_passages, hit_of
from pith.session.branch import Branch
from pith.session.tokens import weight

_PROBLEMS_NAMED = 5


class Found(NamedTuple):
    file: Document | None  # The query is the path of this file.
    hits: list[Hit]
    remarks: list[str]
    passages: list[Passage]  # These are the hits in full.


class Recalled(NamedTuple):
    text: str
    images_of: str | None = None  # This is the entry whose images belong to the answer.
    session: OtherSession | None = None  # That entry is in this session, if not the present one.


def recall(
    reach: Branch | Reach,
    *,
    query: str | None = None,
    entry_id: str | None = None,
    page_tokens: int = PAGE_TOKENS,
    everything: bool = False,
) -> Recalled:
    """The answer to a query or an id, within `page_tokens`. Given both, the id is opened."""
    reach = documents.reach_of(reach)
    if entry_id and entry_id.strip():
        _, page = documents.split_id(reach.branch, entry_id)
        return _page(documents.open_entry(reach, entry_id), page, page_tokens)
    if query is None:
        raise SessionError("recall needs a query to search for, or the id of an entry to open")
    file, hits, said, _ = look_up(reach, query, everything, page_tokens)
    if file:
        return _page(file, 1, page_tokens)
    room = documents.page_room(page_tokens)
    remarks = [one_line(" ".join(said), room // 3)] if said else []
    if hits:
        # Where room is short, fewer hits are shown rather than shorter ones.
        room -= sum(map(weight, remarks))
        shown = (partial(one_line, f"{hit_title(hit)}: {hit.snippet}") for hit in hits)
        lines = ["Best matches first. Open one by its id.", *fit(shown, room, room - 1, room - 1)]
    else:
        lines = [f"{nothing_found(reach, query, everything)} Try fewer or other words."]
    return Recalled("\n".join([*remarks, *lines]))


def look_up(
    reach: Reach, query: str, everything: bool, tokens: int, limit: int = HITS, full: bool = False
) -> Found:
    """A query's file, else its hits, and remarks. With `full`, both come, and every remark."""
    path = documents.path_in(reach, query)
    file = documents.file_document(reach, path) if path else None
    if file and not full:
        return Found(file, [], [], [])
    passages = best_passages(reach, query, limit, everything)
    said = reach.problems
    if not full and (more := len(said) - _PROBLEMS_NAMED) > 0:
        said = [*said[:-more], f"{more} more were left out, which `pith recall` lists."]
    if path and not file:
        said = [f"The session does not show the whole last text of {one_line(path, 120)}.", *said]
    return Found(file, [hit_of(passage, tokens) for passage in passages], said, passages)


def nothing_found(reach: Reach, query: str, everything: bool) -> str:
    where = "on this branch" if everything else "that has left the context"
    where = "in this project's sessions" if reach.is_project else where
    return f'Nothing {where} matches "{one_line(query, 80)}".'


def hit_title(hit: Hit) -> str:
    source = f" ({hit.source})" if hit.source else ""
    return f"[{hit.id}] {hit.kind}{source}{_origin(hit)}"


def document_title(document: Document) -> str:
    return f"[{document.id}] {document.kind}{_origin(document)}"


def _origin(found: Hit | Document) -> str:
    """When it was said, and where, if that was in another session."""
    session = found.session
    date = date_text(found.seconds or (session.seconds if session else 0))
    if session is None:
        return f", {date}" if date else ""
    parts = [f', in session "{session.title}"', date, one_line(PurePath(session.path).name, 120)]
    return " · ".join(filter(None, parts))


def _page(document: Document, number: int, page_tokens: int) -> Recalled:
    """An entry's images come with its first page."""
    parts = documents.pages(document.opened, page_tokens)
    title, last = f"[{document.id}] {document.kind}", len(parts)
    if not 1 <= number <= last:
        raise SessionError(f"entry {document.id} has {counted(last, 'page')}, no page {number}")
    place = f", page {number} of {last}" if last > 1 else ""
    more = f'\n[Next page: id "{document.id}:{number + 1}"]' if number < last else ""
    images_of = document.images_of if number == 1 else None
    return Recalled(f"{title}{place}\n{parts[number - 1]}{more}", images_of, document.session)
