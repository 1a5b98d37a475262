"""Pins, forgetting and undoing, in combination with each other and with other summaries."""

import pytest

from pith.budgets import Limits
from pith.checkpoint.notebook import Notebook, previous_notes
from pith.errors import SessionError
from pith.loop.events import CompactNow
from pith.policy.policy import Policy
from rig.lifecycle import Lifecycle

NOTES = Notebook().with_notes(("Learned", f"Fact {n} {'.' * 100}") for n in range(40))


def offered():
    life = Lifecycle(Policy(style="pith", summary_tokens=2000))
    life.session.user("Start.")
    life.work(30_000)
    life.send(CompactNow())
    life.finish(NOTES)
    return life


def compacted():
    life = offered()
    life.save()
    return life


def save(life, compaction):
    return life.write(compaction).summary


def correct(life, kind, **data):
    life.session.entry("custom", customType=f"pith-{kind}", data=data)
    return (revised := life.revision()) and save(life, revised)


def test_notes_that_gave_way_to_a_pin_come_back_without_it():
    life = compacted()
    before = life.session.branch().compaction.summary
    assert "Fact 0 " not in correct(life, "pin", text="x " * 1900)
    assert correct(life, "forget", id="p1") == before


def test_a_revision_after_a_redaction_leaves_the_history_to_be_read_again():
    life = compacted()
    life.session.context_edit(life.session.entries[0]["id"], "[redacted]")
    assert "Fact" not in correct(life, "pin", text="Mind the gap.")
    assert previous_notes(life.session.branch()).end == 0


def test_a_pin_made_while_a_compaction_is_on_its_way_is_added_to_it():
    life = offered()
    compaction = life.assemble()
    correct(life, "pin", text="Mind the gap.")
    save(life, compaction)
    assert "Mind the gap." in save(life, life.revision())
    assert life.revision() is None


def test_a_pin_is_kept_beside_anyones_summary_and_after_an_undo():
    life = compacted()
    correct(life, "pin", text="Mind the gap.")
    assert "Mind the gap." in life.undo().summary
    life.session.compaction("Pi's own summary.", life.session.assistant("Done."))
    assert save(life, life.revision()).startswith("Pi's own summary.\n\n## Pinned")
    assert correct(life, "forget", id="p1") == "Pi's own summary."


def test_forgetting_one_summary_of_someone_elses_does_not_forget_the_next():
    life = Lifecycle(Policy(style="pith"))
    life.session.compaction("The first.", life.session.assistant("One."))
    assert correct(life, "forget", id="n1") is None
    life.session.compaction("The second.", life.session.assistant("Two."))
    assert [note.line for note in previous_notes(life.session.branch()).notebook.notes] == [
        "- n2\n```\nThe second.\n```"
    ]


@pytest.mark.parametrize("window", [32_000, 49_000], ids=["at all", "with Pi's margin"])
def test_an_undo_is_refused_if_the_history_would_not_fit_the_window(window):
    life = compacted()
    life.configure(limits=Limits(window))
    with pytest.raises(SessionError, match="larger window"):
        life.undo()
