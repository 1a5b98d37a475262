"""What a user sees of compaction in Pi's terminal."""

import threading

from rig.provider import Reply
from rig.scripts import steps
from rig.terminal import ENTER, ESC, TAB, Terminal
from rig.world import eventually

SWATCHES = """
pi.on("session_start", (_, { ui }) =>
    ui.setStatus("swatches", ui.theme.fg("accent", "ACCENT") + ui.theme.fg("dim", "DIM")));
"""


def colour(terminal, text):
    y, line = [(y, line) for y, line in enumerate(terminal.lines) if text in line][-1]
    return terminal.screen.buffer[y][line.index(text)].fg


def test_the_status_has_the_themes_colours_and_arguments_complete(world):
    world.write("pi-cpt.json", {"provider": "side", "model": "sum"})
    world.settings(theme="dark")
    world.extension("swatches", SWATCHES)
    terminal = Terminal(world)
    terminal.see("pith · 0% · sum", "ACCENT")
    assert colour(terminal, "pith ·") == colour(terminal, "ACCENT")
    assert colour(terminal, "· sum") == colour(terminal, "DIM") != colour(terminal, "ACCENT")
    terminal.press("/autocompact to")
    terminal.see("Switch these limits")
    terminal.press(TAB)
    terminal.see("/autocompact toggle", without="Switch these limits")
    terminal.press(ENTER)
    terminal.see("auto-compact @80% used")


def test_each_way_of_compacting_leaves_its_line_on_the_screen(world, provider):
    world.configure(style="pith", auto={"thresholdTokens": 30_000})
    terminal = Terminal(world)
    provider.chat.extend([*steps(3, 300), Reply("first done")])
    terminal.command("go")
    terminal.see("first done")

    provider.summaries.append(Reply(hold=threading.Event()))
    terminal.command("/pith compact")
    terminal.see("Esc cancels", "compacting")
    [request] = eventually(lambda: provider.summary_requests)
    terminal.press(ESC)
    terminal.see("first done", without="Esc cancels")
    eventually(lambda: request.hung_up)

    terminal.command("/pith compact")
    terminal.see("[compaction]", "Pith compacted 1.")
    provider.chat.extend([*steps(10, 3000), Reply("second done")])
    terminal.command("more")
    terminal.see("second done", "Pith compacted 3")
    provider.chat.extend([*steps(2, 3000), Reply("third done")])
    terminal.command("and more")
    terminal.see("third done")
    terminal.command("/compact")
    terminal.see("Pith compacted 2")
