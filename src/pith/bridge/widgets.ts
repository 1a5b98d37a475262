/** A list, a text field and a page in Pi's terminal. The engine says what they show and what follows. */
import { ExtensionEditorComponent, type KeybindingsManager, type Theme } from "@earendil-works/pi-coding-agent";
import { Editor, fuzzyFilter, Input, type KeyId, matchesKey, type TUI, type TuiMouseEvent } from "@earendil-works/pi-tui";
import { truncateToWidth, visibleWidth, wrapTextWithAnsi } from "@earendil-works/pi-tui";
import type { Link } from "./link.ts";
import { pager } from "./pager.ts";
import type { Answer, Entry, Menu, Page } from "./protocol.ts";

const toRow = ([id, label, value, note, detail, tag, keywords]: Menu["rows"][number]) => ({ id, label, value, note, detail, tag, keywords });
type Row = ReturnType<typeof toRow>;
type Screen = Menu | Entry | Page;

export interface Kit {
	tui: TUI;
	theme: Theme;
	bindings: KeybindingsManager;
}

export interface Widget {
	field?: { focused: boolean };
	/** Keys, by what they do. */
	hints: Record<string, string | false | undefined>;
	state(): Omit<Answer, "key">;
	handleInput(data: string): void;
	render(width: number, height: number): readonly string[];
}

const PI_FOOTER_LINES = 5;
const SEARCH_ROWS = 10;
const SAMPLE_ROWS = 20;

const wrap = (text: string, width: number) =>
	text ? wrapTextWithAnsi(text, Math.max(1, width - 2)).map((line) => ` ${line}`) : [];
const padded = (lines: string[], length: number) => Array.from({ length }, (_, n) => lines[n] ?? "");

function inputWith(value: string): Input {
	const input = new Input();
	if (value) input.handleInput(`\x1b[200~${value}\x1b[201~`); // Unlike `setValue`, it moves the cursor.
	return input;
}

