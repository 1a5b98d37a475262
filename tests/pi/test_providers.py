"""Servers with rules of their own, which `rig.rules` enforces."""

import time

import pytest

from pith.policy.files import RECOMMENDED
from rig import rules
from rig.provider import Reply
from rig.realistic import RecordedPace, finish_run, set_system_prompt, synthetic_runs
from rig.scripts import filler, steps
from rig.world import PI_RELEASE, PRICES, World, eventually

EARLY = RECOMMENDED | {"auto": {"background": True, "thresholdTokens": 20_000}}
FREE = dict.fromkeys(PRICES, 0)


@pytest.fixture(autouse=True)
def early(world):
    world.configure(**EARLY)
    world.settings(compaction={"keepRecentTokens": 4000})


def thinking_steps(world, count):
    return steps(count, 2000, thinking="Let me see.", hold=world.between_jobs)


def kinds(provider):
    return ["fork" if request.is_fork else "transcript" for request in provider.summary_requests]


def compact_undo_and_go_on(world):
    pi = world.start()
    pi.prompt("go", *thinking_steps(world, 13))
    assert len(pi.compactions()) == 1
    before, last = world.provider.chat_requests[-2:]
    assert last.extends(before)
    assert "Undid" in pi.command("/pith undo")
    pi.prompt("more", *thinking_steps(world, 2))
    assert (world.provider.rejected, pi.failed_turns(), pi.complaints()) == ([], [], [])
    return pi


def use_claude(world, api="anthropic-messages", name="Claude Opus 5.5", **compat):
    world.use_api(api)
    world.add_model("main/chat", 100_000, name=name, reasoning=True, compat=compat)
    world.provider.rules.append(rules.bound_thinking)


def thoughts(request):
    return str(request.items).count("Let me see.")


@pytest.mark.every_pi
@pytest.mark.parametrize(
    "api",
    [
        "anthropic-messages",
        pytest.param("bedrock-converse-stream", marks=pytest.mark.release),
        pytest.param("pi-messages", marks=pytest.mark.release),
    ],
)
def test_thinking_that_is_bound_to_dropped_history_is_left_out(world, provider, api):
    use_claude(world, api)
    pi = compact_undo_and_go_on(world)
    assert (thoughts(provider.chat_requests[-1]), set(kinds(provider))) == (2, {"fork"})
    pi.command("/pith off")
    pi.prompt("Pith is switched off.")
    assert (thoughts(provider.chat_requests[-1]), provider.rejected) == (2, [])


APPENDS = {"supportsMidConvoSystemMessages": True, "supportsMidConvoToolChanges": True}


@pytest.mark.every_pi
@pytest.mark.parametrize(("compat", "kept"), [({}, 0), (APPENDS, 2)], ids=["gateway", "anthropic"])
def test_a_session_with_signed_thinking_is_resumed_with_the_recall_tool(
    world, provider, compat, kept
):
    use_claude(world, **compat)
    world.uninstall()
    pi = world.start()
    pi.prompt("go", *steps(2, 500, thinking="Let me see."))
    pi.close()
    world.install()
    for _ in range(2):
        pi = world.start("--continue")
        pi.prompt("more", *steps(1, 500, thinking="Let me see."))
        pi.close()
    stock, first, *_, last = provider.requests[2:]
    assert ("pith_recall" in str(first.body), provider.rejected) == (True, [])
    assert (thoughts(first), thoughts(last)) == (kept, kept + 2)
    assert (first.extends(stock), last.extends(first)) == (bool(kept), True)


def test_with_thinking_turned_off_none_is_sent_from_before_a_compaction(world, provider):
    use_claude(world, name="Claude Haiku 5.5", supportsMidConvoEffort=True, **APPENDS)
    pi = world.start()
    pi.prompt("go", *steps(4, 2000, thinking="Let me see."))
    pi.request("set_thinking_level", level="off")
    assert pi.compact()["success"]
    pi.prompt("more")
    last = provider.chat_requests[-1]
    assert (last.body["thinking"], thoughts(last)) == ({"type": "disabled"}, 0)
    assert ("step-3 line 0" in last.text, provider.rejected) == (True, [])


EDITOR = """
pi.on("turn_end", ({ entries, turnIndex }, ctx) => {
    const results = ctx.sessionManager.getBranch().filter((e) => e.message?.role === "toolResult");
    const edit = { type: "context_edit", targetId: results[1]?.id, replacement: { content: "-" } };
    return turnIndex === 3 ? { entries: [...entries, edit] } : undefined;
});
"""


