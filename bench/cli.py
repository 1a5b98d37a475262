"""How long the `pith` command takes, and how well `advise` predicts recorded costs.

    scripts/bench SESSION... --only cli

Times are of the whole process, the median of several runs, on sessions made by repeating the
recordings' messages. `advise` is given 200 copies of the recordings, taken in turn. It
starts the rig's Pi, offline, to ask for prices.
"""

import json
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

from pith.analysis.savings import session_savings
from pith.budgets import Limits, PiSettings
from pith.loop.cost import Prices
from pith.session.file import read_session
from rig.world import MODULES, NODE

RUNS = 5
ADVISED_SESSIONS = 200


def measure(paths: Sequence[Path]) -> dict[str, float]:
    with TemporaryDirectory() as name:
        return timings(paths, Path(name)) | cost_errors(paths, Path(name))


def timings(paths: Sequence[Path], folder: Path) -> dict[str, float]:
    figures = {}
    for megabytes in (4, 40):
        session = write_large(folder / "large.jsonl", paths, megabytes=megabytes, compacted=False)
        for command, *options in (["compact", "--style", "extractive"], ["inspect"]):
            runs = [seconds(folder, command, session, *options) for _ in range(RUNS)]
            figures[f"{command}_{megabytes}mb_seconds"] = median(runs)
    figures["savings_estimate_40mb_ms"] = savings_ms(paths, folder)
    (many := folder / "many").mkdir()
    for number, path in enumerate(islice(cycle(paths), ADVISED_SESSIONS)):
        copyfile(path, many / f"{number}.jsonl")
    for name, options in (("advise", []), ("advise_table", ["--table"])):
        taken = seconds(folder, "advise", many, *options)
        figures[f"{name}_{ADVISED_SESSIONS}_sessions_seconds"] = taken
    return figures | {"advise_1_session_seconds": seconds(folder, "advise", paths[0])}


def savings_ms(paths: Sequence[Path], folder: Path) -> float:
    """The estimate that `/pith` gives, for a session that is read already, as it is there."""
    branch = read_session(write_large(folder / "large.jsonl", paths, megabytes=40)).branch()
    for compaction in branch.compactions:
        compaction.details = {"pith": {"id": compaction.id, "cause": "cost"}}
    runs = []
    for _ in range(RUNS):
        started = time.perf_counter()
        session_savings(branch, Prices(5, 25, 0.5, 6.25), Limits(1_000_000), PiSettings())
        runs.append(1000 * (time.perf_counter() - started))
    return median(runs)


def cost_errors(paths: Sequence[Path], folder: Path) -> dict[str, float]:
    """Blind, the model knows sizes, times and prices. The replay also knows the cache misses."""
    return {
        f"{name}_error_percent_{Path(check['session']).stem}": 100 * (check[key] / recorded - 1)
        for check in json.loads(run(folder, "advise", *paths, "--json"))["checks"]
        if (recorded := check["recorded"])
        for name, key in (("blind", "predicted"), ("replay", "predictedWithMisses"))
    }


def seconds(folder: Path, *arguments: object) -> float:
    started = time.perf_counter()
    run(folder, *arguments)
    return time.perf_counter() - started


def run(folder: Path, *arguments: object) -> bytes:
    """What the command prints, with no config."""
    command = [sys.executable, "-m", "pith", *map(str, arguments)]
    env = {
        "PATH": os.pathsep.join([str(NODE.parent), str(MODULES / ".bin"), os.defpath]),
        "HOME": str(folder),
        "PI_CODING_AGENT_DIR": str(folder / "agent"),
        "PI_OFFLINE": "1",
    }
    return subprocess.run(command, cwd=folder, env=env, check=True, capture_output=True).stdout
