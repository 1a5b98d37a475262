"""What a recorded session costs in real Pi, with and without Pith, on the rig's caching server."""

import json
import re
import time
from itertools import count, product

from in_pi import world_with

from rig.provider import Reply, Until, message_text
from rig.scripts import filler, replay, steps
from rig.world import eventually

PRICES = {"input": 5, "output": 25, "cacheRead": 0.5, "cacheWrite": 6.25}
CHEAP_READS = PRICES | {"cacheRead": 0.25}
LINE_CHARACTERS = 160  # Of a note. Models write fewer lines than are asked for; this writes all.
STOCK_SUMMARY_TOKENS = 1200  # For each of the two requests of a split turn.
SUMMARY_TURNS = 6  # The turns that the agent takes while a summary is written.
# With the recording's own pauses, time runs this much faster, and the cache lasts 2 s for 5 min.
TIME_SCALE, CACHE_SECONDS = 150, 2


def last_paths(request):
    """The summarizer asks to keep the three files that were used last."""
    calls = [call for message in request.messages for call in message.get("tool_calls") or []]
    paths = [json.loads(call["function"]["arguments"]).get("path") for call in reversed(calls)]
    return ", ".join(list(dict.fromkeys(filter(None, paths)))[:3])


def realistic_summaries(provider):
    numbers = count()

    def summarize(request):
        question = message_text(request.messages[-1])
        text = f"## Goal\n{filler('summary', STOCK_SUMMARY_TOKENS)}"
        if asked := re.search(r"Write at least (\d+) lines", question):
            shelve = re.search(r"name at least\s(\d+) notes", question)
            known = re.findall(r"(?m)^- (n\d+) \d", request.text)[: int(shelve[1]) if shelve else 0]
            notes = (
                f"- {next(numbers)} ".ljust(LINE_CHARACTERS, ".") for _ in range(int(asked[1]))
            )
            kept = re.findall(r"(?m)^- (n\d+) \D", request.text)
            commands = [f"Retire: {', '.join(kept)}", f"Shelve: {', '.join(known)}"]
            text = "\n".join([*commands, "## Learned", *notes, f"Keep: {last_paths(request)}"])
        turns, deadline = len(provider.chat_requests) + SUMMARY_TURNS, time.monotonic() + 0.4

        def is_written():
            return len(provider.chat_requests) >= turns or time.monotonic() > deadline

        return Reply(text, hold=Until(is_written))

    return summarize


def priced_world(world, window, prices, cache_seconds=300):
    world.add_model("main/chat", window, cost=prices, promptCache={"short": cache_seconds})
    world.provider.cache.seconds = cache_seconds
    world.provider.summarize = realistic_summaries(world.provider)
    return world.start()


def session_bill(path, system, window, prices, has_pauses):
    """Dollars, and the number of compactions."""
    with world_with("recommended" if system == "pith" else "stock") as world:
        pi = priced_world(world, window, prices, CACHE_SECONDS if has_pauses else 300)
        provider, before = world.provider, None
        for prompt, replies in replay(path, 10**9):
            sent = [reply.recorded_at for reply in replies if reply.recorded_at]
            if has_pauses and before:
                # Past two lifetimes, a longer pause changes nothing.
                time.sleep(min(max(sent[0] - before, 0) / TIME_SCALE, 2.5 * CACHE_SECONDS))
            pi.prompt(prompt, *replies)
            before = sent[-1]
            pi.events.clear()
        eventually(lambda: all(request.ended for request in provider.requests))
        assert not (pi.failed_turns() or provider.rejected)
        dollars = sum(request.cost(prices) for request in provider.requests)
        return dollars, len(pi.compactions())


def measure(recordings):
    figures = {}
    variants = {
        "": (PRICES, False),
        ", cheap reads": (CHEAP_READS, False),
        ", pauses": (PRICES, True),
    }
    for path, window, variant in product(recordings, (1_000_000, 200_000), variants):
        name = f"{path.stem[:16]}, {window // 1000}k{variant}"
        stock, _ = session_bill(path, "stock", window, *variants[variant])
        ours, compactions = session_bill(path, "pith", window, *variants[variant])
        figures[f"{name}: stock, $"] = stock
        figures[f"{name}: Pith, % of that, in {compactions} compactions"] = 100 * ours / stock
    return figures


def cold_return(_, rounds=3):
    """From a prompt to its request, after the cache of a 95k context has expired."""
    figures = {}
    for system in ("stock", "pith"):
        waits = []
        for _ in range(rounds):
            with world_with("recommended" if system == "pith" else "stock") as world:
                pi = priced_world(world, 1_000_000, PRICES, CACHE_SECONDS)
                pi.prompt("go", *steps(47, 2000))
                time.sleep(2.5 * CACHE_SECONDS)
                sent = time.perf_counter()
                pi.prompt("I am back")
                request = world.provider.chat_requests[-1]
                waits.append(1000 * (request.started - sent))
        figures[f"cold return, {system}: first request, tokens"] = request.tokens
        figures[f"cold return, {system}: wait, ms"] = sorted(waits)[rounds // 2]
    return figures
