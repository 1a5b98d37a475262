"""Recall's answers for a person: each hit with its time, and the query's words marked."""

import re
import time
from datetime import datetime

from pith.compaction.recall import Hit, can_open, open_entry, search
from pith.compaction.recall.opening import split_id
from pith.display import counted, duration
from pith.host.recall_tool import run_recall
from pith.host.session import PiSession
from pith.host.views.pages import BLANK, escaped, literal_blocks, show
from pith.session.branch import Branch

_ONE_PAGE = 2**30  # Pages protect a model's context. This view scrolls.


async def show_recall(session: PiSession, wanted: str) -> None:
    """`wanted` is an id or a query."""
    branch, started = await session.cache.branch(), time.monotonic()
    is_id = can_open(branch, wanted)
    if session.hello.mode != "tui":
        answer = (
            run_recall(session, entry_id=wanted) if is_id else run_recall(session, query=wanted)
        )
        session.notifier.answer((await answer).text)
    elif is_id:
        page = open_entry(branch, split_id(branch, wanted)[0], page_tokens=_ONE_PAGE)
        about = " · ".join(filter(None, [page.kind, _written_at(branch, page.id)]))
        await show(session, f"Entry {page.id}", about, literal_blocks(page.text), "")
    elif hits := search(branch, wanted, page_tokens=_ONE_PAGE):
        took = duration(1000 * (time.monotonic() - started))
        figures = f"{counted(len(hits), 'hit')} in {took}, best first. /pith recall <id> opens one."
        blocks = [block for hit in hits for block in (_hit_block(branch, hit, wanted), BLANK)]
        await show(session, f"Recall: {wanted}", figures, blocks[:-1], "")
    else:
        session.notifier.answer(f'Nothing that has left the context matches "{wanted}".')


def _hit_block(branch: Branch, hit: Hit, query: str) -> str:
    about = " · ".join(filter(None, [hit.kind, _written_at(branch, hit.id)]))
    words = sorted(re.findall(r"\w+", query), key=len, reverse=True) or ["(?!)"]
    # Splitting at a group gives the matches at the odd places.
    parts = re.split(f"(?i)((?:{'|'.join(words)})+)", hit.snippet)
    marked = "".join(f"`{part}`" if n % 2 else escaped(part) for n, part in enumerate(parts))
    return f"**{escaped(hit.id)}** · {escaped(about)}\n{marked}"


def _written_at(branch: Branch, entry_id: str) -> str:
    position = branch.positions.get(entry_id)
    seconds = 0 if position is None else branch.entries[position].seconds
    return f"{datetime.fromtimestamp(seconds):%d %b %H:%M}" if seconds > 0 else ""
