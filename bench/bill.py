"""What a session costs in real Pi, with and without Pith, on the rig's caching server."""

import math
import time
from functools import partial
from itertools import product

from in_pi import world_with

from rig.realistic import finish_run, set_system_prompt, summarizer, synthetic_runs
from rig.scripts import replay, steps
from rig.world import eventually

PRICES = {"input": 5, "output": 25, "cacheRead": 0.5, "cacheWrite": 6.25}
CHEAP_READS = PRICES | {"cacheRead": 0.25}
WINDOWS, SYSTEM_PROMPTS = (64_000, 128_000, 200_000, 1_000_000), (4000, 30_000, 60_000)
SYNTHETIC_TURNS = 240
# With the recording's own pauses, time runs this much faster, and the cache lasts 2 s for 5 min.
TIME_SCALE, CACHE_SECONDS = 150, 2


def priced_world(world, window, prices, cache_seconds=300):
    lifetime = {"short": cache_seconds}
    world.add_model("main/chat", window, name="Claude", cost=prices, promptCache=lifetime)
    world.provider.cache.seconds = cache_seconds
    world.provider.summarize = summarizer(world.provider)
    return world.start()


def session_bill(runs, policy, window, system_tokens, prices=PRICES, has_pauses=False):
    """Dollars, and the number of compactions. A session that gets stuck has no bill."""
    with world_with(policy) as world:
        set_system_prompt(world, system_tokens)
        pi = priced_world(world, window, prices, CACHE_SECONDS if has_pauses else 300)
        provider, before = world.provider, None
        for prompt, replies in runs():
            sent = [reply.recorded_at for reply in replies if reply.recorded_at]
            if has_pauses and before:
                # Past two lifetimes, a longer pause changes nothing.
                time.sleep(min(max(sent[0] - before, 0) / TIME_SCALE, 2.5 * CACHE_SECONDS))
            if not finish_run(pi, provider, prompt, replies):
                return math.nan, len(pi.compactions())
            before = sent and sent[-1]
            pi.events.clear()
        eventually(lambda: all(request.ended for request in provider.requests))
        assert policy == "stock" or not provider.rejected
        dollars = sum(request.cost(prices) for request in provider.requests)
        return dollars, len(pi.compactions())


def compared(name, runs, *how):
    stock, _ = session_bill(runs, "stock", *how)
    ours, compactions = session_bill(runs, "recommended", *how)
    return {
        f"{name}: stock, $": stock,
        f"{name}: Pith, $": ours,
        f"{name}: Pith, % of that, in {compactions} compactions": 100 * ours / stock,
    }


def sessions(recordings):
    made_up = {"synthetic": partial(synthetic_runs, SYNTHETIC_TURNS)}
    return {path.stem[:16]: partial(replay, path, 10**9) for path in recordings} | made_up


def by_window(recordings):
    figures = {}
    for (name, runs), window, system in product(
        sessions(recordings).items(), WINDOWS, SYSTEM_PROMPTS
    ):
        if system < window / 2:
            figures |= compared(
                f"{name}, {window // 1000}k, {system // 1000}k", runs, window, system
            )
    return figures


def by_price(recordings):
    figures = {}
    for path in recordings:
        name, runs = path.stem[:16], partial(replay, path, 10**9)
        figures |= compared(f"{name}, cheap reads", runs, 1_000_000, 4000, CHEAP_READS)
        figures |= compared(f"{name}, pauses", runs, 1_000_000, 4000, PRICES, True)
    return figures


def cold_return(_, rounds=3):
    """From a prompt to its request, after the cache of a 95k context has expired."""
    figures = {}
    for policy in ("stock", "recommended"):
        waits = []
        for _ in range(rounds):
            with world_with(policy) as world:
                pi = priced_world(world, 1_000_000, PRICES, CACHE_SECONDS)
                pi.prompt("go", *steps(47, 2000))
                time.sleep(2.5 * CACHE_SECONDS)
                sent = time.perf_counter()
                pi.prompt("I am back")
                request = world.provider.chat_requests[-1]
                waits.append(1000 * (request.started - sent))
        figures[f"cold return, {policy}: first request, tokens"] = request.tokens
        figures[f"cold return, {policy}: wait, ms"] = sorted(waits)[rounds // 2]
    return figures
