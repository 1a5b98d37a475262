"""`/pith new` and `/tree` carry what was learned beyond one context."""

import json
import re
from pathlib import Path
from threading import Event

import pytest

from pith.policy.files import RECOMMENDED
from rig import rules
from rig.builder import SessionBuilder
from rig.compacting import allow_tree, go_back, switch_to
from rig.provider import Call, Reply, enough, message_text
from rig.scripts import filler, steps
from rig.terminal import Terminal
from rig.world import PI_PACKAGE, PI_RELEASE, eventually

NOTES = "Keep: plan.md\n## Goal\n- Ship it.\n## Learned\n- The heron flag is 7.\n- The key is odd."
PLAN = "# Plan\n1. Parse.\n2. Print."
FAILURE = Reply("It broke.", status=400)


@pytest.fixture(autouse=True)
def recommended(world):
    world.configure(**RECOMMENDED)
    world.provider.summarize = enough(NOTES)
    world.provider.rules.append(rules.system_prompt_first)
    allow_tree(world)


def work(world, count=3):
    (world.project / "plan.md").write_text(PLAN)
    pi = world.start()
    read = Reply(calls=[Call("read", {"path": "plan.md"}, PLAN)])
    pi.prompt("Never touch legacy.py.", read, *steps(count, 4000), Reply("The egret is last."))
    return pi


def session_file(pi):
    return Path(pi.request("get_state")["sessionFile"])


def first_prompt_id(pi):
    return next(e["id"] for e in pi.entries("message") if e["message"]["role"] == "user")


@pytest.mark.every_pi
def test_a_new_session_starts_from_one_fork_and_keeps_what_it_inherited(world, provider):
    pi = work(world, 10)
    pi.command("/pith pin Use tabs.")
    old = session_file(pi)
    before = old.read_bytes()
    pi.command("/pith new Now print it.")
    eventually(lambda: pi.messages("assistant"))
    [fork], first = provider.summary_requests, provider.chat_requests[-1]
    assert (fork.cache_read >= 0.9 * fork.tokens, "The egret is last." in fork.text) == (True, True)
    assert (old.read_bytes()[: len(before)], first.tokens < 3000, first.messages[0]["role"]) == (
        before,
        True,
        "system",
    )
    inherited = ["Use tabs.", "heron flag is 7", "Never touch legacy.py.", PLAN]
    assert [text for text in [*inherited, "Now print it."] if text not in first.text] == []

    pi.prompt("look", Reply(calls=[Call("pith_recall", {"query": "step-4 line 17"})]))
    assert "make step-4" in provider.chat_requests[-1].messages[-1]["content"]
    provider.summarize = enough("## Goal\n- Print it.")
    pi.prompt("more", *steps(6, 4000, "more"))
    later = pi.compact()["data"]["summary"]
    assert [text for text in [*inherited, "1. Now print it."] if text not in later] == []
    assert "Undid" in pi.command("/pith undo")
    pi.prompt("again")
    assert provider.chat_requests[-1].text.count("heron flag is 7") == 1
    assert "handed over from the session before" in pi.command("/pith")
    assert [end["outcome"] for end in world.log("compaction_end")] == ["success"] * 2 + ["followed"]
    assert (provider.rejected, pi.complaints()) == ([], [])


def test_a_new_session_has_the_last_exchange_word_for_word_until_its_first_cut(world, provider):
    plan = "\n".join(f"{n}. {filler(f'part-{n}', 60)}" for n in range(1, 13))
    pi = work(world)
    pi.prompt(wish := f"Plan it. {filler('wish', 400)}", Reply(plan))
    pi.command("/pith new")
    pi.command("/pith pin Use tabs.")
    pi.prompt("Build step 7.", *steps(8, 4000))
    assert [text in provider.chat_requests[-1].text for text in (wish, plan)] == [True, True]
    assert plan not in pi.compact()["data"]["summary"]


def typed(request):
    """The user's messages after the checkpoint, which some servers get joined to the first."""
    texts = [message_text(message) for message in request.messages if message["role"] == "user"]
    return list(filter(None, (text.rpartition("</summary>")[2].strip() for text in texts)))


@pytest.mark.every_pi
def test_prompts_during_and_just_after_a_hand_over_are_sent_in_order(world, provider):
    provider.summarize = enough(NOTES, hold=(summary := Event()))
    pi = work(world)
    provider.chat.append(Reply("Built.", hold=(reply := Event())))
    command = pi.send("prompt", message="/pith new Build step 7.")
    pi.request("prompt", message="Then test it.")
    eventually(lambda: provider.summary_requests)
    pi.request("follow_up", message="Then lint it.")
    summary.set()
    pi.response(command)
    pi.request("prompt", message="Then ship it.")
    reply.set()
    wanted = ["Build step 7.", "Then test it.", "Then lint it.", "Then ship it."]
    eventually(lambda: typed(provider.chat_requests[-1]) == wanted)
    eventually(lambda: not pi.request("get_state")["isStreaming"])
    pi.prompt("more", *steps(6, 4000))
    record = re.findall(r"(?m)^[1-4]\. (.* .*)", pi.compact()["data"]["summary"])
    assert (record, pi.complaints()) == (wanted, [])


