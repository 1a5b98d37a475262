"""A compaction that is needed now is made now, with excerpts, and its notes follow."""

import threading

import pytest

from pith.policy.files import RECOMMENDED
from rig.billed import FREE
from rig.builder import SessionBuilder
from rig.provider import Call, Reply, enough, message_text
from rig.realistic import summarizer
from rig.scripts import filler, step, steps
from rig.world import PRICES, eventually

NOTES, EXCERPTS = "## Learned\n- The heron flag is 7.", "## What happened"


@pytest.fixture(autouse=True)
def recommended(world):
    world.configure(**RECOMMENDED)


@pytest.fixture
def release(provider):
    """No notes are finished before this is set."""
    provider.summarize = enough(NOTES, hold=(release := threading.Event()))
    return release


def has(request):
    """Whether the request has excerpts, and whether it has the notes."""
    return EXCERPTS in request.text, "heron flag" in request.text


def notes_follow(pi, provider, release):
    assert has(provider.chat_requests[-1]) == (True, False)
    release.set()
    pi.await_notes()
    pi.prompt("And now?")
    assert has(provider.chat_requests[-1]) == (False, True)
    assert (len(pi.compactions()), len(provider.summary_requests), pi.complaints()) == (1, 1, [])


def long_session(world, steps):
    session = SessionBuilder(str(world.project))
    session.user("Build it.")
    for number in range(steps):
        session.bash(f"make {number}", filler(f"old-{number}", 5000))
    session.assistant("So far, so good.")
    return session.write(world.root / "session.jsonl")


@pytest.mark.every_pi
@pytest.mark.first_cases(1)
@pytest.mark.parametrize("instructions", ["the flags", None])
def test_compact_returns_at_once_and_a_later_request_has_the_notes(
    world, provider, release, instructions
):
    pi = world.start()
    pi.prompt("go", *steps(10, 4000))
    assert pi.compact(instructions, awaits_notes=False)["success"]
    pi.prompt("Go on.")
    assert "excerpts · notes" in pi.statuses()[-1]
    notes_follow(pi, provider, release)
    [fork] = provider.summary_requests
    assert (fork.is_fork, fork.cache_read > 0.9 * fork.tokens) == (True, True)
    assert ("focus: the flags" in fork.text) == bool(instructions)
    assert "excerpts" not in pi.statuses()[-1]


def test_notes_that_come_before_the_next_prompt_cost_no_second_write(world, provider):
    provider.summarize = enough(NOTES)
    pi = world.start()
    pi.prompt("go", *steps(10, 4000))
    pi.compact()
    pi.prompt("Go on.", step("next", 100))
    first, second = provider.chat_requests[-2:]
    assert (has(first), second.extends(first)) == ((False, True), True)


def test_the_status_shows_how_far_the_notes_are(world, provider):
    provider.summarize = summarizer(time_scale=30)
    pi = world.start()
    pi.prompt("go", *steps(10, 4000))
    pi.compact()
    shares = [int(s[-3:-1]) for s in pi.statuses() if s and "notes" in s and s.endswith("%")]
    assert shares == sorted(shares) and len(set(shares)) > 1


@pytest.mark.first_cases(1)
@pytest.mark.parametrize("window", [128_000, 190_000])
def test_a_session_that_is_resumed_too_large_goes_on_at_once(world, provider, release, window):
    world.add_model("main/chat", window)
    pi = world.start("--session", long_session(world, 35))
    pi.prompt("Go on.", step("next", 100))
    assert has(provider.chat_requests[-1]) == (True, False)
    release.set()
    pi.await_notes()
    pi.prompt("And now?")
    assert (has(provider.chat_requests[-1]), provider.rejected) == ((False, True), [])


