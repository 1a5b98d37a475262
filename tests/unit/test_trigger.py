"""The trigger's rules, and the budgets that it decides by."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pith.budgets import Budgets, Limits, PiSettings, cut_ahead, cut_now
from pith.host.protocol import Model
from pith.host.servers import is_own_server, share_own_server
from pith.loop.cost import Prices
from pith.loop.snapshot import Mark, Plan, Setup, Snapshot
from pith.loop.state import Run, Running, State
from pith.loop.trigger import Action, decide
from pith.policy.policy import Policy, Threshold
from pith.summarize.jobs import CutIds, Summary
from rig.builder import SessionBuilder


def budgets(percent=None, window=100_000, **settings):
    policy = Policy(threshold=percent and Threshold(percent, "percent"))
    return Budgets.of(policy, Limits(window), PiSettings(**settings))


def decision(
    tokens,
    percent=50,
    job=None,
    droppable=15_000,
    cooldown=1,
    background=False,
    exiting=False,
    **facts,
):
    """`job` is "running", "ready" or "outgrown"."""
    summary = Summary("id", "native", "job", "job", "")
    running = Running(Plan(summary, None, None, "", False), "threshold", None, True)
    work = {None: {}, "running": {"running": running}}.get(job, {"summary": summary})
    threshold = percent and Threshold(percent, "percent")
    policy = Policy(cooldown_turns=cooldown, threshold=threshold, background=background)
    tail = 50_000 if job == "outgrown" else 15_000
    snapshot = Snapshot(
        setup=Setup(policy, Limits(100_000), is_headless=exiting),
        tokens=tokens,
        history_tokens=tail,
        cuts=dict.fromkeys(["ahead", "due"], CutIds("cut", "cut")),
        marks={"job": Mark(1, tail), "cut": Mark(2, tail - droppable)},
        **facts,
    )
    state = State(**work, run=Run(has_answered=exiting))
    return decide(state, snapshot)


@pytest.mark.parametrize(
    ("tokens", "facts", "action"),
    [
        (24_000, {"background": True}, Action.NOTHING),
        (26_000, {"background": True}, Action.PREPARE),
        (26_000, {"background": True, "exiting": True}, Action.NOTHING),
        (26_000, {"background": True, "was_cancelled": True}, Action.NOTHING),
        (26_000, {"background": True, "job": "ready"}, Action.NOTHING),
        (26_000, {"background": True, "job": "outgrown"}, Action.PREPARE),
        (49_999, {}, Action.NOTHING),
        (50_000, {}, Action.COMPACT),
        (50_000, {"background": True}, Action.PREPARE),
        (50_000, {"background": True, "job": "running"}, Action.NOTHING),
        (50_000, {"background": True, "job": "ready"}, Action.COMPACT),
        (90_000, {"background": True, "job": "running"}, Action.COMPACT),
        (50_000, {"turns_since_compaction": 2, "cooldown": 3}, Action.NOTHING),
        (90_000, {"turns_since_compaction": 2, "cooldown": 3}, Action.COMPACT),
        (50_000, {"droppable": 0}, Action.FUTILE),
        (70_000, {"droppable": 3000, "turns_since_compaction": 1}, Action.FUTILE),
        (90_000, {"background": True, "job": "running", "exiting": True}, Action.NOTHING),
        (51_000, {"droppable": 3000, "turns_since_compaction": 1}, Action.NOTHING),
        (88_000, {"percent": None}, Action.COMPACT),
        (85_000, {"percent": None}, Action.NOTHING),
    ],
)
def test_the_action_at_a_turns_end(tokens, facts, action):
    assert decision(tokens, **facts) is action


def test_with_no_threshold_the_trigger_is_pis_unless_that_cannot_work():
    assert budgets().trigger == 100_000 - 16_384
    assert budgets(window=24_000).trigger == 24_000 - 4096 - 3000
    assert budgets(window=32_000).trigger == 20_000  # Pi asks only past the tail that it keeps.
    assert budgets(reserve_tokens=1000).trigger == 100_000 - 4096 - 8192


@given(st.integers(8000, 2_000_000), st.none() | st.floats(1, 99.9))
def test_budgets_fit_inside_any_window(window, percent):
    given = budgets(percent, window)
    assert given.prepare + given.tail <= given.trigger <= given.ceiling < window - 4096
    assert given.tail <= min(20_000, given.usable / 4)


@given(st.lists(st.integers(10, 4000), min_size=40, max_size=40))
def test_the_tail_after_a_background_job_is_between_half_and_twice_its_budget(sizes):
    session, given, cut = SessionBuilder(), budgets(), None
    session.user("go")
    branch = session.branch()
    while branch.tokens() < given.trigger:
        session.bash("make", "." * 4 * sizes[len(branch) // 2 % len(sizes)] + "." * 1000)
        branch = session.branch()
        if cut is None and branch.tokens() >= given.prepare:
            cut = cut_ahead(branch, given, cut_now(branch, given))
    assert given.tail / 2 <= branch.span_tokens(cut.first_kept) <= 2 * given.tail


@pytest.mark.parametrize("steps_before", [0, 3])
def test_a_huge_paste_is_not_kept_in_the_tail(steps_before):
    session = SessionBuilder()
    for _ in range(steps_before):
        session.bash("make", "output")
    session.user("log " * 60_000)
    reply = session.assistant("I see.")
    branch = session.branch()
    assert cut_now(branch, budgets()).first_kept == branch.positions[reply]


@pytest.mark.parametrize(
    ("first", "second", "shared"),
    [
        ("http://localhost:8080/v1", "http://127.0.0.1:8080", True),
        ("http://192.168.1.5:11434", "http://192.168.1.5:11434/v1", True),
        ("http://workstation:8080", "http://workstation:8080", True),
        ("http://[::1]:8080", "http://localhost:8081", False),
        ("https://api.example.com", "https://api.example.com", False),
        ("", "", False),
    ],
)
def test_a_shared_local_server_is_recognised(first, second, shared):
    models = [Model("a", "qwen", base_url=url) for url in (first, second)]
    assert share_own_server(*models) is shared


@pytest.mark.parametrize(
    ("name", "prices", "is_own"),
    [
        ("qwen3.8-27b", Prices(), True),
        ("gpt-oss-120b", Prices(), True),
        ("Qwen3.5-27B-Claude-4.6-Opus-Distilled", Prices(), True),
        ("qwen3.8-27b", Prices(input=1, output=2), False),
        ("claude-opus-5-5", Prices(), False),
        ("us.anthropic.claude-sonnet-5", Prices(), False),
        ("openai/gpt-6", Prices(), False),
        ("gemini-3.5-pro", Prices(), False),
    ],
)
def test_prices_or_a_hosted_family_show_a_gateway_on_loopback(name, prices, is_own):
    assert is_own_server(Model("a", name, base_url="http://localhost:4000", cost=prices)) is is_own
