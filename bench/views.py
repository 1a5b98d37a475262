"""How long each view of `/pith` takes to appear in real Pi's terminal.

A time runs from sending the command until the frame that shows the view has arrived.
"""

import time
from statistics import median

from in_pi import world_with
from large import write_large

from rig.provider import Reply
from rig.scripts import steps
from rig.terminal import ESC, Terminal

ROUNDS = 7
VIEWS = {
    "/pith show": "tokens stand for",
    "/pith preview": "Preview",
    "/pith recall theme colors": "best first",
    "/pith forget": "It leaves the checkpoint",
}


def measure(recordings):
    figures = {}
    for megabytes in (4, 40):
        with world_with("recommended") as world:
            path = world.root / "session.jsonl"
            write_large(path, recordings, megabytes=megabytes, cwd=world.project)
            terminal = Terminal(world, "--session", path, ready="compacts in")
            work(terminal, world.provider, "first")
            terminal.command("/pith compact")
            terminal.see("Pith compacted")
            work(terminal, world.provider, "second")
            for command, sign in VIEWS.items():
                times = [opening_ms(terminal, command, sign) for _ in range(ROUNDS)]
                figures[f"{megabytes} MB: {command}, first time, ms"] = times[0]
                figures[f"{megabytes} MB: {command}, median, ms"] = median(times)
    return figures


def work(terminal, provider, prompt):
    provider.chat.extend([*steps(12, 3000, prompt), Reply(f"done with {prompt}")])
    terminal.command(prompt)
    terminal.see(f"done with {prompt}")


def opening_ms(terminal, command, sign):
    time.sleep(0.2)
    terminal.read(0)
    started = time.perf_counter()
    terminal.command(command)
    terminal.see(sign)
    taken = 1000 * (terminal.frame_time - started)
    terminal.press(ESC)
    terminal.see(without=sign)
    return taken
