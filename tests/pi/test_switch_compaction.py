"""For users of pi-compaction: compaction.json, styles, prompts and instructions."""

import threading

from rig.compacting import compact_once, start_small, switch_to
from rig.provider import Reply
from rig.scripts import filler, steps
from rig.world import eventually

FOCUS = "Preserve decisions, unfinished work, and test results."
EXAMPLE = {
    "defaults": {
        "style": "native",
        "model": "current",
        "effort": "low",
        "auto": {"enabled": True, "thresholdPercent": 75},
        "instructions": FOCUS,
    },
    "models": {
        "anthropic/claude-sonnet-4-5": {
            "model": "anthropic/claude-haiku-4-5",
            "effort": "off",
            "auto": {"thresholdPercent": 80},
        }
    },
}
PI_SYSTEM = "You are a context summarization assistant"


def test_the_policy_follows_the_conversation_model_and_leaves_it_alone(world):
    for name in ("sonnet", "haiku"):
        world.add_model(f"anthropic/claude-{name}-4-5", 100_000, reasoning=True)
    path = world.write("compaction.json", EXAMPLE)
    pi = start_small(world)
    assert compact_once(world, pi).routes == [("chat", None)]  # It does not reason.

    switch_to(pi, "side/sum")
    pi.request("set_thinking_level", level="high")
    assert compact_once(world, pi).routes == [("sum", "low")]
    assert pi.request("get_state")["thinkingLevel"] == "high"

    switch_to(pi, "anthropic/claude-sonnet-4-5")
    settings = world.read("settings.json")
    done = compact_once(world, pi)
    assert done.routes == [("claude-haiku-4-5", None)]
    assert done.requests[0].headers["authorization"] == "Bearer key-of-anthropic"
    assert pi.request("get_state")["model"]["id"] == "claude-sonnet-4-5"
    assert {
        "Compaction policy for anthropic/claude-sonnet-4-5",
        f"auto.threshold: 80% · {path}, models[anthropic/claude-sonnet-4-5]",
        f'instructions: "{FOCUS}" · {path}',
        "onError: cancel · default",
    } <= set(pi.command("/compaction-settings show").splitlines())
    assert (world.read("settings.json"), pi.complaints()) == (settings, [])


def test_every_style_gets_its_prompt_the_previous_summary_and_both_instructions(world, provider):
    world.write(
        "compaction-prompts/review.md", "---\ntitle: Review handoff\n---\n\nSaved $1 {x}.\n"
    )
    world.write(
        "compaction-prompts/review.md", "---\ntitle: Ours\n---\nOf the project.", project=True
    )
    inline = {"system": "Inline {{conversation}}.", "summary": "Name three risks."}
    pi = start_small(world, "--approve")
    compact_once(world, pi)
    for style, prompt, system in [
        ("native", "global/missing", PI_SYSTEM),
        ("claude-code", "global/missing", "## Errors and fixes"),
        ("codex", inline, "## Constraints"),
        ("custom", inline, inline["system"]),
        ("custom", "global/review", "Saved $1 {x}."),
        ("custom", "project/review", "Of the project."),
    ]:
        world.configure(style=style, prompt=prompt, instructions=FOCUS)
        previous = f"Summary number {len(provider.summary_requests)}."
        done = compact_once(world, pi, "And the by-hand part.", split=True)
        text = done.requests[0].text
        assert done.system == system if style == "custom" else system in done.system
        assert previous in text and "talk line 1" in text
        assert ("## Key Decisions" in text) == (style == "native")
        assert (inline["summary"] in text) == (system == inline["system"])
        assert len(done.requests) == (2 if style == "native" else 1)
        assert "last request" in done.requests[-1].text
        assert all(r.text.endswith(f"{FOCUS}\n\nAnd the by-hand part.") for r in done.requests)
        assert done.entry["summary"].endswith("<read-files>\nnotes.md\n</read-files>")
    assert pi.complaints() == []


