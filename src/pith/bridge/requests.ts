/** The payloads of the conversation's latest requests, from which a fork is made. */
import { isDeepStrictEqual } from "node:util";
import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";
import type { ForkBody, LastRequest } from "./protocol.ts";

/** The next turn may send its request before the engine has asked for a fork of the last one. */
const KEPT_PAYLOADS = 3;

export class Requests {
	last?: LastRequest;

	private readonly payloads = new Map<number, any>();
	private count = 0;
	private isNextATurn = false;

	listen(pi: ExtensionAPI): void {
		pi.on("turn_start", () => void (this.isNextATurn = true));
		pi.on("before_provider_request", ({ payload }, ctx) => {
			const usedAt = Date.now();
			if (!this.isNextATurn) {
				// Pi's cache warmer sends the last request again.
				if (this.last) this.last.usedAt = usedAt;
				return;
			}
			this.isNextATurn = false;
			const number = ++this.count;
			this.payloads.set(number, payload);
			this.payloads.delete(number - KEPT_PAYLOADS);
			const model = `${ctx.model?.provider}/${ctx.model?.id}`;
			const leafId = ctx.sessionManager.getLeafId() ?? "";
			this.last = { number, leafId, model, thinkingLevel: pi.getThinkingLevel(), sentAt: usedAt, usedAt };
		});
	}

	/** The next request will not hold what the session does, so it cannot be forked. */
	skipNext(): void {
		this.isNextATurn = false;
		this.last = undefined;
	}

	withItem({ number, listKey, item, before }: ForkBody): Record<string, any> {
		const payload = this.payloads.get(number);
		if (!payload) throw new Error("the request to fork is gone");
		const staysLast = (own: any) =>
			before.some((fields) => Object.entries(fields).every(([key, value]) => isDeepStrictEqual(own[key], value)));
		const at = payload[listKey].findLastIndex((own: object) => !staysLast(own)) + 1;
		if (number === this.last?.number) this.last.usedAt = Date.now();
		return { ...payload, [listKey]: payload[listKey].toSpliced(at, 0, item) };
	}
}
