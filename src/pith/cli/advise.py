"""`pith advise`."""

import math
from pathlib import Path
from typing import NamedTuple

from typer import BadParameter

from pith.analysis.advice import advise
from pith.analysis.recording import Recording, recording_of
from pith.analysis.replay import SUMMARY_SECONDS
from pith.cli import output
from pith.cli.advice_answer import show_answer
from pith.cli.advice_table import show_details
from pith.cli.locate import find_session, sessions_in
from pith.cli.printout import Printout
from pith.cli.profiles import priced_sessions
from pith.cli.settings import Settings
from pith.errors import SessionError
from pith.loop.cost import Prices
from pith.policy.places import COMPACTION
from pith.session.file import read_session


class Options(NamedTuple):
    window: int | None
    prices: str | None
    summary_seconds: int | None
    table: bool


def run(names: list[str], settings: Settings, options: Options, *, as_json: bool) -> None:
    prices = None if options.prices is None else _parse_prices(options.prices)
    seconds = SUMMARY_SECONDS if options.summary_seconds is None else options.summary_seconds
    sessions = priced_sessions(_read(_find(names, settings)), settings, options.window, prices)
    advice = advise(sessions, summary_seconds=seconds, all_rows=options.table or as_json)
    if as_json:
        output.show_json(advice)
        return
    printout = Printout()
    show_answer(printout, advice, settings.places.path(COMPACTION))
    if options.table:
        show_details(printout, advice)
    else:
        printout.line("--table compares other settings.", "dim")


def _parse_prices(text: str) -> Prices:
    try:
        rates = [float(part) for part in text.split(",")]
        if len(rates) == 4 and all(0 <= rate < math.inf for rate in rates):
            return Prices(rates[0], rates[1], cache_read=rates[2], cache_write=rates[3])
    except ValueError:
        pass
    raise BadParameter("give four prices, such as 3,15,0.3,3.75", param_hint="--prices")


def _find(names: list[str], settings: Settings) -> list[Path]:
    """Each file once, however often it was named."""
    paths = [] if names else [find_session(None, settings)]
    for name in names:
        is_folder = name and Path(name).is_dir()
        paths += sessions_in(Path(name), settings) if is_folder else [find_session(name, settings)]
    return list({path.resolve(): path for path in paths}.values())


def _read(paths: list[Path]) -> dict[str, Recording]:
    recordings, progress = {}, output.Progress()
    try:
        for number, path in enumerate(paths, 1):
            progress.show(f"Reading session {number} of {len(paths)}", fleeting=True)
            try:
                if recording := recording_of(read_session(path).branch()):
                    recordings[str(path)] = recording
            except SessionError as error:
                if len(paths) == 1 or not path.is_file():
                    raise
                output.note(f"Left out {path}: {error}")
    finally:
        progress.end()
    if not recordings:
        raise SessionError("there is nothing to replay: no model has answered in these sessions")
    return recordings
