import type { Link } from "./link.ts";

export async function screen(_link: Link, _params: unknown, _signal: AbortSignal): Promise<unknown> {
	return undefined;
}
