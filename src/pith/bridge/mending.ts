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
	const [first, second] = convertToLlm(messages.slice(at, at + 2));
	if (first.role !== "user" || second?.role !== "user") return messages;
	const blocks = ({ content }: typeof first) => (typeof content === "string" ? [{ type: "text" as const, text: content }] : content);
	return messages.toSpliced(at, 2, { ...second, content: [...blocks(first), { type: "text", text: "\n\n" }, ...blocks(second)] });
}

function withoutThinkingBefore(time: number, message: Messages[number]): Messages[number] {
	if (message.role !== "assistant" || message.timestamp >= time) return message;
	return { ...message, content: message.content.filter(({ type }) => type !== "thinking") };
}
