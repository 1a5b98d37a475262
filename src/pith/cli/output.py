"""Results go to stdout and everything else to stderr. No text reaches either unprintable."""

import json
import sys
from typing import TYPE_CHECKING

import msgspec

from pith.display import printable

if TYPE_CHECKING:
    from rich.progress import Progress as Spinner


def show(text: str) -> None:
    print(printable(text), flush=True)


def show_json(data: object) -> None:
    print(json.dumps(msgspec.to_builtins(data), indent=2), flush=True)


def note(text: str) -> None:
    print(one_line(text), file=sys.stderr)


def one_line(text: str) -> str:
    return " ".join(printable(text).replace("\t", " ").splitlines())


class Progress:
    """On a terminal, one line with a clock, which leaves no trace. Elsewhere, a line a step."""

    def __init__(self) -> None:
        self._spinner: Spinner | None = None

    def show(self, text: str, *, fleeting: bool = False) -> None:
        """A `fleeting` step is not worth a line of its own."""
        if sys.stderr.isatty():
            spinner = self._spinner = self._spinner or _start_spinner()
            spinner.update(spinner.task_ids[0], description=one_line(text))
        elif not fleeting:
            note(text)

    def end(self) -> None:
        if self._spinner:
            self._spinner.stop()
            self._spinner = None


def _start_spinner() -> "Spinner":
    from rich import progress
    from rich.console import Console

    spinner = progress.Progress(
        progress.SpinnerColumn(),
        progress.TextColumn("{task.description}", markup=False),
        progress.TimeElapsedColumn(),
        console=Console(stderr=True, markup=False, emoji=False, highlight=False),
        transient=True,
    )
    spinner.add_task("", total=None)
    spinner.start()
    return spinner
