/** Sends the present context ahead of a prompt, so that the server has it in its cache. */
import { getCurrentSystemMessage } from "@earendil-works/pi-ai";
import { convertToLlm } from "@earendil-works/pi-coding-agent";
import type { Link } from "./link.ts";
import { mended } from "./mending.ts";
import { asPi } from "./models.ts";

export function primer(link: Link): (_: unknown, signal: AbortSignal) => Promise<void> {
	const { pi, ctx } = link;
	// An extension may replace the system prompt for each run, and the session does not record that.
	let lastPrompt: string | undefined;
	pi.on("agent_start", () => void (lastPrompt = ctx.getSystemPrompt()));

	return async (_, signal) => {
		// A short prompt stands in for the next one, since a template may treat a last reply differently.
		const next = { role: "user" as const, content: ".", timestamp: Date.now() };
		let messages = convertToLlm(mended([...ctx.sessionManager.buildSessionProjection().messages, next], link));
		if (lastPrompt && lastPrompt !== ctx.getSystemPrompt()) {
			const { toolsAdded } = getCurrentSystemMessage(messages) ?? {};
			messages = [{ role: "system", content: lastPrompt, toolsAdded, timestamp: 0 }, ...messages.filter(({ role }) => role !== "system")];
		}
		const model = link.requests.routed(ctx) ?? ctx.model!;
		const level = pi.getThinkingLevel();
		const reasoning = model.reasoning && level !== "off" ? level : undefined;
		const options = { signal, reasoning, maxTokens: 1, sessionId: ctx.sessionManager.getSessionId(), ...asPi(link) };
		await ctx.modelRegistry.streamSimple(model, { messages }, options).result();
	};
}
