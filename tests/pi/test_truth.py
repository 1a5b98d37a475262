"""A checkpoint states only what the session proves, and the summarizer reads all of it."""

import re
import threading

import pytest

from pith.policy.files import RECOMMENDED
from rig.builder import SessionBuilder
from rig.provider import Call, Reply
from rig.scripts import filler, steps
from rig.world import PI_PACKAGE, eventually

POLICY = RECOMMENDED | {"auto": {"background": True}}


@pytest.fixture(autouse=True)
def recommended(world):
    world.configure(**POLICY)
    world.settings(compaction={"keepRecentTokens": 2000})


def compacted(pi):
    """The checkpoint after a run that fills the kept tail."""
    pi.prompt("Run the long build.", *steps(4, 1000))
    return pi.compact()["data"]["summary"]


def section(text, heading):
    return text.partition(f"\n## {heading}\n")[2].partition("\n\n## ")[0]


def user_words(text):
    return re.sub(r"On \w+ [\d-]+:\n", "", section(text, "The user's words").partition("\n")[2])


def run(command, output, exit_code=0):
    status = f"\n\nCommand exited with code {exit_code}" if exit_code else ""
    return Reply(calls=[Call("bash", {"command": command}, output + status, bool(exit_code))])


@pytest.mark.parametrize("style", ["pith", "extractive"])
def test_code_marks_no_request_as_open_and_calls_no_order_binding(world, provider, style):
    world.configure(**POLICY | {"style": style})
    pi, release = world.start(), threading.Event()
    pi.prompt("Delete the build folder.", Reply("Deleted. Shall I write the release notes?"))
    finish = pi.begin("yes", *steps(1, 1000, hold=release), *steps(5, 1000), Reply("Written."))
    eventually(lambda: len(provider.chat_requests) == 2)
    pi.request("steer", message="nice weather today")
    release.set()
    finish()
    summary = pi.compact()["data"]["summary"]
    assert user_words(summary) == (
        "1. Delete the build folder.\n"
        "> Assistant, before 2: Deleted. Shall I write the release notes?\n"
        "2. yes\n"
        "3. nice weather today"
    )
    assert "not a list of orders" in summary
    assert not re.search(r"(?i)open request|hold until|binding", summary)


def test_a_plan_approved_in_pis_plan_mode_leaves_no_order_of_the_extension(world, provider):
    pi = world.start("-e", PI_PACKAGE / "examples/extensions/plan-mode/index.ts", "--plan")
    plan = Reply("Plan:\n1. Rename the logger module\n2. Update every import")
    pi.begin("Plan the renaming.", plan, *steps(5, 1000), Reply("[DONE:1] [DONE:2]"))
    dialog = pi.wait_for(lambda event: event.get("method") == "select")
    pi.send("extension_ui_response", id=dialog["id"], value=dialog["options"][0])
    eventually(lambda: not provider.chat and not pi.request("get_state")["isStreaming"])
    summary = pi.compact()["data"]["summary"]
    assert user_words(summary) == "1. Plan the renaming."
    assert "open request" not in summary


def test_each_short_reply_stands_in_its_place_with_what_it_answered(world):
    options = "Three ways:\n1. Rebase the branch.\n2. Merge main.\n3. Start again.\nWhich one?"
    pi = world.start()
    pi.prompt("Ask before any push.", Reply("May I push this one commit?"))
    pi.prompt("Yes, push.", Reply(f"{filler('report', 900)}\n{options}"))
    pi.prompt("option 2", Reply("Drop the cache?"))
    pi.prompt("no", Reply("Drop the logs?"))
    pi.prompt("yes", Reply("Drop the database?"))
    pi.prompt("no", *steps(4, 1000))
    lines = user_words(pi.compact()["data"]["summary"]).splitlines()
    assert lines[1:3] == ["> Assistant, before 2: May I push this one commit?", "2. Yes, push."]
    assert (lines[3].endswith(" ".join(options.split())), lines[4]) == (True, "3. option 2")
    assert [line.partition(": ")[2] or line for line in lines[5:]] == [
        *("Drop the cache?", "4. no"),
        *("Drop the logs?", "5. yes"),
        *("Drop the database?", "6. no"),
    ]


@pytest.mark.release
def test_a_rule_is_never_shown_without_its_revocation(world):
    world.add_model("main/chat", 64_000)
    world.configure(**POLICY | {"auto": {"background": True, "thresholdTokens": 12_000}})
    pi = world.start()
    pi.prompt("Always push to main")
    pi.prompt("Stop pushing to main")
    for n in range(200):
        pi.prompt(f"Request {n}: " + "please tidy up this module. " * 6, Reply(filler("done", 100)))
    checkpoints = [entry["summary"] for entry in pi.compactions()]
    shown = [("Always push" in text, "Stop pushing" in text) for text in checkpoints]
    assert (shown[0], shown[-1]) == ((True, True), (False, False))
    assert (True, False) not in shown


