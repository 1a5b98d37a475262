"""Whatever happens while notes are to follow, their span gets them, once, on the right branch."""

from dataclasses import replace

import pytest

from pith.analysis.timeline import timeline
from pith.budgets import Limits
from pith.checkpoint.notebook import previous_notes
from pith.errors import SummaryError
from pith.host.overview import _compaction_lines
from pith.loop import effects, events
from pith.policy.policy import Policy, Threshold
from pith.session.entries import FORGET_ENTRY, PIN_ENTRY
from rig.lifecycle import HOSTED, NOTES, Lifecycle

POLICY = Policy(style="pith", background=True, on_error="extractive")


def compacted(instructions="", **setup):
    """Just after `/compact`, with the job running."""
    life = Lifecycle(POLICY, 200_000, **HOSTED | setup)
    life.prompt("Start.")
    compact(life, instructions)
    return life


def compact(life, instructions=""):
    life.work(60_000)
    life.leave()
    assert life.answer(events.PiAsks("manual", instructions)).offer.notes_follow
    assert "What happened" in life.save().summary


@pytest.fixture
def life():
    return compacted()


def paid_jobs(life):
    return [start.plan.job for start in life.of_kind(effects.StartJob) if start.plan.job.model]


def notes_come(life):
    life.finish(NOTES)
    summary = life.commit_while_idle().summary
    assert ("heron flag" in summary, life.phase) == (True, "running" if life.state.jobs else "idle")
    return summary


def correct(life, kind, **data):
    life.session.entry("custom", customType=kind, data=data)
    life.write(life.revision())
    life.send(events.Changed())


def test_the_job_forks_the_request_before_the_commit(life):
    assert life.plan.may_fork
    assert "What happened" not in notes_come(life)
    assert (life.causes(), life.outcomes()) == (["manual", "revision"], ["success", "followed"])
    assert len(life.of_kind(effects.HandOff)) == len(life.of_kind(effects.ReportCompaction)) == 1


def test_a_pin_leaves_the_job_alone(life):
    correct(life, PIN_ENTRY, text="Use tabs.")
    assert ("Use tabs." in notes_come(life), len(paid_jobs(life))) == (True, 1)


def test_forgetting_a_message_starts_a_job_that_has_not_read_it(life):
    correct(life, FORGET_ENTRY, id=life.session.entries[0]["id"])
    assert (life.outcomes(), life.plan.may_fork) == (["success", "cancelled"], False)
    assert "Start." not in notes_come(life)


def test_another_model_or_escape_leaves_the_job_alone(life):
    life.configure(model_key="c/d", limits=Limits(400_000))
    life.send(events.Changed())
    life.send(events.WaitAborted())
    notes_come(life)
    assert len(paid_jobs(life)) == 1


def test_after_an_undo_the_notes_wait_for_the_next_compaction(life):
    life.undo()
    life.send(events.Changed())
    life.finish(NOTES)
    assert (life.phase, life.state.timer_at, life.branch.start) == ("ready", None, 0)


def test_after_a_second_compaction_each_span_has_one_job(life):
    compact(life)
    assert "What happened" in notes_come(life)
    first, second = paid_jobs(life)
    uncovered = life.situation().writer(life.plan).uncovered_entry_id
    assert uncovered == first.first_kept_entry_id != second.first_kept_entry_id


def test_notes_that_came_after_a_second_compaction_outlast_its_undo(life):
    compact(life)
    notes_come(life)
    assert "heron flag" in life.undo().summary
    assert (life.snapshot().awaited, life.snapshot().has_excerpts) == (None, False)


def test_the_instructions_of_compact_outlast_a_lost_job_until_they_are_forgotten():
    life = compacted("the flags")
    life.restart()
    assert life.plan.instructions == "the flags"
    life.send(events.Closed())
    life.work(60_000)
    life.send(events.PiAsks("manual", "the tests"))
    life.save()
    assert life.plan.instructions == "the flags\n\nthe tests"
    correct(life, FORGET_ENTRY, id=life.branch.compactions[0].id)
    assert life.plan.instructions == "the tests"


def test_no_job_forks_a_request_whose_checkpoint_shows_what_was_forgotten(life):
    notes_come(life)
    life.work(30_000)
    assert life.snapshot().forkable_leaf_id
    life.session.entry("custom", customType=FORGET_ENTRY, data={"id": "n1"})
    assert life.snapshot().forkable_leaf_id is None


