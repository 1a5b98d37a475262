"""`pith compact` with a real Pi: as the way to a model, and as the reader of the copy."""

import json
import signal
import subprocess
import sys
import threading

import pytest

from pith import Session
from rig.builder import SessionBuilder
from rig.provider import Reply
from rig.scripts import RECORDINGS, filler, recording, steps
from rig.world import eventually


def result_of(done):
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_pis_latest_session_is_compacted_by_its_own_model_and_resumed(world, provider):
    pi = world.start()
    pi.prompt("Never touch vendor/.", *steps(12, 3000))
    prompt = provider.chat_requests[-1].messages[0]
    pi.close()
    before, copy = world.sessions(), world.root / "copy.jsonl"

    result = result_of(world.pith("compact", "-o", copy, "--instructions", "the linker", "--json"))

    (request,) = provider.summary_requests
    assert "Never touch vendor/." in request.text
    assert (result["style"], result["model"], result["cost"] > 0) == ("native", "main/chat", True)
    assert world.sessions() == before
    pi = world.start("--session", copy)
    assert pi.request("get_messages")["messages"] == Session.load(copy).messages()
    pi.prompt("Go on.")
    request = provider.chat_requests[-1]
    assert result["summary"] in request.text
    assert "step-0 line" not in request.text
    assert request.messages[0] == prompt
    assert provider.rejected == []


def test_a_provider_extension_serves_and_the_project_is_never_loaded(world, provider, example):
    model = {"id": "sum", "name": "Sum", "reasoning": False, "input": ["text"], "maxTokens": 1000}
    model |= {
        "contextWindow": 9000,
        "cost": {"input": 1, "output": 1, "cacheRead": 0, "cacheWrite": 0},
    }
    server = {"baseUrl": provider.side_url, "apiKey": "k", "api": "openai-completions"}
    world.extension(
        "own", f'pi.registerProvider("own", {json.dumps(server | {"models": [model]})});'
    )
    world.extension("asks", 'pi.on("session_start", (_, ctx) => void ctx.ui.confirm("Sure?", ""));')
    world.write("extensions/bad.ts", "throw new Error('the project was loaded');", project=True)
    world.write("compaction.json", {"defaults": {"model": "main/chat"}}, project=True)
    world.settings(defaultProjectTrust="always")
    world.configure(style="codex", model="own/sum")
    provider.summaries.append(Reply("Overloaded", status=503))

    done = world.pith("compact", example, "--json")

    assert result_of(done)["model"] == "own/sum"
    assert len(provider.requests) > 2
    assert f"request {len(provider.requests)}" in done.stderr
    assert {request.model for request in provider.requests} == {"sum"}
    assert (world.sessions(), world.log()) == ([], [])


def test_pis_default_model_stands_in_and_a_failure_writes_nothing(world, provider, example):
    provider.summaries.append(Reply("No credit left", status=402))
    done = world.pith("compact", example, "--style", "pith", "-o", "copy.jsonl")
    assert (done.returncode, done.stdout) == (1, "")
    assert "its default, main/chat" in done.stderr
    assert "No credit left" in done.stderr.splitlines()[-1]
    assert list(world.project.iterdir()) == []


def test_a_named_model_that_times_out_is_hung_up_on_and_the_fallback_runs(world, provider, example):
    provider.summarize = lambda request: Reply(
        "## Goal\nGo on.", hold=threading.Event() if request.model == "sum" else None
    )
    options = ["--model", "side/sum", "--timeout", 1, "--on-error", "default", "--json"]
    result = result_of(world.pith("compact", example, *options))
    assert (result["model"], result["style"]) == ("main/chat", "native")
    assert "timed out" in result["fallbackReason"]
    assert eventually(lambda: all(r.hung_up for r in provider.requests if r.model == "sum"))


def test_a_named_model_that_pi_lacks_is_never_replaced_by_another(world, provider, example):
    done = world.pith("compact", example, "--model", "side/missing")
    assert (done.returncode, provider.requests) == (1, [])
    assert done.stderr.startswith("pith: Pi has no model side/missing")


def test_a_pi_that_cannot_start_is_explained_in_one_line(world, example):
    world.write("extensions/broken.ts", "throw new Error('broken on purpose');")
    done = world.pith("compact", example)
    assert done.returncode == 1
    assert ["broken on purpose" in line for line in done.stderr.splitlines()] == [True]


def test_ctrl_c_ends_the_request_and_leaves_nothing_behind(world, provider, example):
    provider.summaries.append(Reply("late", hold=threading.Event()))
    command = [sys.executable, "-m", "pith", "compact", example, "-o", "copy.jsonl"]
    env = world.env | {"TMPDIR": str(world.project), "NODE_DISABLE_COMPILE_CACHE": "1"}
    with subprocess.Popen(command, cwd=world.project, env=env, stderr=subprocess.PIPE) as process:
        eventually(lambda: provider.requests, seconds=90)
        process.send_signal(signal.SIGINT)
        said = process.communicate()[1]
    assert (process.returncode, b"Traceback" in said) == (130, False)
    assert eventually(lambda: provider.requests[0].hung_up)
    assert [path.name for path in world.project.iterdir() if path.name != "jiti"] == []


def test_messages_are_those_that_pi_builds_from_edits_and_extension_entries(world):
    session = SessionBuilder(str(world.project))
    session.user("Start.")
    session.bash("make", filler("old", 30_000))
    session.context_edit(session.user("A secret."), None)
    session.context_edit(session.bash("env", "KEY=1"), "redacted")
    session.extension_message("A note.")
    session.entry("branch_summary", summary="Tried another way.", fromId="00000001")
    session.shell("ls", "a b")
    path, copy = session.write(world.root / "s.jsonl"), world.root / "copy.jsonl"
    result_of(world.pith("compact", path, "--style", "extractive", "-o", copy, "--json"))
    ours = Session.load(copy).messages()
    assert len(ours) == 6
    assert world.start("--session", copy).request("get_messages")["messages"] == ours


@pytest.mark.parametrize("name", RECORDINGS)
def test_pi_resumes_a_compacted_copy_of_each_recording(world, provider, name):
    copy = world.root / "copy.jsonl"
    done = world.pith("compact", recording(name), "--style", "extractive", "-o", copy, "--json")
    resumed = world.run("--session", copy, "--model", "main/chat", "-p", "Go on.")
    assert (resumed.returncode, resumed.stdout.strip()) == (0, "ok"), resumed.stderr
    (request,) = provider.requests
    assert result_of(done)["summary"] in request.text
