"""What is installed in Pi: Pith's loader or package, and the extensions that Pith replaces.

The loader is the one file that `pith install` puts into Pi's `extensions` folder.
"""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pith.errors import ConfigError
from pith.install.cache import find_cache, running_version
from pith.policy.places import PI_SETTINGS, Places, Scope
from pith.policy.reading import read_bytes, read_settings

BRIDGE = Path(__file__).parent.parent / "bridge"
MARK = "// Written by `pith install`. `pith uninstall` removes it."
_BRIDGE = "src/pith/bridge"  # Inside a Pi package.
# This matches the name at the end of a package source or a path, before any version or suffix.
_REPLACED = re.compile(
    r"(?:^|[/\\:])((?:pi-)?(?:auto-compact|compact-model)|pi-compaction|pi-cpt)"
    r"(?:\.git|\.[jt]s|[/\\](?:src[/\\])?index\.[jt]s)?(?:[@#][^\\]*)?[/\\]?$"
)

# Pi exits if an extension throws while loading, so a bridge that is gone must not.
_TEMPLATE = """{mark}
export default async function (pi) {{
	if (process.env.PITH === "off") return;
	const advice = {advice};
	try {{
		const {{ connect, ENGINE }} = await import({index});
		connect(pi, {{ command: [{python}, ...ENGINE], cwd: {bridge}, startSeconds: 10, advice }});
	}} catch (error) {{
		const {{ existsSync }} = await import("node:fs");
		const cause = existsSync({index}) ? String(error.message).split("\\n")[0] : {gone};
		const text = `Pith cannot load: ${{cause}}. ${{advice}}`;
		const tell = (ctx) => (ctx.hasUI ? ctx.ui.notify(text, "error") : console.error(text));
		pi.on("session_start", (_, ctx) => tell(ctx));
		pi.on("session_before_compact", async (_, ctx) => {{
			const probe = {{ running: false }};
			pi.events.emit("pith:probe", probe);
			if (probe.running) return; // Pith is also installed as a Pi package.
			tell(ctx);
			const {{ readFile }} = await import("node:fs/promises");
			const verdicts = await readFile({verdict}, "utf8").then(JSON.parse).catch(() => ({{}}));
			if (verdicts[ctx.cwd] ?? verdicts[""]) return {{ cancel: true }};
		}});
	}}
}}
"""


def loader_path(places: Places) -> Path:
    return places.agent_dir / "extensions" / "pith.ts"


def loader_text(places: Places) -> str:
    """It names this Python and this copy of the bridge, so no search path can change either."""
    values = {
        "advice": f"Install Pith again, or delete {loader_path(places)}; then /reload.",
        "gone": f"its files are gone from {BRIDGE.parent}",
        "python": sys.executable,
        "bridge": BRIDGE,
        "index": BRIDGE / "index.ts",
        "verdict": places.state_dir / "verdict.json",
    }
    return _TEMPLATE.format(mark=MARK, **{name: json.dumps(str(v)) for name, v in values.items()})


def is_our_loader(loader: Path) -> bool:
    return (read_bytes(loader) or b"").startswith(MARK.encode())


def missing_paths(loader: Path) -> list[str]:
    """The Python and the bridge that a loader names, if they no longer exist."""
    text = (read_bytes(loader) or b"").decode(errors="replace")
    named = map(json.loads, re.findall(r'(?:command: \[|cwd: )("(?:[^"\\]|\\.)*")', text))
    return [path for path in named if not Path(path).exists()]


def pith_packages(places: Places) -> list[str]:
    """The sources of the Pi packages that are Pith, as `pi remove` takes them."""
    return [
        source
        for scope in places.scopes
        for source in _packages(places, scope)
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


def still_installed(places: Places) -> list[str]:
    """A warning for each extension that Pith replaces, which says how to remove it."""
    return [
        f"{match[1]} is still installed, and Pith replaces it. {fix}"
        for source, fix in _extensions(places)
        if (match := _REPLACED.search(source))
    ]


def _extensions(places: Places) -> Iterator[tuple[str, str]]:
    """The source of every extension that Pi loads, and how to remove it."""
    for scope in places.scopes:
        command = "pi remove -l" if scope == "project" else "pi remove"
        for source in _packages(places, scope):
            yield source, f"Run: {command} {shlex.quote(source)}"
        settings = places.path(PI_SETTINGS, scope)
        for source in map(str, _list_setting(settings, "extensions")):
            if not source.startswith(("!", "-")):  # These exclude a path.
                yield source, f'Remove "{source}" from "extensions" in {settings}'
        for file in places.path("extensions", scope).glob("*"):
            yield str(file), f"Delete {file}"


def _packages(places: Places, scope: Scope) -> Iterator[str]:
    path = places.path(PI_SETTINGS, scope)
    for package in _list_setting(path, "packages"):
        source = str(package.get("source") if isinstance(package, dict) else package)
        yield str((path.parent / source).resolve()) if source.startswith(".") else source


def _list_setting(path: Path, key: str) -> list[Any]:
    try:
        value = read_settings(path).get(key)
    except ConfigError:
        return []  # Pi itself tells the user what is wrong with its settings.
    return value if isinstance(value, list) else []
