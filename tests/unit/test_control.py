"""When things happen: saving cost, pauses, forks, idle work, recovery and continuing."""

from dataclasses import replace
from datetime import UTC, datetime

import msgspec
import pytest

from pith.budgets import Limits
from pith.errors import SummaryError
from pith.loop import effects, events
from pith.loop.control import step
from pith.loop.cost import CacheUse, Prices, Tier
from pith.loop.state import Rival
from pith.policy.policy import Policy, Threshold
from pith.summarize.providers import UNKNOWN_LIFETIME, Lifetime
from rig.lifecycle import HOSTED, NOTES, Lifecycle

POLICY = Policy(style="pith", background=True, save_cost=True, on_error="extractive")
WAITS = {"on_error": "cancel"}
FAILURE = SummaryError("it broke")
BUSY = "429 Too many requests"


def hosted(tokens=0, window=1_000_000, policy=None, **setup):
    life = Lifecycle(replace(POLICY, **policy or {}), window, **HOSTED | setup)
    life.prompt("Start.")
    life.work(tokens)
    return life


def away(tokens=94_000, seconds=400, **how):
    """The user has left a context of this size, and any summary has been written meanwhile."""
    life = hosted(tokens, **how)
    life.leave()
    life.pause(290)
    if life.phase == "running":
        life.finish(NOTES)
    life.pause(seconds - 290)
    return life


def starts(life):
    return life.of_kind(effects.StartJob)


def forks(life):
    """Whether a job started now would be sent as a fork."""
    life.send(events.CompactNow())
    writer = life.situation().writer(life.plan)
    life.send(events.Closed())
    life.send(events.Withdrawn())
    return writer.fork is not None


def test_a_step_depends_only_on_its_arguments():
    life = hosted(120_000)
    arguments = life.state, events.TurnEnded(), life.snapshot(), life.clock
    first = step(*arguments)
    life.session.context_edit(life.session.entries[0]["id"], "changed")
    life.work(50_000)
    assert first[0].running and step(*arguments) == first


# Saving cost


def test_a_session_is_compacted_early_but_never_under_100k():
    """With no discount for the cache, the sums alone would compact at about 75k."""
    prices = Prices(3, 15)
    life = hosted(prices=prices, summarizer_prices=prices)
    life.run(110_000)
    assert 100_000 <= starts(life)[0].tokens_before < 103_000
    assert (life.causes(), life.snapshot().tokens < 25_000) == (["cost"], True)


@pytest.mark.parametrize(
    "how",
    [
        {"policy": {"save_cost": False}},
        {"policy": {"threshold": Threshold(500_000, "tokens")}},
        {"prices": Prices()},
    ],
)
def test_the_early_trigger_needs_the_field_and_a_price_and_no_threshold(how):
    life = hosted(150_000, **how)
    life.run(4000)
    assert starts(life) == []


def test_a_fork_is_priced_as_a_cache_read_which_brings_the_trigger_forward():
    costs = {can: hosted().snapshot().cost_model(can_fork=can) for can in (True, False)}
    written = 6880 * 15
    assert costs[True].summary(100_000, 80_000) == pytest.approx((30_000 + written) / 1e6, 0.01)
    assert costs[False].summary(100_000, 80_000) == pytest.approx((240_000 + written) / 1e6, 0.01)
    assert costs[True].early_budgets(3000).trigger < costs[False].early_budgets(3000).trigger


def test_the_trigger_stays_under_a_price_step_and_inside_the_window():
    life = hosted(prices=Prices(3, 15, 0.3, 3.75, (Tier(15, 75, 1.5, 18.75, 100_000),)))
    life.run(110_000)
    assert (life.causes(), life.branch.compaction.tokens_before < 100_000) == (["price step"], True)
    life = hosted(window=128_000)
    life.run(130_000)
    assert [entry.tokens_before < 115_000 for entry in life.branch.compactions] == [True]


@pytest.mark.parametrize("background", [True, False])
def test_a_compaction_that_only_saves_money_does_not_fall_back(background):
    life = hosted(150_000, policy={"background": background})
    life.run(10_000, FAILURE)
    assert (len(starts(life)), life.causes()) == (1, [])


