"""Summaries prepared while the agent works."""

import json
import threading

import pytest

from rig.provider import SUMMARY, Reply, Until, enough
from rig.scripts import recording, replay, step, steps
from rig.world import PRICES, eventually

pytestmark = pytest.mark.any_api


def held_summary(provider, **reply):
    """The next summary request stays open until the returned event is set."""
    release = threading.Event()
    provider.summaries.append(Reply(SUMMARY.format(number="held"), hold=release, **reply))
    return release


def start_job(world, *args):
    """A Pi between runs, with a summary request held open."""
    release = held_summary(world.provider)
    pi = world.start(*args)
    pi.prompt("go", *steps(23, 3000))
    return pi, eventually(lambda: world.provider.summary_requests)[0], release


def finish_job(pi, release):
    release.set()
    eventually(lambda: pi.entries("custom"))


def total_tokens(pi):
    return pi.request("get_session_stats")["tokens"]["total"]


@pytest.mark.release
def test_a_recorded_session_is_compacted_from_finished_jobs(world, provider, configure):
    pi = world.start()
    recorded = recording("refactor-two-compactions.jsonl")
    for prompt, replies in replay(recorded, 130, hold=world.between_jobs):
        pi.prompt(prompt, *replies)
    compactions, jobs = pi.compactions(), world.log("compaction_start")
    assert [entry["details"]["pith"]["tokensAfter"] < 45_000 for entry in compactions] == [True]
    assert len(pi.entries("custom")) >= 1
    assert len(jobs) - len(compactions) in (0, 1)
    assert (provider.rejected, pi.failed_turns(), pi.complaints()) == ([], [], [])


@pytest.mark.every_pi
def test_a_job_is_used_at_pis_threshold_and_counted_once(world, provider, configure):
    pi, _, release = start_job(world)
    finish_job(pi, release)
    pi.prompt("more", *steps(8, 3000))
    [compaction] = pi.compactions()
    assert "number held" in compaction["summary"]
    assert [event["reason"] for event in pi.events if event["type"] == "compaction_end"] == [
        "threshold"
    ]
    assert 10_000 < compaction["details"]["pith"]["tokensAfter"] < 42_000
    assert len(provider.summary_requests) == 1
    assert total_tokens(pi) == sum(request.usage for request in provider.requests)
    [line] = [text for text in pi.notices() if text.startswith("Pith compacted")]
    assert all(part in line for part in ("→", "side/sum", "$", "waited"))


def test_an_unfinished_job_is_passed_at_piths_threshold_and_used_at_pis(world, configure):
    configure(auto={"thresholdPercent": 70})
    pi, request, release = start_job(world)
    finish = pi.begin("more", *steps(9, 3000))
    pi.wait_for("compaction_start")
    assert world.provider.chat_requests[-1].tokens > 80_000
    release.set()
    finish()
    pi.await_notes()
    assert "number held" in pi.compactions()[0]["summary"]
    assert not request.hung_up


@pytest.mark.every_pi
def test_a_finished_job_survives_a_restart_and_serves_a_plain_compact(world, provider, configure):
    pi, _, release = start_job(world)
    finish_job(pi, release)
    pi.close()
    pi = world.start("--continue")
    assert "number held" in pi.compact()["data"]["summary"]
    assert len(provider.summary_requests) == 1
    assert total_tokens(pi) == sum(request.usage for request in provider.requests)


def test_compact_with_instructions_replaces_the_job(world, provider, configure):
    pi, request, _ = start_job(world)
    assert pi.compact("focus on X")["success"]
    assert len(pi.compactions()) == 1
    assert "focus on X" in provider.summary_requests[-1].text
    eventually(lambda: request.hung_up)


def test_a_changed_policy_makes_a_stored_job_stale(world, provider, configure):
    pi, _, release = start_job(world)
    finish_job(pi, release)
    configure(instructions="Mind the database.")
    assert "number held" not in pi.compact()["data"]["summary"]
    assert "Mind the database." in provider.summary_requests[-1].text


def test_pith_cancel_stops_the_job_and_none_starts_until_the_trigger(world, provider, configure):
    pi, request, _ = start_job(world)
    assert "Summary: preparing" in pi.command("/pith")
    assert "Cancelled" in pi.command("/pith cancel")
    eventually(lambda: request.hung_up)
    pi.prompt("more", *steps(3, 3000))
    assert len(provider.summary_requests) == 1
    pi.prompt("and more", *steps(5, 3000))
    assert len(pi.compactions()) == 1


DISTURBER = """
pi.registerCommand("again", { handler: (_, ctx) => ctx.reload() });
pi.registerCommand("goto", { handler: (id, ctx) => ctx.navigateTree(id) });
let target;
pi.registerCommand("redact", { handler: async (id) => { target = id; } });
pi.on("turn_end", (event) => {
    const replacement = { content: "gone" };
    const edit = target && { type: "context_edit", targetId: target, replacement };
    target = undefined;
    return edit && { entries: [...event.entries, edit] };
});
"""


