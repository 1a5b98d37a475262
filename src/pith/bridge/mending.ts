/** Changes to the messages of a request, for the servers that the engine names. */
import { type ContextEvent, convertToLlm, type ExtensionContext } from "@earendil-works/pi-coding-agent";
import type { Link } from "./link.ts";
import { keyOf } from "./requests.ts";

type Messages = ContextEvent["messages"];

export function mended(messages: Messages, { view, ctx }: Link): Messages {
	for (const [model, fields] of Object.entries(view?.boundThinking ?? {})) {
		const unchanged = repliesSinceChange(ctx, fields!);
		messages = messages.map((message) => {
			if (message.role !== "assistant" || keyOf(message) !== model || unchanged.has(message.timestamp)) return message;
			return { ...message, content: message.content.filter(({ type }) => type !== "thinking") };
		});
	}
	return view?.joinsSummaryToPrompt ? withSummaryJoined(messages) : messages;
}

/** The times of the replies before which nothing has changed: by a compaction, an edit, or a system message with one of these fields. */
function repliesSinceChange({ sessionManager: session }: ExtensionContext, fields: string[]): Set<number> {
	const [times, editedEarlier] = [new Set<number>(), new Set<string>()];
	for (let entry = session.getLeafEntry(); entry && entry.type !== "compaction"; entry = session.getEntry(entry.parentId ?? "")) {
		const message: any = entry.type === "message" && entry.message;
		if (message.role === "system" && fields.some((field) => message[field])) break;
		editedEarlier.delete(entry.id);
		if (entry.type === "context_edit") editedEarlier.add(entry.targetId);
		if (message.role === "assistant" && !editedEarlier.size) times.add(message.timestamp);
	}
	return times;
}

function withSummaryJoined(messages: Messages): Messages {
	const at = messages.findIndex(({ role }) => role !== "system");
	// A system message may stand between the checkpoint and the prompt.
	const next = messages.findIndex(({ role }, index) => index > at && role !== "system");
	if (messages[at]?.role !== "compactionSummary" || next < 0) return messages;
	const [first, second] = convertToLlm([messages[at], messages[next]]);
	if (first.role !== "user" || second?.role !== "user") return messages;
	const blocks = ({ content }: typeof first) => (typeof content === "string" ? [{ type: "text" as const, text: content }] : content);
	return messages.with(next, { ...second, content: [...blocks(first), { type: "text", text: "\n\n" }, ...blocks(second)] }).toSpliced(at, 1);
}