def test_files_are_read_again_at_each_check_and_a_bad_one_always_cancels(world):
    prompt = world.write("compaction-prompts/review.md", "---\ntitle: t\n---\nFirst wording.")
    good = {"style": "custom", "prompt": "global/review", "onError": "default"}
    world.configure(**good)
    pi = start_small(world)
    assert compact_once(world, pi).system == "First wording."

    def cancelled():
        done = compact_once(world, pi)
        assert (done.entry, done.requests) == (None, [])
        assert pi.statuses()[-1] == "pith · invalid config"
        return pi.notices("error")[-1]

    prompt.write_text("---\n---\nNo title.")
    assert f"{prompt}: the title is missing" in cancelled()
    prompt.unlink()
    assert f"is missing: create {prompt}" in cancelled()
    prompt.write_bytes("\ufeff---\r\ntitle:\tété\r\n---\r\nВторая 措辞.\r\n".encode())
    world.configure(**good, auto={"thresholdPercent": "80%"})
    assert 'defaults.auto.thresholdPercent is "80%"' in cancelled()
    assert "80%" in pi.command("/compaction-settings show")
    world.configure(**good)
    assert compact_once(world, pi).system == "Вторая 措辞."


def test_the_default_fallback_has_none_of_the_policy(world, provider):
    world.configure(style="codex", model="side/sum", instructions=FOCUS, onError="default")
    provider.summaries.append(Reply("No such deployment", status=400))
    done = compact_once(world, start_small(world), "By hand.")
    assert [request.model for request in done.requests] == ["sum", "chat"]
    fallback = done.requests[1].text
    assert PI_SYSTEM in fallback and "By hand." in fallback and FOCUS not in fallback
    assert done.entry and "No such deployment" in done.complaints


def test_either_switch_stops_automatic_compaction_but_not_compact(world, provider):
    world.configure(auto={"thresholdTokens": 5000})
    pi = start_small(world, enabled=False, reserveTokens=90_000)
    pi.prompt("Pi's switch is off", *steps(4, 3000))
    assert [notice for notice in pi.complaints() if "no effect" in notice] == pi.complaints() != []

    world.write("compaction.json", {"defaults": {"auto": {"enabled": False}}})
    pi.request("set_auto_compaction", enabled=True)
    pi.prompt("past Pi's threshold")
    provider.windows["chat"] = 5000
    pi.prompt("overflow")
    assert (len(pi.failed_turns()), provider.summary_requests) == (1, [])

    provider.windows["chat"] = 100_000
    assert pi.compact()["success"]
    world.configure(auto={"thresholdTokens": 5000})
    pi.prompt("both are on", *steps(2, 3000))
    assert [entry["details"]["reason"] for entry in pi.compactions()] == ["manual", "threshold"]


def test_an_aborted_run_is_not_compacted(world, provider):
    world.configure(auto={"thresholdTokens": 5000})
    pi = start_small(world)
    pi.prompt("one", *steps(1, 1000))
    aborted = pi.begin(filler("over the threshold", 6000), Reply(hold=threading.Event()))
    eventually(lambda: len(provider.chat_requests) == 3)
    pi.request("abort")
    aborted()
    assert provider.summary_requests == []
    pi.prompt("two")
    assert len(pi.compactions()) == 1


def test_branch_summaries_stay_pis_own(world, provider):
    world.configure(style="codex", model="side/sum", instructions=FOCUS)
    world.extension(
        "back",
        """pi.registerCommand("back", { handler: (id, ctx) =>
            ctx.navigateTree(id, { summarize: true }) });""",
    )
    pi = world.start()
    pi.prompt("one")
    pi.prompt("two")
    pi.command(f"/back {pi.entries('message')[-3]['id']}")
    [request] = provider.summary_requests
    assert (request.model, FOCUS in request.text) == ("chat", False)
    assert len(pi.entries("branch_summary")) == 1