def test_an_edit_of_the_history_outdates_only_the_thinking_after_it(world, provider):
    use_claude(world)
    world.extension("editor", EDITOR)
    world.start().prompt("go", *steps(6, 500, thinking="Let me see."))
    assert list(map(thoughts, provider.requests)) == [0, 1, 2, 3, 2, 3, 4]
    assert provider.rejected == []


def test_without_a_config_outdated_thinking_is_sent_as_stock_pi_sends_it(world, provider):
    (world.agent_dir / "compaction.json").unlink()
    use_claude(world)
    pi = world.start()
    pi.prompt("go", *steps(4, 2000, thinking="Let me see."))
    assert (pi.compact()["success"], provider.rejected) == (True, [])
    pi.prompt("more")
    assert "bound to a different" in pi.failed_turns()[0]["errorMessage"]


@pytest.mark.every_pi
def test_a_strict_server_gets_its_thinking_back_and_its_order(world, provider):
    strict = {"requiresAssistantAfterToolResult": True}
    world.add_model("main/chat", 100_000, name="DeepSeek V4", reasoning=True, compat=strict)
    provider.rules += rules.thinking_is_returned, rules.roles_alternate, rules.no_user_after_result
    pi = compact_undo_and_go_on(world)
    pi.prompt(filler("A prompt is the last message of the request that is forked.", 5000))
    pi.compact()
    pi.prompt("The summary comes just before a prompt.")
    assert (kinds(provider), provider.rejected) == (["fork", "fork"], [])


@pytest.mark.parametrize(
    ("name", "thinking_format", "kind"),
    [
        ("Qwen3.5-27B", "qwen-chat-template", "transcript"),
        ("Qwen3.8-27B", "chat-template", "fork"),
    ],
)
def test_llama_cpp_gets_a_fork_just_where_it_keeps_the_cache(
    world, provider, name, thinking_format, kind
):
    """Pi gives the models these formats. Qwen 3.5 is asked to keep its thinking, and does not."""
    compat = {"thinkingFormat": thinking_format}
    world.add_model("main/chat", 100_000, name=name, reasoning=True, compat=compat, cost=FREE)
    provider.drops_run_thinking = "3.5" in name
    pi = world.start()
    pi.prompt("go", *steps(8, 2000, thinking="Let me see."))
    assert ("preserve_thinking" in str(provider.requests[0].body)) == ("3.5" in name)
    assert pi.compact()["success"]
    [request] = provider.summary_requests
    assert (kinds(provider), request.cache_read > request.tokens / 2) == ([kind], kind == "fork")


def test_a_long_retention_in_auth_json_is_known(world, provider):
    lifetime = {"short": 0.3, "long": 3600}
    world.add_model("main/chat", 1_000_000, name="Claude", promptCache=lifetime)
    credential = {"type": "api_key", "key": "k", "env": {"PI_CACHE_RETENTION": "long"}}
    world.write("auth.json", {"main": credential})
    world.configure(**RECOMMENDED | {"auto": {"background": True, "saveCost": True}})
    pi = world.start()
    pi.prompt("go", *steps(9, 10_000))
    time.sleep(0.6)  # Pith judges the cache by the clock, so the short lifetime has to pass.
    pi.prompt("I am back")
    assert (provider.summary_requests, pi.compactions()) == ([], [])
    time.sleep(0.4)
    pi.compact()
    assert kinds(provider) == ["fork"]


def start_on(world, name):
    """Pi knows some providers by name. Here the name stands for the scripted server."""
    model = {"id": "chat", "contextWindow": 100_000, "cost": PRICES, "api": "openai-completions"}
    server = {"baseUrl": world.provider.url, "apiKey": "k", "models": [model]}
    world.write("models.json", {"providers": {name: server}})
    return world.start("--model", f"{name}/chat")


def header(request, name):
    return {key.lower(): value for key, value in request.headers.items()}.get(name)


def test_copilot_is_told_that_no_user_began_a_job(world, provider):
    start_on(world, "github-copilot").prompt("go", *steps(12, 2000, hold=world.between_jobs))
    first, [fork] = provider.chat_requests[0], provider.summary_requests
    initiators = [header(request, "x-initiator") for request in (first, fork)]
    assert (initiators, fork.is_fork) == (["user", "agent"], True)


