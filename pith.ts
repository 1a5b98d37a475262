/** The entry point for `pi install <path or git URL>`: the engine runs from this folder, under uv. */
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";
import { connect, ENGINE } from "./src/pith/bridge/index.ts";

export default function (pi: ExtensionAPI): void {
	const root = dirname(fileURLToPath(import.meta.url));
	connect(pi, {
		command: ["uv", "run", "--quiet", "--project", root, "python", ...ENGINE],
		cwd: root,
		// An environment that is active in the user's project has no say.
		env: { UV_PROJECT_ENVIRONMENT: join(root, ".venv-engine"), VIRTUAL_ENV: undefined, CONDA_PREFIX: undefined },
		startSeconds: 180, // The first start installs the dependencies.
		advice: "Install uv (https://docs.astral.sh/uv/), or see Pith's README for the way without it; then /reload.",
	});
}
