"""The section of the user's words: all of them while they fit, else the most binding."""

from collections import Counter
from collections.abc import Sequence

from pith.compaction.ledger.speech import Speech
from pith.compaction.ledger.text import counted, fenced
from pith.session.tokens import weight

HEADING = "## The user's words"
OPEN = "(open request)"

_INTRO = f"{HEADING}\nVerbatim, oldest first. Instructions hold until a later one changes them."
_NOTE_ROOM = 70
_SMALLEST_PART = 100


def words_section(said: Sequence[Speech], is_open: bool, room: int, most: int) -> str:
    """Every message if their text fits in `room` and the section in `most`, else a choice.

    `is_open` says that no later message follows in the kept tail.
    """
    if not said:
        return ""
    request = next((speech for speech in reversed(said) if not speech.is_nudge), said[-1])
    marked = request if is_open else None
    # The margin is for the notes on images, and for masks longer than what they hide.
    if sum(speech.weight for speech in said) <= room + room // 32:
        for with_ids in (True, False):
            items = [_item(s, s.text, s is marked, with_ids) for s in said]
            section = "\n".join([_INTRO, *items])
            if weight(section) <= (min(most, room * 3 // 4) if with_ids else most):
                return section
    chosen = _choose(said, request, marked, min(room, most) - len(_INTRO) - _NOTE_ROOM)
    items = [chosen[speech] for speech in said if speech in chosen]
    if left_out := len(said) - len(chosen):
        items.append(f"(Left out: {counted(left_out, 'message')}. […] marks a cut.)")
    return "\n".join([_INTRO, *items])


def _choose(
    said: Sequence[Speech], request: Speech, marked: Speech | None, room: int
) -> dict[Speech, str]:
    """First each message's own words, by rank; then, with what is left, whole messages.

    The last quarter of the room is not spent on small talk or pastes: the work has more use for it.
    """
    shapes = Counter([speech.shape for speech in said])
    count = len(said)
    rank = {
        speech: speech.importance - (shapes[speech.shape] > 2) * 1.5 + index / count / 2
        for index, speech in enumerate(said)
    }
    rank[said[0]] += 1.5  # It often sets the goal.
    for speech in said[-3:]:
        rank[speech] += 1
    rank[request] = 10 if marked else rank[request]
    ranked = sorted(said, key=rank.__getitem__, reverse=True)

    chosen: dict[Speech, str] = {}
    left = room

    def take(speech: Speech, text: str) -> None:
        nonlocal left
        item = _item(speech, text, speech is marked, text != speech.text)
        cost = weight(item) + 1 - (weight(chosen[speech]) + 1 if speech in chosen else 0)
        if cost <= left:
            chosen[speech] = item
            left -= cost

    for speech in ranked:
        available = left - (room // 4 if rank[speech] < 1 else 0)
        if speech is marked:
            take(speech, speech.text if speech.weight <= room // 2 else speech.within(room // 2))
        elif available > min(speech.weight, _SMALLEST_PART):
            take(speech, speech.within(max(room // 5, 3 * _SMALLEST_PART)))
    for speech in list(chosen):
        if speech is marked or speech.weight < left - room // 4 + len(chosen[speech]):
            take(speech, speech.text)
    return chosen


def _item(speech: Speech, text: str, is_open: bool, with_id: bool) -> str:
    label = "-" + f" [{speech.id}]" * (with_id or is_open) + f" {OPEN}" * is_open
    return f"{label} {text}" if text.splitlines() == [text] else f"{label}\n{fenced(text)}"
