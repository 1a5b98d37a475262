"""The transitions of a compaction, one at a time."""

import asyncio
from dataclasses import replace

import pytest

from pith.budgets import Limits
from pith.checkpoint.notebook import Notebook, previous_notes
from pith.errors import SummaryError
from pith.loop import effects, events
from pith.loop.runner import Runner
from pith.loop.situation import Situation
from pith.loop.state import Demand, State
from pith.loop.trigger import Action, decide
from pith.policy.policy import Policy, Threshold
from pith.summarize.model import ModelUsed, Reply
from rig.lifecycle import Lifecycle

FAILURE = SummaryError("it broke")


def running(can_bill=True, **policy):
    """A background job, at 30k of a threshold of 50k."""
    fields = {"style": "codex", "background": True, "threshold": Threshold(50, "percent")}
    life = Lifecycle(Policy(**fields | policy), can_bill=can_bill)
    life.work(30_000)
    life.end_turn()
    return life


def demand(life, reason="threshold", route="entry"):
    return life.send(events.HandedOff(Demand(reason, route, life.clock)))


def outgrown(tokens=35_000, result="## Goal\nThe first part.", **policy):
    life = running(**policy | {"threshold": Threshold(50, "percent")})
    life.finish(result)
    life.configure(policy=replace(life.setup.policy, **policy))
    life.work(tokens)
    return life


def test_a_prepared_summary_is_stored_offered_saved_and_billed_once():
    life = running()
    assert (life.phase, len(life.of_kind(effects.StartJob))) == ("running", 1)
    life.finish()
    assert (life.phase, life.tokens_billed()) == ("ready", 100)
    assert demand(life) == [effects.Answer(life.state.offer)]
    assert life.save().usage is None
    assert (life.phase, life.outcomes(), life.tokens_billed()) == ("idle", ["success"], 100)


def test_on_a_pi_that_cannot_bill_the_entry_carries_a_stored_summarys_usage():
    life = running(can_bill=False)
    life.finish()
    life.restart()
    demand(life)
    assert (life.save().usage.input, life.tokens_billed()) == (100, 0)


def test_a_summary_that_was_waited_for_is_neither_stored_nor_billed_apart():
    life = running()
    demand(life)
    life.finish()
    assert life.save().usage.input == 100
    assert life.of_kind(effects.StoreSummary | effects.Bill) == []


def test_a_request_that_ends_after_its_job_is_still_billed():
    life = running()
    job_id = life.plan.job.id
    life.spend(job_id, 30)
    life.send(events.Closed())
    life.spend(job_id, 5)
    assert (life.tokens_billed(), life.outcomes()) == (35, ["cancelled"])


def test_each_failure_doubles_the_turns_without_an_attempt_and_a_success_ends_that():
    life, waits = running(), []
    for _ in range(5):
        life.finish(FAILURE)
        waits.append(0)
        while life.phase == "idle":
            life.end_turn()
            waits[-1] += 1

    assert waits == [8, 16, 32, 64, 64]
    assert [report.tells_user for report in life.of_kind(effects.ReportFailure)][:2] == [
        True,
        False,
    ]
    life.finish()
    assert life.state.back_off.failures == 0


def test_other_settings_end_the_back_off():
    life = running()
    life.finish(FAILURE)
    life.configure(policy=Policy(style="codex", background=True, model="other/model"))
    life.send(events.Changed())
    assert life.state.back_off.turns_left == 0


@pytest.mark.parametrize(
    ("on_error", "route", "phase"),
    [
        ("cancel", "entry", "idle"),
        ("extractive", "entry", "offered"),
        ("default", "entry", "running"),
        ("default", "hook", "left to Pi"),
    ],
)
def test_on_error_applies_only_once_someone_waits(on_error, route, phase):
    life = running(on_error=on_error)
    life.finish(FAILURE)
    demand(life, "manual", route=route)
    life.finish(FAILURE)
    assert life.phase == phase
    assert [r.consequence for r in life.of_kind(effects.ReportFailure)] == ["retry", on_error]


def test_a_fallback_that_works_does_not_end_the_back_off():
    life = running(on_error="default")
    demand(life)
    life.finish(FAILURE)
    life.finish()
    assert (life.phase, life.state.back_off.turns_left) == ("offered", 8)


def test_a_job_that_cannot_even_be_set_up_fails_like_any_other(monkeypatch):
    async def compact():
        runner = Runner(HeldModel(), State())
        return await runner.ask(events.CompactNow(), running().situation()), runner.state

    monkeypatch.setattr(Situation, "writer", lambda *_: 1 / 0)
    answer, state = asyncio.run(compact())
    assert (answer.offer, "ZeroDivisionError" in state.last_error) == (None, True)


