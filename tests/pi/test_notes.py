"""Poor replies, small windows, skills and pinned files, as the agent's next request shows them."""

import pytest

from pith.policy.files import RECOMMENDED
from rig.chain import notes
from rig.compacting import switch_to
from rig.provider import Call, Reply
from rig.scripts import steps

PLAN = "# Plan\n- [ ] Parse.\n- [ ] Print.\n"


@pytest.fixture(autouse=True)
def recommended(world):
    world.configure(**RECOMMENDED | {"auto": {"background": True}})
    world.settings(compaction={"keepRecentTokens": 2000})


def next_request(pi, provider):
    pi.prompt("next")
    return provider.chat_requests[-1].text


@pytest.mark.parametrize(
    "reply", ["All set. **Done:** - The config. Shall I push?", "## Done\n- A."]
)
def test_after_a_poor_reply_the_user_is_told_once_and_the_span_is_read_again(
    world, provider, reply
):
    usual, provider.summarize = provider.summarize, Reply(reply)
    pi = world.start()
    pi.prompt("go", *steps(5, 2000))
    assert "`make step-0` → exit 0" in pi.compact()["data"]["summary"]
    assert (len(pi.complaints()), "Shall I push" in next_request(pi, provider)) == (1, False)
    provider.summarize = usual
    pi.prompt("more", *steps(3, 2000, "more"))
    assert "What happened" not in pi.compact()["data"]["summary"]
    assert ("step-0 line 50" in provider.summary_requests[-1].text, len(pi.complaints())) == (
        True,
        1,
    )


@pytest.mark.parametrize("summarizer", ["side/sum", "current"])
def test_what_a_server_did_not_read_is_sent_again(world, provider, summarizer):
    world.configure(**RECOMMENDED | {"model": summarizer, "auto": {}})
    pi = world.start()
    pi.prompt("go", *steps(26, 2000))
    provider.reads_at_most = 16_000
    summary = pi.compact()["data"]["summary"]
    read = "".join(r.text for r in provider.summary_requests if not r.was_cut)
    assert [n for n in range(24) if f"step-{n} line 50 " not in read] == []
    assert ("What happened" in summary, "Summary number 1." in summary) == (False, False)
    assert (len(provider.summary_requests) < 9, pi.complaints()) == (True, [])


def test_notes_are_back_at_the_first_request_in_a_large_window(world, provider):
    world.add_model("main/chat", 1_000_000)
    world.add_model("main/small", 32_000)
    provider.summaries.append(Reply(notes(260, "Heron")))
    pi = world.start()
    pi.prompt("go", *steps(10, 2000))
    pi.compact()
    pi.prompt("more", *steps(10, 2000, "more"))
    switch_to(pi, "main/small")
    assert next_request(pi, provider).count("Heron ") < 100
    switch_to(pi, "main/chat")
    assert [next_request(pi, provider).count("Heron ") for _ in range(2)] == [260, 260]
    assert (provider.rejected, pi.complaints()) == ([], [])


def test_a_pin_is_in_every_request_after_a_native_compaction(world, provider):
    rule = "Deploy only to the staging cluster."
    world.configure(auto={"thresholdTokens": 12_000})
    provider.summarize = Reply(f"## Goal\nShip it.\n\n## Constraints\n- {rule}\n- Be brief.")
    pi = world.start()
    pi.prompt("hello")
    pi.command(f"/pith pin {rule}")
    pi.prompt("go", *steps(14, 2000))
    compacted = [r.text for r in provider.chat_requests if "Ship it." in r.text]
    assert len(compacted) > 5 and all(f"- p1 {rule}" in text for text in compacted)
    assert all(entry["details"]["pith"]["cause"] == "threshold" for entry in pi.compactions())
    pi.command("/pith forget p1")
    text = next_request(pi, provider)
    assert ("staging" in text, "Be brief." in text) == (False, True)


def test_a_skill_and_a_pinned_file_stay_word_for_word_after_a_resume(world, provider):
    skill = "---\nname: deploy\ndescription: Deploys.\n---\nAlways run `make ship` twice."
    world.write("skills/deploy/SKILL.md", skill)
    tick = {"path": "PLAN.md", "edits": [{"oldText": "[ ] Parse", "newText": "[x] Parse"}]}
    pi = world.start()
    assert "gets only its name" in pi.command("/pith pin @PLAN.md")
    calls = (
        Reply(calls=[Call("read", {"path": "PLAN.md"}, PLAN)]),
        Reply(calls=[Call("edit", tick)]),
    )
    (world.project / "PLAN.md").write_text(PLAN.replace("[ ] Parse", "[x] Parse"))
    pi.prompt("/skill:deploy now", *calls, *steps(4, 2000))
    pi.compact()
    pi.close()
    pi = world.start("--continue")
    pi.prompt("more", *steps(4, 2000, "more"))
    pi.compact()
    text = next_request(pi, provider)
    assert all(part in text for part in ("`make ship` twice.", "- [x] Parse.\n- [ ] Print.\n"))
    assert (pi.command("/pith pin"), pi.complaints()) == ("p1 @PLAN.md", [])
