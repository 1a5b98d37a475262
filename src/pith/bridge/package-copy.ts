/** Copies the Pi package to the user's cache, which installation/cache.py describes. */
import { createHash } from "node:crypto";
import { existsSync, mkdirSync, mkdtempSync, readdirSync, readFileSync, renameSync, rmSync, utimes, writeFileSync } from "node:fs";
import { homedir } from "node:os";
import { dirname, isAbsolute, join } from "node:path";

const TOUCH_MS = 3600_000;

export function cacheFolder(): string {
	const chosen = process.env[process.platform === "win32" ? "LOCALAPPDATA" : "XDG_CACHE_HOME"] ?? "";
	return join(isAbsolute(chosen) ? chosen : join(homedir(), ".cache"), "pith");
}

/** The folder of the copy, which is named after its content and is kept while this process lives. */
export function copyPackage(root: string): string {
	const files = ["pyproject.toml", ...filesUnder(root, "src/pith").sort()].map((name) => ({
		name,
		content: readFileSync(join(root, name)),
	}));
	const hash = createHash("sha256").update(`${process.platform} ${process.arch}`);
	for (const { name, content } of files) hash.update(`\0${name}\0`).update(content);
	const copy = join(cacheFolder(), "versions", hash.digest("hex").slice(0, 16));
	if (!existsSync(copy)) write(copy, [...files, { name: "copied-from", content: root }]);
	const touch = () => utimes(copy, new Date(), new Date(), () => {});
	touch();
	setInterval(touch, TOUCH_MS).unref();
	return copy;
}

function filesUnder(root: string, folder: string): string[] {
	return readdirSync(join(root, folder), { withFileTypes: true })
		.filter(({ name }) => name !== "__pycache__" && !name.startsWith("."))
		.flatMap((entry) => (entry.isDirectory() ? filesUnder(root, `${folder}/${entry.name}`) : `${folder}/${entry.name}`));
}

function write(copy: string, files: { name: string; content: Buffer | string }[]): void {
	mkdirSync(dirname(copy), { recursive: true });
	const partial = mkdtempSync(`${copy}-`);
	try {
		for (const { name, content } of files) {
			mkdirSync(dirname(join(partial, name)), { recursive: true });
			writeFileSync(join(partial, name), content);
		}
		renameSync(partial, copy);
	} catch (error) {
		rmSync(partial, { recursive: true, force: true });
		if (!existsSync(copy)) throw error; // Otherwise another Pi was faster.
	}
}
