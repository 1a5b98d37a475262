"""`pith advise` without Pi. `test_with_pi.py` has it with Pi's prices."""

import json
from pathlib import Path

import pytest

from pith.policy.files import RECOMMENDED
from rig.billed import CHEAP_READS, FREE, STEP_AT_100K, BilledSession, billed_session
from rig.builder import SessionBuilder
from rig.scripts import RECORDINGS, recording
from rig.world import PRICES


def advice_on(pith, session, *options):
    return pith("advise", session.write(Path("s.jsonl")), "--json", *options).json


def answer_on(pith, session, *options):
    return " ".join(pith("advise", session.write(Path("s.jsonl")), *options).out.split())


def configure(agent_dir, config):
    (agent_dir / "compaction.json").write_text(json.dumps(config))


def thresholds(advice):
    return {row["thresholdTokens"] for row in advice["rows"]} - {None}


def row(advice, style, threshold):
    return next(
        r for r in advice["rows"] if (r["style"], r["thresholdTokens"]) == (style, threshold)
    )


@pytest.mark.parametrize("seconds", [10, 600])
def test_a_session_that_never_compacts_costs_what_was_billed(pith, seconds):
    session = billed_session(50, seconds=seconds)
    advice = advice_on(pith, session)
    assert advice["current"]["compactions"] == 0
    assert advice["current"]["cost"] == pytest.approx(session.billed)
    assert advice["paid"] == pytest.approx(session.billed)
    assert advice["checks"][0]["predicted"] == pytest.approx(session.billed)


def test_cache_misses_without_a_pause_are_reported_as_the_cause_of_a_gap(pith):
    (check,) = advice_on(pith, billed_session(50, misses=(20, 40)))["checks"]
    assert check["unforeseenMisses"] == 2
    assert check["predicted"] < 0.8 * check["recorded"]
    assert check["predictedWithMisses"] == pytest.approx(check["recorded"])


def test_a_compaction_rewrites_the_cache_and_shrinks_every_later_request(pith):
    advice = advice_on(pith, billed_session(60))
    once, never = row(advice, "extractive", 100_000), row(advice, "extractive", None)
    # Request 49 crosses the threshold, and shrinks to the overhead, a checkpoint, a tail and
    # the files that are read again.
    after = 3000 + 12_000 + 20_000 + 10_000
    removed = 101_000 - after
    assert once["compactions"] == 1
    rewrite = (after - 3000 - 2000) * PRICES["cacheWrite"] / 1e6
    assert once["cacheWrites"] - never["cacheWrites"] == pytest.approx(rewrite, rel=0.01)
    saved = (99_000 + 10 * removed) * PRICES["cacheRead"] / 1e6
    assert never["cacheReads"] - once["cacheReads"] == pytest.approx(saved, rel=0.01)


def test_background_work_removes_the_wait_unless_the_agent_outruns_it(pith, agent_dir):
    configure(agent_dir, {"defaults": {"style": "pith", "auto": {"background": True}}})
    slow = advice_on(pith, billed_session(150), "--window", 200_000)
    assert row(slow, "native", None)["waitedSeconds"] == 60
    assert slow["current"]["waitedSeconds"] == 0
    fast = advice_on(pith, billed_session(150, seconds=1), "--window", 200_000)
    assert 40 < fast["current"]["waitedSeconds"] / fast["current"]["compactions"] < 60
    assert row(fast, "extractive", None)["summaries"] == 0


def test_notes_that_follow_are_one_compaction_with_one_summary_and_no_wait(pith, agent_dir):
    def replayed(on_error):
        policy = {"style": "pith", "onError": on_error, "auto": {"background": True}}
        configure(agent_dir, {"defaults": policy})
        return advice_on(pith, billed_session(140, seconds=1), "--window", 200_000)["current"]

    waiting, following = replayed("cancel"), replayed("extractive")
    assert (waiting["compactions"], waiting["waitedSeconds"] > 0) == (1, True)
    assert (following["compactions"], following["waitedSeconds"]) == (1, 0)
    assert following["summaries"] == pytest.approx(waiting["summaries"])
    # The notes change the start of the context, which is then written to the cache once more.
    assert following["cacheWrites"] > 1.2 * waiting["cacheWrites"]


