"""The commands with a real Pi: as the way to models and prices, and as the reader of a copy."""

import json
import signal
import subprocess
import sys
import threading

import pytest

from pith import Session
from pith.display import dollars
from pith.policy.files import RECOMMENDED
from rig.billed import CHEAP_READS, FREE, STEP_AT_100K, BilledSession, billed_session
from rig.builder import SessionBuilder
from rig.provider import Reply, enough
from rig.scripts import RECORDINGS, filler, recording, steps
from rig.world import PRICES, eventually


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
    # A shell's background job ignores Ctrl+C, and its children would inherit that.
    command = ["env", "--default-signal=INT", *command]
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


def advice_on(world, session):
    return result_of(world.pith("advise", session.write(world.root / "s.jsonl"), "--json"))


def test_advise_stays_under_a_price_step_that_only_pi_knows(world):
    world.add_model("main/chat", 1_000_000, cost=STEP_AT_100K)
    advice = advice_on(world, billed_session(150, prices=FREE))
    assert advice["models"][0]["pricesFrom"] == "pi"
    assert advice["paid"] == pytest.approx(billed_session(150, prices=STEP_AT_100K).billed)
    assert {row["thresholdTokens"] for row in advice["rows"]} == {None}
    assert advice["recommended"]["output"] == pytest.approx(150 * 100 * PRICES["output"] / 1e6)


def test_advise_stays_inside_pis_128k_window(world):
    world.add_model("main/chat", 128_000, cost=CHEAP_READS)
    advice = advice_on(world, billed_session(300))
    assert (advice["models"][0]["window"], advice["models"][0]["windowFrom"]) == (128_000, "pi")
    assert {row["thresholdTokens"] for row in advice["rows"]} == {None, 100_000}


@pytest.mark.parametrize(("lifetime", "compactions"), [(300, 1), (3600, 0)])
def test_advise_takes_the_caches_lifetime_from_pi(world, lifetime, compactions):
    world.add_model("main/chat", 1_000_000, name="Claude", promptCache={"short": lifetime})
    session = BilledSession()
    session.work(45)
    session.pause(1000)
    session.work(2)
    assert advice_on(world, session)["recommended"]["compactions"] == compactions


def test_advise_uses_the_recorded_prices_for_a_model_that_pi_lacks_or_if_pi_fails(world):
    session = BilledSession()
    session.work(9)
    session.work(5, model="retired")
    assert [model["pricesFrom"] for model in advice_on(world, session)["models"]] == [
        "pi",
        "recorded",
    ]
    world.write("extensions/bad.ts", "throw new Error('broken');")
    assert {model["pricesFrom"] for model in advice_on(world, session)["models"]} == {"recorded"}


@pytest.mark.release
def test_advise_and_stats_foresee_what_pi_bills_with_and_without_pith(world, provider):
    def bill():
        pi = world.start()
        pi.prompt("go", *steps(100, 2500, hold=world.between_jobs))
        cost = pi.request("get_session_stats")["cost"]
        pi.close()
        return cost

    world.add_model("main/chat", 1_000_000)
    provider.summarize = enough("## Open\n- Go on.")
    stock = bill()
    advice = result_of(world.pith("advise", "--json", "--summary-seconds", 0))
    world.configure(**RECOMMENDED | {"auto": {"background": True, "saveCost": True}})
    with_pith = bill()
    stats = result_of(world.pith("stats", "--json"))

    assert advice["paid"] == pytest.approx(stock)
    # This agent reads nothing again and its notes are short, so the advice errs on the dear side.
    assert with_pith < advice["recommended"]["cost"] < min(1.4 * with_pith, stock)
    assert stats["saving"]["estimate"] == pytest.approx(stock - with_pith, rel=0.05)
    assert set(stats["totals"]["causes"]) == {"cost"}


@pytest.mark.release
def test_a_summary_that_a_later_one_extends_is_linked_to_it(world, provider):
    world.add_model("main/chat", 1_000_000, name="Claude", promptCache={"short": 3})
    world.configure(**RECOMMENDED | {"auto": {"background": True, "saveCost": True}})
    provider.summarize = enough("## Learned\n- The heron flag is 7.\n## Open\n- Go on.")
    pi = world.start()
    pi.prompt("go", *steps(47, 2000))
    eventually(lambda: pi.entries("custom"))
    pi.close()
    world.add_model("main/chat", 1_000_000, name="Claude", promptCache={"short": 300})
    world.configure(**RECOMMENDED | {"auto": {"background": True}})
    pi = world.start("--continue")
    pi.prompt("more", *steps(15, 2000, "more"))
    pi.compact()
    first, second = [job for job in world.log("compaction_start") if job["model"]]
    assert pi.compactions()[0]["details"]["pith"]["extends"] == first["compactionId"]
    assert second["extends"] == first["compactionId"]


def test_every_report_counts_excerpts_and_their_notes_as_one_compaction(world, provider):
    world.configure(**RECOMMENDED)
    provider.summarize = enough("## Open\n- Go on.")
    pi = world.start()
    pi.prompt("go", *steps(12, 3000))
    pi.compact()
    pi.prompt("on")
    assert len(pi.entries("compaction")) == 2
    billed = pi.request("get_session_stats")["cost"]
    (request,) = world.log("request_end")
    cost = request["usage"]["cost"]["total"]

    totals = result_of(world.pith("stats", "--json"))["totals"]
    assert (totals["outcomes"], totals["causes"]) == ({"success": 1}, {"manual": 1})
    assert (totals["cost"], totals["unusedCost"]) == (pytest.approx(cost), 0)
    assert totals["attemptsWithUnknownUsage"] == 0
    found = result_of(world.pith("inspect", "--json"))
    (compaction,) = found["compactions"]
    assert (compaction["style"], compaction["cause"]) == ("pith", "manual")
    assert (compaction["cost"], found["cost"]) == pytest.approx((cost, billed))
    advice = result_of(world.pith("advise", "--json"))
    assert (advice["recordedCompactions"], advice["billed"]) == (1, pytest.approx(billed))
    assert f"Summaries cost {dollars(cost)}." in pi.command("/pith")
