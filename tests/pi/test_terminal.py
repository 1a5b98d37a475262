"""What a user sees of compaction in Pi's terminal."""

import threading

import pytest

from pith.policy.files import RECOMMENDED
from rig.provider import Reply
from rig.scripts import steps
from rig.terminal import CTRL_U, DOWN, ENTER, ESC, TAB, UP, Terminal
from rig.world import eventually

pytestmark = pytest.mark.every_pi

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
    terminal.see("· 1 s (Esc cancels)", "compacting")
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


@pytest.mark.parametrize("key", [ENTER, ESC], ids=["yes", "no"])
def test_the_first_start_asks_once_and_only_in_a_terminal(world, key):
    assert world.run("-p", "hello").returncode == 0
    world.start().prompt("hello")
    terminal = Terminal(world, is_first_start=True)
    terminal.see("recommended policy?", "sends nothing anywhere else", "never used")
    assert not (world.agent_dir / "compaction.json").exists()
    terminal.press(key)
    terminal.see("compacts in" if key == ENTER else "Pith", without="recommended policy?")
    eventually((world.agent_dir / "pith/asked").exists)
    assert (world.agent_dir / "compaction.json").exists() == (key == ENTER)
    terminal = Terminal(world, is_first_start=True)
    terminal.command("/pith cancel")
    terminal.see("No summary is being prepared", without="recommended policy?")


def test_the_checkpoint_scrolls_and_shows_the_users_words_as_typed(world, provider):
    world.configure(style="pith")
    provider.summarize = Reply("## Learned\n" + "".join(f"- Fact `{n}`.\n" for n in range(80)))
    terminal = Terminal(world, columns=60, rows=30)
    provider.chat.extend([*steps(3, 300), Reply("done now")])
    terminal.command("Keep *stars*, <tags> and __init__ [x](y).")
    terminal.see("done now")
    terminal.command("/pith compact")
    terminal.see("Pith compacted")
    terminal.command("/pith show")
    terminal.see("tokens stand for", "n1 Fact 0.", "more", without="n80")
    terminal.press(" " * 9)
    terminal.see("n80 Fact 79.", "1. Keep *stars*, <tags> and __init__ [x](y).", "end")
    terminal.press(ESC)
    terminal.see("done now", without="escape close")
    terminal.command("/pith recall step-0 line")
    terminal.see("Recall: step-0 line", "best first", "bash result ·")
    assert colour(terminal, "line 0") != colour(terminal, "....")


def test_escape_leaves_a_hand_over_and_a_branch_alone_and_both_then_work(world, provider):
    world.configure(**RECOMMENDED)
    provider.summaries.extend([Reply(hold=threading.Event())] * 2)
    provider.chat.extend([*steps(2, 3000), Reply("First done."), Reply("Second done.")])
    terminal = Terminal(world)
    for prompt, answer in (("one", "First done."), ("two", "Second done.")):
        terminal.command(prompt)
        terminal.see(answer)

    def leave_branch():
        terminal.command("/tree")
        terminal.see("Session Tree")
        terminal.press(UP, ENTER)
        terminal.see("No summary")
        terminal.press(DOWN, ENTER)

    def escape(request_number):
        terminal.wait(lambda: provider.summary_requests[request_number:])
        terminal.press(ESC)
        terminal.wait(lambda: provider.summary_requests[request_number].hung_up)

    terminal.command("/pith new")
    terminal.see("checkpoint for the new session")
    escape(0)
    terminal.see("Second done.", without="checkpoint for the new session")
    leave_branch()
    escape(1)
    terminal.see("Second done.", "Navigation cancelled")
    [entries] = world.sessions()
    assert not {"compaction", "branch_summary"} & {entry["type"] for entry in entries}
    leave_branch()
    terminal.see("Branch summary", without="Second done.")
    provider.chat.append(Reply("Third done."))
    terminal.press(CTRL_U)  # This clears the prompt that Pi has put back into the editor.
    terminal.command("/pith new three")
    terminal.see("Third done.", "handed over", without="First done.")
    terminal.command("/pith help")
    terminal.see("Start a new session from", without="Usage:")
