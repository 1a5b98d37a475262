"""Showing a text as a page that scrolls."""

import re

from pith.compaction.checkpoint.page import OWN_HEADINGS
from pith.compaction.text import fenced
from pith.display import printable
from pith.host.session import PiSession
from pith.host.ui.backends import open_ui
from pith.host.ui.screens import Page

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