@pytest.mark.parametrize("move", ["reload", "new", "resume", "fork", "tree", "edit", "exit"])
@pytest.mark.first_cases(3)
def test_a_job_that_is_left_behind_is_cancelled_and_writes_nothing(world, configure, move):
    world.extension("disturber", DISTURBER)
    pi, request, release = start_job(world)
    by_role = {}
    for entry in pi.entries("message"):
        by_role.setdefault(entry["message"]["role"], entry["id"])
    match move:
        case "reload":
            pi.request("prompt", message="/again")
        case "new":
            pi.request("new_session")
        case "resume":
            pi.request("switch_session", sessionPath=pi.request("get_state")["sessionFile"])
        case "fork":
            pi.request("fork", entryId=by_role["user"])
        case "tree":
            pi.request("prompt", message=f"/goto {by_role['toolResult']}")
        case "edit":
            pi.request("prompt", message=f"/redact {by_role['toolResult']}")
            pi.prompt("redact it", step("one", 10))
        case "exit":
            pi.close()
    eventually(lambda: request.hung_up)
    release.set()
    if move != "exit":
        pi.prompt("still there?")
        assert (pi.complaints(), pi.failed_turns(), len(world.engines())) == ([], [], 1)
        pi.close()
    eventually(lambda: not world.engines())
    assert "number held" not in json.dumps(world.sessions())


def test_a_job_outlives_a_change_of_conversation_model(world, provider, configure):
    world.add_model("main/other", 100_000)
    pi, _, release = start_job(world)
    pi.request("set_model", provider="main", modelId="other")
    finish_job(pi, release)
    pi.prompt("more", *steps(8, 3000))
    assert "number held" in pi.compactions()[0]["summary"]
    assert len(provider.summary_requests) == 1


@pytest.mark.parametrize("retries", [True, False])
def test_a_provider_with_one_slot_turns_background_work_off(world, provider, configure, retries):
    world.settings(retry={"enabled": retries, "baseDelayMs": 300})
    configure(model="current", auto={"background": True})
    provider.one_at_a_time = True
    # A summary request stays open until some request has been refused.
    provider.summarize = enough(SUMMARY, hold=Until(lambda: provider.rejected))
    pi = world.start()
    pi.prompt("go", *steps(34, 3000))
    assert len(pi.messages("toolResult")) == 34
    assert len(pi.failed_turns()) <= 1
    assert len(pi.compactions()) == 1
    assert ["turns background summaries off" in text for text in pi.complaints()] == [True]


@pytest.mark.any_api
def test_a_conversation_refused_because_of_a_job_goes_on_without_retries(world, configure):
    world.settings(retry={"enabled": False})
    pi, request, _ = start_job(world)
    world.provider.one_at_a_time = True
    pi.prompt("more", step("after", 100), Reply("finished"))
    assert request.hung_up
    assert len(pi.failed_turns()) == 1
    assert pi.request("get_last_assistant_text")["text"] == "finished"


def test_background_auto_is_off_where_both_models_share_a_local_server(world, provider):
    world.add_model("main/chat", 100_000, cost=dict.fromkeys(PRICES, 0))
    world.configure(auto={"background": "auto"})
    pi = world.start()
    pi.prompt("go", *steps(24, 3000))
    assert not any(request.is_summary for request in provider.requests[:25])
    assert "shares a local server" in pi.command("/pith")


def test_a_headless_run_starts_no_job_on_its_last_turn_and_waits_for_none(world, configure):
    provider = world.provider
    provider.chat.extend([*steps(18, 3000), Reply("x" * 24_000)])
    assert world.run("-p", "--no-session", "go").returncode == 0
    assert provider.summary_requests == []
    held_summary(provider)
    answer = Reply("x" * 24_000, hold=Until(lambda: provider.summary_requests))
    provider.chat.extend([*steps(26, 3000), answer])
    assert world.run("-p", "--no-session", "go").returncode == 0
    eventually(lambda: provider.summary_requests[0].hung_up)
    assert world.engines() == []


RIVAL = """
const theirs = (firstKeptEntryId) => ({ summary: "theirs", firstKeptEntryId, tokensBefore: 1 });
pi.on("session_before_compact", ({ preparation }) => ({
    compaction: theirs(preparation.firstKeptEntryId),
}));
"""
DRAFTER = """
pi.on("turn_end", (event, ctx) => {
    const note = { type: "custom", customType: "note" };
    const due = process.env.DRAFT_AT && ctx.getContextUsage().tokens >= process.env.DRAFT_AT;
    const own = { type: "compaction", summary: "theirs", firstKeptEntryId: event.messageEntryId };
    return { entries: [...event.entries, note, ...(due ? [own] : [])] };
});
"""


def test_another_answer_to_pis_hook_wins_and_the_job_is_dropped(world, provider, configure):
    world.extension("z-rival", RIVAL)
    pi = world.start()
    pi.prompt("go", *steps(30, 3000, hold=world.between_jobs))
    assert [entry["summary"] for entry in pi.compactions()] == ["theirs"]
    assert [end["outcome"] for end in world.log("compaction_end")] == ["cancelled"]
    assert not any("Pith compacted" in text for text in pi.notices())


@pytest.mark.parametrize("drafts_compaction", [False, True])
def test_other_drafts_at_the_same_boundary_are_kept(world, configure, drafts_compaction):
    world.extension("a-drafter", DRAFTER)
    world.env["DRAFT_AT"] = "60000" if drafts_compaction else ""
    configure(auto={"thresholdTokens": 60_000})
    pi = world.start()
    pi.prompt("go", *steps(22, 3000, hold=world.between_jobs))
    assert [entry["summary"] == "theirs" for entry in pi.compactions()] == [drafts_compaction]
    assert sum(entry["customType"] == "note" for entry in pi.entries("custom")) == 23
    assert pi.complaints() == []
