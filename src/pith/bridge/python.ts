/** Finds the Python that runs set-up. This is the one step that cannot be left to Python. */
import { execFile } from "node:child_process";
import { existsSync, readdirSync, realpathSync } from "node:fs";
import { homedir } from "node:os";
import { delimiter, dirname, isAbsolute, join, sep } from "node:path";

const OLDEST_MINOR = 11;
const PROBE_MS = 10_000;
const PYTHON_NAME = /^(python(3(\.[1-9]\d)?)?(\.exe)?|py\.exe)$/;
/** Without the developer tools, macOS's python3 and other programs here only open a dialog that offers them. */
const MAC_STUBS = "/usr/bin";
/** Windows keeps aliases here, which lead to the Store's sandboxed Python or to none, so they are tried last. */
const WINDOWS_ALIASES = /[\\/]WindowsApps[\\/]?$/i;
/** Activating a project's environment sets these. */
const ACTIVATED = /^(PYTHON.*|VIRTUAL_ENV|CONDA_PREFIX|PYENV_(VERSION|DIR)|UV_(PYTHON|PROJECT|WORKING_DIR.*))$/;

export interface Python {
	command: string[];
	/** Every Python on the PATH, since the first may turn out to have no pip. */
	others: string[];
	env: NodeJS.ProcessEnv;
}

export async function findPython(projectFolder: string, cwd: string): Promise<Python> {
	const { variables, path, ignored } = outsideOf(projectFolder);
	const hasStubs = process.platform === "darwin" && !existsSync((await outputOf("/usr/bin/xcode-select", "-p")).trim());
	const isUsable = (folder: string) => !hasStubs || realPath(folder) !== MAC_STUBS;
	const folders = path.filter(isUsable).sort((a, b) => Number(WINDOWS_ALIASES.test(a)) - Number(WINDOWS_ALIASES.test(b)));
	// uv searches this PATH too.
	const env = { ...variables, PATH: folders.join(delimiter) };
	const others = folders.flatMap((folder) => namesIn(folder, PYTHON_NAME)).filter((python) => isUsable(dirname(realPath(python))));
	let tooOld = "";
	for (const python of others) {
		const version = await outputOf(python, "--version", { cwd, env });
		const minor = Number(/^Python 3\.(\d+)/.exec(version)?.[1]);
		if (minor >= OLDEST_MINOR) return { command: [python], others, env };
		if (minor) tooOld ||= ` (${python} is ${version.trim()})`;
	}
	const [uv] = folders.flatMap((folder) => namesIn(folder, /^uv(\.exe)?$/));
	if (uv) return { command: [uv, "run", "--quiet", "--no-project", "--python", `>=3.${OLDEST_MINOR}`, "python"], others, env };
	const unused = ignored.find((folder) => namesIn(folder, PYTHON_NAME).length > 0);
	const why = unused ? ` Pith does not use ${unused}, which belongs to a project.` : "";
	throw new Error(`the PATH has neither uv nor Python 3.${OLDEST_MINOR} or later${tooOld}.${why} Install one of them.`);
}

function outputOf(program: string, argument: string, options: { cwd?: string; env?: NodeJS.ProcessEnv } = {}): Promise<string> {
	return new Promise<string>((resolve) =>
		execFile(program, [argument], { ...options, timeout: PROBE_MS, windowsHide: true }, (_, output) => resolve(output)),
	).catch(() => "");
}

/** Pi's environment variables, without anything that the project or a virtual environment supplies. */
function outsideOf(projectFolder: string) {
	const project = projectRoot(realPath(projectFolder));
	const isForeign = (folder: string) =>
		!isAbsolute(folder) ||
		existsSync(join(folder, "..", "pyvenv.cfg")) ||
		(project !== undefined && (contains(project, folder) || contains(project, realPath(folder))));
	const path = [...new Set((process.env.PATH ?? "").split(delimiter))];
	const isKept = ([name, value = ""]: [string, string?]) => {
		const namesProject = project !== undefined && /^(PIP|UV|XDG)_/.test(name) && `${value}${sep}`.includes(project + sep);
		return !namesProject && !ACTIVATED.test(name) && name.toUpperCase() !== "PATH";
	};
	const variables = Object.fromEntries(Object.entries(process.env).filter(isKept));
	return { variables, path: path.filter((folder) => !isForeign(folder)), ignored: path.filter(isForeign) };
}

/** The repository around a folder, or else the folder. The user's home is not a project. */
function projectRoot(folder: string): string | undefined {
	const holdsHome = (path: string) => path === dirname(path) || contains(path, realPath(homedir()));
	for (let above = folder; !holdsHome(above); above = dirname(above)) {
		if (existsSync(join(above, ".git"))) return above;
	}
	return holdsHome(folder) ? undefined : folder;
}

const contains = (folder: string, path: string) => (path + sep).startsWith(folder + sep);

function realPath(path: string): string {
	try {
		return realpathSync(path);
	} catch {
		return path;
	}
}

function namesIn(folder: string, pattern: RegExp): string[] {
	try {
		return readdirSync(folder)
			.filter((name) => pattern.test(name))
			.map((name) => join(folder, name));
	} catch {
		return [];
	}
}
