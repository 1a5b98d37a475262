"""Finding or building a virtual environment that has Pith's dependencies, with uv or with pip."""

import hashlib
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from pith.errors import PithError
from pith.installation.cache import SOURCE, Cache

_STEP_SECONDS = 600
_COMPLETE = "complete"
_NETWORK_FAILURE = re.compile(
    r"connection (broken|refused|error)|failed to fetch|error sending request|timed out|dns error",
    re.IGNORECASE,
)

Command = list[str | Path]


class Tool(NamedTuple):
    name: str
    create: Command  # The environment's folder is added to this.
    install: Callable[[Path], Command]  # It takes the environment's Python.


def find_environment(cache: Cache, requirements: list[str]) -> Path | None:
    """The Python of an environment that has these requirements and still works."""
    for marker in cache.environments.glob(f"{_key(requirements)}-*/{_COMPLETE}"):
        python = _python_in(marker.parent)
        if _succeeds([python, "-E", "-c", "import pith.host.engine, filelock, typer, yaml"]):
            return python
    return None


def build_environment(
    cache: Cache, requirements: list[str], pythons: list[str], show: Callable[[str], None]
) -> Path:
    """Try uv and then pip, since only one of them may be configured for the user's network."""
    cache.log.write_text("")
    failure = None
    for tool in _tools(pythons):
        # The name is new each time, because the pip of a set-up that was killed may still write.
        folder = cache.environments / f"{_key(requirements)}-{os.urandom(4).hex()}"
        python = _python_in(folder)
        try:
            show("creating a Python environment")
            _run(cache, tool, [*tool.create, folder])
            show(f"installing dependencies with {tool.name}")
            _run(cache, tool, [*tool.install(python), *requirements])
            _run(cache, tool, [python, "-E", "-c", "import pith.host.engine"])
        except PithError as error:
            failure = error
            shutil.rmtree(folder, ignore_errors=True)
        else:
            (folder / _COMPLETE).touch()
            return python
    raise failure or PithError(
        f"{sys.executable} has neither ensurepip nor a recent pip. Install uv, or on Debian and "
        f"Ubuntu run: sudo apt install python3.{sys.version_info.minor}-venv"
    )


def _tools(pythons: list[str]) -> Iterator[Tool]:
    if uv := shutil.which("uv"):
        create: Command = [uv, "venv", "--no-project", "--python", sys.executable]
        yield Tool("uv", create, lambda python: [uv, "pip", "install", "--python", python])
    if pip := _find_pip([sys.executable, *pythons]):
        yield pip


def _find_pip(pythons: list[str]) -> Tool | None:
    """Debian's Python has no ensurepip by default, but may have a pip that works from outside."""
    install = ["install", "--no-user", "--no-input", "--disable-pip-version-check", "--retries=2"]
    is_recent = "import sys; assert sys.version_info >= (3, 11)"
    for base in pythons:
        if _succeeds([base, "-I", "-c", f"{is_recent}; import ensurepip, venv"]):
            create: Command = [base, "-I", "-m", "venv"]
            return Tool("pip", create, lambda python: [python, "-I", "-m", "pip", *install])
    pip: Command = [sys.executable, "-E", "-P", "-m", "pip", "--python"]
    if _succeeds([*pip, sys.executable, "--version"]):
        create = [sys.executable, "-I", "-m", "venv", "--without-pip"]
        return Tool("pip", create, lambda python: [*pip, python, *install])
    return None


def _key(requirements: list[str]) -> str:
    return hashlib.sha256("\n".join(requirements).encode()).hexdigest()[:12]


def _python_in(environment: Path) -> Path:
    return environment / ("Scripts/python.exe" if sys.platform == "win32" else "bin/python")


def _succeeds(command: Command) -> bool:
    try:
        return _execute(command).returncode == 0
    except (OSError, subprocess.TimeoutExpired):
        return False


def _run(cache: Cache, tool: Tool, command: Command) -> None:
    try:
        done = _execute(command)
    except (OSError, subprocess.TimeoutExpired) as error:
        raise PithError(f"{tool.name} did not finish: {error}") from error
    with cache.log.open("a", encoding="utf-8") as log:
        log.write(f"$ {' '.join(map(str, command))}\n{done.stdout}\n")
    if done.returncode == 0:
        return
    if _NETWORK_FAILURE.search(done.stdout):
        raise PithError(
            f"{tool.name} cannot reach the package index to download Pith's dependencies. "
            f"Go online, or check {tool.name}'s index and proxy settings. Details: {cache.log}"
        )
    last_line = done.stdout.strip().rpartition("\n")[2].strip()
    raise PithError(f'{tool.name} failed with "{last_line}". Details: {cache.log}')


def _execute(command: Command) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        command,
        cwd=SOURCE,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
        timeout=_STEP_SECONDS,
        creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
    )
