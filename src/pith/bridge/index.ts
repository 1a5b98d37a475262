/** The bridge between Pi and Pith's Python engine. It connects the two and decides nothing. */
import type { ExtensionAPI, ExtensionContext } from "@earendil-works/pi-coding-agent";
import { onDispose } from "./embedding.ts";
import { type Launcher, messageOf } from "./engine.ts";
import { forwardEvents } from "./events.ts";
import { handOver, passages } from "./handover.ts";
import { Link } from "./link.ts";
import { Others } from "./others.ts";
import { type Pending, services } from "./services.ts";
import type { Installer } from "./setup.ts";
import { viewer } from "./view.ts";

/** Pi lists its commands before the engine is up, so their names are here. */
const COMMANDS = {
	pith: "Compaction: state, on, off, show, pin, forget, undo, recall and more",
	"compaction-settings": "Edit or show the compaction policy",
	"compact-model": "Choose the model that compacts",
	cpt: "Switch Pith off or on for this session, or choose its model",
	autocompact: "Show or change when compaction starts",
	"set-auto-compact-limit": "Compact at this percentage of the context window",
};

/** The engine's arguments. `-E -P`: neither PYTHONPATH nor the working folder supplies a module. */
export const ENGINE = ["-E", "-P", "-m", "pith.host"];

export function connect(pi: ExtensionAPI, source: Launcher | Installer): void {
	if (process.env.PITH === "off") return;
	pi.on("session_start", async ({ reason }, ctx) => {
		// Pith may be installed twice, and Pi may start a session twice. The first one stands.
		const probe = { running: false };
		pi.events.emit("pith:probe", probe);
		if (probe.running) return;
		start(pi, ctx, source, reason);
		if (reason === "new") await passages.get(ctx.sessionManager)?.restore?.(pi);
	});
}

function start(pi: ExtensionAPI, ctx: ExtensionContext, source: Launcher | Installer, reason: string): void {
	const stopAnswering = pi.events.on("pith:probe", (probe) => Object.assign(probe as object, { running: true }));
	const theirs = pi.getCommands().filter(({ source }) => source === "extension");
	const taken = Object.keys(COMMANDS).filter((name) => theirs.some((other) => other.name.split(":")[0] === name));
	const own = Object.keys(COMMANDS).filter((name) => !taken.includes(name));
	const link = new Link(pi, ctx, source, { reason, own, taken });
	const others = new Others(link);
	const pending: Pending = {};
	link.services = { ...services(link, others, pending), View: viewer(link, others, pending) };

	forwardEvents(pi, link, pending);
	const stopWatching = onDispose(ctx, () => {
		stopWatching();
		link.abandon();
	});
	pi.on("session_shutdown", () => {
		stopAnswering();
		stopWatching();
		return link.close();
	});
	for (const [name, description] of Object.entries(COMMANDS)) {
		if (taken.includes(name)) continue;
		pi.registerCommand(name, {
			description,
			getArgumentCompletions: async (prefix) => (await link.ask("Complete", { name, prefix })) ?? null,
			async handler(args, ctx) {
				const escape = new AbortController();
				// An earlier command may still be waiting, and Escape ends both.
				const earlier = pending.command?.abort;
				pending.command = { ctx, abort: () => (earlier?.(), escape.abort()) };
				const options = { needed: true, once: true, signal: escape.signal };
				const run = () => link.ask("Command", { name, args }, options).catch((error) => link.notify(messageOf(error), "error"));
				// What is typed after `/pith new` must be held back at once, before the engine could say so.
				await (name === "pith" && /^\s*new(\s|$)/i.test(args) ? handOver(pi, ctx, run) : run());
			},
		});
	}
	link.open();
}
