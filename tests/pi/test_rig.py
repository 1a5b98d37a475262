"""The scripted server speaks each API well enough for stock Pi, and its cache keeps the rules."""

import json
import threading

import pytest

from rig.provider import APIS, Call, Reply
from rig.scripts import filler, step, steps
from rig.tokens import IMAGE_TOKENS
from rig.world import PI_RELEASE, PRICES, eventually

PIXEL = (
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk"
    "YPhfDwAChwGA60e6kgAAAABJRU5ErkJggg=="
)
# `/fork-now FIELDS` sends the last request again, with a question and with these fields changed.
FORK = """
let last;
pi.on("before_provider_request", (event) => { last = event.payload; });
pi.registerCommand("fork-now", { handler: async (fields, ctx) => {
    const key = last.input ? "input" : "messages";
    const isEffort = (item) => item.type === "configuration_update" || item.output_config;
    const at = last[key].findLastIndex((item) => !isEffort(item)) + 1;
    const text = "This message is from Pith. Summarize.";
    const ask = { role: "user", content: [{ type: last.input ? "input_text" : "text", text }] };
    const payload = { ...last, ...JSON.parse(fields), [key]: last[key].toSpliced(at, 0, ask) };
    const stub = { messages: [{ role: "user", content: "-", timestamp: 0 }] };
    await ctx.modelRegistry.streamSimple(ctx.model, stub, { onPayload: () => payload }).result();
}});
"""


# Bedrock and Radius are read as Anthropic's API is. The tests of forks and of thinking run on them.
@pytest.fixture(
    params=sorted(APIS.keys() - {"bedrock-converse-stream", "pi-messages"}), autouse=True
)
def api(request, world):
    world.uninstall()
    world.use_api(request.param)
    return request.param


@pytest.mark.first_cases(1)
def test_a_tool_loop_runs_and_pi_records_the_cache_use(world, provider, api):
    pi = world.start()
    image = [{"type": "image", "data": PIXEL, "mimeType": "image/png"}]
    calls = [Call("bash", {"command": "make"}, "built"), Call("read", {"path": "a.md"}, "notes")]
    pi.prompt(
        "go", Reply("Looking.", calls), Reply(calls=[Call("read", {}, image)]), Reply("Done.")
    )
    first, second, third = provider.chat_requests
    assert (provider.rejected, pi.failed_turns()) == ([], [])
    assert pi.request("get_last_assistant_text")["text"] == "Done."
    assert first.api == api and {"bash", "read"} <= set(first.tools)
    assert [m["role"] for m in second.messages] == ["system", "user", "assistant", "tool", "tool"]
    assert second.text.endswith('Looking.bash{"command":"make"}read{"path":"a.md"}\nbuilt\nnotes')
    assert third.messages[:5] == second.messages
    assert third.tokens > second.tokens + IMAGE_TOKENS
    assert third.extends(first) and not first.extends(third)
    assert [r.cache_read for r in provider.requests] == [0, first.tokens, second.tokens]

    provider.cache.clear()
    pi.prompt("after clearing")
    provider.cache.seconds = 0
    pi.prompt("after expiry")
    assert [(r.cache_read, r.cache_write) for r in provider.requests[3:]] == [
        (0, r.tokens) for r in provider.requests[3:]
    ]
    provider.cache.seconds, provider.cache.enabled = 300, False
    pi.prompt("without a cache")
    assert provider.requests[-1].plain_input == provider.requests[-1].tokens

    for message, request in zip(pi.messages("assistant"), provider.requests, strict=True):
        usage = message["usage"]
        recorded = [usage[kind] for kind in ("cacheRead", "cacheWrite", "output", "totalTokens")]
        assert recorded == [request.cache_read, request.cache_write, request.output, request.usage]
        assert usage["cost"]["total"] == pytest.approx(request.cost(PRICES))


@pytest.mark.first_cases(1)
def test_pi_recognises_an_overflow_and_its_summary_is_plain_input(world, provider):
    world.add_model("main/chat", 100_000, real_window=10_000)
    world.settings(compaction={"keepRecentTokens": 3000})
    pi = world.start()
    pi.prompt("go", *steps(5, 2000), Reply("Done."))
    assert pi.wait_for("compaction_start")["reason"] == "overflow"
    assert pi.request("get_last_assistant_text")["text"] == "Done."
    assert [request.cost(PRICES) for request in provider.rejected] == [0]
    assert {(r.cache_read, r.cache_write) for r in provider.summary_requests} == {(0, 0)}
    assert not provider.chat_requests[-1].extends(provider.chat_requests[0])


@pytest.mark.first_cases(1)
def test_pi_sees_each_way_in_which_a_reply_can_fail(world, provider):
    world.settings(compaction={"enabled": False})
    pi = world.start()
    pi.prompt("retried", Reply(broken=True), Reply("Service unavailable", status=503))
    assert [r.status for r in provider.chat_requests] == [200, 503, 200]
    pi.prompt("cut off", Reply("half", finish="length"))
    assert pi.messages("assistant")[-1]["stopReason"] == "length"
    settled = pi.begin("held", Reply(hold=threading.Event()))
    eventually(lambda: len(provider.requests) == 5)
    pi.request("abort")
    settled()
    eventually(lambda: provider.requests[-1].hung_up)


@pytest.mark.first_cases(1)
def test_a_fork_is_a_summary_request_that_reads_the_conversations_cache(world, provider, api):
    # With this flag, Pi ends a request with an effort item on the APIs that have one.
    world.add_model("main/chat", 100_000, reasoning=True, compat={"supportsMidConvoEffort": True})
    world.extension("fork", FORK)
    pi = world.start()
    pi.prompt("go", step("one", 2000))
    turn = provider.requests[-1]
    for fields in ({}, {"tool_choice": {"type": "none"}}):
        pi.request("prompt", message=f"/fork-now {json.dumps(fields)}")
    fork, changed = provider.summary_requests
    assert fork.is_fork and fork.extends(turn) and not turn.is_fork
    assert fork.cache_read == turn.tokens
    # Anthropic writes nothing after the last breakpoint, and the question has no marker.
    assert (fork.cache_write == 0) == (api == "anthropic-messages")
    assert changed.cache_write > 2000
    pi.prompt("next")
    assert provider.requests[-1].cache_read == turn.tokens


@pytest.mark.first_cases(1)
def test_warming_the_cache_takes_no_scripted_reply(world, provider, api):
    if (PI_RELEASE, api) == ("oldest", "openai-codex-responses"):
        pytest.skip("Pi 1.4.0 sends Codex no reply limit, so a refresh looks like a turn")
    # Pi refreshes ten seconds before the lifetime ends, if the prompt is large enough to pay.
    world.add_model("main/chat", 1_000_000, promptCache={"short": 11})
    world.settings(cacheWarming="idle")
    pi = world.start()
    pi.prompt(filler("long", 300_000), Reply("first"), Reply("second"))
    warming = eventually(lambda: next((r for r in provider.requests[1:] if r.ended), None))
    assert warming.is_warming and warming.cache_read == provider.requests[0].tokens
    assert (len(provider.chat_requests), provider.summary_requests) == (1, [])
    assert [reply.text for reply in provider.chat] == ["second"]
