/** Pith as a Pi package: how its engine starts, and how `python -m pith.install` sets it up. */
import { spawn } from "node:child_process";
import { existsSync, readFileSync } from "node:fs";
import type { Socket } from "node:net";
import { dirname, join } from "node:path";
import { createInterface } from "node:readline";
import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";
import { type Launcher, messageOf } from "./engine.ts";
import { connect } from "./index.ts";
import { cacheFolder, copyPackage } from "./package-copy.ts";
import type { Installer, Progress } from "./setup.ts";

type SetupReport = Progress | { error: string };

export function connectPackage(pi: ExtensionAPI, root: string, copy: string | undefined): void {
	connect(pi, new PackageInstaller(root, copy));
}

class PackageInstaller implements Installer {
	constructor(
		private readonly root: string,
		private copy: string | undefined,
	) {}

	launcher(): Launcher | undefined {
		if (!this.copy || !existsSync(join(this.copy, "ready"))) return undefined;
		const needed = readFileSync(join(this.copy, "ready"), "utf8").split("\n");
		if (!needed.every((path) => existsSync(path))) return undefined;
		return {
			// Pith's modules come from the working folder, which is the copy.
			command: [needed[0], "-E", "-m", "pith.host"],
			cwd: join(this.copy, "src"),
			startSeconds: 10,
			advice: `Delete ${cacheFolder()}, so that Pith sets itself up again; then /reload.`,
		};
	}

	async start(project: string, show: (progress: Progress) => void) {
		const cwd = join(this.requireCopy(), "src");
		const { findPython } = await import("./python.ts");
		const { command, others, env } = await findPython(project, cwd);
		const [program, ...args] = [...command, "-E", "-s", "-m", "pith.install", ...others];
		// It neither ends with Pi nor keeps Pi from ending. On Windows, what a detached process starts opens a console.
		const detached = process.platform !== "win32";
		const child = spawn(program, args, { cwd, env, detached, windowsHide: true, stdio: ["ignore", "pipe", "pipe"] });
		// Under Bun a pipe may have no `unref`.
		for (const handle of [child, child.stdout, child.stderr]) (handle as Partial<Socket>).unref?.();
		let reported = "";
		let stderr = "";
		child.stderr.on("data", (data) => (stderr += data));
		createInterface(child.stdout).on("line", (line) => {
			if (!line.startsWith('{"')) return; // Something in Python's start-up printed it.
			const report: SetupReport = JSON.parse(line);
			if ("error" in report) reported = report.error;
			else show(report);
		});
		const finished = new Promise<void>((resolve, reject) => {
			child.on("error", reject);
			child.on("close", (code, signal) => {
				if (code === 0 && this.launcher()) return resolve();
				// The Microsoft Store's Python writes to a private copy of the cache.
				if (code === 0) reported = `what ${program} wrote is not in ${cacheFolder()}. Put another Python first on the PATH.`;
				const output = stderr.trim().replace(/\s+/g, " ").slice(-400);
				const fix = command.length > 1 ? " If uv cannot download a Python, install Python 3.11 or later." : "";
				reject(new Error(reported || `${program} ended with ${signal ?? code}. ${output}${fix}`));
			});
		});
		return { finished };
	}

	/** The cache may not have been writable when Pi started, or may have lost files since. */
	private requireCopy(): string {
		try {
			return (this.copy = copyPackage(this.root));
		} catch (error) {
			throw new Error(`it cannot copy itself to its cache (${messageOf(error)}). Make ${dirname(cacheFolder())} a writable folder with 50 MB free.`);
		}
	}
}