function list({ theme, bindings }: Kit, menu: Menu, confirm: () => void): Widget {
	const field = menu.query === null ? undefined : inputWith(menu.query);
	const checked = new Set(menu.checked);
	const all = menu.rows.map(toRow);
	const byId = new Map(all.map((row) => [row.id, row]));
	const views = Object.keys(menu.views);
	const labelWidth = Math.max(...all.map(({ label, tag }) => visibleWidth(label) + visibleWidth(tag)));
	const valueWidth = Math.max(...all.map(({ value, note }) => value.length + visibleWidth(note && ` ${note}`)));
	let view = menu.view || views[0];
	let page = SEARCH_ROWS;
	const query = () => field?.getValue() ?? "";
	const inView = () => menu.views[view]?.map((id) => byId.get(id)!) ?? all;
	const matching = () => fuzzyFilter(inView(), query(), (row) => row.keywords || row.label);
	let rows = matching();
	let index = Math.max(0, rows.findIndex(({ id }) => id === menu.at));

	function line(row: Row, width: number): string {
		const isAt = row === rows[index];
		const unchecked = menu.multiple ? theme.fg("dim", "· ") : checked.size ? "  " : "";
		const mark = checked.has(row.id) ? theme.fg("success", "✓ ") : unchecked;
		const room = width - 4 - visibleWidth(mark);
		const column = Math.min(labelWidth, Math.max(room - valueWidth, Math.floor(room * 0.42)));
		const name = theme.fg(isAt ? "accent" : "text", row.label) + theme.fg("muted", row.tag);
		const value = theme.fg(isAt ? "accent" : "muted", row.value) + theme.fg("dim", row.note && ` ${row.note}`);
		const cells = row.value ? `${truncateToWidth(name, column, "…", true)}  ${value}` : name;
		return (isAt ? theme.fg("accent", "→ ") : "  ") + mark + cells;
	}

	return {
		field,
		hints: { check: menu.multiple && "space", view: views.length > 0 && bindings.getKeys("tui.input.tab")[0] },
		state: () => ({ value: rows[index]?.id ?? "", checked: [...checked], query: query(), view }),
		handleInput(data) {
			const last = Math.max(0, rows.length - 1);
			if (bindings.matches(data, "tui.select.up")) index = index === 0 ? last : index - 1;
			else if (bindings.matches(data, "tui.select.down")) index = index === last ? 0 : index + 1;
			else if (bindings.matches(data, "tui.select.pageUp")) index = Math.max(0, index - page);
			else if (bindings.matches(data, "tui.select.pageDown")) index = Math.min(last, index + page);
			else if (bindings.matches(data, "tui.select.confirm")) {
				if (rows.length || (menu.multiple && checked.size)) confirm();
			} else if (menu.multiple && matchesKey(data, "space")) {
				if (rows.length && !checked.delete(rows[index].id)) checked.add(rows[index].id);
				index = Math.min(last, index + 1);
			} else {
				const before = `${view}/${query()}`;
				if (bindings.matches(data, "tui.input.tab")) view = views[(views.indexOf(view) + 1) % views.length];
				else field?.handleInput(data);
				if (before !== `${view}/${query()}`) [rows, index] = [matching(), 0];
			}
		},
		// Padded to a steady height, so that nothing jumps as the cursor moves or the search narrows.
		render(width, height) {
			const tabs = views.map((name) => theme.fg(name === view ? "accent" : "muted", name === view ? `[${name}]` : name));
			const head = [...wrap(tabs.join("  "), width), ...(field ? [...field.render(width), ""] : [])];
			const detailOf = (row?: Row) => (row?.detail ? ["", ...wrap(row.detail, width)] : []);
			const detail = detailOf(rows[index]).map((text) => theme.fg("muted", text));
			const detailHeight = Math.max(detail.length, ...all.slice(0, SAMPLE_ROWS).map((row) => detailOf(row).length));
			const room = Math.min(height - head.length - detailHeight, field ? SEARCH_ROWS + 1 : Infinity);
			const scrolls = menu.multiple || all.length > room;
			page = Math.min(all.length, scrolls ? Math.max(3, room - 1) : room);
			const start = Math.max(0, Math.min(index - (page >> 1), rows.length - page));
			const body = rows.slice(start, start + page).map((row) => line(row, width));
			if (!rows.length) body.push(theme.fg("muted", query() ? "  No match" : "  None"));
			const count = `  (${Math.min(index + 1, rows.length)}/${rows.length})${menu.multiple ? ` · ${checked.size} checked` : ""}`;
			return [...head, ...padded(body, page), ...(scrolls ? [theme.fg("dim", count)] : []), ...padded(detail, detailHeight)];
		},
	};
}

function textField({ tui, bindings }: Kit, entry: Entry, confirm: () => void, externalEditor: string): Widget {
	let submitted: string | undefined;
	const submit = (text: string) => ((submitted = text), confirm());
	// Pi's own dialog, for its external editor. Only its text area is drawn.
	const dialog = entry.multiline && new ExtensionEditorComponent(tui, bindings, "", entry.value, submit, () => {}, {}, externalEditor);
	const field = dialog ? dialog.children.find((child) => child instanceof Editor)! : inputWith(entry.value);
	field.onSubmit = submit;
	const text = () => (submitted ?? (field instanceof Editor ? field.getExpandedText() : field.getValue())).trim();
	const untouched = text();
	return {
		field,
		hints: {
			"new line": dialog && bindings.getKeys("tui.input.newLine")[0],
			"external editor": dialog && bindings.getKeys("app.editor.external")[0],
		},
		state: () => ({ value: text(), edited: text() !== untouched }),
		handleInput: (data) => (dialog || field).handleInput(data),
		render: (width) => field.render(width),
	};
}

function hintLines({ theme, bindings }: Kit, screen: Screen, widget: Widget, width: number): string[] {
	const hints = Object.entries({
		confirm: bindings.getKeys("tui.select.confirm")[0],
		...widget.hints,
		[screen.cancel]: bindings.getKeys("tui.select.cancel").find((key) => !(key in screen.keys)),
		...Object.fromEntries(Object.entries(screen.keys).map(([key, effect = ""]) => [effect, key])),
	}).flatMap(([effect, key]) => (key ? [theme.fg("dim", key) + theme.fg("muted", ` ${effect}`)] : []));
	// A line breaks only between two hints.
	const unbroken = hints.map((hint) => hint.replaceAll(" ", "\xa0")).join("  ");
	return wrap(unbroken, width).map((line) => line.replaceAll("\xa0", " "));
}

