"""The loader: the one file that `pith install` puts into Pi's `extensions` folder."""

import json
import sys
from pathlib import Path

from pith.policy.places import Places

BRIDGE = Path(__file__).parent.parent / "bridge"
MARK = "// Written by `pith install`. `pith uninstall` removes it."

# Pi exits if an extension throws while loading, so a bridge that is gone must not.
_TEMPLATE = """{mark}
export default async function (pi) {{
	if (process.env.PITH === "off") return;
	const advice = "Run `pith doctor`, or install Pith again; then /reload.";
	try {{
		const {{ connect, ENGINE }} = await import({index});
		connect(pi, {{ command: [{python}, ...ENGINE], cwd: {bridge}, startSeconds: 10, advice }});
	}} catch (error) {{
		const text = `Pith cannot load: ${{String(error.message).split("\\n")[0]}}. ${{advice}}`;
		const tell = (ctx) => (ctx.hasUI ? ctx.ui.notify(text, "error") : console.error(text));
		pi.on("session_start", (_, ctx) => tell(ctx));
		pi.on("session_before_compact", async (_, ctx) => {{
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
    paths = {
        "python": sys.executable,
        "bridge": BRIDGE,
        "index": BRIDGE / "index.ts",
        "verdict": places.state_dir / "verdict.json",
    }
    return _TEMPLATE.format(mark=MARK, **{name: json.dumps(str(p)) for name, p in paths.items()})
