/**
 * What Pi offers to no extension. This is the only file that reaches into Pi's private parts.
 *
 * A part that a later Pi has moved does nothing, and is listed in `lost` for `/pith doctor`. All but
 * `routes` are reached through `sessionOf`, so they are lost together if that fails.
 */
import type { ModelThinkingLevel } from "@earendil-works/pi-ai";
import type { ExtensionAPI, ExtensionContext } from "@earendil-works/pi-coding-agent";
import * as Pi from "@earendil-works/pi-coding-agent";
import type { Hello } from "./protocol.ts";

export type Model = NonNullable<ExtensionContext["model"]>;
type Route = { model: Model; thinkingLevel: ModelThinkingLevel };
type Part = NonNullable<Hello["lostParts"]>[number];
export type Verdict = { cancel?: boolean; compaction?: Pi.CompactionResult; summary?: object; customInstructions?: string; replaceInstructions?: boolean } | undefined;

export const isVirtual = ({ api }: { api: string }) => api === "pi-virtual";

export class Internals {
	readonly lost: Part[];

	private readonly session;
	private readonly runner;
	private readonly runtime;
	private readonly emit;

	constructor(
		private readonly pi: ExtensionAPI,
		private readonly ctx: ExtensionContext,
	) {
		this.session = sessionOf(pi);
		this.runner = this.session?.extensionRunner;
		this.runtime = (ctx.modelRegistry as any).runtime;
		this.emit = this.runner?.emit;
		const needs: Record<Part, unknown> = {
			headers: this.runner?.emitBeforeProviderHeaders,
			payloads: this.runner?.emitBeforeProviderRequest,
			events: Array.isArray(this.runner?.extensions) && this.emit,
			saving: this.session?._commitBoundaryDrafts,
			routes: this.runtime?.resolveModel,
		};
		this.lost = (Object.keys(needs) as Part[]).filter((part) => typeof needs[part] !== "function");
	}

	/** These options let other extensions' `before_provider_headers` handlers change a request. */
	get headerHooks(): object {
		return this.has("headers") ? { transformHeaders: this.runner.emitBeforeProviderHeaders.bind(this.runner) } : {};
	}

	/** Shows each payload once every extension has changed it. An extension's own hook may come too early. */
	onFinalPayload(show: (payload: unknown) => void): void {
		this.pi.on("before_provider_request", () => {}); // Pi skips that method unless there is a hook.
		this.wrap("payloads", this.runner, "emitBeforeProviderRequest", (emit) => async (payload: unknown) => {
			const final = await emit(payload);
			show(final);
			return final;
		});
	}

	/** Pi then calls `answer` alone, which calls `tell`. So the order of extensions does not count. */
	takeOver<E extends Pi.SessionBeforeCompactEvent | Pi.SessionBeforeTreeEvent>(type: E["type"], answer: (event: E) => Promise<Verdict>): void {
		this.pi.on(type as any, (event: any): any => (this.has("events") ? undefined : answer(event)));
		this.wrap("events", this.runner, "emit", (emit) => (event: any) => (event.type === type ? answer(event) : emit(event)));
	}

	/** Whether any extension but Pith has a hook that can change a request. In doubt, one has. */
	get othersChangeRequests(): boolean {
		const hooks = ["context", "context_with_system", "before_provider_request"];
		return !this.has("events") || this.runner.extensions.filter(({ handlers }: any) => hooks.some((name) => handlers?.has(name))).length !== 1;
	}

	/** Sends an event to the extensions in turn, as Pi does, and returns what each has answered. */
	async tell(event: { type: string }): Promise<{ path: string; verdict: Verdict }[]> {
		const answers = [];
		for (const extension of this.has("events") ? [...this.runner.extensions] : []) {
			const verdict: Verdict = await this.emit.call(Object.create(this.runner, { extensions: { value: [extension] } }), event);
			if (verdict) answers.push({ path: extension.path, verdict });
			if (verdict?.cancel) break;
		}
		return answers;
	}

	/** Saves and shows a compaction now, as Pi does with a draft at the end of a turn. */
	save(compaction: object): boolean {
		if (this.has("saving") && !this.saveUnseen(compaction)) this.session._commitBoundaryDrafts([{ type: "compaction", ...compaction }]);
		return this.has("saving");
	}

	/** A revision drops nothing, yet for its draft the terminal would clear the chat and announce a compaction. */
	saveUnseen({ summary, firstKeptEntryId, tokensBefore, details, usage }: any): boolean {
		if (this.ctx.mode !== "tui" || details?.pith?.cause !== "revision" || !this.session?.refreshContext) return false;
		this.session.sessionManager.appendCompaction(summary, firstKeptEntryId, tokensBefore, details, true, usage);
		this.session.refreshContext();
		return true;
	}

	/** Where Pi would send its own summary of this conversation. */
	async routeSummary(model: Model, thinkingLevel: string, signal: AbortSignal): Promise<Route | undefined> {
		const messages = Pi.convertToLlm(this.ctx.sessionManager.buildSessionProjection().messages);
		return this.runtime?.resolveModel?.(model, messages, { reason: "direct", thinkingLevel, signal });
	}

	/** The `models.json` of a program that embeds Pi. */
	get modelsPath(): unknown {
		return this.runtime?.modelsPath;
	}

	private has(part: Part): boolean {
		return !this.lost.includes(part);
	}

	/** Pi's objects outlive a session, so the method is put back at its end. */
	private wrap(part: Part, target: any, name: string, wrapper: (original: any) => unknown): void {
		if (!this.has(part)) return;
		const original = target[name];
		const own = (target[name] = wrapper(original.bind(target)));
		this.pi.on("session_shutdown", () => void (target[name] === own && (target[name] = original)));
	}
}

/** The session shows itself as the receiver of a call that any extension may make. */
function sessionOf(pi: ExtensionAPI): any {
	const prototype: any = Pi.AgentSession?.prototype;
	const original = prototype?.getActiveToolNames;
	if (!original) return undefined;
	let session;
	prototype.getActiveToolNames = function () {
		session = this;
		return [];
	};
	try {
		pi.getActiveTools();
	} finally {
		prototype.getActiveToolNames = original;
	}
	return session;
}
