"""For users of pi-auto-compact: auto-compact.json, its commands, cooldown and continuing."""

from rig.compacting import start_small, switch_to
from rig.provider import Reply, message_text
from rig.scripts import filler, step, steps
from rig.world import eventually

FILE = "auto-compact.json"
NUDGE = "Context was automatically compacted. Continue the task you were working on..."
EXAMPLE = {
    "enabled": True,
    "compactAtPercent": 20,
    "cooldownTurns": 1,
    "continueAfterCompact": True,
    "continuePrompt": NUDGE,
    "models": {"deepseek/deepseek-v4-pro": 15, "gpt-4o": 25},
}


def shows_limit(pi, percent):
    return eventually(lambda: pi.statuses()[-1:] == [f"pith · auto-compact @{percent}% used"])


def nudges(pi):
    return [entry["content"] for entry in pi.entries("custom_message")]


def test_each_models_limit_is_shown_and_a_run_goes_on_with_the_users_prompt(world, provider):
    world.add_model("deepseek/deepseek-v4-pro", 100_000)
    world.add_model("side/gpt-4o", 100_000)
    world.write(FILE, EXAMPLE)
    pi = start_small(world)
    for key, percent in {
        "side/gpt-4o": 25,
        "main/chat": 20,
        "deepseek/deepseek-v4-pro": 15,
    }.items():
        switch_to(pi, key)
        assert shows_limit(pi, percent)
    pi.prompt("go", *steps(7, 3000))
    [entry] = pi.compactions()
    assert 15_000 <= entry["tokensBefore"] < 18_500
    assert (len(pi.messages("toolResult")), pi.failed_turns(), nudges(pi)) == (7, [], [NUDGE])
    assert list(map(message_text, provider.chat_requests[-1].messages)).count(NUDGE) == 1

    pi.prompt("a run that ends over the limit", Reply(filler("end", 7000)))
    assert (len(pi.compactions()), nudges(pi)) == (2, [NUDGE])

    world.write(FILE, {"compactAtPercent": 5, "continuePrompt": NUDGE})
    pi.prompt("a step that alone is over the limit", step("large", 6000))
    assert len(pi.compactions()) > 2 and nudges(pi) == [NUDGE]


def test_pis_own_threshold_continues_or_ends_the_run_in_the_same_way(world):
    world.write(FILE, {"compactAtPercent": 100, "continuePrompt": NUDGE})
    pi = start_small(world, reserveTokens=85_000)
    pi.prompt("go", *steps(7, 3000))
    assert (len(pi.compactions()), nudges(pi), pi.failed_turns()) == (1, [NUDGE], [])

    pi.command("/autocompact continue off")
    pi.prompt("again", *steps(7, 3000))
    assert (len(pi.compactions()), nudges(pi), pi.failed_turns()) == (2, [NUDGE], [])
    assert world.provider.chat, "the run ended before its script did"


def test_without_continuing_the_run_ends_at_the_compaction_and_can_be_resumed(world, provider):
    world.write(FILE, EXAMPLE | {"continueAfterCompact": False})
    pi = start_small(world)
    pi.prompt("go", *steps(10, 3000))
    assert (len(pi.compactions()), nudges(pi), pi.failed_turns()) == (1, [], [])
    assert [result["isError"] for result in pi.messages("toolResult")] == [False] * 7 + [True]
    pi.prompt("carry on")
    assert [result["isError"] for result in pi.messages("toolResult")][8:] == [False] * 2
    assert (provider.rejected, pi.complaints()) == ([], [])


def test_the_cooldown_counts_turns_across_runs(world):
    world.write(FILE, {"compactAtPercent": 4, "cooldownTurns": 4})
    pi = start_small(world)
    counts = []
    for n in range(6):
        pi.prompt(f"run {n}", Reply(filler("long", 2500)))
        counts.append(len(pi.compactions()))
    assert counts == [0, 1, 1, 1, 1, 2]


