/** Pith as a Pi package: how its engine starts, and how `python -m pith.installation` sets it up. */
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
		return {
			// Pith's modules come from the working folder, which is the copy.
			command: [readFileSync(join(this.copy, "ready"), "utf8"), "-E", "-m", "pith.host"],
			cwd: join(this.copy, "src"),
			startSeconds: 10,
			advice: `Delete ${cacheFolder()}, so that Pith sets itself up again; then /reload.`,
		};
	}

	async start(project: string, show: (progress: Progress) => void) {
		const cwd = join(this.requireCopy(), "src");
		const { findPython } = await import("./python.ts");
		const { command, others, env } = await findPython(project, cwd);
		const [program, ...args] = [...command, "-E", "-s", "-m", "pith.installation", ...others];
		// It is detached and unreferenced, so that it neither ends with Pi nor keeps Pi from ending.
		const child = spawn(program, args, { cwd, env, detached: true, windowsHide: true, stdio: ["ignore", "pipe", "pipe"] });
		for (const handle of [child, child.stdout as Socket, child.stderr as Socket]) handle.unref();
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
				if (code === 0) return resolve();
				const output = stderr.trim().replace(/\s+/g, " ").slice(-400);
				const fix = command.length > 1 ? " If uv cannot download a Python, install Python 3.11 or later." : "";
				reject(new Error(reported || `${program} ended with ${signal ?? code}. ${output}${fix}`));
			});
		});
		return { finished };
	}

	/** The copy is missing if the cache could not be written, or has been emptied since. */
	private requireCopy(): string {
		try {
			if (!this.copy || !existsSync(this.copy)) this.copy = copyPackage(this.root);
			return this.copy;
		} catch (error) {
			throw new Error(`it cannot copy itself to its cache (${messageOf(error)}). Make ${dirname(cacheFolder())} a writable folder.`);
		}
	}
}
