/** One session's connection to the engine: starts it, restarts it, and keeps it up to date. */
import { readFileSync } from "node:fs";
import { join } from "node:path";
import {
	type ExtensionAPI,
	type ExtensionContext,
	type SessionEntry,
	SettingsManager,
} from "@earendil-works/pi-coding-agent";
import { agentDirOf } from "./embedding.ts";
import { Engine, EngineDown, type Launcher, messageOf, type Serving } from "./engine.ts";
import { Internals } from "./internals.ts";
import { describe } from "./models.ts";
import type { Events, PiState, Services, View } from "./protocol.ts";
import { Requests } from "./requests.ts";
import { type Installer, Setup } from "./setup.ts";

const PROTOCOL = 5;
/** How long after its launch a turn may wait for the engine, and how long a failed launch rests. */
const TURN_PATIENCE_MS = 3000;
const RELAUNCH_MS = 30_000;
const CLOSE_MS = 250;

interface AskOptions {
	signal?: AbortSignal;
	/** Someone is waiting for the answer itself: wait for a launch, and throw on failure. */
	needed?: boolean;
	/** Not safe to repeat on a new engine. */
	once?: boolean;
}

export class Link {
	services?: Serving<Exclude<keyof Services, "GetDefaults">>;
	/** The engine wants this in force, and its memory back if it is restarted. */
	view?: View;
	engine?: Engine;
	readonly requests = new Requests();
	readonly internals: Internals;

	private readonly source: Launcher | Setup;
	private foundAgentDir?: string;
	private known = new Set<string>();
	private closed = false;
	private lastProblem = "";

	constructor(
		readonly pi: ExtensionAPI,
		readonly ctx: ExtensionContext,
		source: Launcher | Installer,
		private readonly start: { reason: string; own: string[]; taken: string[] },
	) {
		const listener = { succeeded: () => this.open(), failed: (problem: string) => this.report(problem) };
		this.source = "command" in source ? source : new Setup(source, ctx, listener);
		this.internals = new Internals(pi, ctx);
	}

	get agentDir(): string {
		return (this.foundAgentDir ??= agentDirOf(this.pi, this.internals.modelsPath, this.start.own));
	}

	private get setup(): Setup | undefined {
		return this.source instanceof Setup ? this.source : undefined;
	}

	/** Launch the engine and send its first event, at which it greets the user. */
	open(): void {
		void this.ask("Changed", {}, { needed: true }).catch((error) => this.report(messageOf(error)));
	}

	/** Send an event with the session's state, and return the engine's answer. */
	async ask<M extends keyof Events>(
		method: M,
		params: Events[M]["params"],
		options: AskOptions = {},
	): Promise<NonNullable<Events[M]["result"]> | undefined> {
		for (let retry = !options.once; ; retry = false) {
			let wasReady = false;
			try {
				const engine = await this.connect(method, options);
				if (!engine) return undefined;
				wasReady = true;
				const answer = await engine.call(method, { ...params, state: this.state() }, options.signal);
				this.lastProblem = "";
				return answer;
			} catch (error) {
				if (this.closed) return undefined;
				if (error instanceof EngineDown && wasReady && retry) continue;
				if (error instanceof EngineDown && !wasReady && this.setup?.repair()) continue;
				const problem =
					error instanceof EngineDown
						? `Pith's engine cannot run: ${error.message}. ${this.engine?.launcher.advice}`
						: messageOf(error);
				if (options.needed) throw new Error(problem);
				return void this.report(problem);
			}
		}
	}

	/** The entries that the engine has not seen, and the settings that it decides by. */
	state(): PiState {
		const { ctx, pi } = this;
		const entries: SessionEntry[] = [];
		let entry = ctx.sessionManager.getLeafEntry();
		while (entry && !this.known.has(entry.id)) {
			this.known.add(entry.id);
			entries.push(entry);
			entry = entry.parentId ? ctx.sessionManager.getEntry(entry.parentId) : undefined;
		}
		const settings = this.settings();
		const { enabled, reserveTokens, keepRecentTokens } = settings.getCompactionSettings(ctx.model);
		const routed = this.requests.routed(ctx);
		return {
			entries: entries.reverse(),
			leafId: ctx.sessionManager.getLeafId(),
			model: ctx.model && describe(this, ctx.model),
			routed: routed && describe(this, routed),
			thinkingLevel: pi.getThinkingLevel(),
			settings: [Boolean(enabled), reserveTokens, keepRecentTokens], // Pi does not check a switch's type.
			retries: Boolean(settings.getRetrySettings().enabled),
			tools: pi.getActiveTools(),
			lastRequest: this.requests.last,
			hasRequestFilter: this.internals.othersChangeRequests || settings.getBlockImages(),
		};
	}

