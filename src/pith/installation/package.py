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
from pith.policy.places import PI_SETTINGS, Places

_BRIDGE = "src/pith/bridge"


def pith_packages(places: Places) -> list[str]:
    """The sources of the Pi packages that are Pith, as `pi remove` takes them."""
    return [
        source
        for scope in places.scopes
        for source in packages(places, scope)
        if _is_pith(source, places.path(PI_SETTINGS, scope).parent)
    ]


def _is_pith(source: str, pi_folder: Path) -> bool:
    """A fork may have any name, so what Pi has installed from the source counts too."""
    if npm := re.match(r"npm:(@?[^@]+)", source):
        return npm[1] == "pi-pith" or (pi_folder / "npm/node_modules" / npm[1] / _BRIDGE).is_dir()
    # Pi clones a repository to git/<host>/<owner>/<name>.
    clones = [path.parents[2].name for path in pi_folder.glob(f"git/*/*/*/{_BRIDGE}")]
    names = "|".join(map(re.escape, ["pith", "pi-pith", *clones]))
    is_named = re.search(rf"[/:]({names})(\.git)?([@#].*)?/?$", source)
    return bool(is_named) or Path(source, _BRIDGE).is_dir()


def pith_command() -> str:
    """What to type for this copy's `pith`, which is often not on the PATH."""
    script = find_cache().command if running_version() else Path(sys.executable).with_name("pith")
    if (found := shutil.which("pith")) and os.path.realpath(found) == os.path.realpath(script):
        return "pith"
    words = [str(script)] if script.exists() else [sys.executable, "-m", "pith"]
    return subprocess.list2cmdline(words) if sys.platform == "win32" else shlex.join(words)