def test_a_cancel_ends_early_compactions_and_cold_returns():
    life = hosted(150_000)
    life.end_turn()
    life.send(events.Cancel())
    life.run(6000)
    life.leave()
    assert (len(starts(life)), life.state.timer_at) == (1, None)


def test_after_an_undo_the_countdown_names_the_size_at_which_pith_acts():
    life = hosted(150_000)
    life.run(4000)
    life.undo()
    trigger = life.snapshot().budgets.trigger
    assert trigger == life.snapshot().tokens + 40_000
    life.leave()
    assert life.state.timer_at is None
    life.run(44_000)
    assert trigger <= starts(life)[1].tokens_before < trigger + 2500


def test_an_undo_is_not_overruled_by_a_price_step():
    life = hosted(prices=Prices(3, 15, 0.3, 3.75, (Tier(15, 75, 1.5, 18.75, 100_000),)))
    life.run(100_000)
    life.undo()
    life.run(8000)
    assert life.causes() == ["price step", "undo"]


# Pauses


def test_a_cold_return_is_saved_with_its_sizes_and_its_cause():
    life = away(seconds=900)
    assert (life.phase, starts(life)[0].plan.may_fork) == ("ready", True)
    assert life.prompt().offer
    saved = life.save()
    assert (saved.own.cause, round(saved.tokens_before, -3)) == ("cold return", 94_000)
    assert saved.tokens_after < 23_000


def test_a_prompt_that_fills_the_window_is_the_cause():
    life = hosted(70_000, 100_000, {"style": "extractive", "save_cost": False})
    life.leave()
    assert life.prompt("." * 72_000).offer
    saved = life.save()
    assert (saved.own.cause, round(saved.tokens_before, -3)) == ("window", 88_000)


def test_a_return_keeps_the_history_if_the_fork_has_renewed_the_cache():
    life = away(seconds=500)
    assert (life.prompt().offer, life.phase) == (None, "ready")


@pytest.mark.parametrize("lifetime", [UNKNOWN_LIFETIME, Lifetime(1800, 86_400)])
def test_nothing_is_bought_or_dropped_for_a_cache_that_may_still_be_warm(lifetime):
    life = away(seconds=35 * 60, lifetime=lifetime)
    assert (life.prompt().offer, starts(life)) == (None, [])


def test_between_the_two_bounds_of_a_lifetime_the_cache_is_neither_warm_nor_cold():
    use, lifetime = CacheUse(used_at=0, request_at=0), Lifetime(300, 600)
    seen = [(use.is_request_warm(lifetime, at), use.is_cold(lifetime, at)) for at in (1, 400, 700)]
    assert seen == [(True, False), (False, False), (False, True)]
    assert use.last_chance_at(lifetime) == 285


@pytest.mark.parametrize("has_rival", [False, True])
def test_beside_a_rival_a_cold_return_keeps_the_history(has_rival):
    life = away(seconds=4000)
    life.state = msgspec.structs.replace(life.state, rival=Rival("x", True) if has_rival else None)
    assert bool(life.prompt().offer) != has_rival


def test_a_refresh_by_pis_warmer_counts_after_a_resume():
    life = away(seconds=900)
    life.request, refreshed_at = None, datetime.fromtimestamp(life.clock - 60, UTC).isoformat()
    life.session.entry("usage", kind="cache_warm", timestamp=refreshed_at)
    assert life.prompt().offer is None


def test_another_model_finds_the_cache_cold_but_buys_no_summary():
    life = away()
    life.configure(model_key="a/other")
    assert life.prompt().offer.demand.cause == "cold return"
    life = hosted(92_000)
    life.leave()
    life.configure(model_key="a/other")
    assert (life.prompt().offer, starts(life)) == (None, [])


