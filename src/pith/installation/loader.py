"""The loader: the one file that `pith install` puts into Pi's `extensions` folder."""

import json
import re
import sys
from pathlib import Path

from pith.policy.places import Places
from pith.policy.reading import read_bytes

BRIDGE = Path(__file__).parent.parent / "bridge"
MARK = "// Written by `pith install`. `pith uninstall` removes it."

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
