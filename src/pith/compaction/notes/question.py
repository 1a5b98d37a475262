"""What a model is asked, so that its notes are as many as the history deserves and as will fit."""

import math
from typing import NamedTuple

from pith.compaction.notes.notebook import REWRITTEN, Notebook
from pith.compaction.prompts import prompt
from pith.session.tokens import CHARS_PER_TOKEN

LINE_WEIGHT = 160
_WORDS_PER_LINE = 21
_MIN_LINES = 4
# The most of the room that one reply is asked to fill, if older notes have to leave for it.
_RENEWED_SHARE = 0.4


class Allowance(NamedTuple):
    """Both are weights."""

    notes: int  # What a checkpoint has room for.
    reply: int  # What the model can write at once.


def lines_deserved(history_tokens: int) -> int:
    """140 lines for 100,000 tokens, and 70 for 25,000: a short history repeats itself less."""
    return max(round(14 * math.sqrt(history_tokens / 1000)), _MIN_LINES)


def expected_tokens(history_tokens: int, cap_tokens: int) -> int:
    """The likely size of one reply, for estimates of cost."""
    return min(lines_deserved(history_tokens) * LINE_WEIGHT // CHARS_PER_TOKEN, cap_tokens // 2)


def notes_task(notebook: Notebook, deserved: int, allowance: Allowance, focus: str) -> str:
    """`notebook` holds the earlier notes that the model can see, and `deserved` is in lines."""
    lasting = [note for note in notebook.notes if note.section not in REWRITTEN]
    used = sum(note.weight for note in lasting)
    free = allowance.notes - used
    most = min(max(free, round(allowance.notes * _RENEWED_SHARE)), allowance.reply)
    lines = max(min(deserved, most // LINE_WEIGHT), _MIN_LINES)
    parts = [prompt("notes")]
    if notebook.notes:
        parts.append(prompt("notes-update"))
    if summaries := [note.id for note in lasting if note.section == "Summary"]:
        parts.append(prompt("notes-summary", ids=", ".join(summaries)))
    if lasting and (excess := lines * LINE_WEIGHT - free) > 0:
        count = min(math.ceil(excess * len(lasting) / used), len(lasting))
        parts.append(prompt("notes-room", count=count))
    if focus:
        parts.append(f"Additional focus: {focus}")
    words = round(lines * _WORDS_PER_LINE, -1)
    return "\n\n".join([*parts, prompt("notes-length", lines=lines, words=words)])
