"""Notes are asked for on the conversation's own request, where the cache still has it."""

import pytest

from pith.policy.files import RECOMMENDED
from rig.provider import APIS, Call, Reply, enough, message_text
from rig.scripts import filler, step, steps
from rig.world import PI_RELEASE, eventually

POLICY = RECOMMENDED | {"auto": {"background": True}}
NOTES = enough("## Goal\n- Build.\n## Learned\n- The heron flag is 7.\n## Open\n- Go on.")
REDACTOR = """
let target;
pi.registerCommand("redact", { handler: async (id) => { target = id; } });
pi.on("turn_end", (event) => {
    const edit = { type: "context_edit", targetId: target, replacement: { content: "gone" } };
    return target && { entries: [...event.entries, edit] };
});
"""


@pytest.fixture(autouse=True)
def recommended(world):
    world.configure(**POLICY)
    world.settings(compaction={"keepRecentTokens": 4000})


def with_history(world, label="step"):
    pi = world.start()
    pi.prompt("go", *steps(10, 2000, label))
    return pi


def kinds(provider):
    return ["fork" if request.is_fork else "transcript" for request in provider.summary_requests]


@pytest.mark.parametrize("api", APIS)
@pytest.mark.every_pi
@pytest.mark.first_cases(3)
def test_a_fork_is_the_last_request_and_a_question_and_leaves_the_cache_alone(world, provider, api):
    world.use_api(api)
    # Pi has Bedrock cache a request only for a model that it knows by name.
    world.add_model("main/chat", 100_000, reasoning=True, name="Claude Sonnet 4.6")
    world.configure(**POLICY | {"auto": {"background": True, "thresholdTokens": 40_000}})
    provider.summarize = NOTES
    pi = world.start()
    pi.prompt("go", *steps(16, 2000), Reply(filler("answer", 3000)))
    eventually(lambda: pi.entries("custom"))
    last, [fork] = provider.chat_requests[-1], provider.summary_requests
    key = "input" if "input" in last.body else "messages"
    assert fork.body | {key: None} == last.body | {key: None}
    sent_again = [item for item in fork.items if "is from Pith" not in str(item)]
    # Radius places the cache markers itself.
    assert fork.extends(last) if api == "pi-messages" else sent_again == last.items
    assert len(fork.items) == len(last.items) + 1
    assert fork.cache_read >= 0.9 * fork.tokens
    pi.prompt("more", *steps(3, 2000))
    following = provider.requests[provider.requests.index(fork) + 1]
    assert following.extends(last)
    assert following.cache_read >= 0.99 * last.tokens
    assert "- n2 The heron flag is 7." in pi.compactions()[0]["summary"]
    assert (provider.rejected, pi.failed_turns(), pi.complaints()) == ([], [], [])


GPT_6 = {"supportsMidConvoSystemMessages": True, "supportsAdditionalTools": True}


@pytest.mark.parametrize(
    ("api", "has_item", "effort"),
    [
        ("anthropic-messages", True, None),
        ("openai-responses", True, None),
        ("openai-codex-responses", True, None),
        ("openai-responses", False, None),
        pytest.param("anthropic-messages", True, "high", marks=pytest.mark.release),
    ],
)
def test_a_fork_thinks_little_only_where_an_item_sets_the_effort(
    world, provider, api, has_item, effort
):
    world.use_api(api)
    compat = GPT_6 | {"supportsMidConvoEffort": has_item, "forceAdaptiveThinking": True}
    world.add_model("main/chat", 100_000, reasoning=True, compat=compat)
    world.settings(defaultThinkingLevel="high")
    world.configure(**POLICY | ({"effort": effort} if effort else {}))
    pi = with_history(world)
    details = pi.compact()["data"]["details"]
    pi.prompt("more")
    last, [fork] = provider.chat_requests[-2], provider.summary_requests
    has_item &= (PI_RELEASE, api) != ("oldest", "openai-codex-responses")  # It sends none there.
    level = "low" if has_item and not effort else "high"
    assert [last.effort, fork.effort, provider.requests[-1].effort] == ["high", level, "high"]
    assert (fork.is_fork, fork.cache_read, provider.rejected) == (True, last.tokens, [])
    assert details["thinkingLevel"] == level


def test_a_transcript_for_notes_thinks_little_unless_the_policy_says_otherwise(world, provider):
    world.settings(defaultThinkingLevel="high")
    world.add_model("main/chat", 100_000, reasoning=True)
    pi = world.start()
    for policy in ({}, {"effort": "medium"}, {"style": "codex"}):
        world.configure(**POLICY | {"model": "side/sum"} | policy)
        pi.prompt("go", *steps(4, 2000))
        assert pi.compact()["success"]
    assert [request.effort for request in provider.summary_requests] == ["low", "medium", "high"]


def test_the_question_says_where_to_stop_and_later_ones_build_on_the_notes(world, provider):
    provider.summaries.extend([NOTES, enough("Retire: n2\n## Learned\n- The heron flag is 8.")])
    pi = with_history(world)
    first_kept = pi.compact("the flags")["data"]["firstKeptEntryId"]
    [kept] = [entry["message"] for entry in pi.entries() if entry["id"] == first_kept]
    command = next(block for block in kept["content"] if block["type"] == "toolCall")["arguments"]
    question = message_text(provider.summary_requests[0].messages[-1])
    assert (question.count(command["command"]), "focus: the flags" in question) == (2, True)
    pi.prompt("more", *steps(6, 2000, "more"))
    summary = pi.compact()["data"]["summary"]
    assert ("flag is 7" in summary, "The heron flag is 8." in summary) == (False, True)
    assert kinds(provider) == ["fork", "fork"]
    assert provider.summary_requests[1].text.count("- n2 The heron flag is 7.") == 1


