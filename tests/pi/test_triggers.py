"""When compaction happens, and that it never costs the run a turn."""

import json
from itertools import pairwise

import pytest

from rig.provider import Call, Reply
from rig.rpc import own
from rig.scripts import filler, step, steps
from rig.world import eventually


@pytest.mark.every_pi
def test_a_long_tool_loop_is_compacted_without_a_lost_step(world, provider, configure):
    world.add_model("main/chat", 64_000)
    configure(auto={"thresholdPercent": 50})
    pi = world.start()
    pi.prompt("go", *steps(60, 3000))
    assert len(pi.messages("toolResult")) == 60
    assert len(pi.messages("user")) == 1
    assert len(pi.compactions()) >= 4
    assert [event["type"] for event in pi.events].count("agent_start") == 1
    assert (provider.rejected, pi.failed_turns(), pi.entries("custom_message")) == ([], [], [])
    assert max(request.tokens for request in provider.chat_requests) < 64_000 - 16_384
    assert pi.complaints() == []


def test_a_long_tool_loop_is_compacted_in_print_mode(world, provider, configure):
    world.add_model("main/chat", 64_000)
    configure(auto={"thresholdPercent": 50})
    provider.chat.extend([*steps(60, 3000), Reply("all done")])
    done = world.run("-p", "go")
    assert (done.returncode, done.stdout, done.stderr) == (0, "all done\n", "")
    assert (len(provider.chat_requests), provider.rejected) == (61, [])
    saved = [entry for entry in world.sessions()[0] if entry["type"] == "compaction"]
    compactions = [entry for entry in saved if own(entry)["cause"] != "revision"]
    successes = [end for end in world.log("compaction_end") if end["outcome"] == "success"]
    assert len(compactions) == len(successes) >= 4
    assert world.engines() == []


def test_a_finished_run_is_never_restarted(world, provider, configure):
    configure(auto={"thresholdTokens": 40_000, "continuePrompt": "Carry on."})
    pi = world.start()
    pi.prompt(
        "go", *steps(12, 3000), Reply(filler("May I delete it?", 5000), hold=world.between_jobs)
    )
    assert len(pi.compactions()) == 1
    assert pi.request("get_state")["isStreaming"] is False
    assert len(provider.chat_requests) == 13
    assert pi.entries("custom_message") == []


def test_a_threshold_that_cannot_be_met_gets_one_warning_and_no_loop(world, provider, configure):
    configure(auto={"thresholdTokens": 15_000})
    pi = world.start()
    pi.prompt("go", *steps(8, 3000))
    for n in range(5):
        pi.prompt(f"tiny {n}")
    assert len(provider.summary_requests) <= 1
    assert len(pi.compactions()) <= 1
    assert ["cannot bring the context under 15k" in text for text in pi.complaints()] == [True]


def test_a_threshold_later_than_pis_holds_pi_back_and_says_so_once(world, provider, configure):
    world.settings(compaction={"reserveTokens": 50_000})
    configure(auto={"thresholdPercent": 70})
    pi = world.start()
    pi.prompt("go", *steps(26, 3000, hold=world.between_jobs))
    [compaction] = pi.compactions()
    assert 70_000 <= compaction["tokensBefore"] < 80_000
    assert ["reserveTokens" in text for text in pi.complaints()] == [True]


@pytest.mark.any_api
def test_a_late_threshold_is_capped_by_the_window_and_leaves_overflow_recovery(world, configure):
    world.add_model("main/chat", 100_000, real_window=60_000)
    configure(auto={"thresholdPercent": 99})
    pi = world.start()
    pi.prompt("go", *steps(22, 3000))
    assert [entry["details"]["reason"] for entry in pi.compactions()] == ["overflow"]
    assert len(pi.messages("toolResult")) == 22
    world.provider.windows["chat"] = 100_000
    pi.prompt("more", *steps(24, 3000))
    assert 85_000 < pi.compactions()[1]["tokensBefore"] < 92_000


def test_one_result_that_crosses_both_thresholds_makes_one_entry(world, provider, configure):
    configure(auto={"thresholdPercent": 80})
    pi = world.start()
    pi.prompt("go", *steps(24, 3000), step("large", 14_000), step("after", 100))
    assert len(pi.compactions()) == len(provider.summary_requests) == 1
    assert provider.rejected == []


def test_parallel_calls_stay_with_their_results_also_after_reopening(world, provider, configure):
    def batch(n):
        paths = (f"file-{n}-{i}.py" for i in range(4))
        return Reply(calls=[Call("read", {"path": path}, filler(path, 1700)) for path in paths])

    configure(auto={"thresholdPercent": 50})
    pi = world.start()
    pi.prompt("go", *map(batch, range(18)))
    assert len(pi.compactions()) >= 2
    pi.close()
    pi = world.start("--continue")
    pi.prompt("again", *map(batch, range(18, 24)))
    assert (provider.rejected, pi.failed_turns()) == ([], [])


def test_requests_only_grow_at_the_end_except_at_a_compaction(world, provider, configure):
    pi = world.start()
    for run in range(5):
        pi.prompt(f"run {run}", *steps(9, 3000, f"run-{run}", hold=world.between_jobs))
    rewrites = [
        later.messages[: len(earlier.messages)] != earlier.messages
        for earlier, later in pairwise(provider.chat_requests)
    ]
    assert len(rewrites) == 49
    assert sum(rewrites) == len(pi.compactions()) > 0
    assert len({json.dumps(request.body["tools"]) for request in provider.chat_requests}) == 1


@pytest.mark.every_pi
def test_pith_compact_works_where_pi_finds_the_session_too_small(world, provider, configure):
    pi = world.start()
    assert "nothing to compact" in pi.command("/pith compact")
    pi.prompt("go", *steps(6, 500))
    assert "too small" in pi.compact()["error"]
    pi.command("/pith compact mind the tests")
    eventually(lambda: any("Pith compacted" in text for text in pi.notices()))
    assert "mind the tests" in provider.summary_requests[0].text
    roles = [message["role"] for message in pi.request("get_messages")["messages"]]
    assert "compactionSummary" in roles
    pi.prompt("next")
    assert "Summary number 1" in provider.chat_requests[-1].text
    assert "step-0 line 5" not in provider.chat_requests[-1].text
