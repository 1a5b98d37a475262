"""Whether Pith is installed as a Pi package, and how the user can run this copy's command."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from pith.installation.cache import find_cache, running_version
from pith.policy.pi_settings import packages
from pith.policy.places import Places

_NAME = re.compile(r"[/:](pi-)?pith(\.git)?([@#].*)?/?$")


def pith_packages(places: Places) -> list[str]:
    """The sources of the Pi packages that are Pith, as `pi remove` takes them."""
    sources = [source for scope in places.scopes for source in packages(places, scope)]
    # A fork may have any name. Pi clones it to git/<host>/<owner>/<name>.
    clones = [path.parents[2].name for path in places.agent_dir.glob("git/*/*/*/src/pith/bridge")]
    return [
        source
        for source in sources
        if _NAME.search(source)
        or Path(source, "src/pith/bridge").is_dir()
        or any(re.search(rf"/{re.escape(name)}(\.git)?([@#].*)?/?$", source) for name in clones)
    ]


def pith_command() -> str:
    """What to type for this copy's `pith`, which is often not on the PATH."""
    script = find_cache().command if running_version() else Path(sys.executable).with_name("pith")
    if (found := shutil.which("pith")) and os.path.realpath(found) == os.path.realpath(script):
        return "pith"
    words = [str(script)] if script.exists() else [sys.executable, "-m", "pith"]
    return subprocess.list2cmdline(words) if sys.platform == "win32" else shlex.join(words)
