"""`python -m pith.installation PYTHON...`: set up the copy of the package that this runs from.

The bridge starts it with any Python 3.11 or later, so it uses only the standard library. The
arguments are the other Pythons on the PATH. Each line of output is a `SetupReport` of
bridge/package.ts. It goes on to its end if Pi exits meanwhile.
"""

import json
import os
import shlex
import sys
import time
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from pith.errors import PithError
from pith.installation.cache import SOURCE, Cache, find_cache, running_version
from pith.installation.environment import build_environment, find_environment


def main() -> None:
    if (version := running_version()) is None:
        sys.exit("Only Pi runs this, for a Pith that `pi install` installed.")
    cache = find_cache()
    try:
        with _lock(cache):
            _set_up(cache, version, sys.argv[1:])
    except (PithError, OSError) as error:
        with suppress(OSError):
            cache.failure.write_text(str(error), "utf-8")
        _report(error=str(error))
        sys.exit(1)


def _set_up(cache: Cache, version: Path, pythons: list[str]) -> None:
    project = tomllib.loads((version / "pyproject.toml").read_text("utf-8"))["project"]
    requirements = project["dependencies"]
    python = find_environment(cache, requirements) or build_environment(
        cache, requirements, pythons, lambda step: _show(cache, step)
    )
    # `pith --version` reads this.
    metadata = f"Metadata-Version: 2.1\nName: {project['name']}\nVersion: {project['version']}\n"
    _write(SOURCE / f"pi_pith-{project['version']}.dist-info" / "METADATA", metadata)
    _write(cache.command, _command_text(python), mode=0o755)
    _write(version / "ready", str(python))
    cache.failure.unlink(missing_ok=True)
    with suppress(OSError):
        cache.remove_unused()


def _command_text(python: Path) -> str:
    code = "import sys; sys.path.insert(0, sys.argv.pop(1)); from pith.cli import main; main()"
    command = [str(python), "-E", "-P", "-c", code, str(SOURCE)]
    if sys.platform == "win32":
        return "@" + " ".join(f'"{word}"' for word in command) + " %*\n"
    return f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n'


def _write(path: Path, text: str, mode: int = 0o644) -> None:
    """Another Pi may read the file at any moment, so it appears whole."""
    temporary = path.with_suffix(".tmp")
    path.parent.mkdir(exist_ok=True)
    temporary.write_text(text, "utf-8")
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
