"""What a user sees of compaction in Pi's terminal."""

import threading

import pytest

from pith.policy.files import RECOMMENDED
from rig.provider import Reply, enough
from rig.scripts import step, steps
from rig.terminal import BACKSPACE, CTRL_U, DOWN, ENTER, ESC, TAB, UP, Terminal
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
@pytest.mark.first_cases(1)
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


@pytest.mark.parametrize("mode", ["fullscreen", pytest.param("regular", marks=pytest.mark.release)])
def test_after_three_compactions_a_person_finds_an_answer_and_corrects_a_note(world, mode):
    provider = world.provider
    world.configure(style="pith")
    terminal = Terminal(world, "--tui-mode", mode, columns=80, rows=24)
    for part in range(3):
        facts = "".join(
            f"- Service {part}.{n} has port {8000 + 100 * part + n}.\n" for n in range(40)
        )
        provider.summarize = Reply(f"## Learned\n{facts}## Open\n- Part {part + 1}.")
        answer = f"The lock of part {part} is *held* by \x1b[31mcron."
        provider.chat.extend([*steps(2, 300, text=answer), *steps(2, 300), Reply(f"done {part}")])
        terminal.command(f"Who holds lock {part}?")
        terminal.see(f"done {part}")
        terminal.command("/pith compact")
        terminal.wait(lambda count=part: world.log("compaction_end")[count:])
        terminal.see("/pith history shows the earlier conversation.")

    terminal.command("/pith history")
    terminal.see("The screen goes on from here.")
    terminal.press("/lock of part 0", ENTER)
    terminal.see("You, message 1", "→ Agent: The lock of part 0 is *held* by \\x1b[31mcron.")
    terminal.press("j", ENTER)
    terminal.see("step-0 line 1 ")
    terminal.press("qq")
    terminal.see(without="q close")

    terminal.command("/pith show")
    terminal.see("+ marks the 41 notes", "Open + n123 Part 3.", "- n1 Service 0.0")
    terminal.press("/8105", ENTER, "c")
    terminal.see("Correct n47")
    terminal.press(BACKSPACE * 5, "9.", ENTER)
    terminal.see("Pinned p1 in place of n47", "→ - n48", without="8105")
    terminal.press("xy")
    terminal.see("Forgotten.", "→ - n49")
    terminal.press(ESC)
    terminal.see("Forgot n48", without="q close")
    if mode == "fullscreen":  # In the other mode the page has pushed the chat into the scrollback.
        assert ("done 2" in terminal.text, terminal.text.count("[compaction]")) == (True, 1)

    provider.chat.append(Reply("noted"))
    terminal.command("go on")
    terminal.see("noted")
    sent = provider.chat_requests[-1].text
    assert ("p1 Service 1.5 has port 9." in sent, "8105" in sent, "8106" in sent) == (1, 0, 0)

    terminal.command("/pith recall step-1 line 9")
    terminal.see("Recall: step-1 line 9", "best first", "bash result (make step-1)")
    terminal.press(ENTER)
    terminal.see("→ step-1 line 9 ")


@pytest.mark.parametrize("is_running", [True, pytest.param(False, marks=pytest.mark.release)])
def test_notes_that_follow_are_not_announced_as_a_second_compaction(world, provider, is_running):
    world.configure(**RECOMMENDED)
    written, answered = threading.Event(), threading.Event()
    provider.summaries.append(enough("## Open\n- Feed the heron.", hold=written))
    provider.chat.extend([*steps(12, 3000), Reply("first done")])
    terminal = Terminal(world, rows=60)
    terminal.command("go")
    terminal.see("first done")
    terminal.command("/compact")
    terminal.see("excerpts ahead of the notes", "/pith history shows")
    if is_running:
        provider.chat.extend([step("held", 10, hold=answered), *steps(1, 10), Reply("second done")])
        terminal.command("more")
        terminal.wait(lambda: len(provider.chat) == 2)
    written.set()
    terminal.wait(lambda: world.log("request_end"))
    terminal.command("/pith show")
    terminal.see("Checkpoint")
    answered.set()
    terminal.press("q")
    terminal.see("Pith's notes have come", *["second done"] * is_running, without="q close")
    assert terminal.text.count("[compaction]") == 1
    terminal.command("/pith show")
    terminal.see("n1 Feed the heron.", "All notes are from the latest", "main/chat")
    terminal.press("q")
    terminal.see(without="q close")
    provider.chat.append(Reply("third done"))
    terminal.command("last")
    terminal.see("third done")
    later = provider.chat_requests[-1 - 2 * is_running :]
    assert all("n1 Feed the heron." in request.text for request in later)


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
