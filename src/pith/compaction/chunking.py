"""Reading a history of any length through a window of any size.

The history is read in order. Each request holds the summary so far and as much more as fits.
"""

from collections import deque
from collections.abc import Awaitable, Callable, Sequence

from pith.compaction.budgets import Limits
from pith.compaction.transcript import Piece
from pith.errors import CutOffError, SummaryError, TooLongError
from pith.session.tokens import CHARS_PER_TOKEN, head, weight

Ask = Callable[[list[Piece], str | None], Awaitable[str]]

PI_CHARS_PER_TOKEN = 3.5  # Pi limits the reply by this count of the request.
MIN_CHUNK_WEIGHT = 800
_SEPARATOR_WEIGHT = 16


def request_room(limits: Limits, density: float) -> int:
    """The weight of text that one request may hold."""
    return int(limits.usable * min(PI_CHARS_PER_TOKEN, CHARS_PER_TOKEN / density))


async def fold(pieces: Sequence[Piece], previous: str | None, ask: Ask, room: int) -> str:
    """Summarize `pieces` on top of `previous`, with at most `room` of weight in a request."""
    waiting = deque(pieces)
    summary, full_room, is_own = previous, room, False
    while True:
        if summary and not is_own and weight(summary) > room // 2:
            # Written for a larger window: read it like any other part of the history.
            waiting.appendleft(Piece(f"[Summary of earlier work] {summary}"))
            summary = None
        carried = weight(summary or "")
        if room - carried < MIN_CHUNK_WEIGHT:
            raise SummaryError("the summarizer's window is too small; choose a larger model")
        chunk = _take(waiting, room - carried)
        size = sum(map(_weight, chunk))
        try:
            summary, is_own = await ask(chunk, summary), True
        except (TooLongError, CutOffError) as error:
            # A reply is also cut off when the request left it too little of the window.
            crowded = isinstance(error, TooLongError) or carried + size > full_room * 2 // 3
            if not crowded or size // 2 < MIN_CHUNK_WEIGHT:
                raise
            waiting.extendleft(reversed(chunk))
            room = carried + size // 2
            continue
        if not waiting:
            return summary
        # A summary that grew must not squeeze the history out of a room that has shrunk.
        room = max(room, min(full_room, weight(summary) + 2 * MIN_CHUNK_WEIGHT))


def _take(waiting: deque[Piece], room: int) -> list[Piece]:
    chunk: list[Piece] = []
    left = room
    while waiting and (size := _weight(waiting[0])) <= left:
        chunk.append(waiting.popleft())
        left -= size
    # A piece that no chunk could hold is split, rather than shortened.
    if waiting and _weight(waiting[0]) > room and left >= room // 2:
        text = waiting.popleft().text
        start = head(text, left - _SEPARATOR_WEIGHT)
        if (line_end := start.rfind("\n") + 1 or start.rfind(" ") + 1) > len(start) // 2:
            start = start[:line_end]
        chunk.append(Piece(start))
        waiting.appendleft(Piece(f"[Continued] {text[len(start) :]}"))
    return chunk


def _weight(piece: Piece) -> int:
    return weight(piece.text) + _SEPARATOR_WEIGHT