@pytest.mark.parametrize("lack", ["room", "saving"])
def test_a_cold_commit_needs_room_and_a_saving(lack):
    life = away(seconds=900)
    if lack == "room":
        life.work(190_000)
        life.configure(limits=Limits(230_000))
        snapshot = replace(life.snapshot(), tokens=150_000)
    else:
        snapshot = replace(life.snapshot(), tokens=40_000)
    state, _ = step(life.state, events.Incoming(), snapshot, life.clock + 900)
    assert (state.summary, state.due) == (life.state.summary, frozenset())


@pytest.mark.parametrize(("tokens", "summaries"), [(94_000, 1), (50_000, 0)])
def test_one_absence_pays_for_one_summary_at_most(tokens, summaries):
    assert len(starts(away(tokens, 100_000))) == summaries


def test_a_summary_that_needs_a_transcript_of_a_backlog_is_not_bought_for_a_return():
    life = hosted(90_000, policy={"style": "extractive"})
    life.send(events.CompactNow())
    life.save()
    life.configure(policy=POLICY)
    life.work(60_000)
    life.leave()
    life.pause(400)
    assert len(starts(life)) == 1


def test_the_timer_waits_while_pi_keeps_the_cache_warm_and_a_prompt_ends_it():
    life = hosted(94_000)
    life.leave()
    for _ in range(5):
        life.pause(270)
        life.request = life.request._replace(used_at=life.clock)
    life.prompt()
    life.pause(1000)
    life.send(events.TimerFired())
    assert (starts(life), life.of_kind(effects.SetTimer)[-1].at) == ([], None)


def test_a_headless_run_sets_no_timer():
    assert starts(away(is_headless=True)) == []


def test_a_threshold_of_the_users_ends_cold_returns():
    life = away(150_000, 4000, policy={"threshold": Threshold(80, "percent")})
    assert (starts(life), life.prompt().offer, life.snapshot().budgets.trigger) == (
        [],
        None,
        800_000,
    )


@pytest.mark.parametrize("background", [True, False])
def test_a_summary_from_a_pause_is_extended_at_the_cost_trigger(background):
    life = away(84_000, policy={"background": background})
    life.prompt()
    while not life.causes():
        life.run(2000)
    assert life.outcomes() == ["extended", "success"]
    assert life.snapshot().tokens < (14_000 if background else 22_000)


def test_a_summary_from_a_pause_is_used_if_its_extension_fails():
    life = away(84_000)
    life.prompt()
    life.run(40_000, FAILURE)
    assert (life.outcomes(), life.causes()) == (["failed", "success"], ["cost"])


# Forks


def test_only_a_warm_request_to_the_same_model_is_forked():
    assert (forks(hosted(40_000)), forks(hosted(40_000, can_fork=False))) == (True, False)
    life = hosted(40_000)
    life.pause(301)
    assert not forks(life)
    life = hosted(40_000)
    life.request = life.request._replace(is_cached=False)
    assert not forks(life)


@pytest.mark.parametrize("position", [0, -3], ids=["its first entry", "its last"])
def test_a_request_is_not_forked_after_a_redaction_or_a_refusal(position):
    life = hosted(40_000)
    life.session.context_edit(life.session.entries[position]["id"], "[redacted]")
    assert not forks(life)
    life.reply(stopReason="error")
    assert not forks(life)
    life.work(1000)
    assert forks(life)


@pytest.mark.parametrize("forgets", [True, False])
def test_a_request_is_not_forked_once_an_undo_has_brought_back_what_was_forgotten(forgets):
    life = hosted(40_000, policy=WAITS)
    life.send(events.CompactNow())
    life.finish(NOTES)
    life.save()
    if forgets:
        life.session.entry("custom", customType="pith-forget", data={"id": "00000001"})
    life.undo()
    life.work(1000)
    assert forks(life) != forgets


def test_each_fork_that_fails_doubles_the_jobs_that_send_none():
    life, sent = hosted(40_000), []
    for _ in range(10):
        sent.append(forks(life))
        if sent[-1]:
            life.send(events.ForkEnded(has_worked=False))
    assert [index for index, is_fork in enumerate(sent) if is_fork] == [0, 2, 5]
    life.send(events.ForkEnded(has_worked=True))
    assert (life.state.forks.failures, forks(life)) == (0, True)