@pytest.mark.parametrize("threshold", [None, 100_000])
def test_the_recommended_config_is_valid_and_does_what_its_row_says(pith, agent_dir, threshold):
    """`saveCost` expects cheap reads here, and cannot know that the cache keeps being missed."""
    session = billed_session(300)
    if threshold:
        session = billed_session(300, prices=CHEAP_READS, misses=range(0, 300, 2))
    advice = advice_on(pith, session, "--window", 1_000_000)
    best = advice["recommended"]
    assert (best["saveCost"], best["thresholdTokens"]) == (True, threshold)
    assert best["cost"] < advice["costWithHeavyRereading"] < advice["current"]["cost"]

    configure(agent_dir, advice["config"])
    assert pith("config", "check").code == 0
    assert advice_on(pith, session, "--window", 1_000_000)["current"] == best
    assert "already says that" in answer_on(pith, session, "--window", 1_000_000)


def test_the_answer_is_short_and_the_table_is_for_those_who_ask(pith):
    session = billed_session(300)
    answer = answer_on(pith, session)
    assert f"you paid ${session.billed:.2f}, with 0 compactions." in answer
    assert all(text in answer for text in ("% less)", '"saveCost": true', "is an estimate"))
    assert "extractive 100k" not in answer and "misses" not in answer
    assert "misses" in answer_on(pith, session, "--table")


def test_each_row_that_is_cheaper_than_the_advice_says_why_it_was_passed_over(pith):
    session = billed_session(280, prices=CHEAP_READS, misses=range(0, 280, 30))
    shown = pith("advise", session.write(Path("s.jsonl")), "--table").out
    rows = [line for line in shown.splitlines() if line.count("$") == 5]
    best = next(index for index, line in enumerate(rows) if "*" in line)
    marks = {line.split()[1] for line in rows[best + 1 :]}
    assert marks == {"†", "‡"}
    assert all(f"{mark} is cheaper" in shown for mark in marks)


def test_a_config_that_is_cheaper_already_is_left_alone(pith, agent_dir):
    configure(agent_dir, {"defaults": {"style": "extractive", "auto": {"thresholdTokens": 80_000}}})
    answer = answer_on(pith, billed_session(300))
    assert "no cheaper than your config" in answer
    assert "Set this" not in answer


def test_a_threshold_that_would_overrule_the_advice_is_named(pith, agent_dir):
    (agent_dir / "auto-compact.json").write_text('{"compactAtPercent": 90}')
    answer = answer_on(pith, billed_session(300))
    assert f"Remove the threshold in {agent_dir / 'auto-compact.json'}" in answer


def test_recorded_tiers_are_not_averaged_and_the_advice_stays_under_the_step(pith):
    session = billed_session(150, prices=STEP_AT_100K)
    advice = advice_on(pith, session, "--window", 1_000_000)
    (model,) = advice["models"]
    (tier,) = model["prices"]["tiers"]
    assert (model["pricesFrom"], tier["inputTokensAbove"]) == ("recorded", 100_000)
    assert (model["prices"]["cacheRead"], tier["cacheRead"]) == pytest.approx((0.3, 1.5))
    assert advice["current"]["cost"] == pytest.approx(session.billed)
    assert thresholds(advice) == set()
    # All output is billed at the lower price, so no request was past the step.
    assert advice["recommended"]["output"] == pytest.approx(150 * 100 * PRICES["output"] / 1e6)


def test_a_price_that_changed_for_another_reason_is_not_taken_for_a_tier(pith):
    session = BilledSession()
    for prices in (PRICES, CHEAP_READS, PRICES, CHEAP_READS):
        session.work(10, prices=prices)
    assert advice_on(pith, session)["models"][0]["prices"]["tiers"] == []


def test_no_threshold_is_past_what_an_unknown_window_is_known_to_hold(pith):
    session = BilledSession()
    for _ in range(4):
        session.work(35)
        session.compact(to=40_000)
    advice = advice_on(pith, session)
    assert (advice["models"][0]["windowFrom"], thresholds(advice)) == ("assumed", {100_000})


