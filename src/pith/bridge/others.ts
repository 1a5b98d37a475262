/** Other extensions are asked before Pith answers, and hear of each compaction as they do of Pi's own. */
import type { CompactionEntry, SessionBeforeCompactEvent, SessionBeforeTreeEvent } from "@earendil-works/pi-coding-agent";
import { messageOf } from "./engine.ts";
import type { Verdict } from "./internals.ts";
import type { Link } from "./link.ts";
import type { Gate, HandOff, Preparation } from "./protocol.ts";

export class Others {
	/** Pi waits for the answer to this event. The verdict is that of the others, once they have been asked. */
	private hook?: { event: SessionBeforeCompactEvent; verdict?: Promise<Verdict> };
	/** They have heard of a compaction that is to follow this entry, and Pi will not say when it has. */
	private announced?: { leafId: string | null; reason: string };

	constructor(private readonly link: Link) {
		link.internals.takeOver<SessionBeforeCompactEvent>("session_before_compact", (event) => this.answerHook(event));
		link.internals.takeOver<SessionBeforeTreeEvent>("session_before_tree", (event) => this.answerTree(event));
		link.pi.on("turn_start", () => this.tellOutcome());
		link.pi.on("agent_end", () => this.tellOutcome());
	}

	async handOff({ channel, preparation, asksRivals, ...demand }: HandOff, cancelled: AbortSignal): Promise<Gate> {
		const { pi, ctx, internals } = this.link;
		const hook = preparation ? undefined : this.hook;
		const event = hook?.event ?? this.eventFor(preparation!, demand, ctx.signal ?? cancelled);
		const gate = { cancel: false, handoffEntryId: undefined };
		pi.events.emit(channel, { event, ctx, gate });
		if (gate.cancel || !asksRivals) return { ...gate, cancel: Boolean(gate.cancel) };

		this.announced = hook ? undefined : { leafId: ctx.sessionManager.getLeafId(), reason: demand.reason };
		const asking = internals.tell(event).then((answers) => answers.findLast(({ verdict }) => verdict?.cancel || verdict?.compaction));
		if (hook) hook.verdict = asking.then((rival) => rival?.verdict);
		const { path, verdict } = (await asking) ?? {};
		if (verdict?.cancel) await this.tellOutcome(true);
		else if (verdict?.compaction && !hook && !event.signal.aborted) await this.save(verdict.compaction);
		return { ...gate, cancel: Boolean(verdict?.cancel), rival: path };
	}

	async save(compaction: object): Promise<void> {
		if (this.link.internals.save(compaction)) await this.tellOutcome();
	}

	/** The newest compaction after this entry, if there is one. */
	savedSince(leafId: string | null): CompactionEntry | undefined {
		const { sessionManager: session } = this.link.ctx;
		for (let entry = session.getLeafEntry(); entry && entry.id !== leafId; entry = session.getEntry(entry.parentId ?? "")) {
			if (entry.type === "compaction") return entry;
		}
	}

	/** This is called where the compaction that they have heard of is either saved or given up. */
	private async tellOutcome(aborted = false): Promise<void> {
		if (!this.announced) return;
		const { leafId, reason } = this.announced;
		this.announced = undefined;
		const compactionEntry = this.savedSince(leafId);
		const event = compactionEntry
			? { type: "session_compact", compactionEntry, fromExtension: true, reason, willRetry: reason === "overflow" }
			: { type: "session_compact_failed", aborted, fromExtension: true, reason, willRetry: false };
		ownEvents.add(event);
		await this.link.internals.tell(event);
	}

	private async answerHook(event: SessionBeforeCompactEvent): Promise<Verdict> {
		const { link } = this;
		const { reason, customInstructions: instructions, preparation, signal } = event;
		const hook: Others["hook"] = (this.hook = { event });
		try {
			const answer = await link.ask("PiAsks", { reason, instructions }, { signal, needed: true });
			if (signal.aborted || !answer) return { cancel: true };
			if (answer.compaction) return { compaction: answer.compaction };
			if (!answer.leaveToPi) return { cancel: true };
			const [read, modified] = answer.leaveToPi;
			for (const path of read) preparation.fileOps.read.add(path);
			for (const path of modified) preparation.fileOps.edited.add(path);
		} catch (error) {
			// An exception from here would make Pi compact by itself, and tell nobody.
			const cancel = link.forbidsFallback();
			link.notify(`${messageOf(error)} ${cancel ? "Compaction was cancelled." : "Pi compacts by itself."}`, "error");
			if (cancel) return { cancel };
		} finally {
			this.hook = undefined;
		}
		return hook.verdict ?? (await link.internals.tell(event)).at(-1)?.verdict;
	}

	/** Pith is asked for a branch's summary only if Pi would write one with its own prompt. */
	private async answerTree(event: SessionBeforeTreeEvent): Promise<Verdict> {
		const { link } = this;
		const { signal } = event;
		const theirs = (await link.internals.tell(event)).at(-1)?.verdict;
		const { userWantsSummary, replaceInstructions, commonAncestorId, customInstructions: instructions } = { ...event.preparation, ...theirs };
		if (!userWantsSummary || replaceInstructions || theirs?.cancel || theirs?.summary) return theirs;
		const answer = await link.ask("BeforeTree", { commonAncestorId, instructions }, { signal, once: true });
		return signal.aborted || (!answer && link.forbidsFallback()) ? { cancel: true } : { ...theirs, ...answer };
	}

	/** An event like that of Pi's hook, for a compaction that Pi has not started. */
	private eventFor(planned: Preparation, { reason, instructions }: Pick<HandOff, "reason" | "instructions">, signal: AbortSignal) {
		const { ctx } = this.link;
		const { historyIds, turnPrefixIds, files: [read, modified], previousSummary, ...rest } = planned;
		const { entries } = ctx.sessionManager.buildSessionProjection();
		const byId = new Map(entries.map((entry) => [entry.sourceEntry.id, entry.messages]));
		const messages = (ids: string[]) => ids.flatMap((id) => byId.get(id) ?? []);
		const preparation = {
			...rest,
			previousSummary: previousSummary ?? undefined,
			messagesToSummarize: messages(historyIds),
			turnPrefixMessages: messages(turnPrefixIds),
			fileOps: { read: new Set(read), written: new Set<string>(), edited: new Set(modified) },
			settings: this.link.settings().getCompactionSettings(ctx.model),
		};
		const facts = { reason, customInstructions: instructions || undefined, willRetry: reason === "overflow", signal };
		return { type: "session_before_compact" as const, preparation, branchEntries: ctx.sessionManager.getBranch(), ...facts };
	}
}

/** Pith's own handlers get these events too, and pass over them. */
export const ownEvents = new WeakSet<object>();