@pytest.mark.parametrize(("kind", "phase"), [("forget", "idle"), ("pin", "ready")])
def test_a_forget_ends_a_prepared_summary_and_a_pin_does_not(kind, phase):
    life = away()
    data = {"id": life.branch.entries[0].id, "text": "Mind the gap."}
    life.session.entry("custom", customType=f"pith-{kind}", data=data)
    life.send(events.Event())
    assert life.phase == phase


# A local server


def local(tokens):
    policy = {"background": "auto"}
    life = hosted(0, 100_000, policy, prices=Prices(), shares_own_server=True)
    life.run(tokens)
    assert starts(life) == []
    life.leave()
    return life


def test_a_local_server_prepares_while_idle_if_the_next_run_is_likely_to_need_it():
    assert (local(30_000).phase, local(46_000).phase) == ("idle", "running")


def test_a_prompt_ends_the_idle_summary_and_waits_for_the_server_to_notice():
    life = local(70_000)
    assert (life.prompt().delay_seconds > 0, life.outcomes()) == (True, ["cancelled"])


# Recovery


def beside_a_job(**setup):
    life = hosted(150_000, **setup)
    life.end_turn()
    life.start_request(life.plan.job.id, is_shared=True)
    life.pause(1)
    return life


@pytest.mark.parametrize("pi_retries", [True, False])
def test_a_turn_that_is_refused_beside_a_job_ends_background_work(pi_retries):
    life = beside_a_job(pi_retries=pi_retries)
    life.send(events.LastMessage("failure", life.clock, error=BUSY))
    assert ("agent_before_settle" in life.watch) != pi_retries
    assert life.answer(events.BeforeRunEnds()).retries_turn != pi_retries
    assert (life.outcomes(), life.of_kind(effects.Warn)) == (
        ["cancelled"],
        [effects.Warn("one request")],
    )
    assert (life.end_turn().offer, life.phase) == (None, "idle")  # Nobody waits to save money.


def test_a_job_that_is_refused_beside_a_turn_ends_background_work():
    life = beside_a_job()
    life.spend(life.plan.job.id, 0, BUSY)
    assert (life.phase, life.state.server.takes_one_request) == ("idle", True)


@pytest.mark.parametrize("error", ["429: 30000 tokens per min", "429 quota exceeded", "500"])
def test_another_refusal_leaves_the_job_alone(error):
    life = beside_a_job()
    life.send(events.LastMessage("failure", life.clock, error=error))
    assert life.phase == "running"


def test_a_refusal_is_no_clash_with_a_job_at_another_provider():
    life = beside_a_job()
    life.start_request("other", is_shared=False)
    life.send(events.LastMessage("failure", life.clock, error=BUSY))
    assert life.phase == "running"


def test_a_provider_that_has_served_two_requests_gets_a_second_chance():
    life = beside_a_job()
    life.end_turn()
    life.send(events.LastMessage("failure", life.clock, error=BUSY))
    assert (life.outcomes(), life.state.server.takes_one_request) == (["cancelled"], False)


def test_too_many_images_leave_without_a_summary_as_often_as_it_takes():
    life = Lifecycle(Policy(style="pith"))
    life.work(50_000)
    for _ in range(2):
        life.send(events.LastMessage("too many images"))
        assert (life.send(events.PiAsks("overflow")), life.state.jobs) == ([], [])
        answer = life.answer(events.BeforeRunEnds(False))
        assert (answer.retries_turn, answer.leaves_out_images) == (True, True)
    life.send(events.LastMessage("too many images"))
    assert not life.answer(events.BeforeRunEnds(True)).retries_turn


def test_an_overflow_is_mended_once_and_not_after_pis_own_attempt_or_an_abort():
    overflow = events.LastMessage("failure", overflowed=True)
    life = hosted(9000, 12_000, {"style": "extractive"})
    life.send(overflow)
    assert not life.answer(events.BeforeRunEnds(is_aborted=True)).retries_turn
    life.send(events.RunStarting())
    life.send(overflow)
    assert life.answer(events.BeforeRunEnds()).retries_turn
    assert life.save().own.cause == "overflow"
    life.send(overflow)
    assert "agent_before_settle" not in life.watch
    life.send(events.RunStarting())
    life.send(overflow)
    life.send(events.PiAsks("overflow"))
    assert "agent_before_settle" not in life.watch


