/** What Pi does at the engine's request. */
import {
	type ExtensionCommandContext,
	hasTrustRequiringProjectResources,
	parseArgs,
	ProjectTrustStore,
	type SessionBeforeCompactEvent,
	type SessionManager,
} from "@earendil-works/pi-coding-agent";
import { isPiCommand } from "./embedding.ts";
import type { Serving } from "./engine.ts";
import type { Link } from "./link.ts";
import { modelServices } from "./models.ts";
import type { Preparation, Services } from "./protocol.ts";

/** Pi clears its screen when the last extension has heard of a compaction, and sends no word of it. */
const REDRAW_MS = 50;

/** What Pi is waiting for the engine to finish. */
export interface Pending {
	compaction?: SessionBeforeCompactEvent;
	report?: Promise<unknown>;
	command?: { ctx: ExtensionCommandContext; abort(): void };
}

/** Loaded on first use, to keep it out of Pi's start-up. */
const widgets = () => import("./widgets.ts");

/** An event like that of Pi's hook, for a compaction that Pi has not started. */
function draftEvent(link: Link, planned: Preparation, reason: string, signal: AbortSignal): object {
	const { ctx } = link;
	const { historyIds, turnPrefixIds, files, previousSummary, ...rest } = planned;
	const { entries } = ctx.sessionManager.buildSessionProjection();
	const byId = new Map(entries.map((entry) => [entry.sourceEntry.id, entry.messages]));
	const messages = (ids: string[]) => ids.flatMap((id) => byId.get(id) ?? []);
	const preparation = {
		...rest,
		previousSummary: previousSummary ?? undefined,
		messagesToSummarize: messages(historyIds),
		turnPrefixMessages: messages(turnPrefixIds),
		fileOps: { read: new Set(files.read), written: new Set(), edited: new Set(files.modified) },
		settings: link.settings().getCompactionSettings(ctx.model),
	};
	const branchEntries = ctx.sessionManager.getBranch();
	return { type: "session_before_compact", preparation, branchEntries, reason, willRetry: false, signal: ctx.signal ?? signal };
}

export function services(link: Link, pending: Pending): Serving<Exclude<keyof Services, "view" | "defaults">> {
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

		handoff({ channel, reason, preparation }, signal) {
			const gate = { cancel: false, handoffEntryId: undefined };
			const event = preparation ? draftEvent(link, preparation, reason, signal) : pending.compaction;
			pi.events.emit(channel, { event, ctx, gate });
			return { cancel: Boolean(gate.cancel), handoffEntryId: gate.handoffEntryId };
		},

		/** Pi's `/compact`. Pi and the engine report how it went. */
		compact: ({ instructions }) =>
			new Promise<void>((done) =>
				ctx.compact({ customInstructions: instructions || undefined, onComplete: () => done(), onError: () => done() }),
			),

		/** Pi has no call that saves a compaction while it is idle, if it finds the session too small. */
		async commit({ leafId, compaction: { summary, firstKeptEntryId, tokensBefore, details, usage } }) {
			const session = ctx.sessionManager as SessionManager;
			if (!leafId || !ctx.isIdle() || session.getLeafId() !== leafId) return;
			const id = session.appendCompaction(summary, firstKeptEntryId, tokensBefore, details, true, usage);
			// Arriving at the entry from the one before makes Pi rebuild its context and its screen.
			session.branch(leafId);
			const tools = pi.getActiveTools();
			try {
				await pending.command?.ctx.navigateTree(id);
			} finally {
				if (session.getLeafId() === leafId) session.branch(id);
				pi.setActiveTools(tools); // Pi has gone back to those of the last request.
			}
		},
	};
}
