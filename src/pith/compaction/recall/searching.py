"""Finding the entries and notes that match a query."""

from itertools import accumulate
from typing import NamedTuple

from pith.compaction.recall.documents import OtherSession
from pith.compaction.recall.opening import PAGE_TOKENS, pages
from pith.compaction.recall.reach import Reach, reach_of
from pith.compaction.recall.scanning import Passage, Scan
from pith.session.branch import Branch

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
    reach = reach_of(reach)
    scan = Scan(query, limit, reach.branch, everything=everything)
    reach.scan(scan)
    return [_hit(passage, page_tokens) for passage in scan.passages]


def _hit(passage: Passage, page_tokens: int) -> Hit:
    document, score, offset, snippet = passage
    ends = accumulate(map(len, pages(document.opened, page_tokens)))
    page = 1 + sum(end <= len(document.before) + offset for end in ends)
    paged_id = f"{document.id}:{page}" if page > 1 else document.id
    about = document.source_at(offset), document.seconds, document.session
    return Hit(paged_id, document.kind, snippet, round(score, 3), page, *about)
