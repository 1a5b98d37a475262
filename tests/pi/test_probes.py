"""The probe test, from its first requests to its scores, on real Pi and with canned replies."""

import json
import re
import shutil
import sys
from pathlib import Path

import pytest

from rig.builder import SessionBuilder
from rig.chain import notes
from rig.provider import Reply
from rig.scripts import filler
from rig.world import PI_RELEASE

ROOT = Path(__file__).parents[2]


def write_session(path):
    """Pi cuts this in the middle of the second run, so that stock Pi sends two requests."""
    session = SessionBuilder()
    for run, steps in enumerate((2, 8, 1, 1)):
        session.user(f"Do task {run}.")
        for step in range(steps):
            session.bash(f"make part-{run}-{step}\necho done", filler(f"part-{run}-{step}", 3000))
        session.assistant(f"Task {run} is done.")
        session.assistant("", session.call("bash", {"command": "never run"}), stopReason="aborted")
    return session.write(path)


def canned_reply(request, summary="The password is swordfish."):
    """The reader knows the answers only if a summarizer's words reached its checkpoint."""
    numbers = range(1, 21)
    if request.startswith("You are setting"):
        question = {"category": "Facts", "question": "What is the SECRET?", "gold": "SECRET fish"}
        return (
            f"Here they are:\n```json\n{json.dumps([{'id': n} | question for n in numbers])}\n```"
        )
    if request.startswith("You are a coding agent"):
        answer = "SECRET fish" if "swordfish" in request else "unknown"
        return "\n".join(json.dumps({"id": n, "answer": answer}) for n in numbers)
    if request.startswith("You are grading"):
        rows = (
            re.findall(r"Answer (\w): (.*)", item) for item in request.split("Gold answer:")[1:]
        )
        grades = (
            {key: "right" if "fish" in text else "wrong" for key, text in row} for row in rows
        )
        return "\n".join(json.dumps({"id": n} | row) for n, row in enumerate(grades, 1))
    return f"## Goal\n- Do the tasks.\n\n## Learned\n- {summary}\n{notes(60)}"


@pytest.mark.release
def test_replies_from_files_and_from_a_model_lead_to_scores(world):
    session, folder = write_session(world.root / "work.jsonl"), world.root / "probes"
    case = folder / "work-1"
    world.env |= {"PYTHONPATH": f"{ROOT / 'bench'}:{ROOT / 'tests'}", "PITH_TEST_PI": PI_RELEASE}
    world.provider.summarize = lambda sent: Reply(
        canned_reply(sent.text.partition("\n")[2].strip())
    )

    def run(*arguments, status=0):
        if "--system" not in arguments:
            arguments += ("--system", "stock", "pith", "transcript", "extractive")
        done = world.execute([sys.executable, "-m", "probes", folder, session, *arguments], 300)
        assert (done.returncode, "warning" in done.stderr) == (status, False), done.stderr
        assert "SECRET" not in done.stdout + done.stderr
        return done.stdout + done.stderr

    def pending(output):
        return re.findall(r"(?m)^/\S+/([^/]+)/request\.txt", output)

    def totals(output):
        return re.findall(r"(\d+)/20", re.search(r"total.*", output)[0])

    def reply(part, **changes):
        request = (case / part / "request.txt").read_text()
        (case / part / "reply.txt").write_text(canned_reply(request, **changes))

    parts = pending(run("--system", "stock"))
    assert parts == ["examiner", "stock-summarizer-1", "stock-summarizer-2"]
    assert "make part-0-0\necho done" in (case / "examiner/request.txt").read_text()
    reply("stock-summarizer-1")
    reply("stock-summarizer-2")
    (case / "examiner/reply.txt").write_text("I would ask about the SECRET.")
    assert f"{case}/examiner/reply.txt: no valid JSON" in run("--system", "stock", status=1)
    assert "swordfish" in (case / "stock-checkpoint.md").read_text()

    reply("examiner")
    assert totals(run("--model", "side/sum")) == ["20", "20", "20", "0"]

    # Without its folders, one system is tested again, and the old grades are not used for it.
    for path in case.glob("pith-*/"):
        shutil.rmtree(path)
    assert pending(run()) == ["pith-summarizer-1"]
    reply("pith-summarizer-1", summary="Nothing was learned.")
    asked = len(world.provider.requests)
    assert totals(run("--model", "side/sum")) == ["20", "0", "20", "0"]
    assert len(world.provider.requests) == asked + 2  # One reader and the grader.
