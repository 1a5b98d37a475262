/** What differs when a program embeds Pi's SDK, as opposed to the `pi` command. */
import { existsSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { registerSessionResourceCleanup } from "@earendil-works/pi-ai";
import { type ExtensionAPI, type ExtensionContext, getAgentDir } from "@earendil-works/pi-coding-agent";

/** Pi's variable `PI_CODING_AGENT` cannot tell, since a program that Pi runs inherits it. */
export const isPiCommand = () => process.title === "pi" || process.title === "pi-rpc";

/** Pi does not tell an extension a program's own `agentDir`. Call this once commands are registered. */
export function agentDirOf(pi: ExtensionAPI, modelsPath: unknown, ownCommands: string[]): string {
	if (isPiCommand()) return getAgentDir();
	const source = pi.getCommands().find(({ name }) => ownCommands.includes(name))?.sourceInfo;
	if (source?.scope === "user") {
		const folder = dirname(source.path);
		if (source.origin === "top-level" && basename(folder) === "extensions") return dirname(folder);
		const clone = source.origin === "package" && /^(.*)\/(git\/[^/]+\/[^/]+|npm\/node_modules)\/[^/]+$/.exec(folder.replaceAll("\\", "/"));
		if (clone && existsSync(join(clone[1], "settings.json"))) return clone[1];
	}
	// A package in a local folder can be anywhere. The only trace left is private to Pi.
	if (typeof modelsPath === "string" && existsSync(join(dirname(modelsPath), "settings.json"))) return dirname(modelsPath);
	return getAgentDir();
}

/** `session.dispose()` emits no `session_shutdown`. Returns a function that stops the watch. */
export function onDispose(ctx: ExtensionContext, disposed: () => void): () => void {
	return registerSessionResourceCleanup(() => {
		try {
			ctx.isIdle(); // This throws only if the session that was disposed of is this one.
		} catch {
			disposed();
		}
	});
}