@pytest.mark.every_pi
def test_a_turn_that_overflows_is_tried_again_at_once(world, provider, release):
    world.add_model("main/chat", 200_000, real_window=60_000)
    pi = world.start()
    pi.prompt("go", *steps(16, 4000))
    assert (len(provider.rejected), len(provider.chat)) == (1, 0)
    assert has(provider.chat_requests[-1]) == (True, False)
    release.set()
    pi.await_notes()
    assert "heron flag" in pi.compactions()[-1]["summary"]


def test_large_results_that_fill_the_window_hold_nobody_up(world, provider, release):
    world.add_model("main/chat", 128_000)
    calls = [Call("read", {"path": f"{n}.log"}, filler(f"log-{n}", 8000)) for n in range(4)]
    pi = world.start()
    pi.prompt("go", *steps(20, 4000), Reply(calls=calls), step("after", 100))
    notes_follow(pi, provider, release)


def test_notes_that_a_quit_has_cut_short_are_written_after_the_resume(world, provider, release):
    pi = world.start()
    pi.prompt("go", *steps(10, 4000))
    pi.compact(awaits_notes=False)
    eventually(lambda: provider.summary_requests)
    pi.close()
    release.set()
    pi = world.start("--continue")
    eventually(lambda: "heron flag" in pi.compactions()[-1]["summary"])
    assert "make step-0" in provider.summary_requests[-1].text
    assert (len(pi.compactions()), len(provider.summary_requests)) == (1, 2)


@pytest.mark.parametrize(("name", "prices"), [("chat", PRICES), ("claude-opus-5-5", FREE)])
def test_a_gateway_on_loopback_gets_whole_notes_in_the_background(
    world, provider, release, name, prices
):
    world.add_model(f"main/{name}", 100_000, cost=prices)
    pi = world.start("--model", f"main/{name}")
    pi.prompt("go", *steps(19, 4000))
    [fork] = provider.summary_requests
    assert (fork.ended, pi.compactions()) == (None, [])
    assert int(fork.text.rpartition("Write at least ")[2].split()[0]) > 100


def test_on_a_server_with_one_slot_the_notes_wait_for_the_end_of_the_run(world, provider):
    world.add_model("main/chat", 64_000, cost=FREE)
    provider.summarize, provider.one_at_a_time = enough(NOTES), True
    pi = world.start()
    pi.prompt("go", *steps(14, 4000))
    assert has(provider.chat_requests[14]) == (True, False)
    assert not any(request.is_summary for request in provider.requests[:15])
    eventually(lambda: "heron flag" in pi.compactions()[0]["summary"])
    assert provider.rejected == []


def test_short_headless_calls_start_no_job_that_the_exit_would_cut_short(world, provider):
    world.add_model("main/chat", 1_000_000)
    path = long_session(world, 25)
    for _ in range(2):
        provider.chat.extend(steps(2, 100))
        assert world.run("-p", "--session", path, "One more thing.").returncode == 0
    assert provider.chat_requests[-1].tokens > 125_000
    assert provider.summary_requests == []


def test_notes_leave_room_for_long_thinking_under_a_small_reply_limit(world, provider):
    world.add_model("main/chat", 200_000, maxTokens=16_384, reasoning=True)
    provider.summarize = summarizer(time_scale=10_000, thinking_tokens=9000)
    pi = world.start("--thinking", "high")
    pi.prompt("go", *steps(18, 5000))
    summary = pi.compact()["data"]["summary"]
    assert ("- n100 " in summary, EXCERPTS in summary, pi.complaints()) == (True, False, [])
    assert len(provider.summary_requests) == 1


def test_no_line_of_a_copied_request_becomes_a_note(world, provider):
    real = "\n".join(f"- The flag number {n} is set." for n in range(5))
    provider.summarize = lambda sent: Reply(
        f"## Learned\n{real}\n{message_text(sent.messages[-1])}"
    )
    pi = world.start()
    pi.prompt("go", *steps(10, 4000))
    summary = pi.compact()["data"]["summary"]
    assert (summary.count("\n- n"), "flag number 4" in summary) == (5, True)
    assert ("call no tool" in summary, EXCERPTS in summary) == (False, True)
