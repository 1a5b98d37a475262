"""A checkpoint that was written ahead is used only while it is still right."""

import pytest

from pith.compaction.budgets import Budgets, Limits, PiSettings
from pith.compaction.compactor import Situation
from pith.compaction.jobs import Job
from pith.compaction.ledger import Ledger
from pith.compaction.rehearsal import rehearse
from pith.policy.policy import Policy
from rig.builder import SessionBuilder

POLICY = Policy(style="extractive")


def situation(session):
    return Situation(session.branch(), POLICY, Budgets.of(POLICY, Limits(100_000), PiSettings()))


def rehearsed(steps=27):
    session = SessionBuilder()
    session.user("Port the parser.")
    for n in range(steps):
        session.bash(f"make {n}", "." * 12_000)
    return session, rehearse(situation(session), None, Ledger(), recall=False)


def test_nothing_is_rehearsed_far_from_the_trigger():
    assert rehearsed(steps=10)[1] is None


def test_a_rehearsal_serves_the_next_turns_compaction_at_its_own_cut_only():
    session, rehearsal = rehearsed()
    session.bash("make more", "." * 12_000)
    now = situation(session)
    assert rehearsal.holds(now, "threshold", recall=False)
    assert not rehearsal.holds(now, "threshold", recall=True)
    cut = rehearsal.cut_for(now)
    assert "Port the parser." in rehearsal.checkpoint_for(Job.at(now.branch, cut, POLICY))
    other = Job.at(now.branch, cut._replace(first_kept=cut.first_kept + 2), POLICY)
    assert rehearsal.checkpoint_for(other) is None


@pytest.mark.parametrize(
    "change",
    [
        lambda session: session.user("Stop, do the lexer instead."),
        lambda session: session.context_edit("00000001", "[redacted]"),
        lambda session: session.move_to("00000021"),
        lambda session: session.compaction("Someone else's.", "00000004"),
        lambda session: [session.bash("ls") for _ in range(3)],
    ],
    ids=["user", "edit", "move", "compaction", "age"],
)
def test_a_rehearsal_does_not_outlive_what_it_rests_on(change):
    session, rehearsal = rehearsed()
    change(session)
    assert not rehearsal.holds(situation(session), "threshold", recall=False)
