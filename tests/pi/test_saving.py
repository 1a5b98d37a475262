"""`auto.saveCost`: compacting early, before a price step, and after the cache has expired."""

import re
import threading
import time

import pytest

from pith.policy.formats import RECOMMENDED
from rig.provider import Reply
from rig.scripts import filler, step, steps
from rig.world import PRICES, eventually

pytestmark = pytest.mark.slow

POLICY = RECOMMENDED | {"auto": {"background": True, "saveCost": True}}
NOTES = "## Learned\n- The heron flag is 7.\n## Open\n- Go on."
CACHE_SECONDS = 3
FREE = dict.fromkeys(PRICES, 0)


@pytest.fixture(autouse=True)
def recommended(world):
    world.add_model("main/chat", 1_000_000)
    world.configure(**POLICY)
    world.provider.summarize = Reply(NOTES)


def causes(pi):
    return [entry["details"]["pith"]["cause"] for entry in pi.compactions()]


def work(world, tokens, *args):
    pi = world.start(*args)
    pi.prompt("go", *steps(tokens // 2000, 2000, hold=world.between_jobs))
    return pi


def test_a_long_session_is_compacted_early_but_never_under_100k(world, provider):
    pi = work(world, 140_000)
    [compaction] = pi.compactions()
    [start] = world.log("compaction_start")
    assert 100_000 <= start["tokensBefore"] < compaction["tokensBefore"] < 125_000
    assert any("cheaper than carrying it" in text for text in pi.notices())
    assert re.search(r"Summaries cost \$0\.\d+.* saved an estimated \$0\.", pi.command("/pith"))


@pytest.mark.parametrize("case", ["no field", "no price", "own threshold"])
def test_the_early_trigger_needs_the_field_and_a_price_and_no_threshold(world, provider, case):
    if case == "no price":
        world.add_model("main/chat", 1_000_000, cost=FREE)
    else:
        own = {} if case == "no field" else {"saveCost": True, "thresholdTokens": 500_000}
        world.configure(**POLICY | {"auto": {"background": True} | own})
    pi = work(world, 140_000)
    assert (provider.summary_requests, pi.compactions()) == ([], [])
    assert ("saveCost would compact at about" in pi.command("/pith")) == (case == "no field")


def test_the_trigger_stays_under_a_price_step(world, provider):
    tier = {name: 5 * price for name, price in PRICES.items()} | {"inputTokensAbove": 100_000}
    world.add_model("main/chat", 1_000_000, cost=PRICES | {"tiers": [tier]})
    pi = work(world, 140_000)
    assert 90_000 < max(request.tokens for request in provider.requests) <= 100_000
    assert causes(pi) == ["price step"]


def test_the_trigger_stays_inside_a_128k_window(world, provider):
    world.add_model("main/chat", 128_000)
    pi = work(world, 140_000)
    assert max(request.tokens for request in provider.requests) < 128_000 - 16_384
    assert (len(pi.compactions()), provider.rejected, pi.complaints()) == (1, [], [])


def test_a_compaction_that_only_saves_money_does_not_fall_back(world, provider):
    provider.summarize = Reply("No such deployment", status=404)
    pi = work(world, 130_000)
    assert (pi.compactions(), len(pi.complaints())) == ([], 1)


def test_a_cancel_ends_early_compactions(world, provider):
    provider.summaries.append(Reply(NOTES, hold=threading.Event()))
    pi = world.start()
    pi.prompt("go", *steps(62, 2000))
    assert "Cancelled" in pi.command("/pith cancel")
    pi.prompt("more", *steps(5, 2000))
    assert (len(provider.summary_requests), pi.compactions()) == (1, [])


def leave(world, tokens=94_000):
    """The user leaves a session of this size, whose cache lasts a few seconds."""
    world.add_model("main/chat", 1_000_000, promptCache={"short": CACHE_SECONDS})
    world.provider.cache.seconds = CACHE_SECONDS
    return work(world, tokens)


def let_the_cache_expire(provider):
    """Pith judges the cache by the clock, so this time has to pass."""
    time.sleep(max(provider.requests[-1].started + CACHE_SECONDS + 0.1 - time.perf_counter(), 0))


@pytest.mark.parametrize("how", ["late", "with another model", "after a resume"])
def test_a_cold_return_commits_the_summary_before_the_first_request(world, provider, how):
    world.add_model("main/other", 1_000_000)
    pi = leave(world)
    eventually(lambda: pi.entries("custom"))
    assert pi.compactions() == []
    if how == "with another model":
        pi.request("set_model", provider="main", modelId="other")
    else:
        let_the_cache_expire(provider)
    if how == "after a resume":
        pi.close()
        pi = world.start("--continue")
    pi.prompt("I am back")
    first, [fork] = provider.chat_requests[-1], provider.summary_requests
    assert (first.tokens < 45_000, "heron" in first.text, causes(pi)) == (
        True,
        True,
        ["cold return"],
    )
    assert fork.cache_read >= 0.9 * fork.tokens
    assert any("the cache had expired" in text for text in pi.notices())
    pi.prompt("and on")
    assert (provider.chat_requests[-1].extends(first), pi.complaints()) == (True, [])


@pytest.mark.parametrize("how", ["before the summary", "after the summary", "after a resume"])
def test_a_warm_return_keeps_the_history(world, provider, how):
    pi = leave(world)
    last = provider.chat_requests[-1]
    if how != "before the summary":
        eventually(lambda: pi.entries("custom"))
        world.add_model("main/chat", 1_000_000, promptCache={"short": 300})
    if how == "after a resume":
        pi.close()
        pi = world.start("--continue")
    pi.prompt("I am back")
    assert (provider.chat_requests[-1].extends(last), pi.compactions()) == (True, [])


@pytest.mark.parametrize(("tokens", "summaries"), [(94_000, 1), (40_000, 0)])
def test_one_absence_pays_for_one_summary_at_most(world, provider, tokens, summaries):
    pi = leave(world, tokens)
    let_the_cache_expire(provider)
    let_the_cache_expire(provider)
    assert (len(provider.summary_requests), pi.compactions()) == (summaries, [])


def test_no_summary_is_prepared_while_pi_keeps_the_cache_warm(world, provider):
    costly = {name: 20 * price for name, price in PRICES.items()}
    world.add_model("main/chat", 1_000_000, promptCache={"short": 11}, cost=costly)
    if "oldest" in str(world.command()[0]):
        pytest.skip("Pi 1.4.0 does not keep an idle cache warm")
    world.settings(cacheWarming="idle")
    work(world, 94_000)
    eventually(lambda: sum(request.is_warming for request in provider.requests) >= 10)
    assert provider.summary_requests == []


def on_a_local_server(world):
    """A Pi that has just become idle near its trigger, on a server with one slot."""
    world.add_model("main/chat", 100_000, cost=FREE)
    world.configure(**RECOMMENDED)
    world.provider.one_at_a_time = True
    pi = world.start()
    pi.prompt("go", *steps(8, 2000))
    assert world.provider.summary_requests == []
    pi.prompt("more", *steps(16, 3000, "more"))
    return pi


def test_a_local_server_prepares_while_idle_and_the_run_does_not_wait(world, provider):
    pi = on_a_local_server(world)
    eventually(lambda: pi.entries("custom"))
    pi.prompt("on", *steps(10, 3000, "on"))
    assert "heron" in pi.compactions()[0]["summary"]
    assert not any(status.endswith("compacting") for status in pi.statuses())
    assert (provider.summary_requests[0].is_fork, provider.rejected) == (True, [])


def test_a_prompt_ends_the_idle_summary_and_no_requests_overlap(world, provider):
    provider.summaries.append(Reply(NOTES, hold=threading.Event()))
    pi = on_a_local_server(world)
    [request] = eventually(lambda: provider.summary_requests)
    pi.prompt(filler("quick question", 20), step("look", 10))
    assert (request.hung_up, provider.rejected, pi.complaints()) == (True, [], [])
