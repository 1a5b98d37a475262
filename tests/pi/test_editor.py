"""The settings editor in real Pi's terminal: keys, screens and saved files."""

import os
import signal

from pith.policy.files import RECOMMENDED
from rig.terminal import (
    BACKSPACE,
    CTRL_C,
    CTRL_G,
    CTRL_S,
    CTRL_U,
    DELETE,
    DOWN,
    ENTER,
    ESC,
    NEW_LINE,
    PAGE_DOWN,
    TAB,
    UP,
    Terminal,
)
from rig.world import PI_RELEASE

CTRL_E = "\x05"
BY_MODEL = "Policies by conversation model"
TITLE = "代码审查交接摘要，保留所有错误信息和尚未解决的风险以及下一步的计划"


def open_editor(terminal, *path, command="/compaction-settings"):
    terminal.command(command)
    terminal.see("ctrl+s save")
    terminal.choose(*path)


def close(terminal, key, said):
    terminal.press(key)
    terminal.see(said, without="ctrl+s save")


def test_defaults_are_staged_and_then_saved_or_discarded(world, provider):
    path = world.agent_dir / "compaction.json"
    pi = Terminal(world, "--approve")
    open_editor(pi, "Global", "Defaults", "Compaction style", "Codex-style")
    pi.see("Compaction style * Codex-style", "Reasoning effort Use conversation effort")
    pi.step(ESC)
    pi.see("Defaults *", "Not saved yet")
    close(pi, ESC, "Discarded")

    open_editor(pi, "Recommended", "Summary instructions", "Edit text")
    pi.press("never saved")
    close(pi, CTRL_C, "Discarded")
    assert not path.exists()

    open_editor(pi, "Recommended", command="/compaction-settings edit")
    pi.choose("Compaction model", "sum", "Context threshold")
    pi.press("150%", ENTER)
    pi.see('"150%" is not valid')
    pi.press(CTRL_U, "1.5m tokens", ENTER)
    pi.see("Context threshold * 1,500,000 tokens")
    pi.choose("Context threshold")
    pi.press(BACKSPACE, ESC)
    pi.see("Context threshold * 1,500,000 tokens")
    pi.choose("Summary instructions", "Edit text")
    pi.press("one", NEW_LINE, "two", ENTER)
    pi.see("Summary instructions * one two")
    pi.choose("Back")
    world.write("compaction.json", {"$schema": "mine", "defaults": {"effort": "low"}})
    pi.choose("Save changes")
    pi.see("Now in effect for main/chat: style pith", "pith · sum · auto-compact @")
    auto = RECOMMENDED["auto"] | {"thresholdTokens": 1_500_000}
    added = {"effort": "low", "model": "side/sum", "auto": auto, "instructions": "one\ntwo"}
    assert world.read("compaction.json") == {"$schema": "mine", "defaults": RECOMMENDED | added}

    # All in one burst: each key waits for its screen, and what follows the end is left unsent.
    open_editor(pi)
    pi.press(DOWN, ENTER, ENTER, DOWN * 4, ENTER, "80%", CTRL_S, "hello", ENTER)
    pi.wait(lambda: pi.panel == ["hello"])
    assert world.read("compaction.json", project=True)["defaults"]["auto"] == {
        "thresholdPercent": 80
    }
    pi.press(CTRL_U)
    open_editor(pi, "This project", "Defaults")
    pi.see("Compaction model Inherit → side/sum · global defaults")
    pi.choose("Recall tool", "Off", "Discard changes")
    pi.see("Discarded", without="ctrl+s save")
    assert provider.requests == []


def test_models_are_found_checked_edited_and_removed_among_a_thousand(world):
    world.add_models({f"many/m{n:03}": {"name": f"Name {n:03}"} for n in range(1000)})
    world.add_model("side/odd", 8192, name="Zebra \x1b[2J")
    models = {"gone/old": {}, "main/chat": {"effort": "low"}, "side/odd": {}}
    world.write("compaction.json", {"models": models})
    pi = Terminal(world, "--models", "main/chat,side/sum", columns=60, rows=30)
    open_editor(pi)
    pi.see("/trust", without="This project")
    pi.choose("Global", BY_MODEL)
    pi.see("[Added models]")
    pi.press(TAB)
    pi.see("[Scoped models] All models", "chat [main] added 100k $3/$15", "(1/2)")
    pi.press(" ")
    pi.see("✓ chat", "→ · sum", "1 checked")
    pi.press(TAB, "zebra")
    pi.see("[All models]", "→ · odd [side]", r"Zebra \x1b[2J")
    pi.press(CTRL_U, "many/m99")
    pi.see("→ · m990 [many]")
    if PI_RELEASE == "current":  # In older ones, the page keys always scroll the transcript.
        pi.step(PAGE_DOWN)
        assert "m990" not in pi.highlighted
    pi.press(CTRL_U, "m500", " ", BACKSPACE)
    pi.see("> m50 ", "2 checked")
    pi.step(ESC)

    pi.choose(BY_MODEL)
    pi.press(TAB, " ", TAB, "m500", " ", ENTER)
    pi.see("2 models", "Reasoning effort Mixed")
    pi.choose("Recall tool", "On", "Back", BY_MODEL)
    pi.see("[Added models]", "→ · old [gone]", "m500 [many] added *")
    pi.press(DELETE)
    pi.see("(1/3)", without="old [gone]")
    for view in ("[Scoped models]", "[All models]", "[Added models]"):
        pi.press(TAB)
        pi.see(view)
    pi.press(DOWN, " ", UP, UP, DELETE)
    pi.see("(1/2)", without="odd [side]")
    assert world.read("compaction.json") == {"models": models}
    pi.press(TAB, DOWN, " ")
    close(pi, CTRL_S, "Saved")
    edited = {"main/chat": {"effort": "low", "recall": True}, "many/m500": {"recall": True}}
    assert world.read("compaction.json") == {"models": edited | {"side/sum": {}}}

    open_editor(pi, "Global", BY_MODEL, "sum")
    pi.step(DELETE)
    pi.choose(BY_MODEL, "m500", "Remove policies", "Save changes")
    pi.see(without="ctrl+s save")
    assert list(world.read("compaction.json")["models"]) == ["main/chat"]


