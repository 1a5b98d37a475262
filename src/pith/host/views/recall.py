"""Recall's answers for a person: each hit with its origin, and the query's words marked."""

import re
import time
from functools import partial
from typing import NamedTuple

from pith.compaction.recall import Hit, recall
from pith.compaction.recall.answers import date_text, look_up, nothing_found, session_text
from pith.compaction.recall.documents import Document
from pith.compaction.recall.files import FILE_ID
from pith.compaction.recall.opening import ONE_PAGE, find, has_key
from pith.display import counted, duration
from pith.history.reach import History
from pith.host.commands.call import UsageError
from pith.host.recalling import page_tokens, with_history
from pith.host.session import PiSession
from pith.host.views.pages import BLANK, escaped, literal_blocks, show

_ALL = re.compile(r"^--all(?:\s+|$)|\s+--all$")


class _Shown(NamedTuple):
    title: str
    figures: str
    blocks: list[str]


async def show_recall(session: PiSession, text: str) -> None:
    """`text` is an id or a query, with `--all` before or after it for the whole project."""
    wanted, is_all = _ALL.subn("", text, count=1)
    if not wanted:
        raise UsageError
    is_project = bool(is_all) or has_key(wanted)
    if session.hello.mode == "tui":
        page = partial(_page, wanted, time.monotonic())
        await show(session, *await with_history(session, page, is_project=is_project), "")
    else:
        plain = partial(_plain, wanted, page_tokens(session))
        session.notifier.answer(await with_history(session, plain, is_project=is_project))


def _plain(wanted: str, tokens: int, history: History) -> str:
    entry_id, everything = wanted if find(history, wanted) else None, history.is_project
    answer = recall(
        history, query=wanted, entry_id=entry_id, page_tokens=tokens, everything=everything
    )
    return answer.text


def _page(wanted: str, started: float, history: History) -> _Shown:
    entry, is_all = find(history, wanted), history.is_project
    found, hits, remarks = (entry, [], []) if entry else look_up(history, wanted, is_all, ONE_PAGE)
    if found:
        about = " · ".join(filter(None, [found.kind, _where(found)]))
        title = f"Entry {found.id}" if entry else found.id.removeprefix(FILE_ID)
        return _Shown(title, about, literal_blocks(found.opened))
    took = duration(1000 * (time.monotonic() - started))
    figures = f"{counted(len(hits), 'hit')} in {took}, best first. /pith recall <id> opens one."
    figures = figures if hits else nothing_found(history, wanted, everything=False)
    blocks = [block for hit in hits for block in (_hit_block(hit, wanted), BLANK)]
    return _Shown(f"Recall: {wanted}", "\n".join([figures, *remarks]), blocks[:-1])


def _hit_block(hit: Hit, query: str) -> str:
    where = _where(hit)
    about = " · ".join(filter(None, [hit.kind, hit.source, "" if hit.session else where]))
    words = sorted(re.findall(r"\w+", query), key=len, reverse=True) or ["(?!)"]
    # Splitting at a group gives the matches at the odd places.
    parts = re.split(f"(?i)((?:{'|'.join(words)})+)", hit.snippet)
    marked = "".join(f"`{part}`" if n % 2 else escaped(part) for n, part in enumerate(parts))
    session = [f"*{escaped(where)}*"] if hit.session else []
    return "\n".join([f"**{escaped(hit.id)}** · {escaped(about)}", *session, marked])


def _where(found: Hit | Document) -> str:
    return session_text(found.session, found.seconds) if found.session else date_text(found.seconds)