@pytest.mark.every_pi
def test_what_is_typed_in_the_terminal_during_a_hand_over_is_sent_in_order(world, provider):
    provider.summarize = enough(NOTES, hold=(summary := Event()))
    work(world).close()
    terminal = Terminal(world, "--continue")
    provider.chat.append(Reply("Built.", hold=(reply := Event())))
    terminal.command("/pith new Build step 7.")
    terminal.see("writing the checkpoint")
    terminal.command("Then test it.")
    terminal.command("Then lint it.")
    summary.set()
    terminal.see("Build step 7.", "Then lint it.", without="writing the checkpoint")
    terminal.command("Then ship it.")
    reply.set()
    wanted = ["Build step 7.", "Then test it.", "Then lint it.", "Then ship it."]
    terminal.wait(lambda: typed(provider.chat_requests[-1]) == wanted)


def test_a_failed_hand_over_names_its_message_and_sends_later_ones_here(world, provider):
    provider.summarize = Reply("It broke.", status=400, hold=(summary := Event()))
    world.configure(**RECOMMENDED | {"onError": "cancel"})
    pi = work(world)
    pi.send("prompt", message="/pith new Build step 7.")
    pi.request("prompt", message="Then test it.")
    summary.set()
    eventually(lambda: typed(provider.chat_requests[-1])[1:] == ["Then test it."])
    assert "Not sent: Build step 7." in pi.complaints()[0]


@pytest.mark.first_cases(2)
@pytest.mark.parametrize("api", ["anthropic-messages", "openai-responses", "openai-completions"])
def test_a_new_session_keeps_the_name_the_tools_and_a_plan_mode(world, provider, api):
    world.use_api(api)
    tool = 'description: "Finds herons.", parameters: { type: "object", properties: {} }'
    world.extension("late", f'pi.registerTool({{ name: "heron", exposure: "deferred", {tool} }});')
    world.settings(defaultTools=["read", "bash", "edit", "write", "tool_search"])
    pi = world.start("-e", PI_PACKAGE / "examples/extensions/plan-mode/index.ts")
    pi.request("set_session_name", name="Birds")
    pi.prompt("Look.", Reply(calls=[Call("tool_search", {"query": "heron"})]))
    pi.command("/plan")

    def tools_after(prompt):
        pi.prompt(prompt)
        active = set()
        for update in pi.messages("system"):
            active -= {tool["name"] for tool in update.get("toolsRemoved", [])}
            active |= {tool["name"] for tool in update.get("toolsAdded", [])}
        return active

    before = tools_after("Plan it.")
    pi.command("/pith new")
    assert (tools_after("Go on."), before & {"heron", "edit"}) == (before, {"heron"})
    assert "coding agent harness" in message_text(provider.chat_requests[-1].messages[0])
    assert (pi.request("get_state")["sessionName"], provider.rejected) == ("Birds", [])
    pi.command("/plan")
    assert {"edit", "write", "heron"} <= tools_after("Build it.")


def test_a_session_from_outside_pis_folders_hands_over_and_is_searched(world, provider):
    world.use_api("anthropic-messages")
    old = SessionBuilder()  # It has no record of a system prompt.
    old.user("Look.")
    old.bash("cat birds", "The osprey is grey.")
    old.assistant("Done.")
    pi = world.start("--session", old.write(world.root / "old.jsonl", cwd=str(world.project)))
    pi.command("/pith new")
    pi.prompt("Go on.")
    assert "coding agent harness" in str(provider.chat_requests[-1].body["system"])
    answer = pi.command("/pith recall osprey")
    assert ("old.jsonl" in answer, "deleted" in answer) == (True, False)


def test_what_was_forgotten_stays_forgotten_and_more_can_be(world, provider):
    pi = world.start()
    pi.prompt("The password hint is osprey.")
    pi.prompt("Never touch legacy.py.", *steps(8, 4000))
    pi.compact()
    assert 'Forgot n3: "The key is odd."' in pi.command("/pith forget n3")
    pi.command("/pith forget 1")
    provider.summarize = enough("## Goal\n- Ship it.")
    old = session_file(pi)
    pi.command("/pith new")
    pi.prompt("go")
    assert [word for word in ("osprey", "is odd") if word in session_file(pi).read_text()] == []
    assert "Nothing" in pi.command("/pith recall osprey")
    old.unlink()
    assert "was moved or deleted" in pi.command("/pith recall legacy")
    [said] = pi.entries("custom")[0]["data"]["words"]
    assert "Never touch legacy.py." in pi.command(f"/pith forget {said['id']}")
    pi.prompt("again")
    last = provider.chat_requests[-1].text
    assert ("legacy.py" in last, "heron flag" in last) == (False, True)


