"""What a model is asked, so that its notes are as many as the history deserves and as will fit."""

import math
from typing import NamedTuple

from pith.compaction.notes.notebook import LINE_WEIGHT, REWRITTEN, Notebook
from pith.compaction.prompts import prompt
from pith.session.tokens import CHARS_PER_TOKEN

_WORDS_PER_LINE = 25
_MIN_LINES = 4
_TOKENS_PER_LINE = 120  # No history has more to say than one line for this many tokens.
# A model that writes straight off gives about this share of the lines that it is asked for.
_WRITTEN_SHARE = 0.8
# One reply is asked to fill at most this share of the room, if older notes have to leave for it.
_RENEWED_SHARE = 0.4


class Allowance(NamedTuple):
    notes_weight: int  # A checkpoint has this much room for notes.
    reply_weight: int  # The model can write this much at once.


class Task(NamedTuple):
    text: str
    lines: int


def lines_deserved(history_tokens: int) -> int:
    """240 lines for 100,000 tokens, and 120 for 25,000: a short history repeats itself less."""
    lines = min(24 * math.sqrt(history_tokens / 1000), history_tokens / _TOKENS_PER_LINE)
    return max(round(lines), _MIN_LINES)


def expected_tokens(history_tokens: int, cap_tokens: int) -> int:
    """The likely size of one reply."""
    written = lines_deserved(history_tokens) * _WRITTEN_SHARE * LINE_WEIGHT / CHARS_PER_TOKEN
    return min(round(written), cap_tokens // 2)


def notes_task(notebook: Notebook, deserved_lines: int, allowance: Allowance, focus: str) -> Task:
    """`notebook` holds the earlier notes that the model can see."""
    lasting = [note for note in notebook.written if note.section not in REWRITTEN]
    used = sum(note.weight for note in lasting)
    free = allowance.notes_weight - used
    wanted = max(free, allowance.notes_weight * _RENEWED_SHARE) / _WRITTEN_SHARE
    most = int(min(wanted, allowance.reply_weight) / LINE_WEIGHT)
    lines = max(min(deserved_lines, most), _MIN_LINES)
    parts = [prompt("notes")]
    if notebook.notes:
        parts.append(prompt("notes-update"))
    if summaries := [note.id for note in lasting if note.section == "Summary"]:
        parts.append(prompt("notes-summary", ids=", ".join(summaries)))
    if lasting and (excess := lines * _WRITTEN_SHARE * LINE_WEIGHT - free) > 0:
        count = min(math.ceil(excess * len(lasting) / used), len(lasting))
        parts.append(prompt("notes-room", count=count))
    if focus:
        parts.append(f"Additional focus: {focus}")
    parts.append(prompt("notes-length", lines=lines, words=round(lines * _WORDS_PER_LINE, -1)))
    return Task("\n\n".join(parts), lines)
