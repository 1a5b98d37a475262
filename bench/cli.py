"""How long the `pith` command takes, and how well `advise` predicts recorded costs.

    python bench/cli.py SESSION...

Times are of the whole process, the median of several runs, on sessions made by repeating the
recordings' messages. `advise` is given 200 copies of the recordings, taken in turn.
"""

import argparse
import os
import subprocess
import sys
import time
from collections.abc import Sequence
from itertools import cycle, islice
from pathlib import Path
from shutil import copyfile
from statistics import median
from tempfile import TemporaryDirectory

from large import write_large

from pith.analysis.tape import predicted_cost, record
from pith.session.file import read_session

RUNS = 5
ADVISED_SESSIONS = 200


def measure(paths: Sequence[Path]) -> dict[str, float]:
    with TemporaryDirectory() as name:
        return timings(paths, Path(name)) | cost_errors(paths)


def timings(paths: Sequence[Path], folder: Path) -> dict[str, float]:
    figures = {}
    for megabytes in (4, 40):
        session = write_large(folder / "large.jsonl", paths, megabytes=megabytes, compacted=False)
        for command, *options in (["compact", "--style", "extractive"], ["inspect"]):
            runs = [run(folder, command, session, *options) for _ in range(RUNS)]
            figures[f"{command}_{megabytes}mb_seconds"] = median(runs)
    (many := folder / "many").mkdir()
    for number, path in enumerate(islice(cycle(paths), ADVISED_SESSIONS)):
        copyfile(path, many / f"{number}.jsonl")
    return figures | {f"advise_{ADVISED_SESSIONS}_sessions_seconds": run(folder, "advise", many)}


def cost_errors(paths: Sequence[Path]) -> dict[str, float]:
    """Blind, the model knows sizes, times and prices. The replay also knows the cache misses."""
    errors = {}
    for path in paths:
        if (tape := record(read_session(path).branch())) and tape.recorded_cost:
            for name, blind in (("blind", True), ("replay", False)):
                error = predicted_cost(tape, blind=blind) / tape.recorded_cost - 1
                errors[f"{name}_cost_error_{path.stem}"] = error
    return errors


def run(folder: Path, *arguments: object) -> float:
    """Seconds, with no config."""
    command = [sys.executable, "-m", "pith", *map(str, arguments)]
    env = os.environ | {"PI_CODING_AGENT_DIR": str(folder / "agent")}
    started = time.perf_counter()
    subprocess.run(command, cwd=folder, env=env, check=True, capture_output=True)
    return time.perf_counter() - started


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("sessions", nargs="+", type=Path)
    for name, value in measure(parser.parse_args().sessions).items():
        print(f"{name:50} {value:+.1%}" if "error" in name else f"{name:50} {value:.2f}")