def test_prompts_are_written_in_place_at_sixty_columns(world):
    script = world.write("append.sh", '#!/bin/sh\nprintf " from outside" >> "$1"\n')
    script.chmod(0o700)
    world.env["VISUAL"] = str(script)
    pi = Terminal(world, columns=60, rows=24)
    open_editor(pi, "Global", "Defaults", "Compaction style", "Create a prompt")
    pi.press(UP * 4, CTRL_E, BACKSPACE * len("My prompt"), TITLE, DOWN, CTRL_E, " 关于", DOWN * 3)
    pi.press("第一行", NEW_LINE, "two")
    pi.see("第一行 two")
    pi.press(CTRL_G)
    pi.see("two from outside")
    pi.press(ENTER)
    pi.see("Compaction style * Saved prompt: 代码审查", "…")
    path = world.agent_dir / "compaction-prompts/prompt.md"
    assert not path.parent.exists()
    close(pi, CTRL_S, "Saved")
    text = f"---\ntitle: {TITLE}\ndescription: 关于\n---\n\n第一行\ntwo from outside\n"
    assert path.read_text() == text
    assert world.read("compaction.json")["defaults"] == {
        "style": "custom",
        "prompt": "global/prompt",
    }

    open_editor(pi, "Global", "Saved prompts")
    pi.see("global/prompt 关于")
    pi.choose("代码审查")
    pi.see("第一行")
    pi.press("three")
    close(pi, CTRL_S, "Saved")
    assert path.read_text() == f"{text}three\n"


def test_the_editor_survives_a_failed_save_and_closes_with_its_engine(world):
    path = world.write("compaction.json", {"defaults": {"recall": True}})
    world.write("auto-compact.json", {"compactAtPercent": 20})
    world.write(
        "keybindings.json", {"tui.select.down": ["down", "ctrl+n"], "tui.select.cancel": "ctrl+q"}
    )
    pi = Terminal(world)
    open_editor(pi, "Global")
    pi.see("ctrl+q close")
    pi.press(ENTER, "\x0e" * 4, ENTER, "60%", ENTER)
    pi.see("60% → 20% · auto-compact.json")
    lock = world.agent_dir / "pith/settings.lock"
    lock.unlink(missing_ok=True)
    lock.mkdir()
    pi.press(CTRL_S)
    pi.see("cannot save", "still pending", "Context threshold * 60%")
    assert "60" not in path.read_text()
    lock.rmdir()
    close(pi, CTRL_S, "auto.threshold 20%")
    assert world.read("compaction.json")["defaults"] == {
        "recall": True,
        "auto": {"thresholdPercent": 60},
    }

    open_editor(pi, "Global")
    os.kill(world.engines()[0], signal.SIGKILL)
    pi.see("engine cannot run", without="ctrl+s save")
    open_editor(pi, "Global")
    close(pi, "\x11", "Nothing was changed.")


def test_an_rpc_client_edits_through_plain_dialogs(world):
    pi = world.start()
    seen, command = len(pi.events), pi.send("prompt", message="/compaction-settings")
    steps = ["Global", BY_MODEL, "sum [side]", "Context threshold", "90k"]
    for step in [*steps, "Recall tool", None, "Save changes"]:
        dialog = pi.wait_for(lambda event: event.get("method") in ("select", "editor"), seen)
        seen = pi.events.index(dialog) + 1
        options = (option for option in dialog.get("options", [step]) if option.startswith(step))
        reply = {"value": next(options)} if step else {"cancelled": True}
        pi.send("extension_ui_response", id=dialog["id"], **reply)
    pi.response(command)
    assert "Now in effect for side/sum: auto.threshold 90,000 tokens" in pi.notices()[-1]
    assert world.read("compaction.json") == {
        "models": {"side/sum": {"auto": {"thresholdTokens": 90_000}}}
    }
