/** What Pi does at the engine's request. */
import {
	type ExtensionCommandContext,
	hasTrustRequiringProjectResources,
	parseArgs,
	ProjectTrustStore,
} from "@earendil-works/pi-coding-agent";
import { isPiCommand } from "./embedding.ts";
import type { Serving } from "./engine.ts";
import type { Link } from "./link.ts";
import { modelServices } from "./models.ts";
import type { Others } from "./others.ts";
import { primer } from "./priming.ts";
import type { Services } from "./protocol.ts";

/** Pi clears its screen when the last extension has heard of a compaction, and sends no word of it. */
const REDRAW_MS = 50;

/** What Pi is waiting for the engine to finish. */
export interface Pending {
	report?: Promise<unknown>;
	command?: { ctx: ExtensionCommandContext; abort(): void };
}

/** Loaded on first use, to keep it out of Pi's start-up. */
const widgets = () => import("./widgets.ts");

export function services(link: Link, others: Others, pending: Pending): Serving<Exclude<keyof Services, "view" | "defaults">> {
	const { pi, ctx } = link;
	// Only a file that was there at the start can have made Pi ask.
	const asked = hasTrustRequiringProjectResources(ctx.cwd);

	return {
		...modelServices(link, (method, params) => link.engine?.tell(method, params)),
		state: () => link.state(),
		branch: () => ctx.sessionManager.getBranch(),
		trust: () => ({
			trusted: ctx.isProjectTrusted(),
			saved: new ProjectTrustStore(link.agentDir).get(ctx.cwd),
			byDefault: link.settings().getDefaultProjectTrust(),
			approved: isPiCommand() ? parseArgs(process.argv.slice(2)).projectTrustOverride : undefined,
			asked,
		}),

		async notify({ text, level, stderr, afterRedraw }) {
			if (afterRedraw && ctx.mode === "tui") {
				await pending.report;
				await new Promise((redrawn) => setTimeout(redrawn, REDRAW_MS));
			}
			link.notify(text, level, stderr);
		},
		open_panel: async ({ panel }) => (await widgets()).openPanel(link, panel),
		hold_panel: async ({ panel }, signal) => (await widgets()).holdPanel(link, panel, signal),
		show_screen: async ({ panel, screen }) => (await widgets()).showScreen(link, panel, screen),
		typed: () => ctx.ui.getEditorText(),
		select_dialog: ({ title, options }, signal) => ctx.ui.select(title, options, { signal }),
		edit_dialog: ({ title, value }) => ctx.ui.editor(title, value),

		append: ({ customType, data }) => pi.appendEntry(customType, data),
		bill: (record) => void pi.appendUsage(record),
		steer: (message) => pi.sendMessage(message, { deliverAs: "steer" }),
		emit: ({ channel, data }) => pi.events.emit(channel, data),
		idle: () => pending.command?.ctx.waitForIdle(),

		handoff: (demand, signal) => others.handOff(demand, signal),

		/** Pi's `/compact`. Pi and the engine report how it went. */
		compact: ({ instructions }) =>
			new Promise<void>((done) =>
				ctx.compact({ customInstructions: instructions || undefined, onComplete: () => done(), onError: () => done() }),
			),

		async commit({ leafId, compaction }) {
			if (ctx.isIdle() && ctx.sessionManager.getLeafId() === leafId) await others.save(compaction);
		},

		edit: ({ drafts }) => drafts.forEach((draft) => ctx.isIdle() && link.internals.save(draft)),
		prime: primer(link),
	};
}
