/** Replaces Pi's tools with ones that run nothing and return what the scripted server says. */
export default function (pi: any) {
	for (const name of ["read", "bash", "edit", "write"]) {
		pi.registerTool({
			name,
			label: name,
			description: `Replays a ${name} result.`,
			parameters: { type: "object", properties: {} },
			async execute(id: string) {
				// On the Responses APIs, Pi appends "|" and the id of the item to the id of the call.
				const [callId] = id.split("|");
				const { output, failed } = await (await fetch(`${process.env.RIG_URL}/${callId}`)).json();
				if (failed) throw new Error(output);
				return { content: typeof output === "string" ? [{ type: "text", text: output }] : output };
			},
		});
	}
}