/** Stays open for a whole flow. Keys pressed between two screens wait for the second. */
class Panel {
	focused = false;
	readonly capturesViewportInput = true;
	readonly waiting: string[] = [];
	private shown?: { screen: Screen; widget: Widget; answer?: (key: string) => void };

	constructor(
		private readonly kit: Kit,
		readonly close: () => void,
	) {}

	show(screen: Screen, externalEditor: () => string): Promise<Answer> {
		return new Promise((resolve) => {
			const answer = (key: string) => {
				if (this.shown?.answer !== answer) return; // A page may be drawn again after its answer.
				this.shown = { screen, widget };
				resolve({ key, ...widget.state() });
			};
			const confirm = () => answer("confirm");
			const widget =
				screen.type === "Menu"
					? list(this.kit, screen, confirm)
					: screen.type === "Page"
						? pager(this.kit, screen, answer)
						: textField(this.kit, screen, confirm, externalEditor());
			this.shown = { screen, widget, answer };
			if (screen.type === "Page" && !screen.width) widget.render(this.kit.tui.terminal.columns, this.rows); // The engine must know its size before any key.
			while (this.shown.answer && this.waiting.length) this.handleInput(this.waiting.shift()!);
			this.kit.tui.renderNow(); // It answers a key, so it does not wait for Pi's next frame.
		});
	}

	handleInput(data: string): void {
		if (!this.shown?.answer) return void this.waiting.push(data);
		const { screen, widget, answer } = this.shown;
		// The screen's own keys come first, since Pi's cancel binding includes Ctrl+C.
		const key = Object.keys(screen.keys).find((key) => matchesKey(data, key as KeyId));
		if (key || this.kit.bindings.matches(data, "tui.select.cancel")) answer(key ?? "cancel");
		else widget.handleInput(data);
	}

	handleMouse({ wheelDelta }: TuiMouseEvent) {
		if (!wheelDelta || this.shown?.screen.type !== "Page" || this.shown.widget.field) return;
		this.shown.answer?.(wheelDelta > 0 ? "wheel+" : "wheel-");
		return { handled: true };
	}

	private get rows(): number {
		return this.kit.tui.terminal.rows - PI_FOOTER_LINES;
	}

	render(width: number): string[] {
		return this.lines(width).map((line) => (visibleWidth(line) > width ? truncateToWidth(line, width, "…") : line));
	}

	private lines(width: number): readonly string[] {
		const { theme } = this.kit;
		const border = theme.fg("border", "─".repeat(width));
		if (!this.shown) return [border, "", border];
		const { screen, widget } = this.shown;
		if (widget.field) widget.field.focused = this.focused;
		if (screen.type === "Page") return widget.render(width, this.rows);
		const texts = [
			theme.fg("accent", theme.bold(screen.title)),
			screen.text && theme.fg("muted", screen.text),
			screen.problem && theme.fg("error", screen.problem),
		];
		const head = [border, ...texts.flatMap((text) => wrap(text, width)), ""];
		const foot = ["", ...hintLines(this.kit, screen, widget, width), border];
		return [...head, ...widget.render(width, this.rows - head.length - foot.length), ...foot];
	}

	invalidate(): void {}
}

const panels = new Map<string, Panel>();

export async function holdPanel(link: Link, id: string, signal: AbortSignal): Promise<void> {
	void link.ctx.ui.custom<void>((tui, theme, bindings, done) => panels.set(id, new Panel({ tui, theme, bindings }, done)).get(id)!, {
		blocked: { kind: "question", message: "Pith" },
	});
	const panel = panels.get(id)!;
	if (!signal.aborted) await new Promise((ended) => signal.addEventListener("abort", ended));
	panels.delete(id);
	panel.close();
	// Text typed ahead of the end was meant for Pi's editor. It is not submitted.
	const typed = panel.waiting.filter((data) => !/\p{Cc}/u.test(data)).join("");
	if (typed) link.ctx.ui.pasteToEditor(typed);
}

export function showScreen(link: Link, id: string, screen: Screen): Promise<Answer> {
	return panels.get(id)!.show(screen, () => link.settings().getExternalEditorCommand());
}
