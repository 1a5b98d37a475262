/** One session's view of set-up, which runs in the background until there is an engine to launch. */
import { setTimeout as sleep } from "node:timers/promises";
import type { ExtensionContext } from "@earendil-works/pi-coding-agent";
import { type Launcher, messageOf } from "./engine.ts";

const STATUS_KEY = "pith-setup";
/** How long turns leave a failed set-up alone, and how long Pi's exit waits for one to get going. */
const RETRY_MS = 300_000;
const HANDOVER_MS = 3000;

export interface Progress {
	status: string;
	/** For a mode that has no status line. */
	notice: string;
}

export interface Installer {
	/** Undefined until Pith is set up. */
	launcher(): Launcher | undefined;
	/** Resolves once set-up no longer depends on this process. */
	start(project: string, show: (progress: Progress) => void): Promise<{ finished: Promise<void> }>;
}

interface Listener {
	succeeded(): void;
	failed(problem: string): void;
}

export class Setup {
	/** Why there is no engine yet. */
	problem = "";

	private running?: Promise<void>;
	private startedAt = 0;
	private mayRepair = true;
	private failed = false;
	private waiting = 0;
	private closed = false;
	private handedOver: Promise<unknown> = Promise.resolve();
	private heardFrom: Promise<unknown> = Promise.resolve();

	constructor(
		private readonly installer: Installer,
		private readonly ctx: ExtensionContext,
		private readonly listener: Listener,
	) {}

	/** Without a launcher, this starts set-up if it is due. */
	launcher(): Launcher | undefined {
		if (this.running) return undefined;
		const launcher = this.failed ? undefined : this.installer.launcher();
		if (!launcher && (!this.failed || Date.now() > this.startedAt + RETRY_MS)) this.start();
		return launcher;
	}

	/** For the user's own command, which also tries a failed set-up again at once. */
	async waitForLauncher(): Promise<Launcher | undefined> {
		const launcher = this.launcher();
		if (launcher) return launcher;
		if (!this.running) this.start();
		const keepAlive = setInterval(() => {}, RETRY_MS);
		this.waiting++;
		await this.running;
		this.waiting--;
		clearInterval(keepAlive);
		return this.launcher();
	}

	/** The engine did not start, perhaps because Python was replaced. True if set-up looks into it. */
	repair(): boolean {
		if (this.mayRepair && !this.running) this.start();
		return this.running !== undefined;
	}

	/** Until an engine has run, another set-up would only find what the last one did. */
	engineStarted(): void {
		this.mayRepair = true;
	}

	/** A `pi -p` may end before Python is even found, and would then never get Pith set up. */
	async close(): Promise<void> {
		if (this.running) {
			const timer = new AbortController();
			const limit = sleep(HANDOVER_MS, undefined, { signal: timer.signal }).catch(() => {});
			await Promise.race([this.hasUI ? this.handedOver : this.heardFrom, this.running, limit]);
			timer.abort();
			this.showStatus(undefined);
		}
		this.closed = true;
	}

	/** The session is gone, so nothing more may be shown. */
	abandon(): void {
		this.closed = true;
	}

	private start(): void {
		this.startedAt = Date.now();
		this.mayRepair = false;
		this.problem = "Pith is still setting itself up.";
		this.running = this.run().then(
			() => this.end(),
			(error) => this.end(messageOf(error)),
		);
	}

	private async run(): Promise<void> {
		const heard = Promise.withResolvers<void>();
		let isFirst = true;
		this.heardFrom = heard.promise;
		this.showStatus("pith · setting up");
		const started = this.installer.start(this.ctx.cwd, ({ status, notice }) => {
			this.showStatus(status);
			if (isFirst && !this.closed && !this.hasUI) process.stderr.write(`${notice}\n`);
			isFirst = false;
			heard.resolve();
		});
		this.handedOver = started.catch(() => {});
		await (await started).finished;
	}

	private end(failure?: string): void {
		this.running = undefined;
		this.failed = failure !== undefined;
		this.showStatus(undefined);
		if (this.failed) this.problem = `Pith cannot set itself up: ${failure}\nWhen that is fixed, run /pith or start Pi again.`;
		if (this.closed) return;
		if (!this.failed) this.listener.succeeded();
		else if (this.waiting === 0) this.listener.failed(this.problem);
	}

	private get hasUI(): boolean {
		return !this.closed && this.ctx.hasUI;
	}

	private showStatus(text: string | undefined): void {
		if (!this.hasUI) return;
		this.ctx.ui.setStatus(STATUS_KEY, text && this.ctx.mode === "tui" ? this.ctx.ui.theme.fg("dim", text) : text);
	}
}
