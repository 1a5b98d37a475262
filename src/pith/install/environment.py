"""Finding or building a virtual environment that has Pith's dependencies, with uv or with pip."""

import hashlib
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from pith.errors import PithError
from pith.install.cache import SOURCE, Cache

NO_WINDOW: int = getattr(subprocess, "CREATE_NO_WINDOW", 0)
_STEP_SECONDS = 600
_FILE_LIST = "files.txt"
_PYTHON = "<python>"  # In a tool's command, this stands for the new environment's Python.
_IMPORTS = "import pith.host.engine, filelock, rich.console, typer, yaml"
# A build from source would fetch tools that were never tested, and on macOS may open a dialog.
_EXACTLY = ["--no-deps", "--only-binary=:all:"]
# Running pip from the wheel that ensurepip would install saves most of set-up's time and space.
_PRINT_PIP_WHEEL = """
import ensurepip, pathlib, sys, sysconfig, venv
assert sys.version_info >= (3, 11)
folders = sysconfig.get_config_var("WHEEL_PKG_DIR"), ensurepip.__path__[0] + "/_bundled"
print(next(w for f in folders if f for w in sorted(pathlib.Path(f).glob("pip-*.whl"))[-1:]))
"""
# The first match wins, because a pip that is offline also says that it finds no version.
_CAUSES = {
    r"no space left|quota exceeded|(os error|WinError) 112": (
        "a disk is full. Free 50 MB for {folder} and for temporary files."
    ),
    r"missing dependencies for SOCKS": (
        "{tool} cannot use a SOCKS proxy. That takes uv, or an HTTP proxy in its place."
    ),
    r"connection (broken|refused|error)|failed to fetch|sending request|timed out|dns error": (
        "{tool} cannot reach the package index to download Pith's dependencies. "
        "Go online, or check {tool}'s index and proxy settings."
    ),
    r"no matching distribution|no solution found": (
        "{tool} finds no wheel of a version that Pith was tested with. Use an index that has it, "
        "put an older Python first on the PATH, or install Pith with pipx."
    ),
}

Command = list[str | Path]


class Tool(NamedTuple):
    name: str
    create: Command  # The environment's folder is added to this.
    install: Command


class Environment(NamedTuple):
    folder: Path

    @property
    def python(self) -> Path:
        return self.folder / ("Scripts/python.exe" if sys.platform == "win32" else "bin/python")

    def record_files(self) -> None:
        """A cleaner may delete any of them, and the engine imports some only when it needs them."""
        paths = (path.relative_to(self.folder) for path in self.folder.rglob("*") if path.is_file())
        names = [str(path) for path in paths if "__pycache__" not in path.parts]
        (self.folder / _FILE_LIST).write_text("\n".join(names), "utf-8")

    def files(self) -> list[Path]:
        names = (self.folder / _FILE_LIST).read_text("utf-8").split("\n")
        return [self.folder / name for name in names]

    def works(self) -> bool:
        with suppress(OSError):
            if all(path.is_file() for path in self.files()):
                return _output([self.python, "-E", "-c", _IMPORTS]) is not None
        return False


def requirements() -> list[str]:
    """The exact version of each dependency, and of each of theirs."""
    lines = Path(__file__).with_name("requirements.txt").read_text("utf-8").splitlines()
    return [line for line in lines if line and not line.startswith("#")]


def find_environment(cache: Cache) -> Environment | None:
    found = map(Environment, cache.environments.glob(f"{_key()}-*"))
    return next(filter(Environment.works, found), None)


def build_environment(cache: Cache, pythons: list[str], show: Callable[[str], None]) -> Environment:
    """Try uv and then pip, since only one of them may be configured for the user's network."""
    cache.log.write_text("")
    failures = []
    for tool in _tools(pythons):
        # The name is new each time, because the pip of a set-up that was killed may still write.
        environment = Environment(cache.environments / f"{_key()}-{os.urandom(4).hex()}")
        try:
            show("creating a Python environment")
            _run(cache, [*tool.create, environment.folder])
            show(f"installing dependencies with {tool.name}")
            install = [environment.python if word == _PYTHON else word for word in tool.install]
            _run(cache, [*install, *_EXACTLY, *requirements()])
            _run(cache, [environment.python, "-E", "-c", _IMPORTS])
            environment.record_files()
            return environment
        except (PithError, OSError, subprocess.TimeoutExpired) as error:
            shutil.rmtree(environment.folder, ignore_errors=True)
            failures.append(explain(cache, tool.name, str(error)))
    if failures:
        raise PithError(" ".join([*dict.fromkeys(failures), f"Details: {cache.log}"]))
    raise PithError(
        f"{sys.executable} has neither ensurepip nor a recent pip. Install uv, or on Debian and "
        f"Ubuntu run: sudo apt install python3.{sys.version_info.minor}-venv"
    )


def explain(cache: Cache, tool: str, output: str) -> str:
    """The cause of a failure and its fix, or else the tool's last words."""
    for pattern, cause in _CAUSES.items():
        if re.search(pattern, output, re.IGNORECASE):
            return cause.format(tool=tool, folder=cache.folder)
    last_line = output.strip().rpartition("\n")[2].strip()
    return f'{tool} failed with "{last_line}".'


def _tools(pythons: list[str]) -> Iterator[Tool]:
    if uv := shutil.which("uv"):
        create: Command = [uv, "venv", "--no-project", "--python", sys.executable]
        # uv trusts the unpacked wheels in its cache, even after a cleaner has been through them.
        install: Command = [uv, "pip", "install", "--no-cache", "--link-mode=copy", "--python"]
        yield Tool("uv", create, [*install, _PYTHON])
    if pip := _find_pip([sys.executable, *pythons]):
        yield pip


def _find_pip(pythons: list[str]) -> Tool | None:
    """Debian's Python has no ensurepip by default, but may have a pip that works from outside."""
    install = ["install", "--no-user", "--no-input", "--no-compile", "--retries=2"]
    install += ["--disable-pip-version-check"]
    venv = ["-I", "-m", "venv", "--without-pip"]
    for base in pythons:
        if wheel := _output([base, "-I", "-Xutf8", "-c", _PRINT_PIP_WHEEL]):
            bundled: Command = ["-I", "-Xutf8", Path(wheel.splitlines()[-1], "pip"), *install]
            return Tool("pip", [base, *venv], [_PYTHON, *bundled])
    pip: Command = [sys.executable, "-E", "-P", "-m", "pip", "--python"]
    if _output([*pip, sys.executable, "--version"]):
        return Tool("pip", [sys.executable, *venv], [*pip, _PYTHON, *install])
    return None


def _key() -> str:
    return hashlib.sha256("\n".join(requirements()).encode()).hexdigest()[:12]


def _output(command: Command) -> str | None:
    """What the command printed, or None if it failed."""
    with suppress(OSError, subprocess.TimeoutExpired):
        if (done := _execute(command)).returncode == 0:
            return done.stdout
    return None


def _run(cache: Cache, command: Command) -> None:
    done = _execute(command)
    with cache.log.open("a", encoding="utf-8") as log:
        log.write(f"$ {' '.join(map(str, command))}\n{done.stdout}\n")
    if done.returncode != 0:
        raise PithError(done.stdout)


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
        creationflags=NO_WINDOW,
    )
