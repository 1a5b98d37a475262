"""`/pith new` and `/tree` carry what was learned beyond one context."""

import json
from pathlib import Path

import pytest

from pith.policy.files import RECOMMENDED
from rig import rules
from rig.compacting import allow_tree, go_back, switch_to
from rig.provider import Call, Reply, enough
from rig.scripts import filler, steps
from rig.world import PI_RELEASE, eventually

NOTES = "Keep: plan.md\n## Goal\n- Ship it.\n## Learned\n- The heron flag is 7.\n- The key is odd."
PLAN = "# Plan\n1. Parse.\n2. Print."
FAILURE = Reply("It broke.", status=400)


@pytest.fixture(autouse=True)
def recommended(world):
    world.configure(**RECOMMENDED)
    world.provider.summarize = enough(NOTES)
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
