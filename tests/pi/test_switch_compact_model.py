"""For users of pi-compact-model: compact-model.json, no fallback, the notice and `details`."""

from rig.builder import SessionBuilder
from rig.compacting import allow_reload, compact_once, reload, start_small, switch_to
from rig.provider import Reply
from rig.scripts import steps
from rig.world import eventually

FILE = "compact-model.json"
CHOICE = {"provider": "side", "model": "sum", "thinkingLevel": "low"}


def test_the_notice_gives_the_mode_at_start_after_a_reload_and_in_a_new_session(world):
    allow_reload(world)
    pi = world.start()
    [notice] = eventually(pi.notices)
    assert "conversation model" in notice and "/compact-model" in notice and "\n" not in notice
    world.write(FILE, CHOICE)
    reload(pi)
    eventually(lambda: len(pi.notices()) == 2)
    pi.request("new_session")
    eventually(lambda: len(pi.notices()) == 3)
    assert all("side/sum, thinking low" in notice for notice in pi.notices()[1:])


def test_the_file_chooses_the_summarizer_and_without_it_the_conversation_does(world):
    world.add_model("main/thinker", 100_000, reasoning=True)
    pi = start_small(world)
    switch_to(pi, "main/thinker")
    pi.request("set_thinking_level", level="high")
    path = world.write(FILE, CHOICE)
    done = compact_once(world, pi)
    assert done.routes == [("sum", "low")]
    details = done.entry["details"]
    assert details.pop("durationMs") >= 0 and details.pop("pith")["version"] == 4
    files = {"readFiles": ["notes.md"], "modifiedFiles": []}
    assert details == CHOICE | files | {"compactModel": True, "reason": "manual"}
    assert done.entry["usage"]["totalTokens"] == done.requests[0].usage

    path.unlink()
    assert compact_once(world, pi).routes == [("thinker", "high")]
    pi.request("set_thinking_level", level="minimal")
    assert compact_once(world, pi).routes == [("thinker", "minimal")]
    assert {request.model for request in world.provider.chat_requests} == {"thinker"}


def test_whatever_breaks_cancels_with_an_error_and_no_other_model_is_asked(world, provider):
    world.add_model("locked/sum", 100_000)
    provider.summarize = lambda _: Reply("The deployment is gone", status=400)
    pi = start_small(world)
    for content, error in [
        (CHOICE | {"model": "gone"}, "Pi has no model side/gone"),
        (CHOICE | {"provider": "locked"}, "has no credentials"),
        (CHOICE | {"thinkingLevel": "max"}, 'no thinking level "max"'),
        ({"provider": "side", "model": "sum"}, "thinkingLevel is missing"),
        (CHOICE, "The deployment is gone"),
    ]:
        world.write(FILE, content)
        assert compact_once(world, pi).entry is None
        assert error in pi.notices("error")[-1]
        assert "/compact-model" in pi.notices("error")[-1] or content is CHOICE
    provider.windows["chat"] = 100
    pi.prompt("an overflow")
    assert ({request.model for request in provider.summary_requests}, pi.compactions()) == (
        {"sum"},
        [],
    )


def test_the_threshold_stays_pis_and_success_is_reported_only_once_saved(world, provider):
    world.add_model("side/sum", 20_000, reasoning=True)
    world.write(FILE, CHOICE)
    world.extension(
        "veto", 'let n = 0; pi.on("session_before_compact", () => !n++ && { cancel: true });'
    )
    pi = start_small(world, reserveTokens=70_000)
    assert compact_once(world, pi).entry is None  # Pith had a summary, and was overruled.
    assert not any("compacted" in notice for notice in pi.notices())

    pi.prompt("go", *steps(11, 3000))
    [entry] = pi.compactions()
    assert entry["tokensBefore"] > 30_000 and entry["details"]["reason"] == "threshold"
    assert eventually(
        lambda: [n for n in pi.notices() if "Pith compacted" in n and "side/sum" in n]
    )


def test_file_lists_carry_on_from_a_compact_suit_entry(world):
    session = SessionBuilder(str(world.project))
    kept = session.user("Start.")
    session.assistant("Started.")
    details = {"compactSuit": True, "readFiles": ["old.md"], "modifiedFiles": ["old.py"]}
    session.compaction("Earlier work.", kept, details=details, fromHook=True)
    world.write(FILE, CHOICE)
    pi = start_small(
        world, "--session", session.write(world.root / "old.jsonl"), "--model", "main/chat"
    )
    compact_once(world, pi)
    details = compact_once(world, pi, reads="new.md").entry["details"]
    assert details["readFiles"] == ["new.md", "notes.md", "old.md"]
    assert details["modifiedFiles"] == ["old.py"]
