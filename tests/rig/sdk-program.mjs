// A program that embeds Pi's SDK: node sdk-program.mjs PI_PACKAGE AGENT_DIR [its own flags].
// Each line of its input is a prompt, or /compact. It disposes of the session when the input ends.
import { createInterface } from "node:readline";
import { fileURLToPath, pathToFileURL } from "node:url";

const [piPackage, agentDir] = process.argv.slice(2);
const { createAgentSession, DefaultResourceLoader, SessionManager } = await import(pathToFileURL(`${piPackage}/dist/index.js`));

const cwd = process.cwd();
const additionalExtensionPaths = [fileURLToPath(new URL("replay-tools.ts", import.meta.url))];
const resourceLoader = new DefaultResourceLoader({ cwd, agentDir, additionalExtensionPaths });
await resourceLoader.reload();
const { session } = await createAgentSession({ cwd, agentDir, resourceLoader, sessionManager: SessionManager.inMemory(cwd) });
await session.bindExtensions({});
for await (const line of createInterface(process.stdin)) {
	if (line === "/compact") console.log(JSON.stringify((await session.compact()).details));
	else await session.prompt(line);
}
session.dispose();
