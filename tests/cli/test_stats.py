"""`pith stats` on logs that are written by hand."""

import json
from pathlib import Path

import pytest

from pith.host.log import Log, rotated
from pith.policy.places import Places
from rig.billed import BilledSession
from rig.world import PRICES


@pytest.fixture
def log_job(agent_dir):
    log = Log(Places(agent_dir).log, pytest.fail)

    def write(name, outcome, cost=1, cause=None, **start):
        log.write(name, "compaction_start", **start)
        log.write(name, "request_end", usage={"cost": {"total": cost}})
        log.write(name, "compaction_end", outcome=outcome, cause=cause)

    return write


def test_stats_adds_up_the_log_and_the_rotated_one(pith, agent_dir):
    assert "No compaction was logged" in pith("stats").out
    path = Places(agent_dir).log
    log = Log(path, pytest.fail)
    for name, outcome, waited in [("a", "success", 10), ("b", "failed", 0), ("c", "success", 4000)]:
        log.write(name, "compaction_start", provider="side", model="sum")
        log.write(name, "request_end", usage={"cost": {"total": 0.5}})
        if outcome == "failed":
            path.replace(rotated(path))
            log.write(name, "compaction_error", error={"message": "quota\x1b"}, fallback=True)
        log.write(name, "compaction_end", outcome=outcome, waitedMs=waited, style="pith")
    old = {"timestamp": "2020-01-01T00:00:00Z", "compactionId": "z", "event": "compaction_start"}
    with path.open("a") as file:
        file.write(f'{json.dumps(old)}\n[]\n{{"torn')

    totals = pith("stats", "--json").json["totals"]
    assert totals["outcomes"] == {"success": 2, "failed": 1, "unfinished": 1}
    assert (totals["cost"], totals["unusedCost"]) == (1.5, 0.5)
    assert totals["waitedMs"] == {"median": 2005, "longest": 4000, "total": 4010}
    assert pith("stats", "--days", 7, "--json").json["totals"]["attempts"] == 3
    assert "side/sum: quota\\x1b (fell back)" in pith("stats").out


def test_an_extended_summary_is_used_only_if_the_one_that_built_on_it_is(pith, log_job):
    log_job("a", "extended", 1)
    log_job("b", "success", 2, "cost", extends="a")
    log_job("c", "extended", 4)
    log_job("d", "cancelled", 8, extends="c")
    log_job("old", "extended", 16)
    log_job("older", "success", 32)
    totals = pith("stats", "--json").json["totals"]
    assert (totals["cost"], totals["unusedCost"]) == (63, 12)
    assert totals["causes"] == {"cost": 1, "unknown": 1}
    assert "No session has an estimate" in pith("stats").out


def test_the_saving_is_of_the_sessions_that_can_be_read(pith, log_job):
    session = BilledSession()
    session.work(50)
    session.compact(to=35_000, job="a")
    session.work(100)
    settings = {"model": "main/chat", "prices": PRICES, "window": 1_000_000, "maxOutput": 0}
    settings |= {"reserveTokens": 16384, "keepRecentTokens": 20_000}
    Path("broken.jsonl").write_text("no session")
    files = [session.write(Path("s.jsonl")), "s.jsonl", "gone.jsonl", "broken.jsonl"]
    for number, file in enumerate(files):
        log_job(str(number), "success", session=settings | {"file": str(file)})
    log_job("old", "success")
    saving = pith("stats", "--json").json["saving"]
    assert saving.pop("estimate") > 1
    assert saving == {"sessions": 1, "missingSessions": 2, "attemptsWithoutSession": 1}
    shown = " ".join(pith("stats").out.split())
    assert "against stock Pi, in 1 session. - 2 sessions could not be read." in shown


def test_notes_that_follow_join_the_excerpts_of_their_own_session(pith, agent_dir):
    log = Log(Places(agent_dir).log, pytest.fail)
    settings = {"model": "a/b", "prices": {}, "window": 1, "maxOutput": 1, "reserveTokens": 1}
    here, other = (settings | {"file": name, "keepRecentTokens": 1} for name in "ab")
    log.write("notes", "compaction_start", provider="side", model="sum", session=here)
    for name, session, cause in [("excerpts", here, "manual"), ("unrelated", other, "window")]:
        log.write(name, "compaction_start", session=session)
        ending = {"style": "extractive", "cause": cause, "waitedMs": 7, "durationMs": 0}
        log.write(name, "compaction_end", outcome="success", **ending)
    log.write("notes", "request_end", usage={"cost": {"total": 2}})
    ending = {"style": "pith", "cause": "revision", "waitedMs": 0, "durationMs": 90_000}
    log.write("notes", "compaction_end", outcome="followed", **ending)

    notes, unrelated = pith("stats", "--json").json["groups"]
    totals = notes["totals"]
    assert (notes["style"], totals["attempts"], totals["causes"]) == ("pith", 1, {"manual": 1})
    assert (totals["cost"], totals["unusedCost"]) == (2, 0)
    assert (totals["waitedMs"]["total"], totals["durationMs"]["total"]) == (7, 90_000)
    assert unrelated["totals"]["causes"] == {"window": 1}


def test_notes_whose_excerpts_are_no_longer_in_the_log_were_still_used(pith, log_job):
    log_job("a", "followed", 3, "revision")
    totals = pith("stats", "--json").json["totals"]
    assert (totals["cost"], totals["unusedCost"], totals["causes"]) == (3, 0, {})


@pytest.mark.parametrize("is_aborted", [False, True])
def test_the_usage_of_a_job_that_was_cut_off_is_unknown(pith, agent_dir, log_job, is_aborted):
    log = Log(Places(agent_dir).log, pytest.fail)
    log.write("a", "compaction_start")
    log.write("a", "request_start")
    if is_aborted:
        log.write("a", "request_end", stopReason="aborted", usage={})
    log.write("a", "compaction_end", outcome="cancelled")
    shown = pith("stats").out
    assert "Spent on summaries: unknown." in shown
    assert "0 tokens" not in shown

    log.write("b", "request_start")
    log_job("b", "success", 2)
    assert pith("stats", "--json").json["totals"]["attemptsWithUnknownUsage"] == 1
    assert "Spent on summaries: at least $2.00." in pith("stats").out
