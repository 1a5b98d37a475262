"""The summary goes to the chosen model, the way that chat goes."""

import pytest

from rig.compacting import allow_reload, compact_once, reload, start_small
from rig.scripts import steps

pytestmark = pytest.mark.every_pi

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
    pi.prompt("go", *steps(28, 3000, hold=world.between_jobs))
    pi.prompt("more", *steps(3, 3000))
    pi.compact()
    provider.windows["chat"] = 40_000
    pi.prompt("too much", *steps(11, 3000))
    pi.await_notes()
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


HEADER = 'pi.on("before_provider_headers", ({ headers }) => { headers["x-team"] = "blue"; });'


@pytest.mark.parametrize("order", ["a-before-pith", "z-after-pith"])
@pytest.mark.first_cases(1)
def test_every_style_has_the_headers_that_an_extension_adds(world, provider, order):
    world.extension(order, HEADER)
    allow_reload(world)
    pi = start_small(world)
    for policy in [{"style": s} for s in ("native", "codex", "pith")] + [{"model": "side/sum"}]:
        world.configure(**policy)
        assert compact_once(world, pi).entry
        reload(pi)
    session = pi.request("get_state")["sessionFile"]
    pi.prompt("more", *steps(2, 500))
    assert world.pith("compact", session, "--style", "pith").returncode == 0
    assert len(provider.summary_requests) >= 5
    assert {request.headers.get("x-team") for request in provider.requests} == {"blue"}


ROUTER = """
pi.registerVirtualModel({
    provider: "router", id: "auto", name: "Auto",
    route({ reason, previous, messages }, { modelRegistry }) {
        const isQuick = JSON.stringify(messages.at(-1)).includes("quick");
        const id = reason === "user" ? (isQuick ? "small" : "chat") : previous?.model.id ?? "wrong";
        return { model: modelRegistry.find("main", id), thinkingLevel: "off" };
    },
});
"""


def routed(world):
    world.extension("router", ROUTER)
    world.add_model("main/chat", 200_000)
    world.add_model("main/small", 40_000)
    world.add_model("main/wrong", 200_000)
    pi = world.start("--model", "router/auto")
    pi.prompt("go", *steps(27, 3000))
    return pi


@pytest.mark.parametrize("auto", [{}, {"thresholdPercent": 95}], ids=["pi's", "own"])
def test_a_prompt_that_is_routed_to_a_small_model_fits(world, provider, configure, auto):
    configure(auto=auto)
    pi = routed(world)
    pi.prompt("a quick question")
    request = provider.chat_requests[-1]
    assert (request.model, request.tokens < 20_000, len(pi.compactions())) == ("small", True, 1)
    assert (provider.rejected, pi.failed_turns()) == ([], [])


def test_after_a_resume_the_window_is_that_of_the_model_that_replied_last(world, configure):
    configure(auto={"thresholdPercent": 60})
    routed(world).close()
    pi = world.start("--continue", "--model", "router/auto")
    pi.prompt("more")
    assert pi.compactions() == []
    pi.prompt("still more", *steps(16, 3000, hold=world.between_jobs))
    assert 115_000 < pi.compactions()[0]["tokensBefore"] < 135_000


def test_a_summary_is_routed_by_the_conversation_and_billed_to_that_model(world, configure):
    configure(model="current")
    details = routed(world).compact()["data"]["details"]
    assert {request.model for request in world.provider.summary_requests} == {"chat"}
    assert (details["provider"], details["model"]) == ("main", "chat")
