/** The Python engine as a child process: JSON-RPC lines over stdio, and a watch on its health. */
import { spawn } from "node:child_process";
import type { Socket } from "node:net";
import { VERSION } from "@earendil-works/pi-coding-agent";
import type { Events, Reports, Services } from "./protocol.ts";

type Service = (params: any, signal: AbortSignal) => unknown;
/** The bridge's side of some services. What is nothing to Python may be undefined here. */
export type Serving<Method extends keyof Services> = {
	[M in Method]: (params: Services[M]["params"], signal: AbortSignal) => Answer<Services[M]["result"]>;
};
type Answer<T> = Nothing<T> | Promise<Nothing<T>>;
type Nothing<T> = null extends T ? T | void : T;
export type Tell = <M extends keyof Reports>(method: M, params: Reports[M]) => void;

export interface Launcher {
	command: string[];
	/** Never the project: nothing there may decide which Python or which modules run. */
	cwd: string;
	startSeconds: number;
	/** What the user can do when the engine does not start. */
	advice: string;
}

/** The engine is gone, as opposed to having answered with an error. */
export class EngineDown extends Error {}

const TICK_MS = 500;
const SILENT_TICKS = 10;

export class Engine {
	readonly startedAt = Date.now();
	readonly ready: Promise<void>;
	isReady = false;
	down?: EngineDown;

	private readonly child;
	private readonly calls = new Map<number, PromiseWithResolvers<any>>();
	private readonly serving = new Map<number, AbortController>();
	/** This alone keeps the process alive, and only while a call waits for its answer. */
	private readonly watchdog = setInterval(() => this.tick(), TICK_MS).unref();
	private lastId = 0;
	private silentTicks = 0;
	private stderr = "";
	private pid?: number;

	constructor(
		readonly launcher: Launcher,
		private readonly services: Partial<Record<string, Service>>,
		hello: Events["Hello"]["params"],
	) {
		const [program, ...args] = launcher.command;
		const env = { ...process.env, PITH_PI_VERSION: VERSION };
		// Detached, so that Ctrl+C in a terminal reaches only Pi. The engine ends with its stdin.
		const detached = process.platform !== "win32";
		this.child = spawn(program, args, { cwd: launcher.cwd, env, detached, windowsHide: true });
		this.child.on("error", (error) => this.kill(error.message));
		this.ready = this.greet(hello).then(
			(pid) => void Object.assign(this, { pid, isReady: true }),
			(error) => Promise.reject(this.kill(error.message)),
		);
		this.ready.catch(() => {});
	}

	/** Whatever fails in here, the child is killed, and the next launch waits its turn. */
	private async greet(hello: Events["Hello"]["params"]): Promise<number> {
		this.child.unref();
		for (const pipe of this.child.stdio) (pipe as Partial<Socket> | null)?.unref?.(); // Bun's stdin has none.
		this.child.on("close", (code, signal) =>
			this.kill(this.stderr.trim().split("\n").at(-1) || `it exited with ${signal ?? code}`),
		);
		this.child.stdin.on("error", () => {});
		this.child.stderr.on("data", (data) => (this.stderr = (this.stderr + data).slice(-2000)));
		let partial = "";
		this.child.stdout.setEncoding("utf8").on("data", (data: string) => {
			const lines = data.split("\n");
			lines[0] = partial + lines[0];
			partial = lines.pop()!;
			for (const line of lines) this.receive(line);
		});
		return this.call("Hello", hello);
	}

	/** Resolves to undefined as soon as `signal` aborts. */
	async call(method: string, params: object, signal?: AbortSignal): Promise<any> {
		if (this.down) throw this.down;
		const id = ++this.lastId;
		const call = Promise.withResolvers<any>();
		const cancel = () => {
			this.send({ method: "cancel", params: { id } });
			call.resolve(undefined);
		};
		this.calls.set(id, call);
		this.watchdog.ref();
		this.send({ id, method, params });
		if (signal?.aborted) cancel();
		signal?.addEventListener("abort", cancel);
		try {
			return await call.promise;
		} finally {
			signal?.removeEventListener("abort", cancel);
			this.calls.delete(id);
			if (this.calls.size === 0) this.watchdog.unref();
		}
	}

	kill(reason: string): EngineDown {
		if (this.down) return this.down;
		this.down = new EngineDown(reason);
		clearInterval(this.watchdog);
		for (const call of this.calls.values()) call.reject(this.down);
		for (const request of this.serving.values()) request.abort();
		const running = this.child.exitCode === null && this.child.signalCode === null;
		try {
			// On Windows a virtual environment's Python starts the engine as a child of its own.
			if (running && this.pid) process.kill(this.pid, "SIGKILL");
		} catch {}
		this.child.kill("SIGKILL");
		for (const pipe of this.child.stdio) (pipe as Socket | null)?.destroy();
		return this.down;
	}

	private tick(): void {
		// Ticks are counted, not seconds, so that time for which Pi itself stood still is not.
		const limit = this.isReady ? SILENT_TICKS : (this.launcher.startSeconds * 1000) / TICK_MS;
		if (this.calls.size === 0) this.silentTicks = 0;
		else if (++this.silentTicks > limit) this.kill("it stopped answering");
		else this.send({ method: "ping" });
	}

	private send(message: object): void {
		if (!this.down) this.child.stdin.write(`${JSON.stringify({ jsonrpc: "2.0", ...message })}\n`);
	}

	private receive(line: string): void {
		let message;
		try {
			message = JSON.parse(line);
		} catch {
			return; // Something in Python's start-up printed a line.
		}
		if (this.down || !message?.jsonrpc) return;
		this.silentTicks = 0;
		const { id, method, params, result, error } = message;
		if (method === "cancel") this.serving.get(params.id)?.abort();
		else if (method) void this.serve(id, method, params);
		else if (error) this.calls.get(id)?.reject(new Error(error.message));
		else this.calls.get(id)?.resolve(result ?? undefined);
	}

	private async serve(id: number | undefined, method: string, params: unknown): Promise<void> {
		const request = new AbortController();
		if (id !== undefined) this.serving.set(id, request);
		let answer;
		try {
			answer = { result: (await this.services[method]?.(params, request.signal)) ?? null };
		} catch (error) {
			answer = { error: { code: -32000, message: messageOf(error) } };
		}
		if (id !== undefined && this.serving.delete(id)) this.send({ id, ...answer });
	}

	readonly tell: Tell = (method, params) => this.send({ method, params });
}

export const messageOf = (error: unknown) => (error instanceof Error ? error.message : String(error));
