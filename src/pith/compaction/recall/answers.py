"""The answers of the recall tool, as a model reads them."""

from typing import NamedTuple

from pith.compaction.recall.opening import PAGE_TOKENS, EntryPage, open_entry, page_room
from pith.compaction.recall.searching import Hit, search
from pith.compaction.text import one_line
from pith.errors import SessionError
from pith.session.branch import Branch
from pith.session.tokens import weight


class Recalled(NamedTuple):
    text: str
    images_of: str | None = None  # The entry whose images belong to the answer.


def recall(
    branch: Branch,
    *,
    query: str | None = None,
    entry_id: str | None = None,
    page_tokens: int = PAGE_TOKENS,
    everything: bool = False,
) -> Recalled:
    """The answer to a query or an id, within `page_tokens`. Given both, the id is opened."""
    if entry_id and entry_id.strip():
        page = open_entry(branch, entry_id, page_tokens=page_tokens)
        return Recalled(_page_text(page), page.images_of if page.number == 1 else None)
    if query is None:
        raise SessionError("recall needs a query to search for, or the id of an entry to open")
    if hits := search(branch, query, everything=everything, page_tokens=page_tokens):
        return Recalled(_hits_text(hits, page_room(page_tokens)))
    where = "on this branch" if everything else "that has left the context"
    return Recalled(f'Nothing {where} matches "{one_line(query, 80)}". Try fewer or other words.')


def _page_text(page: EntryPage) -> str:
    title = f"[{page.id}] {page.kind}"
    if page.last == 1:
        return f"{title}\n{page.text}"
    more = f'\n[Next page: id "{page.id}:{page.number + 1}"]' if page.number < page.last else ""
    return f"{title}, page {page.number} of {page.last}\n{page.text}{more}"


def _hits_text(hits: list[Hit], room: int) -> str:
    """Where room is short, fewer hits are shown rather than shorter ones."""
    lines = ["Best matches first. Open one by its id."]
    for line in [one_line(f"[{hit.id}] {hit.kind}: {hit.snippet}", room - 1) for hit in hits]:
        if (room := room - weight(line) - 1) < 0:
            break
        lines.append(line)
    return "\n".join(lines)
