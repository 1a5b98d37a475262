"""The page on which a person reads a long text, with the keys of `less`.

The bridge paints the rows that it is given and reports each key, so all decisions are made here.
The text is one string, and a place in it is an offset. Only the lines in view are wrapped, so a key
takes no longer in a long text than in a short one.
"""

import re
import unicodedata
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import accumulate, groupby
from typing import NamedTuple

from pith.display import printable
from pith.host.protocol.screens import CANCEL, CONFIRM, RESIZE, Answer, Page, Span, Style

_GUTTER = 2  # These columns are for the cursor.
# A line's further rows are indented as far as this reaches in its first.
_MARKER = re.compile(r" {0,8}(?:[-+*>] |\d{1,3}\. )?")
_CODE = re.compile(r"`[^`\n]{1,200}`")
_OTHER_NAMES = {
    "j": ["down"],
    "k": ["up"],
    " ": ["space", "f", "ctrl+f", "pageDown"],
    "b": ["ctrl+b", "pageUp"],
    "g": ["home"],
    "G": ["shift+g", "end"],
    "N": ["shift+n"],
    "]": ["tab"],
    "q": [CANCEL],
}
_SAME_KEYS = {name: key for key, names in _OTHER_NAMES.items() for name in names}
_KEYS = """\
j k ↓ ↑      One line down or up
space b      One screen down or up
d u          Half a screen down or up
g G          The start or the end
] [          The next or the previous section
/ ?          Search forward or backward
n N          The next or the previous hit
enter        Open a tool call or a hit of recall
c            Edit a note or a pin, and pin the result in its place
x            Forget a note, a pin or one of your messages
q escape     Go back, or close the page"""


class Item(NamedTuple):
    """One or more lines that belong together. A heading starts a section."""

    text: str
    style: Style = "text"
    id: str = ""
    keys: tuple[str, ...] = ()  # These are the keys of `ACTIONS` that apply to it.
    is_clipped: bool = False  # It takes one row, however long it is.


BLANK = Item("")
OPEN, CORRECT, FORGET = "enter", "c", "x"
ACTIONS = {OPEN: "open", CORRECT: "correct", FORGET: "forget"}


@dataclass
class Text:
    title: str
    items: list[Item]
    start: int = 0  # The cursor starts at this offset, or with -1 at the end.
    words: Sequence[str] = ()  # These are marked, as if they had been searched for.
    open: Callable[[str], "Text"] | None = None  # It is given an item's id.
    not_searched: str = ""  # This is said when a search finds nothing.

    @property
    def plain(self) -> str:
        """For outside the terminal, where only its id can open a clipped item."""
        return "\n".join(f"{i.text} [{i.id}]" if i.is_clipped else i.text for i in self.items)


