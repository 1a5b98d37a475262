/** What the engine wants in force: the events to watch, the footer segment and the recall tool. */
import type { ImageContent } from "@earendil-works/pi-ai";
import type { ToolDefinition } from "@earendil-works/pi-coding-agent";
import { watchableEvents } from "./events.ts";
import type { Link } from "./link.ts";

interface View {
	watch: string[];
	status: string[];
	tool: Pick<ToolDefinition, "name" | "label" | "description" | "parameters"> | null;
	memory: Link["memory"];
}

/** The engine keeps no image data, so it names the message, or the edit, that has the images. */
function imagesOf(entry: any): ImageContent[] {
	return (entry.message ?? entry.replacement ?? entry).content.filter(({ type }: ImageContent) => type === "image");
}

export function viewer(link: Link): (view: View) => void {
	const { pi, ctx } = link;
	const watchable = watchableEvents(pi, link);
	const watching = new Map<string, () => void>();
	let shownStatus: string | undefined;
	let offeredTool: string | undefined;
	let withdrawn = false;

	function watch(events: string[]): void {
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

	function offer(tool: View["tool"]): void {
		const others = () => pi.getActiveTools().filter((name) => name !== offeredTool);
		if (tool && !offeredTool) {
			offeredTool = tool.name;
			pi.registerTool({
				...tool,
				async execute(_id, input, signal) {
					const answer = await link.ask("recall", { input }, { signal, needed: true });
					const images = answer?.imagesOf ? imagesOf(ctx.sessionManager.getEntry(answer.imagesOf)) : [];
					return { content: [{ type: "text", text: answer?.text ?? "Cancelled." }, ...images], details: undefined };
				},
			});
		} else if (offeredTool && withdrawn !== !tool) {
			withdrawn = !tool;
			pi.setActiveTools(withdrawn ? others() : [...others(), offeredTool]);
		}
	}

	return (view) => {
		link.memory = view.memory;
		watch(view.watch);
		showStatus(view.status);
		offer(view.tool);
	};
}
