/** What the engine wants in force: the events to watch, the footer segment, a wait and the recall tool. */
import type { ImageContent } from "@earendil-works/pi-ai";
import { matchesKey } from "@earendil-works/pi-tui";
import { watchableEvents } from "./events.ts";
import type { Link } from "./link.ts";
import type { Others } from "./others.ts";
import type { View } from "./protocol.ts";
import type { Pending } from "./services.ts";

/** The engine keeps no image data, so it names the message, or the edit, that has the images. */
function imagesOf(entry: any): ImageContent[] {
	return (entry.message ?? entry.replacement ?? entry).content.filter(({ type }: ImageContent) => type === "image");
}

export function viewer(link: Link, others: Others, pending: Pending): (view: View) => void {
	const { pi, ctx } = link;
	const watchable = watchableEvents(pi, link, others);
	const watching = new Map<View["watch"][number], () => void>();
	let shownStatus: string | undefined;
	let shownWait: string | null = null;
	let endWait: (() => void) | undefined;
	let offeredTool: string | undefined;
	let registered: string | undefined;
	let withdrawn = false;

	function watch(events: View["watch"]): void {
		for (const [event, unsubscribe] of watching) {
			if (!events.includes(event) && watching.delete(event)) unsubscribe();
		}
		for (const event of events) if (!watching.has(event)) watching.set(event, watchable[event]());
	}

	function showStatus([name, ...parts]: string[]): void {
		const paint = (color: "accent" | "dim", text: string) => (ctx.mode === "tui" ? ctx.ui.theme.fg(color, text) : text);
		const status = name && paint("accent", name) + paint("dim", parts.map((part) => ` · ${part}`).join(""));
		if (status !== shownStatus) ctx.ui.setStatus("pith", (shownStatus = status));
	}

	function showWait(text: string | null): void {
		if (text === shownWait) return;
		shownWait = text;
		endWait?.();
		// Pi shows its working line, and listens for Escape, only during a run.
		const hasOwnLine = ctx.mode === "tui" && ctx.isIdle();
		const draw = (line?: string) => {
			ctx.ui.setWorkingMessage(line);
			if (ctx.mode === "tui") ctx.ui.setWidget("pith", line && hasOwnLine ? [ctx.ui.theme.fg("dim", line)] : undefined);
		};
		if (!text) return draw();
		const since = Date.now();
		const tick = () => draw(text.replace("{seconds}", `${Math.round((Date.now() - since) / 1000)}`));
		const clock = setInterval(tick, 1000).unref();
		const onKey = (key: string) => void (matchesKey(key, "escape") && pending.command?.abort());
		const stopListening = hasOwnLine ? ctx.ui.onTerminalInput(onKey) : undefined;
		endWait = () => (clearInterval(clock), stopListening?.());
		tick();
	}

	function offer(tool: View["tool"]): void {
		const rest = () => pi.getActiveTools().filter((name) => name !== offeredTool);
		if (tool && registered !== JSON.stringify(tool)) {
			registered = JSON.stringify(tool);
			offeredTool = tool.name;
			pi.registerTool({
				...tool,
				async execute(_id, { query, id, all }: any, signal) {
					const answer = await link.ask("Recall", { query, id, all: all === true }, { signal, needed: true });
					const images = answer?.imagesOf ? imagesOf(ctx.sessionManager.getEntry(answer.imagesOf)) : ((answer?.images ?? []) as ImageContent[]);
					return { content: [{ type: "text", text: answer?.text ?? "Cancelled." }, ...images], details: undefined };
				},
			});
		}
		if (offeredTool && withdrawn !== !tool) {
			withdrawn = !tool;
			pi.setActiveTools(withdrawn ? rest() : [...rest(), offeredTool]);
		}
	}

	pi.on("session_shutdown", () => endWait?.());
	return (view) => {
		link.view = view;
		watch(view.watch);
		showStatus(view.status);
		showWait(view.waiting);
		offer(view.tool);
	};
}
