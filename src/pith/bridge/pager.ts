/** Markdown that scrolls. Blocks are drawn as they come into view, so a long page opens at once. */
import { getMarkdownTheme, type KeybindingsManager, type Theme } from "@earendil-works/pi-coding-agent";
import { Markdown, matchesKey } from "@earendil-works/pi-tui";
import type { Page } from "./protocol.ts";

export function pager({ theme, bindings }: { theme: Theme; bindings: KeybindingsManager }, page: Page) {
	const markdownTheme = getMarkdownTheme();
	let lines: string[] = [];
	let drawn = { blocks: 0, width: 0 };
	let top = 0;
	let rows = 1;

	function drawUpTo(count: number, width: number): void {
		if (width !== drawn.width) [lines, drawn] = [[], { blocks: 0, width }];
		while (lines.length < count && drawn.blocks < page.blocks.length) {
			const block = page.blocks[drawn.blocks++];
			lines.push(...(block ? new Markdown(block, 1, 0, markdownTheme).render(width) : [""]));
		}
	}

	return {
		hints: { confirm: false as const, scroll: "↑↓", page: "space" },
		state: () => ({}),
		handleInput(data: string) {
			if (bindings.matches(data, "tui.select.up")) top--;
			else if (bindings.matches(data, "tui.select.down")) top++;
			else if (bindings.matches(data, "tui.select.pageUp")) top -= rows;
			else if (bindings.matches(data, "tui.select.pageDown") || matchesKey(data, "space")) top += rows;
			else if (matchesKey(data, "home")) top = 0;
			else if (matchesKey(data, "end")) top = Infinity;
		},
		render(width: number, height: number) {
			rows = Math.max(3, height - 1);
			drawUpTo(Math.max(top, 0) + rows + 1, width);
			top = Math.max(0, Math.min(top, lines.length - rows));
			if (lines.length <= rows) return lines;
			const below = top + rows < lines.length ? "↓ more" : "end";
			return [...lines.slice(top, top + rows), theme.fg("dim", `  line ${top + 1} · ${below}`)];
		},
	};
}