def test_a_fallback_that_fails_is_not_tried_again_during_the_back_off():
    life = running(on_error="default")
    life.work(60_000)
    demand(life)
    life.finish(FAILURE)
    life.finish(FAILURE)
    assert (life.phase, decide(life.state, life.snapshot())) == ("idle", Action.NOTHING)


@pytest.mark.parametrize("began_in_background", [True, False])
def test_escape_ends_the_wait_and_only_a_job_that_began_for_it(began_in_background):
    life = running()
    if not began_in_background:
        life.send(events.Closed())
    demand(life)
    life.send(events.WaitAborted())
    assert (life.state.waiting, life.phase == "running") == (None, began_in_background)


def test_an_extension_reads_only_what_is_new_and_a_cancel_outlasts_a_resume():
    life = outgrown(threshold=Threshold(80, "percent"))
    life.end_turn()
    assert life.situation().writer(life.plan).previous == "## Goal\nThe first part."
    life.finish()
    life.send(events.Cancel())
    life.restart()
    assert (life.phase, life.outcomes()) == ("idle", ["extended", "cancelled"])
    assert life.snapshot().was_cancelled


def test_a_paid_summary_is_used_when_its_extension_fails():
    life = outgrown(on_error="extractive")
    demand(life, "manual")
    life.finish(FAILURE)
    assert "The first part." in life.save().summary
    assert life.outcomes() == ["failed", "success"]


def test_the_fallback_keeps_the_notes_of_a_summary_that_leaves_no_room():
    notebook = Notebook().with_notes([("Learned", "The heron flag is 7.")])
    life = outgrown(80_000, notebook, style="pith", on_error="extractive")
    life.configure(policy=replace(life.setup.policy, background=False))
    covered = life.state.summary.cut(life.session.branch()).first_kept
    demand(life)
    life.finish(FAILURE)
    compaction = life.save()
    assert ("- n1 The heron" in compaction.summary, compaction.tokens_after < 40_000) == (
        True,
        True,
    )
    assert previous_notes(life.session.branch()) == (notebook, covered)


def test_an_offer_that_pi_declines_is_kept_for_later():
    life = running()
    demand(life)
    life.finish()
    life.send(events.Settled())
    life.restart()
    assert (life.phase, life.tokens_billed(), life.outcomes()) == ("ready", 100, [])


class HeldModel:
    """A summarizer whose reply stays open until the test gives it."""

    model, limits = ModelUsed("a", "b"), Limits()

    def __init__(self):
        self.asked, self.reply = asyncio.Event(), asyncio.get_running_loop().create_future()

    async def connect(self, plan):
        return self

    async def hand_off(self, effect, situation):
        return events.HandedOff(effect.demand)

    def carry_out(self, effects):
        pass

    async def ask(self, request):
        self.asked.set()
        return await self.reply


@pytest.mark.parametrize(
    ("reply", "error"),
    [
        (Reply("## Goal\nGo on."), None),
        (Reply("## Goal\nGo on.", "toolUse", called_tool=True), "called a tool"),
        (Reply("## Goal\nGo on.", "length"), "cut off"),
        (Reply(" "), "empty"),
    ],
)
def test_the_runner_offers_only_a_whole_summary(reply, error):
    async def compact():
        model = HeldModel()
        runner, situation = Runner(model, State()), running().situation()
        await runner.ask(events.TurnEnded(), situation)
        await asyncio.wait_for(model.asked.wait(), 10)
        waiting = asyncio.create_task(runner.ask(events.CompactNow(), situation))
        await asyncio.sleep(0)
        model.reply.set_result(reply)
        return (await waiting).offer, runner.state.last_error

    offer, last_error = asyncio.run(compact())
    assert (offer is None and error in last_error) if error else offer.summary.text == reply.text


def test_the_runner_withdraws_an_offer_whose_history_changes_before_the_waiter_wakes():
    async def compact():
        model, life = HeldModel(), running()

        def redact_at_the_offer(caused):
            if any(isinstance(effect, effects.Answer) for effect in caused):
                life.session.context_edit(life.session.entries[1]["id"], "[redacted]")
                life.session.branch()

        model.carry_out = redact_at_the_offer
        model.reply.set_result(Reply("## Goal\nGo on."))
        runner = Runner(model, State())
        return (await runner.ask(events.CompactNow(), life.situation())).offer, runner.state.jobs

    assert asyncio.run(compact()) == (None, [])
