/**
 * What Pi offers no extension: header hooks, routing, and a payload as it was really sent.
 *
 * This is the only file that reaches into Pi's objects. Each function does nothing where a later Pi
 * has moved what it needs, and `test_routing.py` and `test_fork.py` show when that happens.
 */
import type { ModelThinkingLevel } from "@earendil-works/pi-ai";
import { convertToLlm, type ExtensionAPI, type ExtensionContext, ExtensionRunner } from "@earendil-works/pi-coding-agent";

type Model = NonNullable<ExtensionContext["model"]>;
type Route = { model: Model; thinkingLevel: ModelThinkingLevel };

// Pi's objects outlive a `/reload` and this module does not, so what is learned is kept on them.
const RUNNERS = Symbol.for("pith.runners");
const LAST_ROUTE = Symbol.for("pith.lastRoute");

const runnerClass = ExtensionRunner.prototype as any;
if (!runnerClass[RUNNERS] && runnerClass.createContext) {
	const { createContext } = runnerClass;
	runnerClass[RUNNERS] = new WeakMap();
	runnerClass.createContext = function (...args: unknown[]) {
		const ctx = createContext.apply(this, args);
		runnerClass[RUNNERS].set(ctx, this);
		return ctx;
	};
}

/** Lets other extensions' `before_provider_headers` handlers change a request's headers. */
export function headerHooks(ctx: ExtensionContext): object {
	const runner: ExtensionRunner | undefined = runnerClass[RUNNERS]?.get(ctx);
	return runner ? { transformHeaders: runner.emitBeforeProviderHeaders.bind(runner) } : {};
}

/** Shows each payload once every extension has changed it. An extension's own hook may come too early. */
export function onFinalPayload(pi: ExtensionAPI, ctx: ExtensionContext, show: (payload: unknown) => void): void {
	const runner: ExtensionRunner | undefined = runnerClass[RUNNERS]?.get(ctx);
	if (!runner?.emitBeforeProviderRequest) return;
	const emit = runner.emitBeforeProviderRequest.bind(runner);
	runner.emitBeforeProviderRequest = async (payload) => {
		const final = await emit(payload);
		show(final);
		return final;
	};
	pi.on("before_provider_request", () => {}); // Pi skips that method unless there is a hook.
	pi.on("session_shutdown", () => void (runner.emitBeforeProviderRequest = emit));
}

export const isVirtual = (model: Model) => model.api === "pi-virtual";

/** Where Pi would send its own summary of this conversation. */
export async function routeSummary(ctx: ExtensionContext, model: Model, thinkingLevel: string, signal: AbortSignal): Promise<Route | undefined> {
	const messages = convertToLlm(ctx.sessionManager.buildSessionProjection().messages);
	return runtimeOf(ctx)?.resolveModel?.(model, messages, { reason: "direct", thinkingLevel, signal });
}

/** The model that the conversation's latest request was routed to, even if it is not sent yet. */
export function lastRouted(ctx: ExtensionContext, selected: Model): Model | undefined {
	const runtime = runtimeOf(ctx);
	if (runtime?.resolveModel && !(LAST_ROUTE in runtime)) {
		const resolve = runtime.resolveModel.bind(runtime);
		runtime[LAST_ROUTE] = undefined;
		runtime.resolveModel = async (from: Model, messages: unknown, options: { reason: string }) => {
			const route: Route = await resolve(from, messages, options);
			if (options.reason !== "direct") runtime[LAST_ROUTE] = { from, to: route.model };
			return route;
		};
	}
	const last = runtime?.[LAST_ROUTE];
	return last?.from.provider === selected.provider && last.from.id === selected.id ? last.to : undefined;
}

const runtimeOf = (ctx: ExtensionContext) => (ctx.modelRegistry as any).runtime;
