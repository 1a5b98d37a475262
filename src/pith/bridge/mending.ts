/** Changes to the messages of a request after a compaction, for the servers that the engine names. */
import { type ContextEvent, convertToLlm } from "@earendil-works/pi-coding-agent";
import type { View } from "./protocol.ts";

type Messages = ContextEvent["messages"];

export function mended(messages: Messages, view: View | undefined): Messages {
	const at = messages.findIndex(({ role }) => role !== "system");
	const summary = messages[at];
	if (summary?.role !== "compactionSummary") return messages;
	if (view?.dropsEarlierThinking) messages = messages.map((message) => withoutThinkingBefore(summary.timestamp, message));
	if (!view?.joinsSummaryToPrompt) return messages;
	// In a session that starts from a checkpoint, the system prompt comes after it.
	const next = messages.findIndex(({ role }, index) => index > at && role !== "system");
	const [first, second] = convertToLlm([summary, ...(next < 0 ? [] : [messages[next]])]);
	if (first.role !== "user" || second?.role !== "user") return messages;
	const blocks = ({ content }: typeof first) => (typeof content === "string" ? [{ type: "text" as const, text: content }] : content);
	return messages.with(next, { ...second, content: [...blocks(first), { type: "text", text: "\n\n" }, ...blocks(second)] }).toSpliced(at, 1);
}

function withoutThinkingBefore(time: number, message: Messages[number]): Messages[number] {
	if (message.role !== "assistant" || message.timestamp >= time) return message;
	return { ...message, content: message.content.filter(({ type }) => type !== "thinking") };
}