@pytest.mark.parametrize(
    "reply",
    [
        Reply(calls=[Call("bash", {"command": "rm -r build"})]),
        Reply("I will now go on.\n\nFirst this.\n\nThen that.\n\nThen the rest."),
        Reply("This model's maximum context length is 9 tokens.", status=400),
    ],
    ids=["calls a tool", "writes no notes", "is refused"],
)
def test_the_transcript_follows_a_fork_that_fails(world, provider, reply):
    world.configure(**POLICY | {"auto": {"background": True, "thresholdTokens": 24_500}})
    provider.summaries.extend([reply, NOTES])
    pi = with_history(world)
    eventually(lambda: pi.entries("custom"))
    last = provider.chat_requests[-1]
    pi.prompt("more")
    assert provider.chat_requests[-1].extends(last)
    assert "heron" in pi.compact()["data"]["summary"]
    assert (len(pi.messages("toolResult")), pi.complaints()) == (10, [])
    assert kinds(provider) == ["fork", "transcript"]
    assert "step-0 line 50 " in provider.summary_requests[1].text


def test_after_a_fork_has_missed_the_cache_the_next_summary_uses_the_transcript(world, provider):
    pi = with_history(world)
    provider.cache.clear()
    for name in ("second", "third", "fourth"):
        assert pi.compact()["success"]
        pi.prompt("more", *steps(6, 2000, name))
    assert kinds(provider) == ["fork", "transcript", "fork"]


@pytest.mark.parametrize("cause", ["effort", "model", "resume", "expiry", "window", "fallback"])
@pytest.mark.first_cases(3)
def test_the_transcript_is_used_where_a_fork_cannot_work(world, provider, cause):
    world.add_model("main/other", 100_000)
    fields = {"promptCache": {"short": 0.001}} if cause == "expiry" else {}
    world.add_model("main/chat", 25_500 if cause == "window" else 100_000, reasoning=True, **fields)
    world.configure(**POLICY | {"auto": {"enabled": False}})
    pi = with_history(world)
    match cause:
        case "effort":
            pi.request("set_thinking_level", level="high")
        case "model":
            pi.request("set_model", provider="main", modelId="other")
        case "resume":
            pi.close()
            pi = world.start("--continue")
        case "fallback":
            world.configure(style="extractive")
            pi.compact()
            world.configure(**POLICY)
            pi.prompt("more", *steps(4, 2000, "more"))
    assert pi.compact()["success"]
    assert set(kinds(provider)) == {"transcript"}
    assert "step-0 line 50 " in provider.summary_requests[0].text


def test_a_message_redacted_since_the_last_request_is_not_sent_again(world, provider):
    world.extension("redactor", REDACTOR)
    pi = with_history(world, "MARKER")
    target = next(e["id"] for e in pi.entries("message") if e["message"]["role"] == "toolResult")
    pi.request("prompt", message=f"/redact {target}")
    pi.prompt("redact it")
    assert pi.compact()["success"]
    assert kinds(provider) == ["transcript"]
    assert "MARKER-0 line" not in provider.summary_requests[0].text


HIDER = """
pi.on("session_start", () => pi.on("before_provider_request", ({ payload }) =>
    JSON.parse(JSON.stringify(payload).replaceAll("secret-", "hidden-"))));
"""


@pytest.mark.parametrize("order", ["a-before-pith", "z-after-pith"])
def test_a_fork_has_the_changes_that_extensions_made_to_the_request(world, provider, order):
    world.extension(order, HIDER)
    provider.summarize = NOTES
    assert with_history(world, "secret").compact()["success"]
    [fork] = provider.summary_requests
    sent_again = [item for item in fork.items if "is from Pith" not in str(item)]
    assert sent_again == provider.chat_requests[-1].items
    assert ("secret-" in str(sent_again), "hidden-" in str(sent_again)) == (False, True)


def test_a_fork_that_extends_a_job_is_shown_its_notes_and_where_they_end(world, provider):
    provider.summaries.append(NOTES)
    world.settings(compaction={"keepRecentTokens": 4000, "reserveTokens": 60_000})
    pi = world.start()
    pi.prompt("go", *steps(17, 2000), Reply(filler("answer", 2500)))
    eventually(lambda: pi.entries("custom"))
    world.settings(compaction={"keepRecentTokens": 4000, "reserveTokens": 16_384})
    world.configure(**POLICY | {"auto": {"enabled": False}})
    pi.prompt("more", *steps(5, 2000, "more"), step("last", 10))
    summary = pi.compact()["data"]["summary"]
    question = message_text(provider.summary_requests[-1].messages[-1])
    assert kinds(provider) == ["fork", "fork"]
    assert all(text in question for text in ("- n2 The heron flag is 7.", "so start there"))
    assert "- n2 The heron flag is 7." in summary
