"""The user's controls, also after a resume and on other branches."""

import threading

import pytest

from pith.policy.files import RECOMMENDED
from rig.compacting import allow_tree, go_back
from rig.provider import enough
from rig.scripts import step, steps
from rig.world import eventually

POLICY = RECOMMENDED | {"auto": {"background": True}}
NOTES = "## Learned\n- The heron flag is 7.\n- The osprey flag is 8.\n## Open\n- Go on."


@pytest.fixture(autouse=True)
def recommended(world):
    world.configure(**POLICY)
    world.settings(compaction={"keepRecentTokens": 2000})
    allow_tree(world)
    world.provider.summarize = enough("Retire: none\n## Done\n- More.\n## Open\n- Go on.")
    world.provider.summaries.append(enough(NOTES))


def compacted(world, text="Use the staging database."):
    pi = world.start()
    pi.prompt(text, *steps(5, 1000))
    assert pi.compact()["success"]
    return pi


def next_request(pi, world):
    pi.prompt("next")
    return world.provider.chat_requests[-1].text


def resumed(pi, world):
    pi.close()
    return world.start("--continue")


def leaf(pi):
    return pi.entries()[-1]["id"]


def test_on_writes_the_recommended_policy_and_ends_off_which_lasts_for_the_session(world):
    (world.agent_dir / "compaction.json").unlink()
    pi = world.start()
    assert "can pay for a summary" in pi.command("/pith on")
    assert world.read("compaction.json") == {"defaults": RECOMMENDED}
    start = leaf(pi)
    assert "Pith is off" in pi.command("/pith off")
    pi.prompt("go", *steps(5, 1000))
    pi.compact()
    go_back(pi, start, summarize=False)
    assert ([entry["fromHook"] for entry in pi.compactions()], pi.statuses()[-1]) == ([False], None)
    assert "with your config" in pi.command("/pith on")
    pi.command("/pith off")
    assert "pith style" in resumed(pi, world).command("/pith")


def test_show_and_the_list_of_compactions_come_from_the_branch(world):
    pi = resumed(compacted(world), world)
    assert "- n1 The heron flag is 7." in pi.command("/pith show")
    assert "tokens · on request · pith · main/chat" in pi.command("/pith")
    go_back(pi, pi.entries("compaction")[0]["parentId"], summarize=False)
    assert "Nothing has been compacted" in pi.command("/pith show")
    assert "Compactions: none" in pi.command("/pith")


def test_a_pin_survives_ten_compactions_a_resume_and_the_tightest_cap(world):
    world.configure(**POLICY, summaryTokens=100)
    pin = "Never touch vendor/. " + "It is shared with *another* team. " * 30
    pi = world.start()
    pi.prompt("hello")
    before = leaf(pi)
    assert "Pinned as p1" in pi.command(f"/pith pin {pin}")
    for n in range(10):
        pi = resumed(pi, world) if n == 5 else pi
        pi.prompt(f"part {n}", *steps(4, 1000))
        assert (
            f"## Pinned\nBy the user, to be kept in mind always.\n- p1 {pin.strip()}"
            in (pi.compact()["data"]["summary"])
        )
    assert "4,000 characters in all" in pi.command(f"/pith pin {'x' * 3100}")
    assert pi.command("/pith pin") == f"p1 {pin.strip()}"
    go_back(pi, before, summarize=False)
    assert "Nothing is pinned" in pi.command("/pith pin")


@pytest.mark.parametrize(
    ("name", "text"), [("n1", "heron"), ("1", "staging database"), ("p1", "Mind the gap")]
)
def test_what_is_forgotten_is_gone_from_the_next_request_on_and_on_every_branch(world, name, text):
    pi = compacted(world)
    pi.command("/pith pin Mind the gap.")
    assert text in next_request(pi, world)
    before = leaf(pi)
    answer = pi.command(f"/pith forget {name}")
    assert (answer.startswith(f"Forgot {name}: "), text in answer) == (True, True)
    request = next_request(pi, world)
    assert (text in request, "osprey" in request) == (False, True)
    pi = resumed(pi, world)
    pi.prompt("more", *steps(4, 1000, "more"))
    summary = pi.compact()["data"]["summary"]
    assert (text in summary + world.provider.summary_requests[-1].text, "osprey" in summary) == (
        False,
        True,
    )
    assert "Nothing" in pi.command(f"/pith recall {text.split()[0]}")
    go_back(pi, before, summarize=False)
    assert text not in next_request(pi, world)
    assert pi.complaints() == []


def test_forgetting_during_a_run_holds_from_its_next_request(world, provider):
    pi, release = compacted(world), threading.Event()
    count = len(provider.chat_requests)
    finish = pi.begin("more", step("held", 10, hold=release), *steps(2, 10))
    eventually(lambda: len(provider.chat_requests) > count)
    assert "Forgot n1: " in pi.command("/pith forget n1")
    release.set()
    finish()
    assert ["heron" in r.text for r in provider.chat_requests[count:]] == [True] + [False] * 3
    assert (len(pi.compactions()), provider.rejected, pi.complaints()) == (2, [], [])


