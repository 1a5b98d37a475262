"""`python -m pith.installation PYTHON...`: set up the copy of the package that this runs from.

The bridge starts it with any Python 3.11 or later, so it uses only the standard library. The
arguments are the other Pythons on the PATH. Each line of output is a `SetupReport` of
bridge/package.ts. It goes on to its end if Pi exits meanwhile.
"""

import json
import os
import shlex
import subprocess
import sys
import time
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePath, PureWindowsPath

from pith.errors import PithError
from pith.install.cache import SOURCE, Cache, find_cache, running_version
from pith.install.environment import NO_WINDOW, build_environment, explain, find_environment

_IS_CHILD = "PITH_SETUP_CHILD"


def main() -> None:
    if (version := running_version()) is None:
        sys.exit("Only Pi runs this, for a Pith that `pi install` installed.")
    if sys.platform == "win32" and _IS_CHILD not in os.environ:
        # Windows ends Pi's children with Pi, but not theirs, so a child does the work.
        command, env = [sys.executable, *sys.orig_argv[1:]], os.environ | {_IS_CHILD: "1"}
        sys.exit(subprocess.call(command, env=env, stdout=1, stderr=2, creationflags=NO_WINDOW))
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
    environment = find_environment(cache) or build_environment(
        cache, pythons, lambda step: _show(cache, step)
    )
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
