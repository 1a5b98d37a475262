/**
 * Pi's models, for the `pith` command, which runs `pi --mode rpc -e headless.ts`.
 *
 * A call arrives as the answer to a dialog, and its result leaves with the next dialog. No prompt is
 * ever sent, so neither a model nor another extension can see a call.
 */
import { type ExtensionAPI, type ExtensionContext, getAgentDir, SettingsManager } from "@earendil-works/pi-coding-agent";
import { messageOf, type Serving, type Tell } from "./engine.ts";
import { Internals } from "./internals.ts";
import { modelServices } from "./models.ts";

const CHANNEL = "pith-headless";

export default function (pi: ExtensionAPI) {
	let serving: Promise<void> | undefined;
	// Not awaited: Pi reads no input until its start-up handlers have returned.
	pi.on("session_start", (_, ctx) => void (serving ??= serve(pi, ctx)));
}

async function serve(pi: ExtensionAPI, ctx: ExtensionContext): Promise<void> {
	const settings = () => SettingsManager.inMemory(pi.getSettings());
	const tell: Tell = (method, params) => ctx.ui.setStatus(CHANNEL, JSON.stringify({ method, ...params }));
	const services: Serving<"GetModel" | "GetModels" | "Summarize" | "GetDefaults"> = {
		...modelServices({ ctx, settings, agentDir: getAgentDir(), internals: new Internals(pi, ctx) }, tell),
		GetDefaults: () => ({ model: ctx.model && `${ctx.model.provider}/${ctx.model.id}`, level: pi.getThinkingLevel() }),
	};
	const never = new AbortController().signal; // A call is cancelled by ending the process.
	let answer: object = {};
	for (let call; (call = await ctx.ui.input(CHANNEL, JSON.stringify(answer))); ) {
		const { method, params }: { method: keyof typeof services; params: any } = JSON.parse(call);
		try {
			answer = { result: (await services[method](params, never)) ?? null };
		} catch (error) {
			answer = { error: messageOf(error) };
		}
	}
}
