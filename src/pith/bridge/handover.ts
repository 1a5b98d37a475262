/** Starts the session that `/pith new` has prepared. */
import type { ModelThinkingLevel } from "@earendil-works/pi-ai";
import type { ExtensionAPI, ExtensionCommandContext, ExtensionContext } from "@earendil-works/pi-coding-agent";
import { messageOf } from "./engine.ts";
import type { Link } from "./link.ts";
import type { NewSession } from "./protocol.ts";

export async function startSession(link: Link, old: ExtensionCommandContext, next: NewSession): Promise<void> {
	const { entries, compaction, warning, firstMessage } = next;
	const [model, level] = [old.model, link.pi.getThinkingLevel()];
	const { cancelled } = await old.newSession({
		parentSession: old.sessionManager.getSessionFile(),
		async setup(session) {
			if (model) session.appendModelChange(model.provider, model.id);
			session.appendThinkingLevelChange(level);
			for (const { customType, data } of entries) session.appendCustomEntry(customType, data);
			session.appendCompaction(compaction.summary, null, compaction.tokensBefore, compaction.details, true, compaction.usage);
		},
		async withSession(ctx) {
			const warn = (text: string) => (ctx.hasUI ? ctx.ui.notify(text, "warning") : process.stderr.write(`${text}\n`));
			if (warning) warn(warning);
			if (ctx.model?.provider !== model?.provider || ctx.model?.id !== model?.id) {
				warn("Pi could not keep the model, so nothing has been sent.");
				return ctx.ui.setEditorText(firstMessage);
			}
			if (!firstMessage) return;
			const run = ctx.sendUserMessage(firstMessage, { expandPromptTemplates: true });
			// Without a UI, Pi exits when the command ends.
			if (ctx.hasUI) run.catch((error) => warn(messageOf(error)));
			else await run;
		},
	});
	if (cancelled) link.notify("Another extension stopped the new session. You are still in this one.", "warning");
}

/** Pi gives a new session its default model, which may be another provider's than the checkpoint is meant for. */
export async function keepModel(pi: ExtensionAPI, ctx: ExtensionContext): Promise<void> {
	const entries = ctx.sessionManager.getBranch();
	if (!entries.some(({ type }) => type === "compaction")) return;
	const change = entries.findLast((entry) => entry.type === "model_change");
	const level = entries.findLast((entry) => entry.type === "thinking_level_change")?.thinkingLevel;
	const model = change && ctx.modelRegistry.find(change.provider, change.modelId);
	if (model) await pi.setModel(model);
	if (level) pi.setThinkingLevel(level as ModelThinkingLevel);
}
