"""`auto.saveCost` in real Pi, and its figures beside the real bill."""

import json
import re
import threading
import time

import pytest

from pith.policy.files import RECOMMENDED
from rig.provider import Reply, enough
from rig.scripts import filler, step, steps
from rig.world import PRICES, eventually

POLICY = RECOMMENDED | {"auto": {"background": True, "saveCost": True}}
NOTES = "## Learned\n- The heron flag is 7.\n## Open\n- Go on."
CACHE_SECONDS = 3
FREE = dict.fromkeys(PRICES, 0)


@pytest.fixture(autouse=True)
def recommended(world):
    world.add_model("main/chat", 1_000_000)
    world.configure(**POLICY)
    world.provider.summarize = enough(NOTES)


def causes(pi):
    return [entry["details"]["pith"]["cause"] for entry in pi.compactions()]


def work(world, tokens, *args):
    pi = world.start(*args)
    pi.prompt("go", *steps(tokens // 2000, 2000, hold=world.between_jobs))
    return pi


def test_a_long_session_is_compacted_early_and_says_what_that_saved(world, provider):
    pi = work(world, 140_000)
    [compaction] = pi.compactions()
    [start] = world.log("compaction_start")
    assert 100_000 <= start["tokensBefore"] < compaction["tokensBefore"] < 125_000
    assert any("cheaper than carrying it" in text for text in pi.notices())
    assert re.search(r"Summaries cost \$0\.\d+.* saved an estimated \$0\.", pi.command("/pith"))


def test_pith_says_what_the_field_would_do_where_it_is_missing(world):
    world.configure(**POLICY | {"auto": {"background": True}})
    assert "saveCost would compact at about 100k" in world.start().command("/pith")


def test_the_trigger_stays_under_a_price_step(world, provider):
    tier = {name: 5 * price for name, price in PRICES.items()} | {"inputTokensAbove": 100_000}
    world.add_model("main/chat", 1_000_000, cost=PRICES | {"tiers": [tier]})
    pi = work(world, 140_000)
    assert 90_000 < max(request.tokens for request in provider.requests) <= 100_000
    assert causes(pi) == ["price step"]


def leave(world, tokens=94_000):
    """The user leaves a session of this size, whose cache lasts a few seconds."""
    world.add_model("main/chat", 1_000_000, name="Claude", promptCache={"short": CACHE_SECONDS})
    world.provider.cache.seconds = CACHE_SECONDS
    return work(world, tokens)


def let_the_cache_expire(provider):
    """Pith judges the cache by the clock, so this time has to pass."""
    time.sleep(max(provider.requests[-1].started + CACHE_SECONDS + 0.1 - time.perf_counter(), 0))


@pytest.mark.parametrize("how", ["late", "with another model", "after a resume"])
@pytest.mark.first_cases(1)
def test_a_cold_return_commits_the_summary_before_the_first_request(world, provider, how):
    world.add_model("main/other", 1_000_000)
    pi = leave(world)
    provider.cache.seconds = 300  # On a busy machine, the fork can take a second to arrive.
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
    [line] = [text for text in pi.notices() if "the cache had expired" in text]
    before, after = (1000 * float(size) for size in re.findall(r"([\d.]+)k", line)[:2])
    assert (before, after) == pytest.approx((fork.tokens, first.tokens), rel=0.05)
    [shown] = json.loads(world.pith("inspect", "--json").stdout)["compactions"]
    assert (shown["tokensBefore"], shown["tokensAfter"]) == pytest.approx((before, after), abs=60)
    pi.prompt("and on")
    assert (provider.chat_requests[-1].extends(first), pi.complaints()) == (True, [])


@pytest.mark.parametrize("how", ["after the summary", "after a resume"])
@pytest.mark.first_cases(1)
def test_a_warm_return_keeps_the_history(world, provider, how):
    pi = leave(world)
    last = provider.chat_requests[-1]
    eventually(lambda: pi.entries("custom"))
    world.add_model("main/chat", 1_000_000, name="Claude", promptCache={"short": 300})
    if how == "after a resume":
        pi.close()
        pi = world.start("--continue")
    pi.prompt("I am back")
    assert (provider.chat_requests[-1].extends(last), pi.compactions()) == (True, [])


def one_compact(world):
    pi = work(world, 60_000)
    pi.compact()
    pi.prompt("more", *steps(5, 2000, "more"))
    return pi


def compact_at_the_end(world):
    pi = work(world, 60_000)
    pi.compact()
    return pi


def large_system_prompt(world):
    world.add_model("main/chat", 128_000)
    (world.project / "AGENTS.md").write_text(filler("rule", 60_000))
    return work(world, 120_000)


def cold_return(world):
    world.settings(cacheWarming="off")
    pi = leave(world)
    time.sleep(2 * CACHE_SECONDS)
    pi.prompt("I am back", *steps(5, 2000, "more"))
    return pi


@pytest.mark.parametrize(
    "session", [one_compact, compact_at_the_end, large_system_prompt, cold_return]
)
@pytest.mark.first_cases(1)
def test_the_saving_that_pith_claims_is_the_real_one(world, provider, session):
    def bill():
        provider.requests.clear()
        provider.cache.clear()
        pi = session(world)
        eventually(world.between_jobs.is_set)
        pi.await_notes()
        return sum(request.cost(PRICES) for request in provider.requests), pi

    provider.summarize = enough(f"## Goal\n{filler('summary', 1000)}")
    with_pith, pi = bill()
    line = pi.command("/pith").splitlines()[-1]
    claimed = float(re.findall(r"\$([\d.]*\d)", line)[-1]) * (-1 if "more than" in line else 1)
    stats = json.loads(world.pith("stats", "--json").stdout)
    pi.close()
    world.uninstall()
    stock, _ = bill()
    assert claimed == pytest.approx(stock - with_pith, abs=0.05 * stock)
    assert stats["saving"]["estimate"] == pytest.approx(claimed, abs=0.006)


SUBSCRIPTION = """pi.registerProvider("main", { oauth: {
    name: "Main", isSubscription: true, login: async () => ({}), refreshToken: async (c) => c,
    getApiKey: (c) => c.access } });"""


@pytest.mark.parametrize("account", ["free", "subscription"])
@pytest.mark.every_pi
def test_without_a_bill_pith_speaks_of_tokens(world, provider, account):
    if account == "free":
        world.add_model("main/chat", 1_000_000, cost=FREE)
    else:
        world.extension("login", SUBSCRIPTION)
        login = {"type": "oauth", "access": "a", "refresh": "r", "expires": 2**50}
        world.write("auth.json", {"main": login})
    pi = one_compact(world)
    shown = [*pi.notices(), pi.command("/pith"), world.pith("stats").stdout]
    assert [text for text in shown if "$" in text] == []
    assert re.search(r"Summaries used \S+ tokens. .* \d+% (more|fewer) tokens", shown[-2])


def test_no_transcript_follows_a_fork_that_is_refused_for_quota(world, provider):
    provider.summarize = Reply("You exceeded your current quota.", status=429)
    pi = work(world, 40_000)
    pi.compact()
    assert {request.is_fork for request in provider.summary_requests} == {True}
    assert ["quota" in text for text in pi.complaints()] == [True]


@pytest.mark.release
def test_no_summary_is_prepared_while_pi_keeps_the_cache_warm(world, provider):
    costly = {name: 20 * price for name, price in PRICES.items()}
    world.add_model("main/chat", 1_000_000, name="Claude", promptCache={"short": 11}, cost=costly)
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
