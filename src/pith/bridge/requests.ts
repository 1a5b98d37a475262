/** The payloads of the conversation's latest requests, from which a fork is made. */
import { isDeepStrictEqual } from "node:util";
import type { AssistantMessage } from "@earendil-works/pi-ai";
import type { ExtensionAPI, ExtensionContext } from "@earendil-works/pi-coding-agent";
import { type Internals, isVirtual, type Model } from "./internals.ts";
import type { ForkBody, LastRequest } from "./protocol.ts";

/** The next turn may send its request before the engine has asked for a fork of the last one. */
const KEPT_PAYLOADS = 3;

/** A turn that ends before it is routed has a message from the virtual model itself. */
const isReply = (message: any): message is AssistantMessage => message.role === "assistant" && !isVirtual(message);
export const keyOf = ({ provider, model }: AssistantMessage) => `${provider}/${model}`;

export class Requests {
	last?: LastRequest;

	private readonly payloads = new Map<number, any>();
	private reply?: AssistantMessage;
	private turn = 0;
	private isTurnSending = false;

	listen(pi: ExtensionAPI, ctx: ExtensionContext, internals: Internals): void {
		pi.on("turn_start", () => {
			this.isTurnSending = true;
			this.payloads.delete(++this.turn - KEPT_PAYLOADS);
		});
		pi.on("message_start", ({ message }) => {
			if (!isReply(message)) return;
			// Only the reply says where a virtual model has sent the request, and how the effort was set.
			if (this.last?.number === this.turn) Object.assign(this.last, { model: keyOf(message), hasEffortItem: Boolean(message.providerThinkingLevel) });
			this.reply = message;
			this.isTurnSending = false;
		});
		internals.onFinalPayload((payload) => {
			const usedAt = Date.now();
			if (!this.isTurnSending) {
				// Pi's cache warmer sends the last request again.
				if (this.last) this.last.usedAt = usedAt;
				return;
			}
			// A turn's last payload is its own: the warmer's can come before it, and so can a refused one.
			this.payloads.set(this.turn, payload);
			const model = `${ctx.model?.provider}/${ctx.model?.id}`;
			const leafId = ctx.sessionManager.getLeafId() ?? "";
			this.last = { number: this.turn, leafId, model, thinkingLevel: pi.getThinkingLevel(), sentAt: usedAt, usedAt };
		});
	}

	/** Under a virtual model, the one that the latest reply names. */
	routed({ model, modelRegistry, sessionManager }: ExtensionContext): Model | undefined {
		if (!model || !isVirtual(model)) return undefined;
		this.reply ??= sessionManager.buildSessionProjection().messages.findLast(isReply);
		return this.reply && modelRegistry.find(this.reply.provider, this.reply.model);
	}

	withItems({ number, path, items, before, effort }: ForkBody): object {
		const payload = this.payloads.get(number);
		if (!payload) throw new Error("the request to fork is gone");
		if (number === this.last?.number) this.last.usedAt = Date.now();
		const staysLast = (own: any) =>
			before.some((fields) => Object.entries(fields).every(([key, value]) => isDeepStrictEqual(own[key], value)));
		return changedAt(payload, path, (list) => {
			const asking = list.toSpliced(list.findLastIndex((own) => !staysLast(own)) + 1, 0, ...items);
			if (effort && Object.keys(effort).every((key) => key in asking.at(-1))) asking.pop();
			return asking.concat(effort ?? []);
		});
	}
}

/** A copy, since the payload may be forked again. */
function changedAt(value: any, [key, ...rest]: ForkBody["path"], change: (list: any[]) => object[]): object {
	if (key === undefined) return change(value);
	return typeof key === "number" ? value.with(key, changedAt(value.at(key), rest, change)) : { ...value, [key]: changedAt(value[key], rest, change) };
}