class Reader:
    """`cursor` and `top` are the offsets at which their rows start."""

    def __init__(self, text: Text, size: tuple[int, int] = (0, 0)) -> None:
        self.size, self.message = size, ""
        self._words = [_folded(word) for word in text.words]
        self._prompt, self._typed, self._direction = "", "", 1
        self._load(text)
        self.top = self.cursor = self._hit = text.start % (len(self._all) + 1)

    def _load(self, text: Text) -> None:
        texts = [item.text.replace("\r\n", "\n") for item in text.items]
        self.text, self._all = text, "\n".join(texts)
        self._searched = "\n".join(map(_folded, texts))
        self._starts = [0, *accumulate(len(each) + 1 for each in texts[:-1])]
        self._headings = [n for n, item in enumerate(text.items) if item.style == "heading"]
        self._wrapped: dict[tuple[int, int], list[int]] = {}

    def reload(self, text: Text) -> None:
        """Stay at the item under the cursor, or at the next one that the new text still has."""
        new = {item.id: n for n, item in enumerate(text.items) if item.id}
        following = self.text.items[self._index(self.cursor) :]
        index = next((new[item.id] for item in following if item.id in new), None)
        rows_above = bisect_left(self._rows_in_view(), self.cursor)
        self._load(text)
        at = min(self.cursor, len(self._all)) if index is None else self._starts[index]
        self._go(at, rows_above)

    @property
    def item(self) -> Item:
        return self.text.items[self._index(self.cursor)]

    # Keys

    def take(self, answer: Answer) -> "str | Text | None":
        """It returns what is left to the caller: a text to open, `CORRECT`, `FORGET` or "q"."""
        key, prompt, self.size = answer.key, self._prompt, (answer.width, answer.height)
        if key == RESIZE:
            self._typed = answer.value
            self._go(self.cursor, self._height // 3)
            return None
        self._prompt = self._typed = self.message = ""
        if prompt == FORGET:
            return FORGET if key == "y" else None
        if not prompt:
            return self._press(_SAME_KEYS.get(key, key))
        if key == CONFIRM:
            self._words = [_folded(answer.value)] if answer.value else self._words
            self._direction = 1 if prompt == "/" else -1
            self._search(self._direction, self.cursor - (prompt == "/"))
        return None

    def _press(self, key: str) -> "str | Text | None":
        item, height = self.item, self._height
        scrolls = {" ": height, "b": -height, "d": height // 2, "u": -(height // 2)}
        scrolls |= {"wheel+": 3, "wheel-": -3}
        if key == OPEN and key in item.keys and self.text.open:
            return self.text.open(item.id)
        if key == "h":
            return Text("Keys", [Item(_KEYS)])
        if key == "q" or (key == CORRECT and key in item.keys):
            return key
        if key in ("/", "?") or (key == FORGET and key in item.keys):
            self._prompt = key
        elif key in (CORRECT, FORGET):
            self.message = f"There is nothing to {ACTIONS[key]} on this line."
        elif key in ("j", "k", OPEN):
            self.cursor = self._moved(self.cursor, -1 if key == "k" else 1)
            self.top = min(self.cursor, max(self.top, self._moved(self.cursor, 1 - height)))
        elif key in scrolls:
            self.cursor = self._moved(self.cursor, scrolls[key])
            self.top = min(self._moved(self.top, scrolls[key]), self._last_top)
        elif key in ("g", "G"):
            self._go(0 if key == "g" else len(self._all))
        elif key in ("]", "["):
            starts = [self._starts[index] for index in self._headings]
            later = (start for start in starts if start > self.cursor)
            earlier = (start for start in starts[::-1] if start < self.cursor)
            self._go(next(later, len(self._all)) if key == "]" else next(earlier, 0))
        elif key in ("n", "N"):
            is_at_hit = self._moved(min(self._hit, len(self._all)), 0) == self.cursor
            direction = self._direction if key == "n" else -self._direction
            self._search(direction, self._hit if is_at_hit else self.cursor - (direction > 0))
        return None

    def _search(self, direction: int, origin: int) -> None:
        text, words = self._searched, self._words

        def nearest(at: int) -> list[int]:
            found = (
                text.find(w, at + 1) if direction > 0 else text.rfind(w, 0, at + len(w) - 1)
                for w in words
            )
            return sorted(offset for offset in found if offset >= 0)[::direction]

        if hits := nearest(origin) or nearest(-1 if direction > 0 else len(text)):
            self._hit = hits[0]
            before = sum(text.count(word, 0, self._hit) for word in words)
            total = before + sum(text.count(word, self._hit) for word in words)
            self.message = f"Hit {before + 1:,} of {total:,}"
            rows, row = self._rows_in_view(), self._moved(self._hit, 0)
            self._go(row, rows.index(row) if row in rows else self._height // 3)
        else:
            self.message = f"Not found. {self.text.not_searched}" if words else "/ searches."

    def _go(self, offset: int, rows_above: int = 0) -> None:
        self.cursor = self._moved(offset, 0)
        self.top = min(self._moved(offset, -rows_above), self._last_top)

    # Rows

    @property
    def _height(self) -> int:
        return max(self.size[1], 1)

    @property
    def _last_top(self) -> int:
        return self._moved(len(self._all), 1 - self._height)

    def _index(self, offset: int) -> int:
        return bisect_right(self._starts, offset) - 1

    def _line(self, offset: int) -> list[int]:
        """The starts of the rows of the line that has this offset, and then the next line's."""
        start, width = self._all.rfind("\n", 0, offset) + 1, self.size[0] - _GUTTER - 1
        if (start, width) not in self._wrapped:
            end = self._all.find("\n", offset) % (len(self._all) + 1)
            line = "" if self.text.items[self._index(start)].is_clipped else self._all[start:end]
            self._wrapped[start, width] = [*(start + at for at in _breaks(line, width)), end + 1]
        return self._wrapped[start, width]

    def _moved(self, offset: int, rows: int) -> int:
        """The start of the row that is so many after the one with this offset, or of the last."""
        line = self._line(offset)
        row = bisect_right(line, offset) - 1 + rows
        while row < 0 and line[0] > 0:
            line = self._line(line[0] - 1)
            row += len(line) - 1
        while row >= len(line) - 1 and line[-1] <= len(self._all):
            row -= len(line) - 1
            line = self._line(line[-1])
        return line[min(max(row, 0), len(line) - 2)]

    def _rows_in_view(self) -> list[int]:
        return sorted({self._moved(self.top, row) for row in range(self._height)})

    # Drawing

    def page(self) -> Page:
        """Until the bridge has told its size, the page is empty."""
        width, height = self.size
        if not width:
            return Page(title=self.text.title)
        rows, title = self._rows_in_view(), self.text.title
        if section := bisect_right(self._headings, self._index(self.cursor)):
            title += f" · {self.text.items[self._headings[section - 1]].text}"
        is_end = rows[-1] == self._moved(len(self._all), 0)
        hints = [f"{key} {ACTIONS[key]}" for key in self.item.keys]
        hints += ["n next" if self._words else "/ search", "h keys", "q close"]
        status = " · ".join([self.message, *hints] if self.message else hints)
        if self.message and len(status) > width - 6:
            status = f"{self.message} · {hints[-1]}"
        if self._prompt == FORGET:
            status = "Forget this for good? y forgets it, and any other key keeps it."
        return Page(
            title=printable(title),
            text="end" if is_end else f"{100 * self.cursor // len(self._all)}%",
            rows=list(map(self._spans, rows)),
            status=printable(" ".join(status.split())),
            prompt="" if self._prompt == FORGET else self._prompt,
            typed=self._typed,
            width=width,
            height=height,
        )

    def _spans(self, start: int) -> list[Span]:
        line, index = self._line(start), self._index(start)
        item, end = self.text.items[index], line[bisect_right(line, start)]
        row = self._all[start:end].removesuffix("\n")
        marks: list[tuple[Style, re.Match[str]]] = [
            ("mdCode", match) for match in _CODE.finditer(self._all, line[0], end + 200)
        ]
        for word in self._words:
            pattern, earliest = re.compile(re.escape(word)), max(start - len(word), 0)
            found = pattern.finditer(self._searched, earliest, end + len(word))
            marks += [("hit", match) for match in found]
        styles = dict.fromkeys(range(start, start + len(row)), item.style)
        for style, match in marks:
            styles |= dict.fromkeys(range(max(match.start(), start), match.end()), style)
        is_chosen = item.keys and index == self._index(self.cursor)
        gutter = "→" if start == self.cursor else "│" if is_chosen else ""
        indent = _indent(self._all[line[0] : line[1]]) if start > line[0] else 0
        runs = groupby(enumerate(row, start), lambda pair: styles[pair[0]])
        spans = [Span(style, "".join(_shown(c) for _, c in run)) for style, run in runs]
        return [Span("accent", gutter.ljust(_GUTTER + indent)), *spans]


def _folded(text: str) -> str:
    """In lower case, with each offset as it was. Only "İ" would become two characters."""
    return text.replace("İ", "i").lower()


def _indent(line: str) -> int:
    return marker.end() if (marker := _MARKER.match(line)) else 0


def _breaks(line: str, width: int) -> list[int]:
    """Where the rows of a line start. A row ends after a space if it has one in its second half."""
    starts, room = [0], width
    while True:
        start = starts[-1]
        fits = max(bisect_right([*accumulate(map(_cells, line[start : start + width]))], room), 1)
        if start + fits >= len(line):
            return starts
        starts.append(line.rfind(" ", start + fits // 2, start + fits + 1) + 1 or start + fits)
        room = width - _indent(line)


@cache
def _shown(character: str) -> str:
    return "    " if character == "\t" else printable(character)


@cache
def _cells(character: str) -> int:
    """How many columns it takes. The selector U+FE0F makes the emoji before it one wider."""
    if (shown := _shown(character)) != character:
        return len(shown)
    if unicodedata.category(character) in ("Mn", "Me", "Cf"):
        return int(character == "\ufe0f")
    return 2 if unicodedata.east_asian_width(character) in ("W", "F") else 1
