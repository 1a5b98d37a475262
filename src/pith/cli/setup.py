"""Adding Pith to Pi, and removing it. Neither asks anything, and both are safe to repeat."""

import os
import shlex
import shutil
from typing import Any

from pith.errors import ConfigError
from pith.host.commands.doctor import HOW_TO_TURN_ON
from pith.install import loader
from pith.install.cache import find_cache, running_version
from pith.policy.compat import rejected_by_pi_compaction
from pith.policy.files import RECOMMENDED, WHAT_RECOMMENDED_DOES, config_paths, read_files
from pith.policy.places import COMPACTION, Places, default_agent_dir
from pith.policy.reading import parse_object, read_bytes
from pith.policy.writing import remove, write_json, write_text

Report = tuple[list[str], dict[str, Any]]  # These are the lines for people, and the JSON.


def install(stock: bool) -> Report:
    places = Places(default_agent_dir())
    config = places.path(COMPACTION)
    if written := _write_loader(places):
        lines = [f"Installed Pith: {written}"]
    else:
        lines = ["Pith is installed as a Pi package, and needs no loader."]
    if stock:  # This answers the question that Pith asks at its first start.
        write_text(places.asked, "")
    predecessors = loader.still_installed(places)
    existing = [path.name for path in config_paths(places) if os.path.lexists(path)]
    if writes_policy := not (stock or existing or predecessors):
        write_json(config, {"defaults": RECOMMENDED})
        lines += [f"Wrote the recommended policy: {config}", *WHAT_RECOMMENDED_DOES]
    elif existing:
        lines.append(f"Kept your {', '.join(existing)}. To edit, use /compaction-settings.")
    else:
        lines.append(f"Pi compacts as usual. {HOW_TO_TURN_ON}")
    lines += predecessors
    found = shutil.which("pi")
    lines.append(
        "Start Pi, or run /reload in it." if found else "Pi itself is not on the PATH yet."
    )
    policy = str(config) if writes_policy else None
    return lines, {"loader": written, "policy": policy, "warnings": predecessors}


def uninstall() -> Report:
    places = Places(default_agent_dir())
    path, config = loader.loader_path(places), places.path(COMPACTION)
    if removed := loader.is_our_loader(path):
        remove(path)
    lines = [f"Removed {path}" if removed else f"There is no loader of Pith's at {path}"]
    if sources := loader.pith_packages(places):
        lines += [f"Pith is still a Pi package. Run: pi remove {shlex.quote(s)}" for s in sources]
    else:
        shutil.rmtree(places.state_dir, ignore_errors=True)
        # A running Pi, a project's package or another agent folder may still need the cache.
        if (cache := find_cache().folder).exists():
            lines.append(f"You can delete {cache}, which only Pith's Pi package uses.")
    rejected = []
    goes_back = any(text.startswith("pi-compaction ") for text in loader.still_installed(places))
    if goes_back and "global" in read_files(places).compaction:
        rejected = rejected_by_pi_compaction(parse_object(config, read_bytes(config) or b"{}"))
    lines.append("Your config, saved prompts and log are kept.")
    if rejected:
        lines.append(f"pi-compaction would reject these fields of {config}: {', '.join(rejected)}")
    return lines, {"removed": removed, "rejectedByPiCompaction": rejected}


def _write_loader(places: Places) -> str | None:
    """A package's copy gets no loader, since the copy is removed some time after an update."""
    if running_version():
        if loader.pith_packages(places):
            return None
        raise ConfigError(
            f"this command came with a Pi package that is not installed in {places.agent_dir}; "
            "run: pi install <path or git URL>"
        )
    path = loader.loader_path(places)
    if path.exists() and not loader.is_our_loader(path):
        raise ConfigError(f"{path} was not written by Pith; move it away and try again")
    write_text(path, loader.loader_text(places))
    return str(path)
