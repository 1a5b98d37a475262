"""What Pith takes a model's server to do, and how the loop acts on it and beside a rival."""

import math
from dataclasses import replace
from datetime import UTC, datetime

import pytest

from pith.budgets import Budgets, Limits, PiSettings
from pith.host.protocol import Compat, Model
from pith.host.servers import bound_thinking, traits_of
from pith.host.status import extension_name
from pith.loop import effects, events
from pith.loop.cost import Prices
from pith.policy.policy import Policy, Threshold
from pith.summarize.providers import Lifetime, Traits
from rig.builder import SessionBuilder
from rig.lifecycle import HOSTED, NOTES, PRICES, Lifecycle

POLICY = Policy(style="pith", background=True, save_cost=True)
NEVER = math.inf


def traits(model_id, **fields):
    return traits_of(Model("a", model_id, **{"cost": PRICES} | fields))


@pytest.mark.parametrize(
    ("model_id", "lifetime", "binds", "drops"),
    [
        ("anthropic/claude-opus-5.5-fast", (300, 300), True, False),
        ("claude-sonnet-latest", (300, 300), True, False),
        ("claude-fable-5-1", (300, 300), True, False),
        ("claude-sonnet-4-6", (300, 300), False, False),
        ("claude-opus-4-5-20251101", (300, 300), False, False),
        ("us.anthropic.claude-sonnet-4-5-20250929-v1:0", (300, 300), False, True),
        ("claude-opus-4-20250514", (300, 300), False, True),
        ("gpt-5.6-sol", (1800, 86_400), False, False),
        ("openai/gpt-6-luna", (1800, 86_400), False, False),
        ("gpt-5.5", (300, 86_400), False, True),
        ("gpt-oss-120b", (300, NEVER), False, False),
        ("deepseek-v4", (3600, NEVER), False, False),
        ("Qwen3-Coder", (300, NEVER), False, True),
    ],
)
def test_a_model_has_the_traits_of_its_family(model_id, lifetime, binds, drops):
    assert traits(model_id) == Traits(Lifetime(*lifetime), drops)
    assert bool(bound_thinking(Model("a", model_id))) == binds


@pytest.mark.parametrize(
    ("model_id", "drops"),
    [
        ("Qwen3.5-27B", [True, True, True]),
        ("qwen3-8b", [True, True, True]),
        ("qwen-32b", [True, True, True]),
        ("Qwen3.5-27B-Claude-4.6-Opus-Distilled", [True, True, True]),
        ("unsloth/Qwen3.6-35B-A3B-GGUF", [True, False, False]),
        ("Qwen3.8-27B", [False, False, False]),
        ("qwen3p8-max", [False, False, False]),
        ("qwen4-35b-a3b", [False, False, False]),
        ("MiniMax-M2", [True, True, False]),
    ],
)
def test_a_local_template_keeps_thinking_by_itself_on_request_or_never(model_id, drops):
    by_pi = Compat(thinking_format="qwen-chat-template")
    by_user = Compat(chat_template_kwargs={"preserve_thinking": True})
    own = {"base_url": "http://localhost:1", "cost": Prices()}
    found = [traits(model_id, **own, compat=compat) for compat in (Compat(), by_pi, by_user)]
    assert [each.drops_run_thinking for each in found] == drops


def test_a_system_message_outdates_thinking_only_where_pi_does_not_append_it():
    def fields(*appends):
        return bound_thinking(Model("a", "claude", compat=Compat(*appends)))["a/claude"]

    tools = ["toolsAdded", "toolsRemoved"]
    assert (fields(), fields(True), fields(True, True)) == (
        ["content", "sections", *tools],
        tools,
        [],
    )


def test_pi_and_the_server_can_overrule_the_family():
    listed, own = {"short": 60, "long": 3600}, {"base_url": "http://localhost:1", "cost": Prices()}
    assert [
        traits("claude", prompt_cache=listed).lifetime,
        traits("claude", prompt_cache=listed, cache_retention="long").lifetime,
        traits("claude", cache_retention="long").lifetime,
        traits("other", prompt_cache=listed).lifetime,
        traits("other", **own).lifetime,
    ] == [(60, 60), (3600, 3600), (300, NEVER), (60, NEVER), (NEVER, NEVER)]


