import json
from pathlib import Path

import pytest

from pith.analysis.tape import predicted_cost, record
from pith.session.file import read_session
from rig.builder import SessionBuilder
from rig.scripts import RECORDINGS, filler, recording

PRICES = {"input": 3e-6, "output": 15e-6, "cacheRead": 0.3e-6, "cacheWrite": 3.75e-6}


def billed_session(steps, *, seconds=10, misses=()):
    """Each step adds 2,000 tokens, and is billed as a provider with a prompt cache bills it."""
    session = SessionBuilder()
    session.user("Fix it.")
    for n in range(steps):
        prompt = 3000 + 2000 * n
        read = prompt - 2000 if n and n not in misses and seconds < 300 else 0
        usage = {"input": 0, "output": 100, "cacheRead": read, "cacheWrite": prompt - read}
        cost = {kind: usage[kind] * price for kind, price in PRICES.items()}
        usage["cost"] = cost | {"total": sum(cost.values())}
        call = session.call("bash", {"command": f"make {n}"})
        session.assistant("", call, usage=usage, timestamp=1000 * seconds * n)
        session.result(call, filler(f"step{n}", 1900))
    return session


def advice_on(pith, session, *options):
    return pith("advise", session.write(Path("s.jsonl")), "--json", *options).json


def row(advice, style, threshold):
    return next(
        r for r in advice["rows"] if (r["style"], r["thresholdTokens"]) == (style, threshold)
    )


@pytest.mark.parametrize("seconds", [10, 600])
def test_a_session_that_never_compacts_costs_what_was_billed(pith, seconds):
    session = billed_session(50, seconds=seconds)
    billed = sum(
        e["message"].get("usage", {"cost": {}})["cost"].get("total", 0) for e in session.entries
    )
    advice = advice_on(pith, session)
    assert advice["current"]["compactions"] == 0
    assert advice["current"]["cost"] == pytest.approx(billed)
    assert advice["checks"][0]["predicted"] == pytest.approx(billed)


def test_cache_misses_without_a_pause_are_reported_as_the_cause_of_a_gap(pith):
    (check,) = advice_on(pith, billed_session(50, misses=(20, 40)))["checks"]
    assert check["unforeseenMisses"] == 2
    assert check["predicted"] < 0.8 * check["recorded"]
    assert check["predictedWithMisses"] == pytest.approx(check["recorded"])


def test_a_compaction_rewrites_the_cache_and_shrinks_every_later_request(pith):
    advice = advice_on(pith, billed_session(60))
    once, never = row(advice, "extractive", 100_000), row(advice, "extractive", None)
    # Request 49 crosses the threshold, and shrinks to the overhead, a checkpoint and a tail.
    after = 3000 + 12_000 + 20_000
    removed = 101_000 - after
    assert once["compactions"] == 1
    rewrite = (after - 2000) * PRICES["cacheWrite"]
    assert once["cacheWrites"] - never["cacheWrites"] == pytest.approx(rewrite, rel=0.01)
    saved = (99_000 + 10 * removed) * PRICES["cacheRead"]
    assert never["cacheReads"] - once["cacheReads"] == pytest.approx(saved, rel=0.01)


def test_background_work_removes_the_wait_unless_the_agent_outruns_it(pith):
    slow = advice_on(pith, billed_session(150), "--window", 200_000)
    assert row(slow, "native", None)["waitedSeconds"] == 60
    assert row(slow, "pith", None)["waitedSeconds"] == 0
    fast = advice_on(pith, billed_session(150, seconds=1), "--window", 200_000)
    assert 40 < row(fast, "pith", None)["waitedSeconds"] < 60
    assert row(fast, "extractive", None)["summaries"] == 0


def test_the_recommended_config_is_valid_and_does_what_its_row_says(pith, agent_dir):
    session = billed_session(300)
    advice = advice_on(pith, session)
    best = advice["recommended"]
    assert min(r["cost"] for r in advice["rows"]) < best["cost"] < advice["current"]["cost"]
    assert best["thresholdTokens"] >= 80_000

    (agent_dir / "compaction.json").write_text(json.dumps(advice["config"]))
    assert pith("config", "check").code == 0
    assert advice_on(pith, session)["current"] == best


@pytest.mark.parametrize(("steps", "window"), [(5, 200_000), (100, 32_000), (100, 4000)])
def test_no_threshold_is_recommended_where_it_would_not_help(pith, steps, window):
    assert "models" not in advice_on(pith, billed_session(steps), "--window", window)["config"]


def test_a_folder_counts_each_session_once_and_passes_over_other_files(pith):
    Path("all/deep").mkdir(parents=True)
    billed_session(5).write(Path("all/a.jsonl"))
    billed_session(7).write(Path("all/deep/b.jsonl"))
    SessionBuilder().write(Path("all/empty.jsonl"))
    Path("all/data.jsonl").write_text('{"x": 1}\n')
    advice = pith("advise", "all", "all/a.jsonl", "--json").json
    assert (advice["sessions"], advice["requests"]) == (2, 12)


def test_the_report_fits_60_columns(pith, monkeypatch):
    monkeypatch.setenv("COLUMNS", "60")
    shown = pith("advise", billed_session(150).write(Path("s.jsonl"))).out
    assert "read again" in shown
    assert all(len(line) <= 60 for line in shown.splitlines() if "compaction.json" not in line)


@pytest.mark.parametrize("name", RECORDINGS)
def test_the_replay_reproduces_each_recordings_cost(name):
    tape = record(read_session(recording(name)).branch())
    assert predicted_cost(tape, blind=False) == pytest.approx(tape.recorded_cost, rel=0.03)
