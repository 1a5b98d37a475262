/** A page of the reader. The engine lays it out and hears of every key, so this only paints. */
import type { Theme } from "@earendil-works/pi-coding-agent";
import { decodeKittyPrintable, Input, parseKey, truncateToWidth, visibleWidth } from "@earendil-works/pi-tui";
import type { Page, Span } from "./protocol.ts";

export function pager({ theme }: { theme: Theme }, page: Page, answer: (key: string) => void) {
	const field = page.prompt ? new Input({ prompt: page.prompt }) : undefined;
	field?.handleInput(`\x1b[200~${page.typed}\x1b[201~`);
	if (field) field.onSubmit = () => answer("confirm");
	let size = { width: page.width, height: page.height };

	const paint = ([style, text]: Span) =>
		style === "hit" ? theme.inverse(text) : style === "heading" ? theme.bold(theme.fg("mdHeading", text)) : theme.fg(style, text);

	function rule(width: number, left: string, right = ""): string {
		const end = right && theme.fg("muted", ` ${right} `) + theme.fg("border", "───");
		const start = `${theme.fg("border", "───")} ${truncateToWidth(left, width - 5 - visibleWidth(end), "…")} `;
		return start + theme.fg("border", "─".repeat(Math.max(0, width - visibleWidth(start + end)))) + end;
	}

	return {
		field,
		hints: {},
		state: () => ({ value: field?.getValue(), ...size }),
		handleInput: (data: string) => (field ? field.handleInput(data) : answer(decodeKittyPrintable(data) ?? parseKey(data) ?? "")),
		render(width: number, rows: number) {
			size = { width, height: Math.max(1, rows - 2) };
			if (size.width !== page.width || size.height !== page.height) answer("resize");
			const body = Array.from({ length: size.height }, (_, n) => page.rows[n]?.map(paint).join("") ?? "");
			const foot = field?.render(width) ?? [rule(width, theme.fg("muted", page.status))];
			return [rule(width, theme.fg("accent", theme.bold(page.title)), page.text), ...body, ...foot];
		},
	};
}
