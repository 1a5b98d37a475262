"""A summary that fails never changes the history, and never falls back in silence."""

import json
import threading

import pytest

from rig.provider import SUMMARY, Call, Reply
from rig.scripts import steps
from rig.world import eventually

UNAVAILABLE = Reply("Service unavailable", status=503)
BAD_REPLIES = {
    "cut off": Reply("## Goal\nThe user wants to", finish="length"),
    "empty": Reply(" \n"),
    "called a tool": Reply(calls=[Call("read", {"path": "a.py"})]),
    "not a summary": Reply("Lo siento, no puedo ayudar con eso."),
}


def never_ending():
    return Reply(hold=threading.Event())


def with_history(world, count=12):
    pi = world.start()
    pi.prompt("go", *steps(count, 3000))
    return pi


def styles(pi):
    return [entry["details"].get("pith", {}).get("style") for entry in pi.compactions()]


def test_pis_retry_settings_apply_to_summaries(world, provider, configure):
    provider.summaries.extend([Reply(broken=True), UNAVAILABLE])
    pi = with_history(world)
    assert "Summary number 3" in pi.compact()["data"]["summary"]
    assert (len(world.log("request_failed")), pi.complaints()) == (2, [])


def test_a_summarizer_that_keeps_failing_gets_one_message_and_a_back_off(world, configure):
    configure(auto={"thresholdPercent": 50})
    world.provider.summarize = UNAVAILABLE
    pi = world.start()
    pi.prompt("go", *steps(24, 3000, hold=world.between_jobs))
    attempts = [start for start in world.log("compaction_start") if start["model"]]
    assert 1 <= len(attempts) <= 2
    assert len(world.provider.summary_requests) <= 4 * len(attempts)
    assert ["Service unavailable" in text for text in pi.complaints()] == [True]
    assert set(styles(pi)) == ({"extractive"} if configure.is_recommended else set())
    assert "Service unavailable" in pi.command("/pith")


def test_no_bad_reply_replaces_the_history(world, provider, configure):
    configure(onError="cancel")
    pi = with_history(world)
    for problem, reply in BAD_REPLIES.items():
        provider.summarize = reply
        assert not pi.compact()["success"]
        assert problem in pi.notices("error")[-1]
    assert pi.compactions() == []


def test_an_empty_half_of_a_split_turn_is_refused(world, provider):
    world.configure(style="native")
    pi = with_history(world, 2)
    pi.prompt("second", *steps(10, 3000))
    provider.summaries.extend([Reply(SUMMARY), Reply("")])
    assert not pi.compact()["success"]
    assert "empty" in pi.notices("error")[0]


def test_a_missing_model_a_missing_key_and_a_bad_config_cancel(world, provider, configure):
    world.add_model("locked/model", 100_000)
    pi = with_history(world)
    for fields, problem in [
        ({"model": "side/nope"}, "no model side/nope"),
        ({"model": "locked/model"}, "no credentials"),
        ({"stlye": "pith"}, 'did you mean "style"'),
    ]:
        configure(onError="cancel", **fields)
        assert not pi.compact()["success"]
        assert problem in pi.notices("error")[-1]
    assert (pi.compactions(), provider.summary_requests) == ([], [])


@pytest.mark.parametrize("auto", [{}, {"thresholdPercent": 60}], ids=["pi's", "own"])
def test_on_error_default_uses_the_conversation_model_and_says_so(world, provider, auto):
    world.configure(model="side/nope", onError="default", instructions="Mine.", auto=auto)
    pi = with_history(world, 28)
    assert len(pi.compactions()) == 1
    assert {request.model for request in provider.summary_requests} == {"chat"}
    assert "Mine." not in provider.summary_requests[0].text
    assert ["default compaction takes over" in text for text in pi.complaints()] == [True]
    assert any("fallback, because: Pi has no model" in text for text in pi.notices())


@pytest.mark.every_pi
def test_an_abort_cancels_the_request_writes_nothing_and_starts_no_fallback(world, configure):
    configure(auto={"background": False})
    provider = world.provider
    provider.summarize = never_ending()
    pi = with_history(world)
    entries = pi.entries()
    compacting = pi.send("compact")
    [request] = eventually(lambda: provider.summary_requests)
    pi.request("abort")
    assert not pi.response(compacting)["success"]
    eventually(lambda: request.hung_up)
    assert pi.entries() == entries
    assert (len(provider.summary_requests), pi.complaints()) == (1, [])
    [end] = world.log("compaction_end")
    assert (end["outcome"], end["durationMs"] > 0) == ("cancelled", True)


@pytest.mark.every_pi
def test_escape_ends_a_wait_at_piths_own_threshold(world, provider, configure):
    configure(auto={"thresholdPercent": 40, "background": False})
    provider.summarize = never_ending()
    pi = world.start()
    finish = pi.begin("go", *steps(23, 3000))
    [request] = eventually(lambda: provider.summary_requests)
    pi.request("abort")
    finish()
    eventually(lambda: request.hung_up)
    assert (pi.compactions(), len(provider.summary_requests)) == ([], 1)


def test_a_timeout_cancels_the_request_and_follows_on_error(world, provider, configure):
    configure(timeoutSeconds=1)
    provider.summarize = never_ending()
    pi = with_history(world)
    assert pi.compact()["success"] == configure.is_recommended
    eventually(lambda: provider.summary_requests[0].hung_up)
    assert styles(pi) == ["extractive"] * configure.is_recommended
    assert "timed out after 1 s" in pi.complaints()[0]
    [error] = world.log("compaction_error")
    assert (error["error"]["name"], error["timeoutMs"]) == ("TimeoutError", 1000)


@pytest.mark.parametrize("ending", ["succeeds", "fails", "is cancelled"])
def test_messages_queued_during_a_wait_reach_the_model_once(world, provider, configure, ending):
    configure(auto={"thresholdPercent": 40, "background": False})
    release = threading.Event()
    provider.summaries.append(Reply("" if ending == "fails" else SUMMARY, hold=release))
    pi = world.start()
    finish = pi.begin("go", *steps(15, 3000))
    eventually(lambda: provider.summary_requests)
    pi.request("steer", message="STEER-1")
    pi.request("follow_up", message="FOLLOW-1")
    if ending == "is cancelled":
        assert "Cancelled" in pi.command("/pith cancel")
    release.set()
    finish()
    said = json.dumps(pi.messages("user"))
    assert (said.count("STEER-1"), said.count("FOLLOW-1")) == (1, 1)
    assert provider.chat_requests[-1].text.count("FOLLOW-1") == 1
    assert (len(pi.messages("toolResult")), pi.failed_turns()) == (15, [])


def test_a_subagent_reports_on_stderr_and_keeps_stdout_clean(world, provider, configure):
    provider.summarize = Reply("No such deployment", status=404)
    provider.chat.extend(steps(29, 3000))
    done = world.run("--mode", "json", "-p", "--no-session", "--tools", "read,bash", "go")
    events = [json.loads(line) for line in done.stdout.splitlines()]
    assert done.returncode == 0
    assert done.stderr.count("No such deployment") == 1
    saved = [e["result"] for e in events if e["type"] == "compaction_end" and e.get("result")]
    assert len(saved) == configure.is_recommended
    assert not any("pith_recall" in result["summary"] for result in saved)
    assert provider.chat_requests[0].tools == ["read", "bash"]
    assert world.engines() == []
