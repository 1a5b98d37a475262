"""How long a compaction holds up the agent or the user, at the speed that real models have.

A wait ends when the conversation's next request arrives, or when a command returns. The model's
time runs faster than real time, so the part of a wait that was spent on a summary is scaled back.
"""

import time
from functools import partial
from itertools import pairwise, product

from in_pi import TIME_SCALE, world_with

from rig.builder import SessionBuilder
from rig.compacting import allow_tree, go_back
from rig.provider import Call, Reply
from rig.realistic import TOKENS_PER_SECOND, finish_run
from rig.scripts import filler, replay, steps
from rig.world import PRICES

WINDOWS = (64_000, 128_000, 200_000, 1_000_000)
TURN = {"speed": TOKENS_PER_SECOND * TIME_SCALE, "delay": 2 / TIME_SCALE}
REPLAYED_TURNS = 220


def real_seconds(world, start, end):
    """A background job may end within a wait by chance, unless Pith says that someone waits."""
    has_waited = any("compacting" in (text or "") for text in world.running[-1].statuses())
    on_model = sum(
        request.ended - max(request.started, start)
        for request in world.provider.summary_requests
        if request.ended and start < (request.ended if has_waited else request.started)
        if request.ended <= end
    )
    return end - start + on_model * (TIME_SCALE - 1)


def longest_pause(world, began=None):
    """Among those at which the context was compacted. `began` is when the first prompt was sent."""
    turns = world.provider.chat_requests
    spans = [(a.ended, b.started) for a, b in pairwise(turns) if not b.extends(a)]
    spans += [(began, turns[0].started)] if began else []
    return max((real_seconds(world, *span) for span in spans), default=0.0)


def work(pi, turns):
    """Runs of up to 16 turns, each of which adds 2,000 tokens."""
    for done in range(0, turns, 16):
        pi.prompt("Do the next part.", *steps(min(turns - done, 16), 2000, **TURN))
    return pi


def automatic(runs, world, window, name="chat", prices=PRICES):
    world.add_model(f"main/{name}", window, cost=prices)
    world.settings(defaultModel=name)
    pi = world.start()
    for prompt, replies in runs():
        assert finish_run(pi, world.provider, prompt, replies)
    return longest_pause(world)


def with_90k(world, window=200_000):
    """Or with as much as a smaller window holds before its first job."""
    world.add_model("main/chat", window)
    allow_tree(world)
    return work(world.start(), min(44, window // 4000))


def manual(world, window):
    pi, began = with_90k(world, window), time.perf_counter()
    assert pi.compact(awaits_notes=False)["success"]
    pi.prompt("Go on.")
    return real_seconds(world, began, world.provider.chat_requests[-1].started)


def resumed(world, window):
    world.add_model("main/chat", window)
    session = SessionBuilder(str(world.project))
    for number in range(87):
        if number % 16 == 0:
            session.user("Do the next part.")
        session.bash(f"make {number}", filler(f"old-{number}", 2000))
    session.assistant("So far, so good.")
    pi = world.start("--session", session.write(world.root / "session.jsonl"))
    began = time.perf_counter()
    pi.prompt("Go on.", *steps(8, 2000, **TURN))
    return longest_pause(world, began)


def overflow(world, window):
    """The server's window is smaller than Pi believes."""
    world.add_model("main/chat", window, real_window=min(window * 6 // 10, 95_000))
    work(world.start(), min(window // 3000, 50))
    return longest_pause(world)


def large_results(world, window):
    """Four results of 12,000 tokens arrive in one turn, 33,000 tokens below the window."""
    world.add_model("main/chat", window)
    calls = [Call("read", {"path": f"{n}.log"}, filler(f"log-{n}", 12_000)) for n in range(4)]
    pi = work(world.start(), (window - 33_000) // 2020)
    pi.prompt("Read the logs.", Reply(calls=calls), *steps(2, 2000, "after", **TURN))
    return longest_pause(world)


def new_session(world, _):
    pi, began = with_90k(world), time.perf_counter()
    pi.command("/pith new")
    assert pi.compactions()
    return real_seconds(world, began, time.perf_counter())


def tree(world, _):
    pi = with_90k(world)
    first, began = pi.entries("message")[1]["id"], time.perf_counter()
    go_back(pi, first)
    assert pi.entries("branch_summary")
    return real_seconds(world, began, time.perf_counter())


def measure(recordings):
    recorded = partial(automatic, partial(replay, recordings[0], REPLAYED_TURNS, **TURN))
    gateway = partial(recorded, name="claude-opus-5-5", prices=dict.fromkeys(PRICES, 0))
    cases = {
        "automatic": (recorded, WINDOWS),
        "a gateway without prices": (gateway, [200_000]),
        "/compact": (manual, WINDOWS),
        "resuming 175k": (resumed, WINDOWS),
        "an overflow": (overflow, WINDOWS),
        "large results": (large_results, WINDOWS[:3]),
        "/tree": (tree, [200_000]),
        "/pith new": (new_session, [200_000]),
    }
    for name, (wait, windows) in cases.items():
        policies = ["recommended"] if wait is new_session else ["stock", "recommended"]
        for window, policy in product(windows, policies):
            with world_with(policy) as world:
                yield f"{name}, {window // 1000}k, {policy}: s", wait(world, window)
