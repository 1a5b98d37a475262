"""What a session costs in real Pi, with and without Pith, on the rig's caching server."""

import math
import time
from functools import partial
from itertools import product
from typing import NamedTuple

from in_pi import world_with

from pith.policy.files import RECOMMENDED
from rig.realistic import RecordedPace, finish_run, set_system_prompt, summarizer, synthetic_runs
from rig.scripts import replay, steps
from rig.world import eventually

PRICES = {"input": 5, "output": 25, "cacheRead": 0.5, "cacheWrite": 6.25}
CHEAP_READS = PRICES | {"cacheRead": 0.25}
WINDOWS, SYSTEM_PROMPTS = (64_000, 128_000, 200_000, 1_000_000), (4000, 30_000, 60_000)
SYNTHETIC_TURNS = 240
TUNED_TOKENS = 110_000  # Pith compacts at about this size in a large window.
# For the cache to expire in pauses, time runs this much faster, and 2 s stand for 5 minutes.
TIME_SCALE, CACHE_SECONDS = 150, 2


class Conditions(NamedTuple):
    window: int = 1_000_000
    system_tokens: int = 4000
    prices: dict = PRICES
    thinking_tokens: int = 0  # Each summary has so many, on both sides.
    can_fork: bool = True
    cache_expires: bool = False
    stock_compacts_at: int | None = None
    threshold: int | None = None  # Pith has this one.


def start(world, policy, how):
    seconds = world.provider.cache.seconds = CACHE_SECONDS if how.cache_expires else 300
    for key in ("main/chat", "side/sum"):
        world.add_model(
            key, how.window, name="Claude", cost=how.prices, promptCache={"short": seconds}
        )
    set_system_prompt(world, how.system_tokens)
    if policy == "stock" and how.stock_compacts_at:
        world.settings(compaction={"reserveTokens": how.window - how.stock_compacts_at})
    if policy != "stock":
        auto = RECOMMENDED["auto"] | ({"thresholdTokens": how.threshold} if how.threshold else {})
        model = {} if how.can_fork else {"model": "side/sum"}
        world.configure(**RECOMMENDED | model | {"auto": auto})
    pi = world.start()
    # The replayed files are not on this machine. Without the folder, their texts are still kept.
    if policy != "stock":
        pi.command("/pith")
        world.project.rmdir()
    return pi


def session_bill(runs, policy, how):
    """Dollars, and the number of compactions. A session that gets stuck has no bill."""
    with world_with(policy) as world:
        pi, provider, before = start(world, policy, how), world.provider, None
        pace = RecordedPace(provider, how.thinking_tokens)
        for prompt, replies in runs():
            sent = [reply.recorded_at for reply in replies if reply.recorded_at]
            pace.advance_to(min(sent, default=0))
            if how.cache_expires and before:
                # Past two lifetimes, a longer pause changes nothing.
                time.sleep(min(max(sent[0] - before, 0) / TIME_SCALE, 2.5 * CACHE_SECONDS))
            if not finish_run(pi, provider, prompt, replies, pace):
                return math.nan, len(pi.compactions())
            before = sent and sent[-1]
            pi.events.clear()
        eventually(lambda: all(request.ended for request in provider.requests))
        assert policy == "stock" or not provider.rejected
        dollars = sum(request.cost(how.prices) for request in provider.requests)
        return dollars, len(pi.compactions())


def compared(name, runs, how):
    stock, _ = session_bill(runs, "stock", how)
    ours, compactions = session_bill(runs, "recommended", how)
    yield f"{name}: stock, $", stock
    yield f"{name}: Pith, $", ours
    yield f"{name}: Pith, % of that, in {compactions} compactions", 100 * ours / stock


def sessions(recordings):
    made_up = {"synthetic": partial(synthetic_runs, SYNTHETIC_TURNS)}
    return {path.stem[:16]: partial(replay, path, 10**9) for path in recordings} | made_up


def by_window(recordings):
    cells = product(sessions(recordings).items(), WINDOWS, SYSTEM_PROMPTS)
    for (name, runs), window, system in cells:
        if system < window / 2:
            label = f"{name}, {window // 1000}k, {system // 1000}k"
            yield from compared(label, runs, Conditions(window, system))


def by_conditions(recordings):
    """On the first two recordings."""
    harder = {"thinking": {"thinking_tokens": 4000}, "no fork": {"can_fork": False}}
    cases = {
        "tuned stock": Conditions(stock_compacts_at=TUNED_TOKENS),
        "both at 60k": Conditions(stock_compacts_at=60_000, threshold=60_000),
        "cheap reads": Conditions(prices=CHEAP_READS),
        "pauses": Conditions(cache_expires=True),
    }
    for (label, fields), window in product(harder.items(), WINDOWS):
        cases[f"{label}, {window // 1000}k"] = Conditions(window, **fields)
    for (label, how), path in product(cases.items(), recordings[:2]):
        yield from compared(f"{path.stem[:16]}, {label}", partial(replay, path, 10**9), how)


def cold_return(_, rounds=3):
    """From a prompt to its request, after the cache of a 95k context has expired."""
    for policy in ("stock", "recommended"):
        waits = []
        for _ in range(rounds):
            with world_with(policy) as world:
                world.provider.summarize = summarizer(TIME_SCALE)
                pi = start(world, policy, Conditions(system_tokens=1000, cache_expires=True))
                pi.prompt("go", *steps(47, 2000))
                time.sleep(2.5 * CACHE_SECONDS)
                sent = time.perf_counter()
                pi.prompt("I am back")
                request = world.provider.chat_requests[-1]
                waits.append(1000 * (request.started - sent))
        yield f"cold return, {policy}: first request, tokens", request.tokens
        yield f"cold return, {policy}: wait, ms", sorted(waits)[rounds // 2]
