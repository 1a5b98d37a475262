"""Shortening the newest tool results when no cut can make them fit."""

from pith.display import counted
from pith.loop.situation import Situation
from pith.session.cuts import last_cut
from pith.session.entries import ContextEdit, Replacement, marked
from pith.session.messages import Encoded, Text, ToolResult
from pith.session.tokens import CHARS_PER_TOKEN, head, size_of, tail

_NOTE_WEIGHT = 320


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
            entry_id = branch.entries[position].id
            text = _shortened(result, entry_id, max(limit, 0), situation.setup.has_recall)
            replacement = Replacement(content=[Text(text=marked(text))])
            edits.append(
                ContextEdit(id=f"~{entry_id}", target_id=entry_id, replacement=replacement)
            )
    return edits


def _shortened(result: ToolResult, entry_id: str, limit: int, recall: bool) -> str:
    text = result.text
    start = head(text, limit * 2 // 3)
    end = tail(text[len(start) :], limit // 3)
    gone = f"{len(text) - len(start) - len(end):,} characters"
    if images := size_of(result).images:
        gone += f" and {counted(images, 'image')}"
    if files := sum(isinstance(block, Encoded) for block in result.blocks):
        gone += f" and {counted(files, 'file')}"
    advice = (
        f'pith_recall with id "{entry_id}" returns the text in pages.'
        if recall
        else "To read it again, repeat the call for a smaller part: with offset and limit, or "
        "through head, tail or grep."
    )
    note = f"[Pith left out {gone} of entry {entry_id} here, to fit the context. {advice}]"
    return f"{start}\n\n{note}\n\n{end}"
