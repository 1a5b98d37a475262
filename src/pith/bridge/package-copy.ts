/** Copies the Pi package to the user's cache, which install/cache.py describes. */
import { createHash, randomUUID } from "node:crypto";
import { existsSync, mkdirSync, readdirSync, readFileSync, renameSync, rmSync, utimes, writeFileSync } from "node:fs";
import { homedir } from "node:os";
import { dirname, isAbsolute, join } from "node:path";

const TOUCH_MS = 3600_000;

export function cacheFolder(): string {
	const chosen = process.env[process.platform === "win32" ? "LOCALAPPDATA" : "XDG_CACHE_HOME"] ?? "";
	return join(isAbsolute(chosen) ? chosen : join(homedir(), ".cache"), "pith");
}

/** Writes whatever the copy lacks. Its folder is named after its content, and is kept while this process lives. */
export function copyPackage(root: string): string {
	const files = ["pyproject.toml", ...filesUnder(root, "src/pith").sort()].map((name) => ({
		name,
		content: readFileSync(join(root, name)),
	}));
	const hash = createHash("sha256").update(`${process.platform} ${process.arch}`);
	for (const { name, content } of files) hash.update(`\0${name}\0`).update(content);
	const copy = join(cacheFolder(), "versions", hash.digest("hex").slice(0, 16));
	for (const { name, content } of [...files, { name: "copied-from", content: root }]) {
		if (!existsSync(join(copy, name))) write(join(copy, name), content);
	}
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

/** A file appears whole, since another Pi may be reading it and the disk may fill up. */
function write(path: string, content: Buffer | string): void {
	const partial = `${path}.${randomUUID()}`;
	mkdirSync(dirname(path), { recursive: true });
	try {
		writeFileSync(partial, content);
		renameSync(partial, path);
	} catch (error) {
		rmSync(partial, { force: true });
		if (!existsSync(path)) throw error; // Otherwise another Pi was faster.
	}
}
