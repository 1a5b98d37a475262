"""Screens as data. A flow shows one, waits for the answer, and decides on the next."""

from typing import Literal, Protocol

from msgspec import Struct

from pith.display import printable

CONFIRM, CANCEL = "confirm", "cancel"  # They stand for the keys that Pi has bound to these actions.
RESIZE = "resize"  # A page gets this answer if it was laid out for another size.

# All but the first two are colours of Pi's theme.
Style = Literal[
    "heading", "hit", "text", "muted", "accent", "success", "warning", "error", "mdCode"
]


class Row(Struct, array_like=True):
    """A row of a menu. Control characters in its texts are escaped, as they may come from files."""

    id: str
    label: str
    value: str = ""  # In a column beside the label.
    note: str = ""  # Dim, after the value.
    detail: str = ""  # Under the list, while the row is highlighted.
    tag: str = ""  # Dim, right after the label.
    keywords: str = ""  # What a search looks at, if not the label.

    def __post_init__(self) -> None:
        self.label, self.value, self.note, self.tag = map(
            _one_line, (self.label, self.value, self.note, self.tag)
        )
        self.detail = printable(self.detail)


class Screen(Struct, kw_only=True, tag=True):
    title: str
    text: str = ""
    problem: str = ""
    cancel: str = "back"  # The word beside Escape in the line of key hints.
    keys: dict[str, str] = {}  # Other keys that end the screen, with their hints.


class Menu(Screen, kw_only=True):
    rows: list[Row]
    at: str = ""  # The highlighted row's id.
    checked: list[str] = []
    multiple: bool = False  # Space changes what is checked.
    query: str | None = None  # The text of the search field. None means that there is no field.
    views: dict[str, list[str]] = {}  # Named lists of row ids, which Tab goes through.
    view: str = ""


class Entry(Screen, kw_only=True):
    """A screen with a text field."""

    value: str = ""
    multiline: bool = False


class Span(Struct, array_like=True):
    style: Style
    text: str


class Page(Screen, kw_only=True):
    """The rows of a long text that are in view. Any key ends it, unless there is a prompt."""

    rows: list[list[Span]] = []
    status: str = ""
    prompt: str = ""  # With one, a text field takes the place of the status.
    typed: str = ""
    width: int = 0
    height: int = 0


class Answer(Struct):
    key: str  # CONFIRM, CANCEL, one of the screen's `keys`, or on a page any key's name.
    value: str = ""  # The highlighted row's id, or the text.
    edited: bool = True
    checked: list[str] = []
    query: str = ""
    view: str = ""
    width: int = 0  # This is the room that a page has for its rows.
    height: int = 0


class UI(Protocol):
    async def show(self, screen: Menu | Entry | Page) -> Answer: ...


def _one_line(text: str) -> str:
    return text if text.isprintable() else printable(text).replace("\n", " ").replace("\t", " ")
