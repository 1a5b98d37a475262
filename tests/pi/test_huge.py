"""Sessions far beyond any window stall no turn, and are still compacted."""

import pytest

from pith.policy.files import RECOMMENDED
from rig.builder import SessionBuilder
from rig.scripts import filler, steps
from rig.world import eventually


@pytest.fixture(autouse=True)
def recommended(world):
    world.add_model("main/chat", 1_000_000)
    world.configure(**RECOMMENDED | {"auto": {"background": True}})


def resumed(world, session):
    pi = world.start("--session", session.write(world.root / "session.jsonl"))
    return pi, eventually(world.engines)


@pytest.mark.parametrize("is_dropped", [True, False], ids=["dropped", "to be dropped"])
@pytest.mark.first_cases(1)
def test_one_message_of_40_mb(world, provider, is_dropped):
    session = SessionBuilder(str(world.project))
    session.user("Why does this fail? " + "token=a1 password: `x` sk- 字 line\n" * 1_200_000)
    kept = session.assistant("Let me look.")
    if is_dropped:
        session.compaction("Earlier work.", kept)
    pi, engines = resumed(world, session)
    pi.prompt("go on", *steps(12, 3000))
    if is_dropped:
        pi.compact()
    pi.await_notes()
    [*_, compaction] = pi.compactions()
    assert compaction["details"]["pith"]["style"] == "pith"
    assert "Why does this fail?" in compaction["summary"]
    assert "Why does this fail?" in pi.command("/pith recall why does this fail")
    assert (world.engines(), pi.complaints(), pi.failed_turns()) == (engines, [], [])
    assert len(provider.summary_requests) == 1


@pytest.mark.release
def test_5000_messages_of_4_kb_and_compact_right_after_resuming(world, provider):
    session = SessionBuilder(str(world.project))
    for number in range(5000):
        session.user(filler(f"message-{number}", 1000))
        session.assistant("Noted.")
    pi, engines = resumed(world, session)
    result = pi.compact()["data"]
    assert (result["details"]["pith"]["style"], len(result["summary"]) <= 48_000) == ("pith", True)
    assert (world.engines(), pi.complaints(), provider.rejected) == (engines, [], [])
