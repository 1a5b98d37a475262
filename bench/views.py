"""How long the reader takes to open and to answer a key, in real Pi's terminal at 80 by 24.

A time runs from sending the command or the key until the frame that answers it has arrived.
"""

import os
import threading
import time
from collections import defaultdict
from statistics import median

from in_pi import world_with
from large import write_large

from rig.provider import Reply
from rig.scripts import steps
from rig.terminal import ENTER, Terminal

ROUNDS = 7
VIEWS = {
    "/pith show": "tokens stand for",
    "/pith preview": "Compacting now",
    "/pith history": "The screen goes on",
    "/pith recall theme colors": "best first",
}
KEYS = {"line": "k", "screen": "b", "section": "[", "start": "g", "end": "G"}
# A search for what is not there reads all of the text.
SEARCHES = {"a common word": ("the", "Hit "), "a missing word": ("xyzzy", "Not found")}


def measure(recordings):
    times = defaultdict(list)
    for megabytes, is_running in ((4, False), (40, False), (40, True)):
        with world_with("recommended") as world:
            path = world.root / "session.jsonl"
            write_large(path, recordings, megabytes=megabytes, cwd=world.project)
            terminal = Terminal(world, "--session", path, columns=80, rows=24, ready="compacts in")
            work(terminal, world.provider, "first")
            terminal.command("/pith compact")
            terminal.see("Pith compacted")
            work(terminal, world.provider, "second")
            if is_running:
                keep_running(terminal, world.provider)
            for one_round in [reading] * ROUNDS + [forgetting] * 3:
                for name, taken in one_round(terminal):
                    times[f"{megabytes} MB{', running' * is_running}: {name}"].append(taken)
    figures = {}
    for name, taken in times.items():
        figures[f"{name}, first, ms"], figures[f"{name}, median, ms"] = taken[0], median(taken)
    return figures | {"load average": os.getloadavg()[0]}


def work(terminal, provider, prompt):
    provider.chat.extend([*steps(12, 3000, prompt), Reply(f"done with {prompt}")])
    terminal.command(prompt)
    terminal.see(f"done with {prompt}")


def keep_running(terminal, provider):
    """The agent writes at a model's speed, and runs a command every two seconds."""
    provider.chat.extend(steps(500, 100, "busy", text="Still at work. " * 32, speed=60))
    provider.chat.append(Reply(hold=threading.Event()))
    terminal.command("go on")
    terminal.see("Still at work")


def reading(terminal):
    for command in VIEWS:
        yield command, opening_ms(terminal, command)
        if command == "/pith history":
            yield from ((f"key: {name}", answer_ms(terminal, key)) for name, key in KEYS.items())
            for name, (word, said) in SEARCHES.items():
                terminal.press(f"/{word}")
                terminal.see(f"/{word}", without="h keys")
                yield f"search for {name}", answer_ms(terminal, ENTER, said)
        close(terminal)


def forgetting(terminal):
    """It rewrites the checkpoint, and recall then has to prepare its texts again."""
    opening_ms(terminal, "/pith show")
    terminal.press("/.....", ENTER, "x")
    terminal.see("Forget this")
    yield "forgetting a note", answer_ms(terminal, "y", "Forgotten")
    close(terminal)
    yield "recall after forgetting", opening_ms(terminal, "/pith recall theme colors")
    close(terminal)


def close(terminal):
    terminal.press("q")
    terminal.see(without="q close")


def opening_ms(terminal, command):
    return answer_ms(terminal, f"\x1b[200~{command}\x1b[201~{ENTER}", VIEWS[command])


def answer_ms(terminal, keys, sign=None):
    """Without a `sign`, any change of the page is the answer."""
    pause_ends = time.monotonic() + 0.2
    while time.monotonic() < pause_ends:
        terminal.read(0.02)
    before, started = terminal.panel, time.perf_counter()
    terminal.press(keys)
    terminal.wait(lambda: sign in terminal.text if sign else terminal.panel != before)
    return 1000 * (terminal.frame_time - started)