def test_the_commands_save_their_own_keys_and_take_effect_at_once(world):
    world.add_model("side/gpt-4o", 100_000)
    world.add_model("inferx/deepseek-v4-flash-0731", 100_000)
    pi = world.start("--model", "side/gpt-4o")
    assert "auto.threshold 80%" in pi.command("/autocompact continue on")
    assert shows_limit(pi, 80)

    path = world.write(FILE, {"mine": ["kept"], "percentRemaining": 30})
    assert pi.command("/autocompact set 12.5%").endswith("side/gpt-4o: auto.threshold 12.5%.")
    assert world.read(FILE) == {"mine": ["kept"], "compactAtPercent": 12.5}
    for command, percent in [
        ("/set-auto-compact-limit 20", 20),
        ("/set-auto-compact-limit 10 model gpt-4o", 10),
        ("/autocompact model side/gpt-4o 15", 15),
        ("/autocompact model inferx/deepseek-v4-flash-0731 30", 15),
        ("/autocompact unset side/gpt-4o", 10),
        ("/autocompact unset gpt-4o", 20),
    ]:
        assert f"auto.threshold {30 if 'inferx' in command else percent}%" in pi.command(command)
        assert shows_limit(pi, percent)
    assert {
        f"{path}: all models 20%, inferx/deepseek-v4-flash-0731 30%",
        "In effect for side/gpt-4o:",
        f"auto.threshold: 20% · {path}",
    } <= set(pi.command("/autocompact").splitlines())

    assert "auto.threshold Pi's" in pi.command("/autocompact toggle")
    assert (world.read(FILE)["enabled"], pi.statuses()[-1]) == (False, "pith")
    assert "off until /autocompact toggle" in pi.command("/autocompact set 20")
    pi.command("/autocompact toggle")
    assert shows_limit(pi, 20)
    for words, goes_on in [("", False), ("", True), ("off", False), ("on", True)]:
        pi.command(f"/autocompact continue {words}")
        assert world.read(FILE)["continueAfterCompact"] is goes_on
    assert "No model that you can use now" in pi.command("/autocompact model gtp-4o 10")
    assert (world.read(FILE)["mine"], pi.complaints()) == (["kept"], [])


def test_a_save_names_whatever_else_decides(world):
    project = world.write(FILE, {"compactAtPercent": 30, "enabled": True}, project=True)
    pi = world.start("--approve")
    assert f"auto.threshold 30% (decided by {project})" in pi.command("/autocompact set 20")
    assert f"{project} keeps these limits on here" in pi.command("/autocompact toggle")
    assert world.read(FILE) == {"compactAtPercent": 20, "enabled": False}
    config = world.write("compaction.json", {"defaults": {"auto": {"enabled": False}}})
    assert f"auto.enabled false (decided by {config})" in pi.command("/autocompact set 20")
    config.write_text("{")
    assert "Pith cancels compaction until" in pi.command("/autocompact set 20")


def test_a_damaged_file_is_reported_once_and_never_overwritten(world):
    path = world.write(FILE, damaged := '{"compactAtPercent": 20')
    pi = world.start()
    pi.prompt("one")
    pi.prompt("two")
    [warning] = pi.notices("warning")
    assert warning.endswith("close each { and [. The file is ignored.")
    assert "ends too early" in pi.command("/autocompact set 30")
    assert path.read_text() == damaged

    world.write(FILE, {"compactAtPercent": "80%"})
    assert 'is "80%"' in pi.command("/autocompact model chat 30")
    pi.command("/autocompact set 30")  # This one mends it.
    assert world.read(FILE) == {"compactAtPercent": 30}


def test_two_pis_that_save_at_once_through_a_symlink_lose_nothing(world):
    world.write("dotfiles/limits.json", {})
    (link := world.agent_dir / FILE).symlink_to("dotfiles/limits.json")
    pis = {"a": world.start(), "b": world.start()}
    wanted = {f"{name}{n}": n for n in range(1, 6) for name in pis}
    sent = [
        (pis[key[0]], pis[key[0]].send("prompt", message=f"/autocompact model {key} {percent}"))
        for key, percent in wanted.items()
    ]
    assert all(pi.response(request)["success"] for pi, request in sent)
    assert (link.is_symlink(), world.read(FILE)) == (True, {"models": wanted})
