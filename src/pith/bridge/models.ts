/** Model calls, through Pi's registry and with Pi's retries. No credential leaves Pi. */
import {
	type AssistantMessage,
	clampThinkingLevel,
	getSupportedThinkingLevels,
	isContextOverflow,
	retryAssistantCall,
	uuidv7,
} from "@earendil-works/pi-ai";
import { compact, type ExtensionContext, type SettingsManager } from "@earendil-works/pi-coding-agent";
import type { Requests } from "./requests.ts";

type Model = NonNullable<ExtensionContext["model"]>;
type Stream = ExtensionContext["modelRegistry"]["streamSimple"];

/** A fork must not take over the conversation's message thread (Anthropic) or its socket (Codex). */
const OWN_THREAD = { disableContinuation: true, transport: "sse" as const };
const NO_IMAGE = { type: "image" as const, data: "", mimeType: "image/png" };

export interface ModelHost {
	ctx: ExtensionContext;
	settings(): SettingsManager;
	describe(model: Model): object;
	requests?: Requests;
}

export function modelServices(host: ModelHost, tell: (method: string, params: object) => void) {
	const { modelRegistry: registry } = host.ctx;
	const find = ({ provider, id }: { provider: string; id: string }) => {
		const current = host.ctx.model;
		// Pi can converse with a model id that its catalogue lacks.
		return registry.find(provider, id) ?? (current?.provider === provider && current.id === id ? current : undefined);
	};
	const describe = (model: Model) => ({
		...host.describe(model),
		levels: getSupportedThinkingLevels(model),
		authenticated: registry.hasConfiguredAuth(model),
	});

	return {
		async model(params: any) {
			const model = find(params);
			if (!model) return undefined;
			// As for chat, credentials that Pi's last look at the providers missed still count.
			const authenticated =
				registry.hasConfiguredAuth(model) || Boolean(await registry.getProviderAuth(model.provider).catch(() => {}));
			return { ...describe(model), authenticated, level: clampThinkingLevel(model, params.level) };
		},

		models: () => ({
			all: registry.getAll().map(describe),
			scoped: host.ctx.scopedModels.map(({ model }) => `${model.provider}/${model.id}`),
		}),

		/** Each request is reported as it starts and ends; the engine judges the replies. */
		async summarize({ jobId, level, prompt, native, fork, ...reference }: any, signal: AbortSignal) {
			const model = find(reference)!;
			const settings = host.settings();
			const retry = settings.getRetrySettings();
			const { timeoutMs = settings.getHttpIdleTimeoutMs() || 2 ** 31 - 1, ...limits } =
				settings.getProviderRetrySettings();
			const payload = fork && host.requests!.withItem(fork);
			const stream: Stream = (model, context, options) => {
				const request = { jobId, requestId: uuidv7() };
				const messageCount = payload?.[fork.listKey].length ?? context.messages.filter(({ role }) => role !== "system").length;
				tell("request_start", { ...request, messageCount, maxTokens: options?.maxTokens ?? model.maxTokens });
				const events = registry.streamSimple(model, context, { ...options, ...limits, timeoutMs });
				void events.result().then((message: AssistantMessage) =>
					tell("request_end", { ...request, message, tooLong: isContextOverflow(message, model.contextWindow) }),
				);
				return events;
			};
			if (native) {
				const fileOps = { read: new Set<string>(), written: new Set<string>(), edited: new Set<string>() };
				const preparation = { ...native.preparation, fileOps, settings: settings.getCompactionSettings(model) };
				const none = undefined;
				return (await compact(preparation, model, none, none, native.instructions, signal, level, stream, none, retry)).summary;
			}
			// A fork's payload replaces the one made from this context, which then only decides headers.
			const content = [{ type: "text" as const, text: prompt?.user ?? "-" }, ...(fork?.hasImages ? [NO_IMAGE] : [])];
			const context = { systemPrompt: prompt?.system, messages: [{ role: "user" as const, content, timestamp: Date.now() }] };
			const reasoning = model.reasoning && level !== "off" ? level : undefined;
			const routing = fork
				? { ...OWN_THREAD, sessionId: host.ctx.sessionManager.getSessionId(), onPayload: () => payload }
				: { cacheRetention: "none" as const, sessionId: uuidv7() };
			const options = { signal, reasoning, ...routing };
			await retryAssistantCall(() => stream(model, context, options).result(), retry, signal);
		},
	};
}