@pytest.mark.parametrize(("tokens", "is_overflow"), [(10_000, False), (60_000, True)])
def test_a_reply_that_is_cut_off_means_an_overflow_only_in_a_crowded_window(tokens, is_overflow):
    life = hosted(tokens, window=100_000)
    life.send(events.LastMessage("cut off", life.clock, overflowed=True))
    assert ("agent_before_settle" in life.watch) == is_overflow


def test_what_a_killed_engine_had_not_billed_is_billed_once():
    life = hosted(40_000, policy=WAITS)
    life.send(events.CompactNow())
    life.spend(life.plan.job.id, 70)
    life.restart(is_killed=True)
    life.restart(is_killed=True)
    assert life.tokens_billed() == 70
    life.send(events.CompactNow())
    life.finish(NOTES)
    assert life.write(life.assemble()).usage.input == 100
    life.restart(is_killed=True)
    assert life.tokens_billed() == 70


def test_a_killed_engines_usage_is_not_billed_again_if_its_summary_was_stored():
    life = hosted(150_000)
    life.end_turn()
    life.spend(life.plan.job.id, 70)
    remembered = life.state
    life.send(events.Finished(life.plan.job.id, NOTES))
    life.state = remembered
    life.restart(is_killed=True)
    assert (life.tokens_billed(), life.phase) == (70, "ready")


# Continuing, and other modes


def at_threshold(**policy):
    fields = {"style": "extractive", "threshold": Threshold(50_000, "tokens")}
    return hosted(52_000, policy=fields | policy)


@pytest.mark.parametrize(
    ("kind", "tokens_after", "message"),
    [("results", 30_000, "Go on."), ("results", 51_000, ""), ("answer", 30_000, "")],
)
def test_the_prompt_follows_a_compaction_that_made_room_in_mid_run(kind, tokens_after, message):
    life = at_threshold(continue_prompt="Go on.")
    assert life.end_turn(kind).offer
    assert life.answer(events.Drafted(tokens_after)).message == message


def test_the_prompt_is_sent_after_pis_hook():
    life = hosted(85_000, 100_000, {"style": "extractive", "continue_prompt": "Go on."})
    assert life.end_turn().offer.demand.route == "hook"
    life.save()
    assert life.of_kind(effects.SendMessage) == [effects.SendMessage("Go on.")]


def test_a_run_that_is_not_to_continue_has_its_next_calls_blocked_first():
    life = at_threshold(continue_after_compact=False)
    assert (life.end_turn().offer, "tool_call" in life.watch) == (None, True)
    assert [life.answer(events.ToolCalled()).blocks_call for _ in range(2)] == [True, True]
    assert life.end_turn().offer


def test_an_ordinary_turn_watches_nothing_and_a_turn_that_cannot_draft_gets_no_offer():
    life = hosted(20_000)
    life.send(events.LastMessage("results"))
    assert life.watch == []
    life = at_threshold()
    assert life.send(events.TurnEnded(can_draft=False)) == []


@pytest.mark.parametrize(("mode", "phase"), [("stock", "idle"), ("invalid", "ready")])
def test_an_invalid_config_keeps_the_summary_and_only_stock_pi_compacts_by_itself(mode, phase):
    life = away()
    life.configure(mode=mode)
    answer = life.answer(events.PiAsks("manual"))
    assert (life.phase, answer.offer, answer.leaves_to_pi) == (phase, None, mode == "stock")


def test_another_extension_can_stop_a_compaction():
    life = at_threshold()
    state, [hand_off] = step(life.state, events.TurnEnded(), life.snapshot(), life.clock)
    cancelled = events.HandedOff(hand_off.demand, is_cancelled=True)
    assert step(state, cancelled, life.snapshot(), life.clock) == (state, [effects.Answer()])
