/** Starts the session that `/pith new` prepares, and sends there what the user types meanwhile. */
import { setTimeout as sleep } from "node:timers/promises";
import { getCurrentSystemMessage } from "@earendil-works/pi-ai";
import type { ExtensionAPI, ExtensionCommandContext, InputEvent } from "@earendil-works/pi-coding-agent";
import { messageOf } from "./engine.ts";
import type { NewSession } from "./protocol.ts";

type Typed = Pick<InputEvent, "text" | "images">;
/** Messages wait in `held` while it exists. Those in `resent` are the user's, although Pi is told that Pith sends them. */
type Passage = { held?: Typed[]; resent: string[]; restore?(pi: ExtensionAPI): Promise<unknown> };
/** By session. Pi loads this module anew for each, so the old and the new one meet here. */
export const passages: WeakMap<object, Passage> = ((globalThis as any)[Symbol.for("pith.passages")] ??= new WeakMap());

/** `send` is Pi's `sendUserMessage`. Several messages become one. */
export function resend<T>(send: (...args: Parameters<ExtensionAPI["sendUserMessage"]>) => T, { resent }: Passage, messages: Typed[]): T {
	const text = messages.map(({ text }) => text).join("\n\n");
	resent.push(text);
	return send([{ type: "text", text }, ...messages.flatMap(({ images }) => images ?? [])], { deliverAs: "steer", expandPromptTemplates: true });
}

export async function handOver(pi: ExtensionAPI, old: ExtensionCommandContext, prepare: () => Promise<NewSession | void>): Promise<void> {
	if (passages.get(old.sessionManager)?.held) return old.ui.notify("A new session is being prepared already.", "warning");
	const held: Typed[] = [];
	const passage: Passage = { held, resent: [] };
	passages.set(old.sessionManager, passage);
	const next = await prepare();
	const isStarted = next && !(await startSession(pi, old, next, passage, held).finally(() => delete passage.held)).cancelled;
	delete passage.held;
	if (next && !isStarted) old.ui.notify("Another extension stopped the new session. You are still in this one.", "warning");
	if (held.length) resend(pi.sendUserMessage, passage, held);
}

function startSession(pi: ExtensionAPI, old: ExtensionCommandContext, next: NewSession, passage: Passage, held: Typed[]) {
	const { entries, compaction, warning, firstMessage } = next;
	const [model, level, tools, name] = [old.model, pi.getThinkingLevel(), pi.getActiveTools(), pi.getSessionName()];
	// Pi puts the system prompt first only if it is recorded before the checkpoint. Old sessions have no record of it.
	const system = getCurrentSystemMessage(old.sessionManager.buildSessionProjection().messages) ?? { sections: { preamble: old.getSystemPrompt() } };
	// Pi gives a new session its default tools and model, which may be another provider's than the checkpoint is meant for.
	passage.restore = async (pi) => {
		pi.setActiveTools(tools);
		if (model) await pi.setModel(model);
		pi.setThinkingLevel(level);
	};
	return old.newSession({
		parentSession: old.sessionManager.getSessionFile(),
		async setup(session) {
			passages.set(session, passage);
			if (name) session.appendSessionInfo(name);
			session.appendMessage({ role: "system", content: "", ...system, timestamp: Date.now() });
			for (const [customType, data] of entries) session.appendCustomEntry(customType, data);
			session.appendCompaction(compaction.summary, null, compaction.tokensBefore, compaction.details, true, compaction.usage);
		},
		async withSession(ctx) {
			const warn = (text: string) => (ctx.hasUI ? ctx.ui.notify(text, "warning") : process.stderr.write(`${text}\n`));
			if (warning) warn(warning);
			if (firstMessage) held.unshift({ text: firstMessage });
			if (ctx.model?.provider !== model?.provider || ctx.model?.id !== model?.id) {
				warn("Pi could not keep the model, so nothing has been sent.");
				ctx.ui.setEditorText(held.splice(0).map(({ text }) => text).join("\n\n"));
			}
			while (held.length) {
				const run = resend(ctx.sendUserMessage, passage, held.splice(0, 1)).catch((error) => warn(messageOf(error)));
				// The next message must find this one running or queued. Without a UI, Pi exits when the command ends.
				if (!ctx.hasUI || !ctx.isIdle()) await run;
				else while (await Promise.race([run.then(() => false), sleep(5).then(() => ctx.isIdle())]));
			}
		},
	});
}