def test_a_partly_priced_session_keeps_the_prices_that_it_has(pith):
    session = BilledSession()
    session.work(30, prices=CHEAP_READS)
    session.work(10, prices=FREE)
    session.work(5, prices=FREE, model="other")
    advice = advice_on(pith, session)
    origins = [
        (model["model"], model["requests"], model["pricesFrom"]) for model in advice["models"]
    ]
    assert origins == [("main/chat", 40, "recorded"), ("main/other", 5, "assumed")]
    assert advice["models"][0]["prices"]["cacheRead"] == pytest.approx(CHEAP_READS["cacheRead"])
    assert advice["checks"][0]["isPriced"]
    assert f"Pi recorded ${session.billed:.2f}" in answer_on(pith, session)


def test_prices_of_zero_leave_nothing_to_advise(pith):
    assert "no money to save" in answer_on(
        pith, billed_session(150), "--prices", "0,0,0,0", "--table"
    )


def returning_after(seconds, *, steps=45, first="claude", model=None):
    session = BilledSession()
    session.work(steps, model=first)
    session.pause(seconds)
    session.work(2, model=model or first)
    return session


@pytest.mark.parametrize(
    ("session", "pays", "compactions"),
    [
        ({"seconds": 60}, False, 0),
        ({"seconds": 3600, "first": "gpt-6"}, False, 0),  # Its cache may still be there.
        ({"seconds": 3600}, True, 1),
        ({"seconds": 3600, "steps": 20}, False, 0),
        ({"seconds": 1000, "model": "other"}, True, 1),
    ],
)
def test_an_absence_pays_for_a_summary_that_only_a_cold_return_commits(
    pith, session, pays, compactions
):
    advice = advice_on(pith, returning_after(**session))
    best = advice["recommended"]
    assert (best["summaries"] > 0, best["compactions"]) == (pays, compactions)
    assert (best["cost"] < advice["current"]["cost"]) == bool(compactions)


def test_a_fork_keeps_the_cache_for_one_more_lifetime(pith):
    advice = advice_on(pith, returning_after(400))
    assert advice["recommended"]["compactions"] == 0
    assert advice["recommended"]["cacheWrites"] < 0.6 * advice["current"]["cacheWrites"]


def test_a_slow_tool_is_not_an_absence(pith, agent_dir):
    configure(agent_dir, {"defaults": RECOMMENDED})
    assert advice_on(pith, billed_session(45, seconds=3600))["current"]["summaries"] == 0


def test_no_summary_is_prepared_while_pi_keeps_the_cache_warm(pith):
    session = BilledSession()
    session.work(45)
    session.pause(1000, refresh_every=270)
    session.work(2)
    advice = advice_on(pith, session)
    assert advice["recommended"]["summaries"] == 0
    assert advice["recommended"]["cost"] == pytest.approx(session.billed)
    assert advice["billed"] == pytest.approx(advice["paid"])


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
    shown = pith("advise", billed_session(150).write(Path("s.jsonl")), "--table").out
    assert "read files again" in " ".join(shown.split())
    assert all(len(line) <= 60 for line in shown.splitlines() if "compaction.json" not in line)


@pytest.mark.parametrize("name", RECORDINGS)
def test_the_replay_reproduces_each_recordings_cost(pith, name):
    (check,) = pith("advise", recording(name), "--json").json["checks"]
    assert check["predictedWithMisses"] == pytest.approx(check["recorded"], rel=0.03)


def test_a_pin_and_a_forget_are_no_compactions(pith):
    session = billed_session(50)
    session.compact(to=35_000, job="a", cause="manual", style="pith")
    for _ in range(2):
        session.work(3)
        session.compaction("Revised.", details={"pith": {"cause": "revision"}})
    session.work(3)
    assert advice_on(pith, session)["recordedCompactions"] == 1
    assert " · 1 compaction · " in pith("inspect", session.write(Path("s.jsonl"))).out


def test_a_policy_that_is_dearer_than_what_was_paid_is_not_recommended(pith):
    session = billed_session(20)
    for _ in range(12):
        session.compact(to=6000)
        session.work(20)
    answer = answer_on(pith, session)
    assert ("% more)" in answer, "nothing to set" in answer) == (True, True)