@pytest.mark.every_pi
@pytest.mark.parametrize("telemetry", ["1", pytest.param("0", marks=pytest.mark.release)])
def test_each_summary_has_the_attribution_of_pis_own_requests(world, provider, telemetry):
    world.env["PI_TELEMETRY"] = telemetry  # An older Pi names itself only while this is on.
    pi = start_on(world, "openrouter")
    for style in ("pith", "codex", "native"):
        world.configure(style=style)
        pi.prompt("go", *steps(4, 2000))
        assert pi.compact()["success"]
    names = "http-referer", "x-openrouter-title", "x-openrouter-categories", "user-agent"
    [(referer, *_)] = {tuple(header(r, name) for name in names) for r in provider.requests}
    assert referer == (None if (PI_RELEASE, telemetry) == ("oldest", "0") else "https://pi.dev")
    assert kinds(provider)[:3] == ["fork", "transcript", "transcript"]


ROUTER = """
pi.registerVirtualModel({
    provider: "router", id: "auto", name: "Auto",
    route: (_, ctx) => ({ model: ctx.modelRegistry.find("main", "chat"), thinkingLevel: "off" }),
});
"""


def test_under_a_router_cost_is_saved_at_the_routed_models_prices(world, provider):
    world.extension("router", ROUTER)
    world.add_model("main/chat", 1_000_000)
    world.configure(**RECOMMENDED | {"auto": {"background": True, "saveCost": True}})
    pi = world.start("--model", "router/auto")
    pi.prompt("go", *steps(26, 6000, hold=world.between_jobs))
    [compaction] = pi.compactions()
    assert (compaction["details"]["pith"]["cause"], kinds(provider)) == ("cost", ["fork"])


@pytest.mark.release
@pytest.mark.parametrize(
    ("window", "system_tokens", "model"),
    [
        (128_000, 30_000, "main/chat"),
        (128_000, 60_000, "main/chat"),
        (64_000, 4000, "main/chat"),
        (128_000, 30_000, "router/auto"),
    ],
)
def test_a_tight_window_costs_no_more_than_in_stock_pi(tmp_path, window, system_tokens, model):
    def bill(world):
        world.add_model("main/chat", window)
        world.extension("router", ROUTER)
        set_system_prompt(world, system_tokens)
        pi, pace = world.start("--model", model), RecordedPace(world.provider)
        finish_run(pi, world.provider, *synthetic_runs(240)[0], pace)
        world.close()
        assert not world.provider.chat
        return sum(request.cost(PRICES) for request in world.provider.requests)

    stock, ours = World(tmp_path / "stock"), World(tmp_path / "pith")
    stock.uninstall()
    ours.configure(**RECOMMENDED | {"auto": {"background": True, "saveCost": True}})
    assert bill(ours) <= 1.03 * bill(stock)


OWN_PROMPT = 'pi.on("before_agent_start", (e) => ({ systemPrompt: `Hi. ${e.systemPrompt}` }));'


@pytest.mark.every_pi
@pytest.mark.parametrize("other", ["", OWN_PROMPT], ids=["alone", "with another system prompt"])
@pytest.mark.first_cases(1)
def test_a_local_server_reads_the_compacted_context_before_the_next_prompt(world, provider, other):
    world.extension("other", other)
    world.configure(**RECOMMENDED)
    world.add_model("main/chat", 64_000, cost=FREE, reasoning=True)
    provider.cache.has_one_slot = provider.drops_run_thinking = True
    pi = world.start()
    pi.prompt("go", *steps(22, 1500, thinking="Let me see."), Reply("Done."))
    [compaction] = eventually(pi.compactions)
    priming = eventually(lambda: provider.requests[-1].reply_limit == 1 and provider.requests[-1])
    eventually(lambda: priming.ended)
    pi.prompt("next")
    first = provider.requests[-1]
    assert (compaction["details"]["pith"]["cause"], pi.complaints()) == ("idle", [])
    assert (3500 < first.tokens < 10_000, first.tokens - first.cache_read < 10) == (True, True)
    assert any("while the server was idle" in notice for notice in pi.notices())


def test_nothing_is_sent_ahead_past_an_extension_that_redacts_requests(world, provider):
    world.extension("redactor", 'pi.on("context", ({ messages }) => ({ messages }));')
    world.configure(**RECOMMENDED)
    world.add_model("main/chat", 64_000, cost=FREE)
    pi = world.start()
    pi.prompt("go", *steps(10, 4000))
    eventually(lambda: any("server was idle" in notice for notice in pi.notices()))
    pi.prompt("next")
    assert [request for request in provider.requests if request.reply_limit == 1] == []