def test_a_new_session_keeps_the_model_and_the_order_of_roles(world, provider):
    provider.rules.append(rules.roles_alternate)
    pi = world.start()
    switch_to(pi, "side/sum")
    pi.request("set_thinking_level", level="high")
    pi.prompt("go", *steps(2, 1000))
    pi.command("/pith new Go on.")
    eventually(lambda: pi.messages("assistant"))
    last = provider.chat_requests[-1]
    assert (last.model, last.body["reasoning_effort"], provider.rejected) == ("sum", "high", [])


def test_a_hand_over_that_another_extension_stops_is_reported_and_counted(world, provider):
    world.extension("guard", 'pi.on("session_before_switch", () => ({ cancel: true }));')
    pi = work(world)
    assert "Another extension stopped the new session" in pi.command("/pith new")
    [request], billed = provider.summary_requests, pi.entries("usage")
    # Before Pi 1.8.0, only the log can have it.
    expected = [] if PI_RELEASE == "oldest" else [request.output]
    assert [entry["usage"]["output"] for entry in billed] == expected


def test_what_was_forgotten_stays_forgotten_on_another_branch(world, provider):
    pi = world.start()
    pi.prompt("The password hint is osprey.", *steps(8, 4000))
    pi.compact()
    pi.prompt("Try a cache.")
    pi.command("/pith forget 1")
    pi.command("/pith forget n3")
    prompts = [entry["id"] for entry in pi.entries("message") if entry["message"]["role"] == "user"]
    go_back(pi, prompts[-1], summarize=False)
    pi.prompt("Try an index.")
    last = provider.chat_requests[-1].text
    assert [word in last for word in ("osprey", "is odd", "heron flag")] == [False, False, True]


def test_a_failure_follows_on_error(world, provider):
    provider.summarize = FAILURE
    world.configure(**RECOMMENDED | {"onError": "cancel"})
    pi = work(world)
    old, entries = session_file(pi), pi.entries()
    assert "You are still in this session." in pi.command("/pith new")
    assert "You are still on this branch." in go_back(pi, first_prompt_id(pi))
    assert (session_file(pi), pi.entries()) == (old, entries)
    world.configure(**RECOMMENDED | {"onError": "extractive"})
    assert "A fallback stands in" in pi.command("/pith new")
    assert "The egret is last." in pi.compactions()[0]["summary"]


@pytest.mark.every_pi
def test_a_branch_leaves_notes_from_its_whole_results_and_its_pins(world, provider):
    world.extension("z-labels", 'pi.on("session_before_tree", () => ({ label: "left" }));')
    pi = world.start()
    pi.prompt("This part is shared.")
    pi.prompt("Try a cache.", *steps(2, 4000))
    pi.command("/pith pin Use tabs.")
    prompts = [entry["id"] for entry in pi.entries("message") if entry["message"]["role"] == "user"]
    assert "came along from the branch that you left:\nUse tabs." in go_back(pi, prompts[1])
    [request], [entry] = provider.summary_requests, pi.entries("branch_summary")
    assert (filler("step-1", 4000) in request.text, "is shared" in request.text) == (True, False)
    assert "\n- The heron flag is 7." in entry["summary"]
    billed = [each["usage"]["output"] for each in pi.entries() if "usage" in each]
    assert (billed, pi.command("/pith pin")) == ([request.output], "p1 Use tabs.")
    assert "stay on the branch that you left" in go_back(pi, prompts[0], summarize=False)
    assert (len(provider.summary_requests), pi.complaints()) == (1, [])


def test_pi_summarizes_a_branch_by_itself_after_a_failure_if_the_policy_says_so(world, provider):
    world.configure(**RECOMMENDED | {"onError": "default"})
    provider.summaries.extend([FAILURE, Reply("## Goal\nPi wrote this.")])
    pi = work(world)
    assert "Pi summarizes the branch itself" in go_back(pi, first_prompt_id(pi))
    assert "Pi wrote this." in pi.entries("branch_summary")[0]["summary"]


def test_a_headless_hand_over_runs_its_first_message(world, provider):
    work(world).close()
    provider.chat.append(Reply("Printed."))
    assert world.run("--continue", "-p", "/pith new Print it.").stdout.strip() == "Printed."
    shown = json.loads(world.pith("inspect", "--json").stdout)["compactions"]
    assert [entry["tokensBefore"] > entry["tokensAfter"] for entry in shown] == [True]
