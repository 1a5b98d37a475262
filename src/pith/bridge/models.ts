/** Model calls, through Pi's registry and with Pi's retries. No credential leaves Pi. */
import { join } from "node:path";
import {
	type AssistantMessage,
	clampThinkingLevel,
	getSupportedThinkingLevels,
	isContextOverflow,
	type ModelThinkingLevel,
	PI_ATTRIBUTION,
	retryAssistantCall,
	uuidv7,
} from "@earendil-works/pi-ai";
import { compact, type ExtensionContext, readStoredCredential, type SettingsManager, VERSION } from "@earendil-works/pi-coding-agent";
import { messageOf, type Serving, type Tell } from "./engine.ts";
import { type Internals, isVirtual, type Model } from "./internals.ts";
import type * as Protocol from "./protocol.ts";
import type { Requests } from "./requests.ts";

type Stream = ExtensionContext["modelRegistry"]["streamSimple"];

/** A fork must not take over the conversation's message thread (Anthropic) or its socket (Codex). */
const OWN_THREAD = { disableContinuation: true, transport: "sse" as const };
const NO_IMAGE = { type: "image" as const, data: "", mimeType: "image/png" };
const PROGRESS_MS = 500;
const retentions = new Map<string, string | undefined>();

export interface ModelHost {
	ctx: ExtensionContext;
	agentDir: string;
	internals: Internals;
	settings(): SettingsManager;
	requests?: Requests;
}

/** A model without its headers, which can hold credentials. */
export function describe({ ctx, agentDir }: ModelHost, model: Model): Protocol.Model {
	const { provider, id, name, api, baseUrl, contextWindow, maxTokens, cost, promptCache } = model;
	const registry = ctx.modelRegistry;
	const isSubscription = registry.isUsingOAuth(model) && registry.getProvider(provider)?.auth.oauth?.isSubscription === true;
	const cache = { promptCache, cacheRetention: retentionOf(provider, agentDir) };
	return { provider, id, name, api, baseUrl, maxTokens, cost, contextWindow, compat: model.compat, isSubscription, ...cache };
}

/** `auth.json` can set the variable for one provider. Nothing else of that file is kept. */
function retentionOf(provider: string, agentDir: string): string | undefined {
	const path = join(agentDir, "auth.json");
	const key = `${provider} ${path}`;
	if (!retentions.has(key)) retentions.set(key, (readStoredCredential(provider, path) as any)?.env?.PI_CACHE_RETENTION);
	return retentions.get(key) || process.env.PI_CACHE_RETENTION;
}

/** Reports the length of the reply's text as it streams. It takes the events, and leaves only the result to others. */
function withProgress(events: ReturnType<Stream>, report: (characters: number) => void): ReturnType<Stream> {
	void (async () => {
		let [characters, reportedAt] = [0, 0];
		for await (const event of events) {
			if (event.type === "text_delta") characters += event.delta.length;
			else if (event.type !== "thinking_delta") continue;
			if (Date.now() - reportedAt < PROGRESS_MS) continue;
			reportedAt = Date.now();
			report(characters);
		}
	})();
	return events;
}

/** The options that give a request the headers of Pi's own. An older Pi names itself only while its telemetry is on. */
export function asPi(host: ModelHost): object {
	const [setting, variable] = [(host.settings() as any).getEnableInstallTelemetry?.(), process.env.PI_TELEMETRY];
	const isNamed = setting === undefined || (variable === undefined ? setting : /^(1|true|yes)$/i.test(variable));
	const identity = { version: VERSION, client: "pi-coding-agent", attribution: isNamed ? PI_ATTRIBUTION : null };
	return { identity, ...host.internals.headerHooks };
}

