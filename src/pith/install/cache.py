"""The folder in the user's cache from which a Pi package of Pith runs.

`pi update` replaces a package's files under a running Pi, so nothing runs from the package itself.

    versions/<hash>/        a copy of the package, made by bridge/package-copy.ts
    versions/<hash>/ready   once it is set up, the files that it needs, starting with its Python
    environments/<name>/    the dependencies, shared by the versions that need the same ones
    bin/pith                the command of the version that was set up last

Set-up imports this module before any dependency is installed.
"""

import os
import shutil
import sys
import time
from contextlib import suppress
from pathlib import Path

SOURCE = Path(__file__).parents[2]  # The folder from which `pith` was imported.
# A running Pi touches its version every hour.
_UNUSED_SECONDS = 7 * 24 * 3600


class Cache:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.environments = folder / "environments"
        self.command = folder / "bin" / ("pith.cmd" if sys.platform == "win32" else "pith")
        self.log = folder / "setup.log"
        self.failure = folder / "failure.txt"  # Why the last set-up failed, if it did.

    def last_failure(self) -> str | None:
        try:
            return self.failure.read_text("utf-8")
        except OSError:
            return None

    def remove_unused(self) -> None:
        """Remove old versions, then the environments that no version needs. Hold the lock."""
        for version in list(self.folder.glob("versions/*")):
            with suppress(OSError):
                if time.time() - version.stat().st_mtime > _UNUSED_SECONDS:
                    shutil.rmtree(version)
        lists = [ready.read_text("utf-8") for ready in self.folder.glob("versions/*/ready")]
        needed = {Path(files.partition("\n")[0]).parent.parent.name for files in lists}
        for environment in list(self.environments.glob("*")):
            if environment.name not in needed:
                shutil.rmtree(environment, ignore_errors=True)


def running_version() -> Path | None:
    """The copy of the package that this process runs from, unless Pith was installed with pip."""
    return SOURCE.parent if (SOURCE.parent / "copied-from").is_file() else None


def find_cache() -> Cache:
    if version := running_version():
        return Cache(version.parents[1])
    chosen = Path(os.environ.get("LOCALAPPDATA" if os.name == "nt" else "XDG_CACHE_HOME", ""))
    return Cache((chosen if chosen.is_absolute() else Path.home() / ".cache") / "pith")
