"""Reports for a terminal: headings, tables and plots that fit its width. Text is never markup."""

from collections.abc import Collection, Sequence
from datetime import datetime
from itertools import pairwise

from rich.console import Console
from rich.table import Table
from rich.text import Text

from pith.cli.output import one_line
from pith.display import short_tokens

MAX_WIDTH = 100
UNKNOWN = "-"
_EIGHTHS = " ▁▂▃▄▅▆▇█"
_PLOT_ROWS = 10
_AXIS_WIDTH = 7

Cell = str | Text


class Printout:
    def __init__(self) -> None:
        self._console = Console(markup=False, emoji=False, highlight=False)
        self._console.width = self.width = max(min(self._console.width, MAX_WIDTH), 30)

    def line(self, text: Cell = "", style: str = "") -> None:
        """Prose, which the terminal may wrap, so that a path in it can be copied whole."""
        self._console.print(_text(text), style=style, soft_wrap=True)

    def paragraph(self, text: str) -> None:
        self._console.print(_text(text))

    def heading(self, text: str) -> None:
        self.line()
        self._console.print(_text(text), style="bold")

    def bullets(self, texts: Sequence[str]) -> None:
        grid = Table.grid(padding=(0, 1))
        for text in texts:
            grid.add_row("-", _text(text))
        self._console.print(grid)

    def table(
        self,
        headers: Sequence[str],
        rows: Sequence[Sequence[Cell]],
        *,
        left: Collection[str],
        optional: Sequence[str] = (),
    ) -> None:
        """Columns not in `left` hold numbers. `optional` ones go, in order, until the rest fit."""
        cells = [list(map(_text, row)) for row in rows]
        widths = {
            header: max([len(header), *(row[index].cell_len for row in cells)])
            for index, header in enumerate(headers)
        }
        for header in optional:
            if sum(widths.values()) + 2 * (len(widths) - 1) > self.width:
                del widths[header]
        table = Table(box=None, pad_edge=False, header_style="dim")
        for header in widths:
            if header in left:
                table.add_column(header, overflow="fold")
            else:
                table.add_column(header, justify="right", no_wrap=True)
        for row in cells:
            table.add_row(*(cell for h, cell in zip(headers, row, strict=True) if h in widths))
        self._console.print(table)

    def area_plot(self, values: Sequence[int], marks: Sequence[int], ends: tuple[str, str]) -> None:
        """Tokens, left to right. Each of `marks` is the index of the value that it comes before."""
        count, width = len(values), self.width - _AXIS_WIDTH - 1
        # A column shows the largest of its values, so that no peak is lost.
        starts = [column * count // width for column in range(width + 1)]
        columns = [max(values[a : max(b, a + 1)]) for a, b in pairwise(starts)]
        top = max(*columns, 1)
        marked = {min(-(-index * width // count), width - 1) for index in marks}
        if marked:
            signs = "".join("▼" if column in marked else " " for column in range(width))
            self.line(Text(" " * (_AXIS_WIDTH + 1) + signs.rstrip(), "yellow"))
        for row in reversed(range(_PLOT_ROWS)):
            has_label = row + 1 in (_PLOT_ROWS, _PLOT_ROWS // 2)
            label = short_tokens(top * (row + 1) / _PLOT_ROWS) if has_label else ""
            heights = (round(8 * (value / top * _PLOT_ROWS - row)) for value in columns)
            blocks = "".join(_EIGHTHS[min(max(height, 0), 8)] for height in heights)
            axis = f"{label:>{_AXIS_WIDTH}}{'┤' if has_label else '│'}"
            self.line(Text.assemble((axis, "dim"), (blocks.rstrip(), "cyan")))
        self.line(Text(f"{0:>{_AXIS_WIDTH}}└{'─' * width}", "dim"))
        first, last = ends
        self.line(
            Text(f"{'':{_AXIS_WIDTH + 1}}{first} {last:>{max(width - len(first) - 1, 1)}}", "dim")
        )


def bar(parts: Sequence[tuple[float, str, str]], width: float) -> Text:
    """Shares of `width`, end to end, each with its character and style."""
    text, reached = Text(), 0.0
    for share, character, style in parts:
        reached += share * width
        text.append(character * (round(reached) - len(text)), style)
    return text


def local_time(timestamp: str) -> str:
    try:
        return f"{datetime.fromisoformat(timestamp).astimezone():%Y-%m-%d %H:%M}"
    except (ValueError, OverflowError, OSError):
        return UNKNOWN


def _text(cell: Cell) -> Text:
    return cell if isinstance(cell, Text) else Text(one_line(cell))
