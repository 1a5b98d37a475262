/** The payloads of the conversation's latest requests, from which a fork is made. */
import { isDeepStrictEqual } from "node:util";
import type { ExtensionAPI, ExtensionContext } from "@earendil-works/pi-coding-agent";
import type { Internals } from "./internals.ts";
import type { ForkBody, LastRequest } from "./protocol.ts";

/** The next turn may send its request before the engine has asked for a fork of the last one. */
const KEPT_PAYLOADS = 3;

export class Requests {
	last?: LastRequest;

	private readonly payloads = new Map<number, any>();
	private turn = 0;
	private isTurnSending = false;

	listen(pi: ExtensionAPI, ctx: ExtensionContext, internals: Internals): void {
		pi.on("turn_start", () => {
			this.isTurnSending = true;
			this.payloads.delete(++this.turn - KEPT_PAYLOADS);
		});
		pi.on("message_start", ({ message }) => void (message.role === "assistant" && (this.isTurnSending = false)));
		internals.onFinalPayload((payload) => {
			const usedAt = Date.now();
			if (!this.isTurnSending) {
				// Pi's cache warmer sends the last request again.
				if (this.last) this.last.usedAt = usedAt;
				return;
			}
			// A turn's last payload is its own: the warmer's can come before it, and so can a refused one.
			this.payloads.set(this.turn, payload);
			const answering = internals.routed ?? ctx.model;
			const model = `${answering?.provider}/${answering?.id}`;
			const leafId = ctx.sessionManager.getLeafId() ?? "";
			this.last = { number: this.turn, leafId, model, thinkingLevel: pi.getThinkingLevel(), sentAt: usedAt, usedAt };
		});
	}

	withItems({ number, listKey, items, before }: ForkBody): Record<string, any> {
		const payload = this.payloads.get(number);
		if (!payload) throw new Error("the request to fork is gone");
		const staysLast = (own: any) =>
			before.some((fields) => Object.entries(fields).every(([key, value]) => isDeepStrictEqual(own[key], value)));
		const at = payload[listKey].findLastIndex((own: object) => !staysLast(own)) + 1;
		if (number === this.last?.number) this.last.usedAt = Date.now();
		return { ...payload, [listKey]: payload[listKey].toSpliced(at, 0, ...items) };
	}
}
