"""The summary goes to the chosen model, the way that chat goes."""

from rig.scripts import steps

GATEWAY = """
import { createProvider, openAICompletionsApi } from "@earendil-works/pi-ai";

export default function (pi) {
    const headers = { authorization: "Token from-the-extension" };
    const model = {
        provider: "gateway", id: "gated", name: "Gated", api: "openai-completions",
        baseUrl: process.env.RIG_URL, reasoning: false, input: ["text"], contextWindow: 100000,
        maxTokens: 8192, cost: { input: 0, output: 0, cacheRead: 0, cacheWrite: 0 },
    };
    const auth = { apiKey: { name: "Gateway", resolve: async () => ({ auth: { headers } }) } };
    const api = openAICompletionsApi();
    pi.registerProvider(createProvider({ id: "gateway", auth, models: [model], api }));
    pi.registerVirtualModel({
        provider: "router", id: "auto", name: "Auto",
        route: () => ({ model, thinkingLevel: "off" }),
    });
}
"""


def test_each_reason_uses_the_chosen_model_and_effort(world, provider, configure):
    configure(effort="max")
    pi = world.start()
    pi.prompt("go", *steps(28, 3000))
    pi.prompt("more", *steps(3, 3000))
    pi.compact()
    provider.windows["chat"] = 40_000
    pi.prompt("too much", *steps(8, 3000))
    details = [entry["details"] for entry in pi.compactions()]
    assert [d["reason"] for d in details] == ["threshold", "manual", "overflow"]
    assert {(d["provider"], d["model"], d["thinkingLevel"]) for d in details} == {
        ("side", "sum", "high")
    }
    assert {(r.model, r.body["reasoning_effort"]) for r in provider.summary_requests} == {
        ("sum", "high")
    }
    assert {request.model for request in provider.chat_requests} == {"chat"}


def test_a_provider_with_header_only_auth_and_a_virtual_model_work(world, provider, configure):
    world.write("extensions/gateway.ts", GATEWAY)
    provider.windows["gated"] = 100_000
    configure(model="current", auto={"background": True})
    pi = world.start("--model", "router/auto")
    pi.prompt("go", *steps(30, 3000))
    configure(model="gateway/gated")
    pi.compact()
    assert [entry["fromHook"] for entry in pi.compactions()] == [True, True]
    routes = {(r.model, r.headers["authorization"]) for r in provider.summary_requests}
    assert routes == {("gated", "Token from-the-extension")}
    assert (provider.rejected, pi.complaints()) == ([], [])
