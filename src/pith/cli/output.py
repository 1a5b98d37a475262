"""Results go to stdout and everything else to stderr. No text reaches either unprintable."""

import json
import shutil
import sys
import textwrap
from collections.abc import Sequence
from contextlib import ExitStack
from functools import cached_property
from typing import TYPE_CHECKING

import msgspec
import typer

from pith.display import printable

if TYPE_CHECKING:
    from rich.progress import Progress as Spinner


def show(text: str = "") -> None:
    print(printable(text), flush=True)


def show_json(data: object) -> None:
    print(json.dumps(msgspec.to_builtins(data), indent=2), flush=True)


def note(text: str) -> None:
    print(one_line(text), file=sys.stderr)


def one_line(text: str) -> str:
    return " ".join(printable(text).replace("\t", " ").splitlines())


def width() -> int:
    return max(min(shutil.get_terminal_size().columns, 100), 30)


def heading(text: str) -> None:
    typer.secho(f"\n{one_line(text)}", bold=True)


def paragraphs(*texts: str, bullet: str = "") -> None:
    """No word is broken, so that a path can be copied whole."""
    wrapper = textwrap.TextWrapper(width(), bullet, " " * len(bullet))
    wrapper.break_long_words = wrapper.break_on_hyphens = False
    for text in texts:
        show(wrapper.fill(one_line(text)))


def table(rows: Sequence[dict[str, str]], *, texts: int, optional: Sequence[str] = ()) -> None:
    """The keys are the headers. The first `texts` columns hold text, and the others numbers.

    The `optional` columns are left out, in order, until the others fit.
    """
    columns = {key: [key, *(one_line(row[key]) for row in rows)] for key in rows[0]}
    for index, (key, cells) in enumerate(columns.items()):
        pad, size = str.ljust if index < texts else str.rjust, max(map(len, cells))
        columns[key] = [pad(cell, size) for cell in cells]
    for key in optional:
        if len("  ".join(cells[0] for cells in columns.values())) > width():
            del columns[key]
    show("\n".join("  ".join(row).rstrip() for row in zip(*columns.values(), strict=True)))


class Progress(ExitStack):
    """On a terminal, one line with a clock, which leaves no trace. Elsewhere, a line a step."""

    def show(self, text: str, *, fleeting: bool = False) -> None:
        """A `fleeting` step is not worth a line of its own."""
        if sys.stderr.isatty():
            self._spinner.update(self._spinner.task_ids[0], description=one_line(text))
        elif not fleeting:
            note(text)

    @cached_property
    def _spinner(self) -> "Spinner":
        from rich import console, progress

        text = progress.TextColumn("{task.description}", markup=False)
        columns = progress.SpinnerColumn(), text, progress.TimeElapsedColumn()
        stderr = console.Console(stderr=True, markup=False, emoji=False, highlight=False)
        spinner = progress.Progress(*columns, console=stderr, transient=True)
        spinner.add_task("", total=None)
        return self.enter_context(spinner)