export function modelServices(host: ModelHost, tell: Tell): Serving<"GetModel" | "GetModels" | "Summarize"> {
	const { modelRegistry: registry } = host.ctx;
	const find = ({ provider, id }: { provider: string; id: string }) => {
		const current = host.ctx.model;
		// Pi can converse with a model id that its catalogue lacks.
		return registry.find(provider, id) ?? (current?.provider === provider && current.id === id ? current : undefined);
	};
	const lookUp = (model: Model) => ({
		...describe(host, model),
		levels: getSupportedThinkingLevels(model),
		authenticated: registry.hasConfiguredAuth(model),
	});

	return {
		async GetModel(params, signal) {
			const named = find(params);
			if (!named) return undefined;
			const route = params.route && isVirtual(named) ? await host.internals.routeSummary(named, params.level, signal) : undefined;
			const model = route?.model ?? named;
			// As for chat, credentials that Pi's last look at the providers missed still count.
			const authenticated =
				registry.hasConfiguredAuth(model) || Boolean(await registry.getProviderAuth(model.provider).catch(() => {}));
			return { ...lookUp(model), authenticated, level: clampThinkingLevel(model, route?.thinkingLevel ?? (params.level as ModelThinkingLevel)) };
		},

		GetModels: () => ({
			all: registry.getAll().map(lookUp),
			scoped: host.ctx.scopedModels.map(({ model }) => `${model.provider}/${model.id}`),
		}),

		/** Each request is reported as it starts and ends; the engine judges the replies. */
		async Summarize({ jobId, body, replyLimit, headers, ...reference }, signal) {
			const model = find(reference)!;
			const level = reference.level as ModelThinkingLevel;
			const settings = host.settings();
			const retry = settings.getRetrySettings();
			const { timeoutMs = settings.getHttpIdleTimeoutMs() || 2 ** 31 - 1, ...limits } = settings.getProviderRetrySettings();
			const payload = body.type === "fork" ? host.requests!.withItems(body) : undefined;
			const replies: Promise<Protocol.ModelReply>[] = [];

			const stream: Stream = (model, context, options) => {
				const messages = body.type === "fork" ? body.path.reduce((at: any, key) => (Array.isArray(at) ? at : at[key]), payload) : context.messages;
				const maxTokens = Math.min(options?.maxTokens ?? (model.maxTokens || Infinity), replyLimit);
				const request = {
					jobId,
					requestId: uuidv7(),
					provider: model.provider,
					model: model.id,
					baseUrl: model.baseUrl,
					thinkingLevel: level,
					messageCount: messages.filter(({ role }: any) => role !== "system").length,
					isFork: body.type === "fork",
					maxTokens,
				};
				const started = Date.now();
				tell("RequestStarted", { request });
				const events = registry.streamSimple(model, context, { ...options, ...limits, ...asPi(host), headers: headers as Record<string, string>, maxTokens, timeoutMs });
				const report = (message: AssistantMessage) => {
					const reply = { message, tooLong: isContextOverflow(message, model.contextWindow) };
					tell("RequestEnded", { request, reply, durationMs: Date.now() - started });
					return reply;
				};
				replies.push(events.result().then(report));
				return withProgress(events, (characters) => tell("RequestProgressed", { request, characters }));
			};

			async function ask(): Promise<string | undefined> {
				if (body.type === "native") {
					const fileOps = { read: new Set<string>(), written: new Set<string>(), edited: new Set<string>() };
					const preparation = { ...body.preparation, fileOps, settings: settings.getCompactionSettings(model) };
					const none = undefined;
					return (await compact(preparation, model, none, none, body.instructions, signal, level, stream, none, retry)).summary;
				}
				// A fork's payload replaces the one made from this context, which then only decides headers.
				const { system, user } = body.type === "prompt" ? body : { system: undefined, user: "-" };
				const content = [{ type: "text" as const, text: user }, ...(body.type === "fork" && body.hasImages ? [NO_IMAGE] : [])];
				const context = { systemPrompt: system, messages: [{ role: "user" as const, content, timestamp: Date.now() }] };
				const reasoning = model.reasoning && level !== "off" ? level : undefined;
				const routing = payload
					? { ...OWN_THREAD, sessionId: host.ctx.sessionManager.getSessionId(), onPayload: () => payload }
					: { cacheRetention: "none" as const, sessionId: uuidv7() };
				await retryAssistantCall(() => stream(model, context, { signal, reasoning, ...routing }).result(), retry, signal);
			}

			const outcome = await ask().then(
				(summary) => ({ summary }),
				(error) => ({ error: messageOf(error) }),
			);
			return { ...outcome, replies: await Promise.all(replies) };
		},
	};
}
