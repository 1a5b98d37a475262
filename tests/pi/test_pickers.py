"""`/compact-model` and `/cpt model`, in real Pi's terminal and with arguments."""

import threading

from rig.provider import Reply
from rig.terminal import CTRL_C, CTRL_U, ENTER, ESC, TAB, Terminal
from rig.world import eventually

SUM = {"provider": "side", "model": "sum"}


def open_picker(terminal, command, *shown):
    terminal.command(command)
    terminal.see("escape cancel", *shown)


def close(terminal, key, *said):
    terminal.press(key)
    terminal.see(*said, without="escape cancel")


def test_compact_model_picks_a_model_and_a_level_or_follows_the_conversation(world):
    world.add_model("locked/away", 100_000)
    world.add_model("side/plain", 200_000, name="Zebra")
    world.add_model("side/few", 100_000, reasoning=True, thinkingLevelMap={"low": None})
    path = world.agent_dir / "compact-model.json"
    pi = Terminal(world)
    open_picker(pi, "/compact-model", "follows the conversation", "→ ✓ Follow main conversation")
    pi.see("plain [side] 200k $3/$15", "per 1M tokens", without="locked")
    pi.press("nothing like it", ENTER)
    pi.see("No match")
    pi.press(CTRL_U, "side/sum", ENTER)
    pi.see("Thinking level for side/sum", "→ off")
    close(pi, ESC)
    assert not path.exists()

    open_picker(pi, "/compact-model")
    pi.choose("sum")
    world.write("compact-model.json", {"mine": 1}).chmod(0o644)
    pi.choose("low")
    pi.see("Now in effect for main/chat: model side/sum; effort low")
    assert world.read("compact-model.json") == SUM | {"thinkingLevel": "low", "mine": 1}
    assert path.stat().st_mode & 0o777 == 0o600

    for model, level in (("sum", "low"), ("few", "medium")):
        open_picker(pi, "/compact-model", "side/sum, thinking low", "→ ✓ sum")
        pi.choose(model)
        assert pi.highlighted == level
        close(pi, CTRL_C)

    path.write_text("{oops")
    open_picker(pi, "/compact-model", "is damaged", "line 1")
    pi.press("zebra")
    close(pi, ENTER, "Saved: side/plain, thinking off.")
    assert world.read("compact-model.json")["thinkingLevel"] == "off"
    open_picker(pi, "/compact-model")
    pi.choose("Follow main conversation model (default)")
    pi.see("Removed compact-model.json.", "(main) chat")
    assert not path.exists()

    pi.press("/compact-model side/sum mi")
    pi.see("minimal Thinking level")


def test_cpt_model_waits_for_the_run_and_changes_only_the_model(world, provider):
    target = world.write("dotfiles/cpt.json", SUM | {"thinkingLevel": "low"})
    (link := world.agent_dir / "pi-cpt.json").symlink_to(target)
    pi, release = Terminal(world), threading.Event()
    pi.command("/cpt")
    pi.see("Pith is off")
    provider.chat.append(Reply("still busy", hold=release))
    pi.command("work")
    eventually(lambda: provider.requests)
    pi.command("/cpt model")
    pi.command("/pith")  # Answered after the command before it has begun.
    pi.see("/pith on turns it on.", without="escape cancel")
    release.set()
    pi.see("escape cancel", "> → ✓ sum [side]")
    close(pi, ESC)

    open_picker(pi, "/cpt model")
    world.write("dotfiles/cpt.json", SUM | {"thinkingLevel": "high", "showStatus": False})
    pi.choose("chat")
    pi.see("Saved: main/chat.", "Pith is off for this session, until /pith on.")
    kept = {"thinkingLevel": "high", "showStatus": False}
    assert link.is_symlink()
    assert world.read("pi-cpt.json") == {"provider": "main", "model": "chat", **kept}

    pi.press("/cpt model sid")
    pi.see("side/sum")
    pi.press(TAB)
    pi.see("/cpt model side/sum")


def test_arguments_do_the_job_of_the_pickers(world):
    world.add_model("locked/away", 100_000)
    pi = world.start()
    for wrong in ("no/model", "sum", "side/sum loud", "main/chat high", "side/sum low now"):
        assert "Usage: /compact-model" in pi.command(f"/compact-model {wrong}")
    assert "Usage: /cpt" in pi.command("/cpt model no/model")
    assert "no credentials" in pi.command("/cpt model locked/away")
    assert "no compact-model.json" in pi.command("/compact-model default")
    assert {"pi-cpt.json", "compact-model.json"}.isdisjoint(
        p.name for p in world.agent_dir.iterdir()
    )

    assert "model side/sum; effort high" in pi.command("/compact-model side/sum high")
    assert "effort high" in pi.command("/compact-model side/sum")
    said = pi.command("/cpt model main/chat")
    assert f"model side/sum (decided by {world.agent_dir}/compact-model.json)" in said
    said = pi.command("/compact-model default")
    assert f"model main/chat (decided by {world.agent_dir}/pi-cpt.json)" in said

    path = world.write("pi-cpt.json", "{oops")
    assert "pi-cpt.json, line 1" in pi.command("/cpt model side/sum")
    assert path.read_text() == "{oops"
    (world.agent_dir / "compact-model.json").symlink_to(path / "under-a-file.json")
    assert "cannot save" in pi.command("/compact-model side/sum low")
