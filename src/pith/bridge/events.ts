/** Pi's events, forwarded to the engine; and the engine's answers, in the form that Pi takes. */
import { isContextOverflow, isRecoverableLength } from "@earendil-works/pi-ai";
import type { BoundaryState, ExtensionAPI } from "@earendil-works/pi-coding-agent";
import { passages, resend } from "./handover.ts";
import type { Link } from "./link.ts";
import { mended } from "./mending.ts";
import { type Others, ownEvents } from "./others.ts";
import type { Drafts, View } from "./protocol.ts";
import type { Pending } from "./services.ts";

type Unsubscribe = () => void;

/** The events that are always forwarded. */
export function forwardEvents(pi: ExtensionAPI, link: Link, pending: Pending): void {
	pi.on("model_select", () => void link.ask("Changed", {}));
	pi.on("session_tree", async ({ oldLeafId, summaryEntry }) => {
		await (pending.report = link.ask("AfterTree", { oldLeafId, hasSummary: Boolean(summaryEntry) }));
	});
	pi.on("session_compact", async (event) => void (ownEvents.has(event) || (await (pending.report = link.ask("Settled", {})))));
	pi.on("session_compact_failed", async (event) => void (ownEvents.has(event) || (await link.ask("Settled", {}))));
	const session = link.ctx.sessionManager; // A prompt may arrive while the session is replaced, when `ctx` throws.
	pi.on("input", async (event, ctx) => {
		const [{ text, source }, passage] = [event, passages.get(session)];
		// Pi would refuse a prompt that was typed before the run which a hand-over has started.
		if (passage && source !== "extension" && (passage.held || !(ctx.isIdle() || event.streamingBehavior))) {
			if (!passage.held?.push(event)) resend(pi.sendUserMessage, passage, [event]);
			return { action: "handled" };
		}
		const isResent = passage?.resent.includes(text) && passage.resent.splice(passage.resent.indexOf(text), 1);
		await link.ask("Input", { text, source: isResent ? "interactive" : source, isQueued: !ctx.isIdle() });
	});
	pi.on("agent_settled", () => void link.ask("RunEnded", {}));
	link.requests.listen(pi, link.ctx, link.internals);
	pi.on("before_agent_start", async () => void (await link.ask("RunStarting", {})));

	// A turn's last message is the one chance to subscribe to `turn_end` in time, and only if needed.
	let resultsDue = 0;
	pi.on("message_end", async ({ message }, ctx) => {
		if (message.role === "assistant") {
			const failed = message.stopReason === "error" || message.stopReason === "aborted";
			resultsDue = failed ? 0 : message.content.filter(({ type }) => type === "toolCall").length;
		} else if (message.role === "toolResult") resultsDue--;
		else {
			if (message.role === "system") return;
			await link.ask("Incoming", { message, piTokens: ctx.getContextUsage()?.tokens }, { signal: ctx.signal });
			return;
		}
		if (resultsDue !== 0) return;
		const tooLong =
			message.role === "assistant" && (isContextOverflow(message) || isRecoverableLength(message, ctx.model?.maxTokens ?? 0));
		await link.ask("LastMessage", { message, tooLong }, { signal: ctx.signal });
	});

	pi.on("context_with_system", ({ messages }) => ({ messages: mended(messages, link) }));
}

/** The events that cost Pi time, forwarded only while the engine asks for them. */
export function watchableEvents(pi: ExtensionAPI, link: Link, others: Others): Record<View["watch"][number], () => Unsubscribe> {
	const withDrafts = (event: BoundaryState, answer?: Drafts, signal?: AbortSignal) => {
		if (!answer || signal?.aborted) return undefined;
		const entries = [...event.entries, ...answer.drafts];
		// Beside other drafts, a revision must keep its place in their order.
		const isSaved = entries.length === 1 && link.internals.saveUnseen(entries[0]);
		return { entries: isSaved ? [] : entries, continue: event.continue || answer.continueRun };
	};

	return {
		turn_end: () =>
			pi.on("turn_end", async (event, { signal }) =>
				withDrafts(event, await link.ask("TurnEnd", { outcome: event.outcome, drafts: event.entries }, { signal }), signal),
			),
		agent_before_settle: () =>
			pi.on("agent_before_settle", async (event, { signal }) =>
				withDrafts(event, await link.ask("BeforeRunEnds", { isAborted: event.outcome === "aborted" }, { signal }), signal),
			),
		turn_start: () => pi.on("turn_start", () => void link.ask("Settled", {})),
		agent_end: () => pi.on("agent_end", async () => void (await link.ask("Settled", {}))),
		tool_call: () =>
			pi.on("tool_call", async (_, ctx) => {
				const reason = await link.ask("ToolCalled", {}, { signal: ctx.signal });
				return reason ? { block: true, terminate: true, reason } : undefined;
			}),
		context: () =>
			pi.on("context", async ({ messages }, ctx) => {
				const leafId = ctx.sessionManager.getLeafId();
				const offer = await link.ask("BeforeRequest", {}, { signal: ctx.signal });
				if (offer) await others.save(offer);
				const saved = others.savedSince(leafId); // It may also be another extension's.
				if (offer || saved) void link.ask("Settled", {});
				if (!saved) return undefined;
				const { entries } = ctx.sessionManager.buildSessionProjection();
				const tail = entries
					.slice(entries.findIndex(({ sourceEntry }) => sourceEntry.id === saved.firstKeptEntryId))
					.flatMap((entry) => entry.messages.filter(({ role }) => role !== "system"));
				// Keep what earlier handlers made of the tail, if its start can still be found.
				const start = messages.findIndex(({ role, timestamp }) => role === tail[0]?.role && timestamp === tail[0].timestamp);
				const { summary, tokensBefore } = saved;
				const head = { role: "compactionSummary" as const, summary, tokensBefore, timestamp: Date.now() };
				return { messages: [head, ...(start > 0 ? messages.slice(start) : tail)] };
			}),
	};
}
