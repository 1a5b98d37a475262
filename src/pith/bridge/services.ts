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

/** Loaded on first use, to keep it out of Pi's start-up. Calls share one import, so that they stay in order. */
let loading: Promise<typeof import("./widgets.ts")> | undefined;
const widgets = () => (loading ??= import("./widgets.ts"));

export function services(link: Link, others: Others, pending: Pending): Serving<Exclude<keyof Services, "View" | "GetDefaults">> {
	const { pi, ctx } = link;
	// Only a file that was there at the start can have made Pi ask.
	const asked = hasTrustRequiringProjectResources(ctx.cwd);

	return {
		...modelServices(link, (method, params) => link.engine?.tell(method, params)),
		GetState: () => link.state(),
		GetBranch: () => ctx.sessionManager.getBranch(),
		GetTrust: () => ({
			trusted: ctx.isProjectTrusted(),
			saved: new ProjectTrustStore(link.agentDir).get(ctx.cwd),
			byDefault: link.settings().getDefaultProjectTrust(),
			approved: isPiCommand() ? parseArgs(process.argv.slice(2)).projectTrustOverride : undefined,
			asked,
		}),

		async Notify({ text, level, stderr, afterRedraw }) {
			if (afterRedraw && ctx.mode === "tui") {
				await pending.report;
				await new Promise((redrawn) => setTimeout(redrawn, REDRAW_MS));
			}
			link.notify(text, level, stderr);
		},
		HoldPanel: async ({ panel }, signal) => (await widgets()).holdPanel(link, panel, signal),
		ShowScreen: async ({ panel, screen }) => (await widgets()).showScreen(link, panel, screen),
		GetTyped: () => ctx.ui.getEditorText(),
		SelectDialog: ({ title, options }, signal) => ctx.ui.select(title, options, { signal }),
		EditDialog: ({ title, value }) => ctx.ui.editor(title, value),

		Append: ({ customType, data }) => pi.appendEntry(customType, data),
		AddUsage: (record) => void pi.appendUsage(record),
		Steer: (message) => pi.sendMessage(message, { deliverAs: "steer" }),
		Emit: ({ channel, data }) => pi.events.emit(channel, data),
		WaitForIdle: () => pending.command?.ctx.waitForIdle(),

		HandOff: (demand, signal) => others.handOff(demand, signal),

		/** Pi's `/compact`. Pi and the engine report how it went. */
		Compact: ({ instructions }) =>
			new Promise<void>((done) =>
				ctx.compact({ customInstructions: instructions || undefined, onComplete: () => done(), onError: () => done() }),
			),

		async Commit({ leafId, compaction }) {
			if (ctx.isIdle() && ctx.sessionManager.getLeafId() === leafId) await others.save(compaction);
		},

		Edit: ({ drafts }) => drafts.forEach((draft) => ctx.isIdle() && link.internals.save(draft)),
		PrimeCache: primer(link),
	};
}
