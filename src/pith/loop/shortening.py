"""Shortening messages when no cut can make a request fit. Recall still has each of them whole."""

import re

from pith.display import counted
from pith.loop.situation import Situation
from pith.session.cuts import last_cut
from pith.session.entries import ContextEdit, Replacement, marked
from pith.session.messages import ContentMessage, Encoded, Text, ToolResult
from pith.session.tokens import CHARS_PER_TOKEN, head, tail

_TOO_MANY_BYTES = re.compile(r"^(?:[\w -]+ API error \()?413\b|request_too_large")
_NOTE_WEIGHT = 320
_FEWER_IMAGES = "The server takes only fewer or smaller images at a time."
_SMALLER_PART = (
    "To read it again, repeat the call for a smaller part: with offset and limit, or through head, "
    "tail or grep."
)


def shorten_newest_results(situation: Situation) -> list[ContextEdit]:
    """Edits for the last turn's results, if they would not fit even beside a fresh summary."""
    branch, budgets = situation.branch, situation.budgets
    if not situation.sizes.is_full:
        return []
    cut = last_cut(branch)
    start = cut.first_kept if cut else branch.start
    room = int(budgets.usable / branch.scale.caution) - branch.overhead_tokens() - budgets.summary
    if branch.span_tokens(start) <= room:
        return []
    results = [
        (branch.scale.tokens(branch.size(position)), position, message)
        for position in range(start, len(branch))
        if isinstance(message := branch.message(position), ToolResult)
    ]
    left = max(room // 2, budgets.tail // 2)
    edits = []
    # Smallest first, so that what a small result does not need goes to the large ones.
    for done, (tokens, position, result) in enumerate(sorted(results, key=lambda r: r[:2])):
        share = left // (len(results) - done)
        left -= min(tokens, share)
        limit = int(share * CHARS_PER_TOKEN / branch.scale.density) - _NOTE_WEIGHT
        if tokens > max(share, _NOTE_WEIGHT // CHARS_PER_TOKEN):
            edits.append(_shortened(situation, position, result, max(limit, 0)))
    return edits


def leave_out_images(situation: Situation) -> list[ContextEdit]:
    """Edits for the older half of the messages with images.

    No server says how many bytes it takes, so each refusal halves them again.
    """
    branch = situation.branch
    messages = [
        (position, message)
        for position in range(branch.start, len(branch))
        if isinstance(message := branch.message(position), ContentMessage) and message.images
    ]
    return [_shortened(situation, *each) for each in messages[: (len(messages) + 1) // 2]]


def has_too_many_images(situation: Situation, error: str) -> bool:
    """Images take many bytes for few tokens, so a compaction may leave them all in its tail."""
    return bool(_TOO_MANY_BYTES.search(error) and leave_out_images(situation))


def _shortened(
    situation: Situation, position: int, message: ContentMessage, limit: int | None = None
) -> ContextEdit:
    """The message without its images and files, and with its text within `limit`."""
    text, entry_id = message.text, situation.branch.entries[position].id
    start = text if limit is None else head(text, limit * 2 // 3)
    end = tail(text[len(start) :], (limit or 0) // 3)
    counts = {
        "character": len(text) - len(start) - len(end),
        "image": message.images,
        "file": sum(isinstance(block, Encoded) for block in message.blocks),
    }
    gone = " and ".join(counted(count, noun) for noun, count in counts.items() if count)
    advice = _FEWER_IMAGES if limit is None else _SMALLER_PART
    if situation.setup.has_recall:
        advice = f'pith_recall with id "{entry_id}" returns the images, and the text in pages.'
    note = f"[Pith left out {gone} of entry {entry_id} here, to fit the context. {advice}]"
    replacement = Replacement(content=[Text(text=marked(f"{start}\n\n{note}\n\n{end}"))])
    return ContextEdit(id=f"~{entry_id}", target_id=entry_id, replacement=replacement)
