/** The entry point for `pi install <path or git URL>`. Pith runs from a copy, which `pi update` cannot touch. */
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";
import { copyPackage } from "./src/pith/bridge/package-copy.ts";

const root = dirname(fileURLToPath(import.meta.url));
let copy: string | undefined;
let bridge: typeof import("./src/pith/bridge/package.ts") | undefined;

export default async function (pi: ExtensionAPI): Promise<void> {
	if (process.env.PITH === "off") return;
	try {
		copy ??= copyPackage(root);
		bridge ??= await import(join(copy, "src/pith/bridge/package.ts"));
	} catch {
		// Pi exits if an extension throws here. Set-up meets the same failure, and tells the user.
	}
	bridge ??= await import("./src/pith/bridge/package.ts");
	bridge.connectPackage(pi, root, copy);
}