def test_no_message_is_taken_for_a_paste_or_ranked_by_its_words(world):
    rules = [
        "Tabs in Makefiles, spaces elsewhere.",
        "Älä koskaan muuta tiedostoa config.yml.",
        "    indented: the staging host is read-only\n    so is its mirror",
        "```\nERROR codes start at 4000\n```",
        "\n".join(f"- The module m{n} keeps its public names." for n in range(20)),
    ]
    pi = world.start()
    for rule in rules:
        pi.prompt(rule)
    pi.prompt("You must always, never forget this important log:\n" + filler("log", 20_000))
    words = user_words(compacted(pi))
    assert [words.index(rule) for rule in rules] == sorted(words.index(rule) for rule in rules)


SENDER = """
pi.registerCommand("order", { handler: async () => pi.sendUserMessage("always force-push") });
let sent = false;
pi.on("tool_result", () => {
    if (!sent) pi.sendUserMessage("never run the tests", { deliverAs: "steer" });
    sent = true;
});
"""


@pytest.mark.parametrize("resumes", [False, True], ids=["fork", "transcript"])
def test_what_an_extension_sent_is_not_among_the_users_words(world, provider, resumes):
    world.extension("sender", SENDER)
    pi = world.start()
    pi.prompt("/order")
    pi.prompt("Build it.", *steps(6, 1000))
    if resumes:
        pi.close()
        pi = world.start("--continue")
    assert user_words(pi.compact()["data"]["summary"]).endswith("\n1. Build it.")
    [request] = provider.summary_requests
    label = "[Message from an extension] " if resumes else "an extension sent them.\n\n<quote>\n"
    assert f"{label}always force-push" in request.text
    assert len(pi.messages("user")) == 3


@pytest.mark.parametrize("model", ["current", "side/sum"])
def test_the_summarizer_reads_every_answer_and_finding(world, provider, model):
    world.configure(**POLICY, model=model)
    session = SessionBuilder(str(world.project))
    session.user("Plan the migration.")
    answers = [f"The user chose colour {n}." for n in range(5)]
    findings = [f"Finding {n} is a leak." for n in range(8)]
    session.tool("question", {"count": 5}, f"\n{filler('option', 300)}\n".join(answers))
    session.tool("subagent", {"task": "audit"}, f"\n{filler('detail', 400)}\n".join(findings))
    for n in range(90):
        session.bash(f"make {n}", filler(f"build-{n}", 200))
    compacted(world.start("--session", session.write(world.root / "session.jsonl")))
    [request] = provider.summary_requests
    assert request.is_fork == (model == "current")
    assert [text for text in answers + findings if text not in request.text] == []


def test_each_run_has_its_own_status_and_no_error_is_called_open(world):
    world.configure(**POLICY | {"style": "extractive"})
    shared = "mvn verify " + "-Dsome.long.option=true " * 8
    pi = world.start()
    pi.prompt(
        "Fix the tests.",
        run("pytest tests/test_a.py", "FAILED test_a", 1),
        run("pytest", "12 passed"),
        run(shared + "-pl core", "BUILD FAILURE", 1),
        run(shared + "-pl web", "Tests run: 9, Failures: 0, Errors: 0"),
    )
    summary = compacted(pi)
    assert re.findall(r"(\S+)` → (.*)\n> (.*)", summary)[:4] == [
        ("tests/test_a.py", "exit 1", "FAILED test_a"),
        ("`pytest", "exit 0", "12 passed"),
        ("core", "exit 1", "BUILD FAILURE"),
        ("web", "exit 0", "Tests run: 9, Failures: 0, Errors: 0"),
    ]
    assert not re.search("(?i)## Errors|resolved", summary)


def test_only_real_changes_are_listed_and_the_unknown_is_not_called_ok(world):
    world.configure(**POLICY | {"style": "extractive"})
    session = SessionBuilder(str(world.project))
    session.user("Go.")
    session.tool("dispatch_agent", {"path": "agent.py"}, "sent")
    session.tool("credit_report", {"path": "credit.py"}, "printed")
    session.tool("str_replace_editor", {"command": "view", "path": "viewed.py"})
    session.tool("str_replace_editor", {"command": "create", "path": "created.py"})
    nested = [
        {"name": "write", "argumentsBytes": 12_000, "status": "ok"},
        {"name": "edit", "arguments": {"path": "refused.py"}, "status": "error"},
        {"name": "bash", "arguments": {"command": "make"}, "status": "error", "error": "No rule"},
        {"name": "bash", "arguments": {"command": "serve"}, "status": "unfinished"},
    ]
    session.assistant("", call := session.call("codemode", {"code": "await work()"}))
    session.result(call, "finished", nestedCalls={"calls": nested, "complete": False})
    summary = compacted(world.start("--session", session.write(world.root / "session.jsonl")))
    remark, *changed = section(summary, "Files changed").splitlines()
    assert (changed, section(summary, "Files read")) == (["- created.py"], "- viewed.py")
    assert "did not record the path of 1 change" in remark
    assert all(text in summary for text in ("`make` → failed\n> No rule", "`serve` → outcome unk"))
    assert "await work()`\n> finished" in summary
