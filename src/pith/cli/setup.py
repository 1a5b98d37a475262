"""`pith install`, `pith uninstall` and `pith doctor`. They ask nothing, and are safe to repeat."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any, NamedTuple

from pith.cli.loader import BRIDGE, MARK, loader_path, loader_text
from pith.errors import ConfigError
from pith.host.protocol import VERSION
from pith.policy.compat.installed import still_installed
from pith.policy.compat.pi_compaction import rejected_by_pi_compaction
from pith.policy.files import config_paths, read_files
from pith.policy.formats import RECOMMENDED
from pith.policy.pi_settings import packages
from pith.policy.places import COMPACTION, Places, default_agent_dir
from pith.policy.reading import parse_object, read_bytes
from pith.policy.resolve import load_policy, policy_errors
from pith.policy.writing import remove, write_json, write_text

OLDEST_PI = (1, 4, 0)
_HOW_TO_TURN_ON = 'For the recommended policy, run /compaction-settings and choose "Recommended".'
_WHAT_IS_SENT = (
    "It sends a digest of older history to the model that you are talking to, and nowhere else. "
    "It does so in the background, shortly before the context fills, so a session that ends "
    "just then has paid for one summary that it did not use."
)


class Report(NamedTuple):
    lines: list[str]
    ok: bool
    data: dict[str, Any]


def install(stock: bool) -> Report:
    places = Places(default_agent_dir())
    loader, config = loader_path(places), places.path(COMPACTION)
    if loader.exists() and not _is_ours(loader):
        raise ConfigError(f"{loader} was not written by Pith; move it away and try again")
    write_text(loader, loader_text(places))
    lines = [f"Installed Pith: {loader}"]
    predecessors = still_installed(places)
    existing = [path.name for path in config_paths(places) if os.path.lexists(path)]
    if writes_policy := not (stock or existing or predecessors):
        write_json(config, {"defaults": RECOMMENDED})
        lines += [f"Wrote the recommended policy: {config}", _WHAT_IS_SENT]
    else:
        kept = f"Kept your {', '.join(existing)}." if existing else "Pi compacts as usual."
        is_on = _has_recommended_style(places)
        lines.append(kept if is_on else f"{kept} {_HOW_TO_TURN_ON}")
    lines += predecessors
    found = shutil.which("pi")
    lines.append(
        "Start Pi, or run /reload in it." if found else "Pi itself is not on the PATH yet."
    )
    policy = str(config) if writes_policy else None
    return Report(lines, True, {"loader": str(loader), "policy": policy, "warnings": predecessors})


def uninstall() -> Report:
    places = Places(default_agent_dir())
    loader, config = loader_path(places), places.path(COMPACTION)
    if removed := _is_ours(loader):
        remove(loader)
    lines = [f"Removed {loader}" if removed else f"There is no loader of Pith's at {loader}"]
    lines += [f"Pith is also a Pi package. Run: pi remove {s}" for s in _pith_packages(places)]
    shutil.rmtree(places.state_dir, ignore_errors=True)
    rejected = []
    if "global" in read_files(places).compaction:
        rejected = rejected_by_pi_compaction(parse_object(config, read_bytes(config) or b"{}"))
    lines.append("Your config, saved prompts and log are kept.")
    if rejected:
        lines.append(f"pi-compaction would reject these fields of {config}: {', '.join(rejected)}")
    return Report(lines, True, {"removed": removed, "rejectedByPiCompaction": rejected})


def doctor() -> Report:
    places = Places(default_agent_dir())
    checks = [("pi", *_check_pi()), ("loader", *_check_loader(places))]
    checks += [("engine", *_check_engine()), ("config", *_check_config(places))]
    checks += [("config", False, warning) for warning in read_files(places).warnings]
    checks += [("extensions", False, warning) for warning in still_installed(places)]
    if os.environ.get("PITH") == "off":
        checks.append(("environment", False, "PITH=off is set, so Pith does not run. Unset it."))
    ok = all(passed for _, passed, _ in checks)
    lines = [f"{'ok  ' if passed else 'FAIL'} {name}: {text}" for name, passed, text in checks]
    data = [{"name": name, "ok": passed, "message": text} for name, passed, text in checks]
    return Report(lines, ok, {"ok": ok, "checks": data})


def _is_ours(loader: Path) -> bool:
    return (read_bytes(loader) or b"").startswith(MARK.encode())


def _has_recommended_style(places: Places) -> bool:
    try:
        return load_policy(read_files(places), None).style == RECOMMENDED["style"]
    except ConfigError:
        return False


def _pith_packages(places: Places) -> list[str]:
    def is_pith(source: str) -> bool:
        named = re.search(r"[/:](pi-)?pith(\.git)?([@#].*)?/?$", source)
        return bool(named) or Path(source, "src/pith/bridge").is_dir()

    return list(filter(is_pith, packages(places, "global")))


def _check_pi() -> tuple[bool, str]:
    wanted = "Pith needs Pi 1.4.0 or a later 1.x, on Node 22.19 or later"
    if (pi := shutil.which("pi")) is None:
        return False, f"not on the PATH. {wanted}."
    output = _output_of([pi, "--version"])
    if not (found := re.search(r"(?m)^(\d+)\.(\d+)\.(\d+)", output)):
        return False, f"{pi} does not start. {wanted}."
    supported = OLDEST_PI <= tuple(map(int, found.groups())) < (2,)
    return supported, f"{found[0]} at {pi}" + ("" if supported else f". {wanted}.")


def _check_loader(places: Places) -> tuple[bool, str]:
    loader = loader_path(places)
    if _is_ours(loader):
        if read_bytes(loader) == loader_text(places).encode():
            return True, str(loader)
        return False, f"{loader} is for another copy or version of Pith. Run: pith install"
    if sources := _pith_packages(places):
        has_uv = shutil.which("uv") is not None
        return has_uv, f"the Pi package {sources[0]}" + ("" if has_uv else " needs uv on the PATH")
    return False, f"Pith is not installed in {places.agent_dir}. Run: pith install"


def _check_engine() -> tuple[bool, str]:
    """Start the engine as the bridge does, and check that it answers the first request."""
    params = {"protocol": VERSION, "agentDir": "", "cwd": "", "mode": "print"}
    hello = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "hello", "params": params})
    command = [sys.executable, "-E", "-P", "-m", "pith.host"]
    output = _output_of(command, f"{hello}\n").strip()
    if '"result"' in output:
        return True, f"runs on Python {sys.version.split()[0]} at {sys.executable}"
    return False, f"does not start: {output.rpartition(chr(10))[2]}. Install Pith again."


def _check_config(places: Places) -> tuple[bool, str]:
    files = read_files(places)
    if errors := policy_errors(files):
        return False, errors[0]
    if not files.has_config:
        return True, f"none. {_HOW_TO_TURN_ON}"
    return True, f"{load_policy(files, None).style} style"


def _output_of(command: list[str], given: str = "") -> str:
    try:
        done = subprocess.run(
            command, input=given, cwd=BRIDGE, capture_output=True, text=True, timeout=30
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return str(error)
    return done.stdout + done.stderr
