"""Recall beyond one session, in real Pi."""

import json

from pith.session.stored import ORIGIN_ENTRY
from rig.builder import SessionBuilder
from rig.provider import Call, Reply
from rig.scripts import PIXEL
from rig.terminal import ESC, Terminal


def test_the_agent_reaches_its_parent_but_the_project_only_by_policy(world, provider):
    def recall(**arguments):
        pi.prompt("look it up", Reply(calls=[Call("pith_recall", arguments)]))
        return provider.chat_requests[-1].messages[-1]["content"]

    other, parent = SessionBuilder(str(world.project)), SessionBuilder(str(world.project))
    other.user("heron elsewhere")
    other.write(world.root / "other.jsonl", id="other")
    said = parent.user("heron before")
    image = {"type": "image", "data": PIXEL, "mimeType": "image/png"}
    pasted = parent.message("user", content=[image])
    old = parent.write(world.root / "parent.jsonl", id="parent")
    child = SessionBuilder(str(world.project), first_id=100)
    child.entry("custom", customType=ORIGIN_ENTRY, data={"sessionId": "parent", "leafId": pasted})
    child.user("Go on.")
    world.configure(recall=True)
    pi = world.start("--session", child.write(world.root / "child.jsonl", parentSession=str(old)))

    listed = pi.command("/pith recall --all heron elsewhere").splitlines()[1]
    foreign_id = listed[1 : listed.index("]")]
    assert "other.jsonl" in listed
    assert "heron elsewhere" in pi.command(f"/pith recall {foreign_id}")
    answer = recall(query="heron", all=True)
    assert ("heron before" in answer, "elsewhere" in answer) == (True, False)
    assert "no message with the id" in recall(id=foreign_id)

    world.configure(recall="project")
    assert "heron elsewhere" in recall(query="heron", all=True)
    assert "other sessions" in json.dumps(provider.chat_requests[-1].body["tools"])
    assert "heron elsewhere" in recall(id=foreign_id)
    pi.command(f"/pith forget {said}")
    assert "heron before" not in recall(query="heron", all=True)
    recall(id=pasted)
    assert PIXEL in json.dumps(provider.chat_requests[-1].body)


def test_escape_ends_a_search_of_the_project(world):
    """Thousands of links to one file make a search that would take minutes."""
    session = SessionBuilder(str(world.project))
    for number in range(5000):
        session.user(f"heron {number}")
    first = session.write(world.root / "0.jsonl")
    for number in range(1, 3000):
        (world.root / f"{number}.jsonl").hardlink_to(first)
    present = SessionBuilder(str(world.project))
    present.user("quartz")
    present.compaction("")
    world.configure(recall=True)
    terminal = Terminal(world, "--session", present.write(world.root / "present.jsonl"))
    terminal.command("/pith recall --all heron lake")
    terminal.see("(Esc cancels)")
    terminal.press(ESC)
    terminal.see(without="(Esc cancels)")
    terminal.command("/pith recall quartz")
    terminal.see("Recall: quartz", "1 hit")
