"""Pith inside real Pi, beside stock Pi in the same run, against the scripted model server.

A pause is the time from the end of one reply to the arrival of the conversation's next request, as
the server sees it. It includes one replayed tool call.
"""

import os
import random
import signal
import tempfile
import time
from contextlib import ExitStack, closing, contextmanager, suppress
from itertools import pairwise, product
from pathlib import Path
from statistics import median

from large import write_large

from pith.policy.files import RECOMMENDED
from rig.provider import Call, Reply
from rig.realistic import summarizer
from rig.scripts import filler, steps
from rig.world import World

POLICIES = {"stock": None, "recommended": RECOMMENDED}
TIME_SCALE = 100  # Models write this much faster than they really do.
COMMANDS = [
    "/pith preview",
    "/pith compact",
    "/pith",
    "/pith pin Use tabs.",
    "/pith forget p1",
    "/pith recall theme colors",
    "/pith undo",
]
THINKING_SECONDS = 0.05  # A faster reply than any model gives.


@contextmanager
def world_with(policy):
    with tempfile.TemporaryDirectory() as folder, closing(World(Path(folder))) as world:
        if POLICIES[policy] is None:
            world.uninstall()
        else:
            world.configure(**POLICIES[policy])
        world.provider.summarize = summarizer(TIME_SCALE)
        yield world


def pauses(requests):
    """In milliseconds, between turns that no compaction separates."""
    return [
        1000 * (later.started - earlier.ended)
        for earlier, later in pairwise(requests)
        if later.messages[: len(earlier.messages)] == earlier.messages
    ]


def ordinary_turns(recordings, pairs=4, rounds=6):
    """Two Pis stay open and take turns, so that the machine's noise falls on both."""
    figures = {}
    for entries in (100, 10_000):
        taken = {"stock": [], "recommended": []}
        for _ in range(pairs):
            with ExitStack() as stack:
                running = []
                for policy in taken:
                    world = stack.enter_context(world_with(policy))
                    path = world.root / "session.jsonl"
                    write_large(path, recordings, entries=entries, cwd=world.project)
                    running.append((policy, world.provider, world.start("--session", path)))
                for _, (policy, provider, pi) in product(range(rounds), running):
                    provider.requests.clear()
                    pi.prompt("go", *steps(10, 50, delay=THINKING_SECONDS))
                    taken[policy] += pauses(provider.chat_requests)
        stock, ours = map(median, taken.values())
        figures[f"turn at {entries:,} entries: stock, ms"] = stock
        figures[f"turn at {entries:,} entries: added, ms"] = ours - stock
    return figures


def start_up(recordings, rounds=40):
    """Until RPC mode answers, and until a prompt sent right then reaches the server."""
    figures = {}
    for name, megabytes in (("new session", 0), ("40 MB session", 40)):
        with world_with("stock") as stock, world_with("recommended") as pith:
            taken, arguments = {stock: [], pith: []}, {stock: [], pith: []}
            for world in taken if megabytes else ():
                path = world.root / "session.jsonl"
                write_large(path, recordings, megabytes=megabytes, cwd=world.project)
                arguments[world] = ["--session", path]
            for _ in range(rounds + 1):
                for world, times in taken.items():
                    started = time.perf_counter()
                    with closing(world.start(*arguments[world])) as pi:
                        ready = time.perf_counter()
                        pi.prompt("go")
                    times.append((ready - started, world.provider.requests[-1].started - started))
        for column, until in enumerate(("ready", "first request")):
            base, ours = (median(row[column] for row in taken[w][1:]) for w in (stock, pith))
            figures[f"start, {name}, {until}: stock, ms"] = 1000 * base
            figures[f"start, {name}, {until}: added, %"] = 100 * (ours / base - 1)
    return figures


def commands_and_memory(recordings):
    figures = {}
    for megabytes in (0.1, 4, 40):
        with world_with("recommended") as world:
            path = world.root / "session.jsonl"
            write_large(path, recordings, megabytes=megabytes, cwd=world.project)
            pi = world.start("--session", path)
            pi.prompt("go", *steps(12, 3000, delay=0.3))
            for command in COMMANDS:
                pi.command("/pith")
                started = time.perf_counter()
                pi.request("prompt", message=command)
                name = " ".join(command.split()[:2])
                figures[f"{megabytes} MB: {name}, ms"] = 1000 * (time.perf_counter() - started)
            status = Path(f"/proc/{world.engines()[0]}/status").read_text()
            peak = int(status.partition("VmHWM:")[2].split()[0]) / 1000
            figures[f"{megabytes} MB: engine's peak memory, MB"] = peak
    return figures


def soak(_, runs=100, turns=50):
    """Each run states a rule and fills the context once. The engine is killed at random."""
    rng, kills = random.Random(1), 0

    def killing(reply):
        def answer(_):
            nonlocal kills
            for pid in world.engines():
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
                    kills += 1
            return reply

        return answer

    figures = {}
    for policy in ("stock", "recommended"):
        with world_with(policy) as world:
            world.add_model("main/chat", 80_000)
            world.settings(compaction={"keepRecentTokens": 8000})
            provider, pi, medians, lost = world.provider, world.start(), [], 0
            rules = [f"Never change the file legacy_{run}.py." for run in range(runs)]
            for run, rule in enumerate(rules):
                calls = (
                    Call("read", {"path": f"src/part_{run}_{n}.py"}, filler(f"name_{n}", 950))
                    for n in range(turns - 1)
                )
                is_timed = not runs // 10 <= run < runs - runs // 10
                replies = [Reply(calls=[call], delay=THINKING_SECONDS * is_timed) for call in calls]
                pi.prompt(rule, *(killing(r) if rng.random() < 0.005 else r for r in replies))
                lost += len(provider.rejected) + turns - len(provider.chat_requests)
                medians.append(median(pauses(provider.chat_requests)))
                last = provider.chat_requests[-1].text
                provider.requests.clear()
                pi.events.clear()
            figures |= {
                f"soak, {policy}: compactions": len(pi.compactions()),
                f"soak, {policy}: lost turns": lost + len(pi.failed_turns()),
                f"soak, {policy}: lost rules": sum(rule not in last for rule in rules),
                f"soak, {policy}: pause in the first tenth, ms": median(medians[: runs // 10]),
                f"soak, {policy}: pause in the last tenth, ms": median(medians[-runs // 10 :]),
            }
    return figures | {"soak: engine kills": kills}