def test_forget_takes_several_ids_or_none_of_them_and_alone_lists_them(world):
    pi = compacted(world)
    pi.prompt("still here")
    assert "no pin, note or message" in pi.command("/pith forget n1 n99")
    assert "still in the context" in pi.command("/pith forget 2")
    assert "n1 The heron flag is 7." in pi.command("/pith forget")
    assert pi.command("/pith forget n1, n2 1").count("Forgot ") == 3
    request = next_request(pi, world)
    assert [word for word in ("heron", "osprey", "staging database") if word in request] == []
    assert len(pi.compactions()) == 2
    assert "(forgotten)\n▸ bash make step-0 [" in pi.command("/pith history")


def test_a_pin_does_not_waste_a_prepared_summary(world, provider):
    pi = compacted(world)
    world.configure(**POLICY | {"auto": {"background": True, "thresholdTokens": 10_000}})
    pi.prompt("more", *steps(6, 1000, "more", hold=world.between_jobs))
    eventually(lambda: pi.entries("custom"))
    pi.command("/pith pin Mind the gap.")
    pi.prompt("on", *steps(3, 1000, "on", hold=world.between_jobs))
    outcomes = [end["outcome"] for end in world.log("compaction_end")]
    assert outcomes == ["success", "followed", "success"]


def test_undo_brings_back_one_compaction_at_a_time_and_keeps_what_was_said_since(world, provider):
    pi = compacted(world)
    provider.summaries.append(enough("Retire: n1\n## Learned\n- The heron flag is 9."))
    pi.prompt("second part", *steps(5, 1000, "second"))
    pi.compact()
    pi.prompt("said since")
    before = leaf(pi)
    assert "Undid the last compaction" in pi.command("/pith undo")
    pi = resumed(pi, world)
    request = next_request(pi, world)
    assert all(text in request for text in ("second-0 line 9", "said since", "heron flag is 7"))
    assert not any(text in request for text in ("step-0 line 9", "heron flag is 9"))
    pi.command("/pith undo")
    request = next_request(pi, world)
    assert ("step-0 line 9" in request, "heron" in request) == (True, False)
    assert "no compaction to undo" in pi.command("/pith undo")
    assert "heron" not in pi.compact()["data"]["summary"]
    assert "step-0 line 9" in provider.summary_requests[-1].text
    go_back(pi, before, summarize=False)
    assert "heron flag is 9" in next_request(pi, world)
    assert provider.rejected == []


def test_what_is_undone_is_not_compacted_again_at_once_and_must_fit(world):
    world.configure(**POLICY | {"auto": {"background": True, "thresholdTokens": 12_000}})
    pi = world.start()
    pi.prompt("go", *steps(13, 1000, hold=world.between_jobs))
    pi.command("/pith undo")
    pi.prompt("more", *steps(2, 500, hold=world.between_jobs))
    assert len(pi.compactions()) == 2
    pi.prompt("much more", *steps(4, 1000, hold=world.between_jobs))
    assert len(pi.compactions()) == 3
    world.add_model("main/small", 20_000)
    pi = resumed(pi, world)
    pi.request("set_model", provider="main", modelId="small")
    assert "larger window" in pi.command("/pith undo")


def test_the_instructions_of_compact_stay_among_the_users_words(world):
    pi = world.start()
    pi.prompt("first", *steps(5, 1000))
    pi.compact("Next we do the parser, not the lexer.")
    pi.prompt("second", *steps(5, 1000))
    words = pi.compact()["data"]["summary"].partition("## The user's words")[2].splitlines()[3:]
    assert words[:2] == ["1. first", "- (to /compact) Next we do the parser, not the lexer."]
    assert words[-1] == "2. second"


def test_the_status_counts_down_under_any_policy_and_names_its_unit(world):
    world.configure(style="native")
    pi = world.start()
    pi.prompt("go", *steps(5, 2000))
    assert pi.statuses(distance=True)[-1] == "pith · compacts in 73k tokens"
    world.configure(auto={"thresholdTokens": 70})
    assert "Did you mean 70%?" in pi.command("/pith") + "".join(pi.complaints())
    assert pi.statuses()[-1] == "pith · auto-compact @70 tokens used"


def test_doctor_checks_the_running_pi_and_names_a_broken_config(world):
    pi = world.start()
    healthy = pi.command("/pith doctor")
    assert ("is running" in healthy, "pith style" in healthy, "FAIL" in healthy) == (
        True,
        True,
        False,
    )
    world.configure(style="pithy")
    assert "FAIL config: " in pi.command("/pith doctor")
