"""Cancels, aborts, rate limits and failures in the life of a background job."""

import threading
from collections import Counter

import pytest

from pith.policy.files import RECOMMENDED
from rig.provider import Reply
from rig.scripts import filler, step, steps
from rig.world import eventually

POLICY = RECOMMENDED | {"auto": {"background": True}}
NOTES = "## Learned\n- The heron flag is 7.\n## Open\n- Go on."
GONE = Reply("No such deployment", status=404)


def with_outgrown_summary(world):
    """A Pi at about 20k tokens, whose finished summary covers only the first few thousand."""
    world.settings(compaction={"keepRecentTokens": 4000})
    world.configure(**POLICY | {"auto": {"background": True, "thresholdTokens": 12_000}})
    world.provider.summaries.append(Reply(NOTES))
    pi = world.start()
    pi.prompt("go", *steps(7, 1000))
    eventually(lambda: pi.entries("custom"))
    world.configure(**POLICY | {"auto": {"background": True, "thresholdTokens": 40_000}})
    pi.prompt("more", *steps(6, 2000, "more"))
    return pi


def ends_by_job(world):
    ends = Counter(line["compactionId"] for line in world.log("compaction_end"))
    return [ends[line["compactionId"]] for line in world.log("compaction_start")]


def test_a_cancel_after_an_extension_outlasts_a_resume(world, provider):
    pi = with_outgrown_summary(world)
    pi.prompt("on", *steps(8, 2000, "on"))
    eventually(lambda: len(pi.entries("custom")) == 2)
    assert "Cancelled" in pi.command("/pith cancel")
    pi.close()
    pi = world.start("--continue")
    pi.prompt("again", step("again", 100))
    assert "Summary: none" in pi.command("/pith")
    assert (len(provider.summary_requests), ends_by_job(world)) == (2, [1, 1])
    assert "heron" not in pi.compact()["data"]["summary"]


def test_escape_ends_the_wait_for_a_background_job_which_goes_on_and_is_used(world, provider):
    world.configure(**POLICY | {"onError": "cancel"})
    provider.summaries.append(Reply(NOTES, hold=(release := threading.Event())))
    pi = world.start()
    finish = pi.begin("go", *steps(28, 3000))
    eventually(lambda: pi.statuses() and pi.statuses()[-1].endswith("compacting"))
    pi.request("abort")
    finish()
    provider.chat.clear()
    assert pi.compactions() == []
    release.set()
    eventually(lambda: pi.entries("custom"))
    pi.prompt("go on")
    assert "heron" in pi.compactions()[0]["summary"]
    assert [request.hung_up for request in provider.summary_requests] == [False]


@pytest.mark.parametrize(
    "error",
    ["Rate limit reached on tokens per min (TPM): Limit 30000, Used 29000.", "Too many requests"],
)
def test_one_429_from_a_server_that_takes_two_requests_leaves_background_work_on(world, error):
    world.configure(**POLICY)
    provider = world.provider
    provider.summaries.append(Reply(NOTES, hold=(release := threading.Event())))
    pi = world.start()
    pi.prompt("go", *steps(23, 3000))
    eventually(lambda: provider.summary_requests)
    served = [] if "TPM" in error else [step("served", 100)]
    pi.prompt("more", *served, Reply(error, status=429), Reply("finished"))
    assert "Background: on" in pi.command("/pith")
    release.set()
    eventually(lambda: pi.entries("custom"))
    assert (pi.request("get_last_assistant_text")["text"], pi.complaints()) == ("finished", [])


def test_a_background_failure_claims_no_fallback(world, provider):
    world.configure(**POLICY, model="side/sum")
    provider.summaries.extend([GONE, Reply(NOTES)])
    pi = world.start()
    pi.prompt("go", *steps(23, 3000))
    [warning] = eventually(pi.complaints)
    pi.prompt("more", *steps(9, 100), *steps(8, 3000))
    assert warning.endswith("The history is unchanged, and Pith will try again.")
    assert [line["fallback"] for line in world.log("compaction_error")] == [False]
    assert "heron" in pi.compactions()[0]["summary"]
    assert not any("fallback" in text for text in pi.notices())


def test_an_extension_that_keeps_failing_backs_off_and_the_paid_summary_is_used(world, provider):
    pi = with_outgrown_summary(world)
    provider.summarize = GONE
    pi.prompt(filler("paste", 15_000), *steps(7, 1000, "on", hold=world.between_jobs))
    [compaction] = pi.compactions()
    assert (compaction["details"]["pith"]["style"], "heron" in compaction["summary"]) == (
        "pith",
        True,
    )
    assert [line["outcome"] for line in world.log("compaction_end")] == ["failed", "success"]