@pytest.mark.parametrize(
    ("pause", "cache_read", "refreshed", "lifetime"),
    [
        (2100, 40_000, False, (2100, NEVER)),
        (400, 40_000, False, (300, 600)),
        (2100, 3000, False, (300, 300)),  # That is only the system prompt.
        (2100, 40_000, True, (300, 300)),
    ],
)
def test_a_reply_that_reads_the_cache_after_a_pause_corrects_its_lifetime(
    pause, cache_read, refreshed, lifetime
):
    session, start = SessionBuilder(), 2e9

    def reply(seconds, **usage):
        session.assistant(
            "Yes.", provider="a", model="claude", timestamp=1000 * seconds, usage=usage
        )

    session.user("Hello.")
    reply(start, input=3000)
    session.user("." * 148_000)
    reply(start, input=40_000)
    if refreshed:
        moment = datetime.fromtimestamp(start + pause - 100, UTC).isoformat()
        session.entry("usage", kind="cache_warm", timestamp=moment)
    reply(start + pause, input=40_010 - cache_read, cacheRead=cache_read)
    seconds = session.branch().warm_pauses.get("a/claude", 0)
    assert traits_of(Model("a", "claude", cost=PRICES), seconds).lifetime == lifetime


def test_a_cold_request_is_never_cheaper_than_plain_input():
    prices = Prices(1.25, 10, 0.125, 0.375)
    assert prices.request(10**6, 0) == 1.25 > prices.request(10**6, 10**6)


def test_in_a_tight_window_the_lead_the_tail_and_the_checkpoint_shrink_together():
    def sizes(window, overhead, policy=POLICY):
        budgets = Budgets.of(policy, Limits(window), PiSettings(), overhead)
        return budgets.trigger - budgets.prepare, budgets.tail, budgets.summary

    assert sizes(200_000, 4000) == sizes(1_000_000, 60_000) == (25_000, 20_000, 20_000)
    assert sizes(200_000, 100_000) == pytest.approx((12_000, 9600, 9600), rel=0.02)
    assert sizes(200_000, 100_000, Policy())[1] == 20_000
    assert sizes(200_000, 100_000, replace(POLICY, summary_tokens=15_000))[2] == 15_000


# A local server


def local(tokens, **policy):
    policy = replace(POLICY, background="auto", **policy)
    setup = {"shares_own_server": True, "can_fork": True}
    life = Lifecycle(policy, 64_000, lifetime=Lifetime(NEVER, NEVER), **setup)
    life.prompt("Start.")
    life.work(tokens)
    return life


def test_a_summary_from_idle_time_is_committed_and_read_before_the_next_prompt():
    (life := local(36_000)).leave()
    life.finish(NOTES)
    assert life.commit_while_idle().own.cause == "idle"
    assert life.prompt().offer is None
    assert life.of_kind(effects.Prime) == [effects.Prime(True), effects.Prime(False)]


def test_it_waits_for_the_trigger_under_a_threshold():
    (life := local(36_000, threshold=Threshold(45_000, "tokens"))).leave()
    life.finish(NOTES)
    assert (life.phase, life.state.timer_at, life.of_kind(effects.Prime)) == ("ready", None, [])


def test_a_prompt_that_comes_while_other_extensions_are_asked_keeps_its_history():
    (life := local(36_000)).leave()
    life.finish(NOTES)
    demand = effects.Demand("idle", "entry", life.clock)
    life.prompt()
    assert (life.answer(events.HandedOff(demand)).offer, life.phase) == (None, "ready")


# Rivals


def beside(cancels, tokens, **policy):
    life = Lifecycle(replace(POLICY, **policy), 1_000_000, **HOSTED)
    life.rival = ("theirs", cancels)
    life.prompt("Start.")
    life.run(tokens)
    return life


def test_a_rival_that_writes_summaries_is_not_asked_again_to_save_money():
    life = beside(False, 200_000)
    life.leave()
    life.pause(3600)
    assert life.prompt().offer is None
    counts = [len(life.of_kind(kind)) for kind in (effects.StartJob, effects.HandOff)]
    assert (counts, life.phase) == ([1, 1], "idle")


def test_a_rival_that_cancels_is_asked_ever_more_rarely_until_it_lets_one_pass():
    life = beside(True, 170_000)
    counts = [len(life.of_kind(kind)) for kind in (effects.StartJob, effects.HandOff)]
    assert (counts, life.causes()) == ([1, 3], [])
    life.rival = None
    life.run(60_000)
    assert (life.causes()[0], life.state.rival) == ("cost", None)


@pytest.mark.parametrize(("cancels", "instructions"), [(True, ""), (False, "__their_marker__")])
def test_what_a_rival_does_at_a_command_sets_no_rule(cancels, instructions):
    life = beside(cancels, 40_000)
    answer = life.answer(events.PiAsks("manual", instructions))
    assert (answer.offer, answer.leaves_to_pi, life.state.rival) == (None, not cancels, None)


def test_a_rival_is_named_by_its_package():
    paths = ["/a/npm/node_modules/@b/pi-c/src/index.ts", "/node_modules/d/e.js", "/f/g.ts"]
    assert list(map(extension_name, paths)) == ["@b/pi-c", "d", "/f/g.ts"]
