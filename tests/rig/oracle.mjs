// Pi's own reading of session files. Usage: node oracle.mjs PI_PACKAGE KEEP,KEEP,... FILE...
import { pathToFileURL } from "node:url";

const [root, keeps, ...files] = process.argv.slice(2);
const load = (module) => import(pathToFileURL(`${root}/dist/core/${module}.js`));
const { SessionManager } = await load("session-manager");
const { estimateProjectedContextTokens, estimateTokens, prepareCompaction } = await load("compaction/compaction");

for (const file of files) {
	const session = SessionManager.open(file);
	const branch = session.getBranch();
	const projection = session.buildSessionProjection();
	const cuts = keeps.split(",").map((keep) => {
		const plan = prepareCompaction(branch, { keepRecentTokens: Number(keep) });
		if (!plan) return null;
		const firstKept = branch.findIndex(({ id }) => id === plan.firstKeptEntryId);
		return [firstKept, plan.messagesToSummarize.length, plan.turnPrefixMessages.length];
	});
	const messages = projection.messages.map((message) => [message.role, estimateTokens(message)]);
	const { tokens } = estimateProjectedContextTokens(projection, branch);
	console.log(JSON.stringify({ entries: branch.length, messages, tokens, cuts }));
}