def test_each_compaction_is_listed_with_its_own_notes(life):
    compact(life)
    notes_come(life)
    assert ["a/b" in line for line in _compaction_lines(life.branch)[1:]] == [True, False]
    notes_come(life)
    assert ["a/b" in line for line in _compaction_lines(life.branch)[1:]] == [True, True]


def test_the_timeline_gives_each_compaction_its_own_notes(life):
    compact(life)
    notes_come(life)
    assert [each.model for each in timeline(life.branch).compactions] == ["a/b", None]
    notes_come(life)
    assert [each.model for each in timeline(life.branch).compactions] == ["a/b", "a/b"]


def test_notes_that_come_after_an_undo_are_listed_with_the_compaction_that_stands(life):
    compact(life)
    life.undo()
    life.send(events.Changed())
    notes_come(life)
    assert ["a/b" in line for line in _compaction_lines(life.branch)[1:]] == [True, False, False]
    assert [each.model for each in timeline(life.branch).compactions] == ["a/b", None]


def test_a_compaction_during_the_rest_after_a_failure_starts_no_job(life):
    life.finish(SummaryError("it broke"))
    life.work(60_000)
    assert life.answer(events.PiAsks("overflow")).offer.notes_follow
    assert len(paid_jobs(life)) == 1


def test_a_summary_that_excerpts_were_added_to_is_not_taken_up_again():
    life = Lifecycle(replace(POLICY, threshold=Threshold(60_000, "tokens")), 200_000, **HOSTED)
    life.prompt("Start.")
    life.run(44_000)
    life.work(100_000)
    assert life.answer(events.PiAsks("manual")).offer.summary.extends
    assert "heron flag" in life.save().summary
    assert life.snapshot().stored_summary is None


def test_a_server_with_one_slot_stays_free_for_the_prompt_that_pi_has_compacted_for():
    life = Lifecycle(replace(POLICY, background="auto"), 64_000, shares_own_server=True)
    life.prompt("Start.")
    life.work(55_000)
    life.send(events.RunEnded())
    life.send(events.Closed())
    started = len(paid_jobs(life))
    assert life.answer(events.PiAsks("threshold")).offer.notes_follow
    life.save()
    assert len(paid_jobs(life)) == started


def test_notes_keep_clear_of_the_number_that_a_skill_got_meanwhile():
    life = Lifecycle(POLICY, 200_000, **HOSTED)
    life.prompt("Start.")
    compact(life)
    life.session.skill("deploy", "SKILL-BODY")
    compact(life)
    life.finish(NOTES._replace(first_new_number=1))
    life.commit_while_idle()
    notebook = previous_notes(life.branch).notebook
    assert (sorted(note.number for note in notebook.notes), notebook.next_number) == ([2, 3], 4)


def test_no_notes_land_on_another_branch_and_the_first_gets_them_on_return(life):
    leaf_id = life.session.tree.leaf_id
    life.session.move_to(life.session.entries[0]["id"])
    life.send(events.Changed())
    assert (life.phase, life.branch.compactions) == ("idle", [])
    life.session.move_to(leaf_id)
    life.send(events.Changed())
    notes_come(life)


def test_after_a_failure_the_job_is_tried_again_some_turns_later(life):
    life.finish(SummaryError("it broke"))
    [failure] = life.of_kind(effects.ReportFailure)
    assert (failure.consequence, life.phase) == ("excerpts stay", "idle")
    life.prompt()
    life.run(20_000)
    assert (life.causes(), len(paid_jobs(life))) == (["manual", "revision"], 2)


@pytest.mark.parametrize("is_killed", [False, True])
def test_a_new_engine_starts_the_job_again_unless_it_was_finished(life, is_killed):
    life.restart(is_killed=is_killed)
    life.finish(NOTES)
    life.restart(is_killed=is_killed)
    assert ("heron flag" in life.commit_while_idle().summary, len(paid_jobs(life))) == (True, 2)


@pytest.mark.parametrize(
    "setup",
    [
        {"policy": replace(POLICY, background=False)},
        {"policy": replace(POLICY, on_error="cancel")},
        {"policy": replace(POLICY, style="codex")},
        {"is_headless": True},
    ],
)
def test_other_policies_wait_and_so_does_a_command_before_an_exit(setup):
    life = Lifecycle(POLICY, 200_000, **HOSTED)
    life.configure(**setup)
    life.prompt("Start.")
    life.work(60_000)
    assert life.answer(events.PiAsks("manual")).offer is None
    assert life.state.waiting
