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

type Model = NonNullable<ExtensionContext["model"]>;
type Stream = ExtensionContext["modelRegistry"]["streamSimple"];

export interface ModelHost {
	ctx: ExtensionContext;
	settings(): SettingsManager;
	describe(model: Model): object;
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
		async summarize({ jobId, level, prompt, native, ...reference }: any, signal: AbortSignal) {
			const model = find(reference)!;
			const settings = host.settings();
			const retry = settings.getRetrySettings();
			const { timeoutMs = settings.getHttpIdleTimeoutMs() || 2 ** 31 - 1, ...limits } =
				settings.getProviderRetrySettings();
			const stream: Stream = (model, context, options) => {
				const request = { jobId, requestId: uuidv7() };
				const messageCount = context.messages.filter(({ role }) => role !== "system").length;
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
			const context = {
				systemPrompt: prompt.system,
				messages: [{ role: "user" as const, content: [{ type: "text" as const, text: prompt.user }], timestamp: Date.now() }],
			};
			const reasoning = model.reasoning && level !== "off" ? level : undefined;
			const options = { signal, reasoning, cacheRetention: "none" as const, sessionId: uuidv7() };
			await retryAssistantCall(() => stream(model, context, options).result(), retry, signal);
		},
	};
}
