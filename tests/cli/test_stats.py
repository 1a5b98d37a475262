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
