"""Reading a history of any length through a window of any size.

The history is read in order. Each request holds the summary so far and as much more as fits.
"""

from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from typing import NamedTuple

from pith.compaction.budgets import Limits
from pith.compaction.summarize.transcript import Piece
from pith.errors import CutOffError, SummaryError, TooLongError
from pith.session.tokens import CHARS_PER_TOKEN, PI_CHARS_PER_TOKEN, head, weight

Ask = Callable[[list[Piece], str | None], Awaitable[str]]

MIN_CHUNK_WEIGHT = 800
AMPLE_REPLY_WEIGHT = 60_000  # A reply that is cut off with this much room would not end with more.
_SEPARATOR_WEIGHT = 16


class Room(NamedTuple):
    """The weight of history in a request, and of the reply. One can give way to the other."""

    request_weight: int
    reply_weight: int
    longest_reply_weight: int = AMPLE_REPLY_WEIGHT  # Room beyond this does not help a reply to end.

    @classmethod
    def of(cls, limits: Limits, density: float) -> "Room":
        per_token = min(PI_CHARS_PER_TOKEN, CHARS_PER_TOKEN / density)
        longest = min(int(limits.max_output * per_token) or AMPLE_REPLY_WEIGHT, AMPLE_REPLY_WEIGHT)
        return cls(int(limits.usable * per_token), int(limits.reply_tokens * per_token), longest)

    def less(self, prompt_weight: int) -> "Room":
        return self._replace(request_weight=self.request_weight - prompt_weight)

    def reply_after(self, sent_weight: int) -> int:
        """The weight that a reply to a request of this size can have."""
        return min(self.request_weight + self.reply_weight - sent_weight, self.longest_reply_weight)


async def fold(pieces: Sequence[Piece], previous: str | None, ask: Ask, room: Room) -> str:
    """Summarize `pieces` on top of `previous`."""
    waiting, summary = deque(pieces), previous
    if summary and weight(summary) > room.request_weight // 2:
        # Written for a larger window: read it like any other part of the history.
        waiting.appendleft(Piece(f"[Summary of earlier work] {summary}"))
        summary = None
    whole = room.request_weight + room.reply_weight
    # A refused request lowers the first of these, and a reply that is cut off raises the second.
    accepted, reply = room.request_weight, room.reply_weight
    problem = SummaryError("the summarizer's window is too small; choose a larger model")
    while True:
        carried = weight(summary or "")
        # The next summary will be about as long as this one.
        allowance = min(accepted, whole - max(reply, carried)) - carried
        if allowance < MIN_CHUNK_WEIGHT:
            raise problem
        chunk = _take(waiting, allowance)
        sent = carried + sum(map(_weight, chunk))
        try:
            summary = await ask(chunk, summary)
        except TooLongError as error:
            problem, accepted = error, int(sent * error.fitting_share)
        except CutOffError as error:
            if whole - sent > room.longest_reply_weight:
                raise
            problem, reply = error, (whole - sent) * 4 // 3
        else:
            if not waiting:
                return summary
            continue
        waiting.extendleft(reversed(chunk))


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
