"""The checks of `pith doctor` and `/pith doctor`."""

import json
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from typing import NamedTuple

from pith.host.protocol import VERSION, PrivatePart
from pith.host.status import rival_text
from pith.install import loader
from pith.install.cache import SOURCE, find_cache, running_version
from pith.loop.state import Rival
from pith.policy.files import load_policy, policy_errors, read_files
from pith.policy.places import Places
from pith.policy.reading import read_bytes

OLDEST_PI = (1, 4, 0)
HOW_TO_TURN_ON = "For the recommended policy, run /pith on in Pi."
_RUNNING_PI = os.environ.get("PITH_PI_VERSION")  # The bridge sets this for the engine alone.
_PI_NEEDED = "Pith needs Pi 1.4.0 or a later 1.x, on Node 22.19 or later"
_WITHOUT: dict[PrivatePart, str] = {
    "headers": "summary requests lack the headers that other extensions add",
    "payloads": "Pith cannot fork, and sends the dearer transcript",
    "events": "other extensions do not hear of Pith's early compactions",
    "saving": "/pith undo fails, and a compaction is saved only at a turn's end or by /compact",
    "routes": "a virtual model's summaries are not routed as Pi's are",
}


class Check(NamedTuple):
    name: str
    ok: bool
    message: str

    def __str__(self) -> str:
        return f"{'ok  ' if self.ok else 'FAIL'} {self.name}: {self.message}"


def diagnose(places: Places) -> list[Check]:
    """This blocks while it starts other programs, so the engine must call it in a thread."""
    checks = [_check_pi(), *_check_installation(places), _check_engine(), *_check_config(places)]
    checks += [Check("extensions", False, warning) for warning in loader.still_installed(places)]
    if os.environ.get("PITH") == "off":
        checks.append(Check("environment", False, "PITH=off stops Pith from running. Unset it."))
    return checks


def session_checks(lost_parts: list[PrivatePart], rival: Rival | None) -> Iterator[Check]:
    """Only a running Pi shows these."""
    for part in lost_parts:
        yield Check("pi", False, f"it has changed, so {_WITHOUT[part]}. Upgrade Pith.")
    if rival:
        yield Check("extensions", False, rival_text(rival))


def _check_pi() -> Check:
    if output := _RUNNING_PI:
        where = "is running"
    elif pi := shutil.which("pi"):
        output, where = _output_of([pi, "--version"]), f"at {pi}"
    else:
        return Check("pi", False, f"not on the PATH. {_PI_NEEDED}.")
    found = re.search(r"(?m)^(\d+)\.(\d+)\.(\d+)", output)
    if found and OLDEST_PI <= tuple(map(int, found.groups())) < (2,):
        return Check("pi", True, f"{found[0]} {where}")
    return Check("pi", False, f"{found[0] if found else 'no known version'} {where}. {_PI_NEEDED}.")


def _check_installation(places: Places) -> Iterator[Check]:
    command = loader.pith_command()
    if has_loader := loader.is_our_loader(loader.loader_path(places)):
        yield _check_loader(places)
    if sources := loader.pith_packages(places):
        yield _check_package(sources[0])
    elif not has_loader and _RUNNING_PI:
        yield Check("loader", True, f"Pi loaded Pith from {SOURCE}")
    elif not has_loader:
        fix = "pi install <path or git URL>" if running_version() else f"{command} install"
        yield Check("loader", False, f"Pith is not installed in {places.agent_dir}. Run: {fix}")
    yield Check("command", True, command)


def _check_loader(places: Places) -> Check:
    path = loader.loader_path(places)
    if running_version():
        # The loader belongs to another installation, which is harmless for as long as it exists.
        if missing := loader.missing_paths(path):
            return Check("loader", False, f"{missing[0]} is gone. Delete {path}")
    elif read_bytes(path) != loader.loader_text(places).encode():
        problem = f"{path} is for another copy or version of Pith"
        return Check("loader", False, f"{problem}. Run: {loader.pith_command()} install")
    return Check("loader", True, str(path))


def _check_package(source: str) -> Check:
    cache, package = find_cache(), f"the Pi package {source}"
    if running_version():
        return Check("package", True, f"{package}, which runs from {cache.folder}")
    if failure := cache.last_failure():
        return Check("package", False, f"{package} could not be set up: {failure}")
    if cache.command.exists():
        return Check("package", True, f"{package}, whose own command is {cache.command}")
    return Check("package", True, f"{package}, which sets itself up when Pi starts")


def _check_engine() -> Check:
    """Start the engine as the bridge does, and check that it answers the first request."""
    params = {"protocol": VERSION, "agentDir": "", "cwd": "", "mode": "print"}
    hello = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "Hello", "params": params})
    options = ["-E"] if running_version() else ["-E", "-P"]
    output = _output_of([sys.executable, *options, "-m", "pith.host"], f"{hello}\n").strip()
    if '"result"' in output:
        return Check("engine", True, f"runs on Python {sys.version.split()[0]} at {sys.executable}")
    last_line = output.rpartition("\n")[2]
    fix = f"Delete {find_cache().folder}" if running_version() else "Install Pith again"
    return Check("engine", False, f"does not start: {last_line}. {fix}, then run /reload in Pi.")


def _check_config(places: Places) -> Iterator[Check]:
    files = read_files(places)
    if errors := policy_errors(files):
        yield Check("config", False, errors[0])
    elif files.has_config:
        yield Check("config", True, f"{load_policy(files, None).style} style")
    else:
        yield Check("config", True, f"none. {HOW_TO_TURN_ON}")
    yield from (Check("config", False, warning) for warning in files.warnings)


def _output_of(command: list[str], given: str = "") -> str:
    try:
        done = subprocess.run(
            command, input=given, cwd=SOURCE, capture_output=True, text=True, timeout=30
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return str(error)
    return done.stdout + done.stderr
