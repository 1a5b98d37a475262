"""Showing a text as a page that scrolls."""

import re
import time
from collections import Counter
from functools import partial
from typing import NamedTuple

from pith.checkpoint.page import OWN_HEADINGS
from pith.checkpoint.text import fenced
from pith.display import counted, duration, printable, short_tokens
from pith.host.command import UsageError
from pith.host.protocol.screens import Page
from pith.host.recalling import page_tokens, with_history
from pith.host.session import PiSession
from pith.host.ui import open_ui
from pith.loop.assembly import summary_text
from pith.loop.situation import Situation
from pith.policy.policy import STYLES
from pith.recall import Hit, recall
from pith.recall.answers import date_text, look_up, nothing_found, session_text
from pith.recall.documents import Document
from pith.recall.finding import FILE_ID, ONE_PAGE, find, has_key
from pith.recall.project import History
from pith.session.branch import Branch
from pith.session.messages import AssistantMessage, ToolResult, UserMessage
from pith.summarize.jobs import Summary

BLANK = ""  # Blocks follow each other with no gap, so an empty line is a block of its own.
_BLOCK_LINES = 30
_MARKER = re.compile(r"- |> |\d+\.(?: |$)")


async def show(session: PiSession, title: str, figures: str, blocks: list[str], plain: str) -> None:
    """`blocks` is the page's Markdown, and `plain` what stands for it outside the terminal."""
    if session.hello.mode != "tui" or not any(blocks):
        session.notifier.answer("\n".join(filter(None, [figures, plain])))
        return
    async with open_ui(session) as ui:
        safe = list(map(printable, blocks))
        await ui.show(Page(title=title, text=figures, blocks=safe, cancel="close"))


def escaped(text: str) -> str:
    """Text that Markdown shows as it is. Pi takes an escaped `[` for the start of a formula."""
    return re.sub(r"[\\`*_\]<>~#|&$]|^[-+=]|(?<=^\d)[.)]", r"\\\g<0>", text)


def literal_blocks(text: str) -> list[str]:
    lines = text.splitlines()
    starts = range(0, len(lines), _BLOCK_LINES)
    return [fenced("\n".join(lines[start : start + _BLOCK_LINES])) for start in starts]


def summary_blocks(summary: str) -> list[str]:
    """A summary in parts that can each be drawn alone, so that only those in view need to be."""
    blocks: list[list[str]] = []
    fence, is_literal, goes_on = "", False, False
    for line in summary.removeprefix("# Checkpoint\n").split("\n"):
        if fence:
            blocks[-1].append(line)
            fence = "" if line.rstrip() == fence else fence
            continue
        opening = re.match("`{3,}", line)
        fence = opening[0] if opening else ""
        if line.startswith("#"):
            # These sections hold what people typed and programs printed, which is not Markdown.
            is_literal = line in OWN_HEADINGS
        elif is_literal and not fence:
            marker = _MARKER.match(line)
            line = (marker[0] if marker else "") + escaped(line[marker.end() if marker else 0 :])
        # A table's rows and an item's indented lines can be drawn only with what precedes them.
        if goes_on and line.startswith(("|", " ")):
            blocks[-1].append(line)
        else:
            blocks.append([line])
        goes_on = bool(line) and not fence
    return ["\n".join(lines) for lines in blocks]


# Recall's answers for a person: each hit with its origin, and the query's words marked.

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


# What compacting now would keep and drop, worked out without a model.

_KINDS = {UserMessage: "user", AssistantMessage: "assistant", ToolResult: "tool"}


def preview(situation: Situation, ready: Summary | None) -> tuple[str, str]:
    """The figures, and the summary as far as it is known."""
    branch, style, summary = situation.branch, STYLES[situation.setup.policy.style], ready
    if summary is None and (cut := situation.cut("forced")):
        first_id, turn_id = (branch.entries[position].id for position in cut)
        summary = Summary("preview", "extractive", first_id, turn_id, basis="")
    if summary is None:
        return "There is nothing to compact yet.", ""
    first_kept = summary.cut(branch).first_kept
    figures = (
        f"Compacting now ({style.name} style) would drop {_span(branch, branch.start, first_kept)} "
        f"and keep {_span(branch, first_kept, len(branch))}."
    )
    if ready is None and not style.is_checkpoint:
        return f"{figures} A model would summarize what is dropped.", ""
    text, _ = summary_text(branch, situation.sizes, summary)
    figures += f" That leaves about {short_tokens(branch.tokens_with(text, first_kept))} tokens."
    if ready is None and style.uses_model:
        figures += " A model's notes would take the place of the excerpts."
    return figures, text


def _span(branch: Branch, start: int, end: int) -> str:
    kinds = Counter(_KINDS.get(type(m), "other") for _, m in branch.history(start, end))
    counts = ", ".join(f"{count} {kind}" for kind, count in kinds.items())
    tokens = short_tokens(branch.span_tokens(start, end))
    return f"{tokens} tokens in {kinds.total()} messages ({counts})"