	settings(): SettingsManager {
		return SettingsManager.inMemory(this.pi.getSettings());
	}

	notify(text: string, level: "info" | "warning" | "error", stderr = level !== "info"): void {
		if (this.closed) return;
		if (this.ctx.hasUI) this.ctx.ui.notify(text, level);
		else if (stderr) process.stderr.write(`${text}\n`);
	}

	/** Say what is wrong once, not at every turn. */
	report(problem: string): void {
		if (problem !== this.lastProblem) this.notify(problem, "error");
		this.lastProblem = problem;
	}

	/** The engine's last verdict, from this session or as it stored it in an earlier one. */
	forbidsFallback(): boolean {
		if (this.view) return this.view.forbidsFallback;
		try {
			const stored = JSON.parse(readFileSync(join(this.agentDir, "pith", "verdict.json"), "utf8"));
			return stored[this.ctx.cwd] ?? stored[""] ?? false;
		} catch {
			return false;
		}
	}

	async close(): Promise<void> {
		await this.setup?.close();
		const { engine } = this;
		if (engine?.isReady) await engine.call("Closed", {}, AbortSignal.timeout(CLOSE_MS)).catch(() => {});
		this.closed = true;
		engine?.kill("the session ended");
	}

	/** Close a session that is already gone, and whose `ctx` therefore throws. */
	abandon(): void {
		this.closed = true;
		this.setup?.abandon();
		void this.close();
	}

	/** Only the user's own command waits for set-up. When that ends, `open` sends `Changed` again. */
	private async findLauncher(method: keyof Events, needed?: boolean): Promise<Launcher | undefined> {
		const { source } = this;
		if (!(source instanceof Setup)) return source;
		const launcher = method === "Command" ? await source.waitForLauncher() : source.launcher();
		if (!launcher && needed && method !== "Changed") throw new Error(source.problem);
		return launcher;
	}

	private async connect(method: keyof Events, { needed, signal }: AskOptions): Promise<Engine | undefined> {
		if (this.closed) return undefined;
		if (this.engine?.isReady && !this.engine.down) return this.engine;
		const launcher = await this.findLauncher(method, needed);
		if (!launcher || this.closed) return undefined;
		const last = this.engine;
		const rested = last?.down && (needed || last.isReady || Date.now() > last.startedAt + RELAUNCH_MS);
		const engine = !last || rested ? this.launch(launcher) : last;
		const patience = AbortSignal.timeout(Math.max(0, engine.startedAt + TURN_PATIENCE_MS - Date.now()));
		const stop = AbortSignal.any([...(needed ? [] : [patience]), ...(signal ? [signal] : [])]);
		const stopped = new Promise((resolve) => stop.addEventListener("abort", resolve));
		if (!stop.aborted) await Promise.race([engine.ready, stopped]);
		return engine.isReady ? engine : undefined;
	}

	private launch(launcher: Launcher): Engine {
		const { ctx } = this;
		// The engine reads what is already there from the file, so a large session costs Pi nothing.
		this.known = new Set(ctx.sessionManager.getEntries().map((entry) => entry.id));
		this.engine = new Engine(launcher, this.services!, {
			protocol: PROTOCOL,
			agentDir: this.agentDir,
			cwd: ctx.cwd,
			mode: ctx.mode,
			sessionId: ctx.sessionManager.getSessionId(),
			sessionFile: ctx.sessionManager.getSessionFile(),
			parentSession: ctx.sessionManager.getHeader()?.parentSession,
			isNewFork: this.start.reason === "fork",
			canBill: "appendUsage" in this.pi,
			takenCommands: this.start.taken,
			lostParts: this.internals.lost,
			memory: this.view?.memory,
		});
		this.engine.ready.then(() => this.setup?.engineStarted()).catch(() => {});
		return this.engine;
	}
}
