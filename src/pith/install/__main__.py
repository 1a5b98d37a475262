"""`python -m pith.install PYTHON...`: set up the copy of the package that this runs from.

The bridge starts it with any Python 3.11 or later, so it uses only the standard library. The
arguments are the other Pythons on the PATH. It finds or builds a virtual environment with Pith's
dependencies, with uv or with pip, and then marks the copy as ready.

Each line of output is a `SetupReport` of bridge/package.ts. Set-up goes on if Pi exits meanwhile.
"""

import hashlib
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import time
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePath, PureWindowsPath
from typing import NamedTuple

from pith.errors import PithError
from pith.install.cache import SOURCE, Cache, find_cache, running_version

_IS_CHILD = "PITH_SETUP_CHILD"
_NO_WINDOW: int = getattr(subprocess, "CREATE_NO_WINDOW", 0)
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


def main() -> None:
    if (version := running_version()) is None:
        sys.exit("Only Pi runs this, for a Pith that `pi install` installed.")
    if sys.platform == "win32" and _IS_CHILD not in os.environ:
        # Windows ends Pi's children with Pi, but not theirs, so a child does the work.
        command, env = [sys.executable, *sys.orig_argv[1:]], os.environ | {_IS_CHILD: "1"}
        sys.exit(subprocess.call(command, env=env, stdout=1, stderr=2, creationflags=_NO_WINDOW))
    cache = find_cache()
    try:
        with _lock(cache):
            _set_up(cache, version, sys.argv[1:])
    except (PithError, OSError) as error:
        cause = explain(cache, "set-up", str(error)) if isinstance(error, OSError) else str(error)
        with suppress(OSError):
            cache.failure.write_text(cause, "utf-8")
        _report(error=cause)
        sys.exit(1)


def _set_up(cache: Cache, version: Path, pythons: list[str]) -> None:
    environment = find_environment(cache) or build_environment(cache, pythons)
    # `pith --version` reads this.
    project = tomllib.loads((version / "pyproject.toml").read_text("utf-8"))["project"]
    name, number = project["name"], project["version"]
    metadata = SOURCE / f"pi_pith-{number}.dist-info" / "METADATA"
    _write(metadata, f"Metadata-Version: 2.1\nName: {name}\nVersion: {number}\n")
    _write(cache.command, command_text(cache.folder, environment.python, SOURCE), mode=0o755)
    needed = [environment.python, metadata, cache.command, *environment.files()]
    _write(version / "ready", "\n".join(map(str, needed)))
    cache.failure.unlink(missing_ok=True)
    with suppress(OSError):
        cache.remove_unused()


def requirements() -> list[str]:
    """The exact version of each dependency, and of each of theirs."""
    lines = Path(__file__).with_name("requirements.txt").read_text("utf-8").splitlines()
    return [line for line in lines if line and not line.startswith("#")]


def find_environment(cache: Cache) -> Environment | None:
    found = map(Environment, cache.environments.glob(f"{_key()}-*"))
    return next(filter(Environment.works, found), None)


def build_environment(cache: Cache, pythons: list[str]) -> Environment:
    """Try uv and then pip, since only one of them may be configured for the user's network."""
    cache.log.write_text("")
    failures = []
    for tool in _tools(pythons):
        # The name is new each time, because the pip of a set-up that was killed may still write.
        environment = Environment(cache.environments / f"{_key()}-{os.urandom(4).hex()}")
        try:
            _show(cache, "creating a Python environment")
            _run(cache, [*tool.create, environment.folder])
            _show(cache, f"installing dependencies with {tool.name}")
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
        creationflags=_NO_WINDOW,
    )


def command_text(cache: PurePath, python: PurePath, source: PurePath) -> str:
    """The script for the cache's `bin` folder."""
    code = "import sys; sys.path.insert(0, sys.argv.pop(1)); from pith.cli import main; main()"
    if isinstance(cache, PureWindowsPath):
        # cmd.exe reads a script in the console's code page, so the user's name must stay out of it.
        program, modules = (f"%~dp0..\\{path.relative_to(cache)}" for path in (python, source))
        return f'@"{program}" -E -P -c "{code}" "{modules}" %*\r\n'
    command = shlex.join([str(python), "-E", "-P", "-c", code, str(source)])
    return f'#!/bin/sh\nexec {command} "$@"\n'


def _write(path: Path, text: str, mode: int = 0o644) -> None:
    """Another Pi may read the file at any moment, so it appears whole."""
    temporary = path.with_suffix(".tmp")
    path.parent.mkdir(exist_ok=True)
    temporary.write_text(text, "utf-8", newline="")
    temporary.chmod(mode)
    temporary.replace(path)


@contextmanager
def _lock(cache: Cache) -> Iterator[None]:
    """One set-up runs at a time. The system releases the lock of one that is killed."""
    with (cache.folder / "setup.lock").open("a") as file:
        if not _try_lock(file.fileno()):
            _show(cache, "waiting for another Pi to finish it")
            while not _try_lock(file.fileno()):
                time.sleep(0.1)
        yield


def _try_lock(descriptor: int) -> bool:
    try:
        if sys.platform == "win32":
            import msvcrt

            msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
        else:
            import fcntl

            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except (BlockingIOError, PermissionError):
        return False
    return True


def _show(cache: Cache, step: str) -> None:
    notice = "Pith is setting itself up in the background, and is off until that is done."
    if failure := cache.last_failure():
        # A `pi -p` is usually gone before set-up fails, so the next one says why.
        notice += f" The last attempt failed: {failure}"
    _report(status=f"pith · setting up: {step}", notice=notice)


def _report(**fields: str) -> None:
    with suppress(OSError):  # Pi has exited.
        os.write(sys.stdout.fileno(), f"{json.dumps(fields)}\n".encode())


if __name__ == "__main__":
    main()
