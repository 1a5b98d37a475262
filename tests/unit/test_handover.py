"""What a new session inherits, and what is carried over from a branch that is left."""

import msgspec
import pytest

from pith.loop import events
from pith.loop.handover import branch_summary, hand_over, left_part
from pith.loop.state import Demand, Offered
from pith.policy.policy import Policy
from pith.session.entries import FORGET_ENTRY, PIN_ENTRY
from pith.session.stored import Origin
from pith.summarize.jobs import Job, Notes, Summary
from pith.summarize.model import Brevity
from rig.lifecycle import NOTES, Lifecycle

POLICY = Policy(style="pith")


def summary_of(branch, notes=NOTES):
    end_id = branch.entries[-1].id
    return Summary.of(Job("job", "pith", end_id, end_id, ""), notes)


def handed_over(parent, notebook=NOTES):
    whole = parent.situation().without_tail(Brevity(1))
    demand = Demand("manual", "entry", 0)
    offer = Offered(summary_of(whole.branch, notebook), POLICY, demand)
    entries, compaction = hand_over(whole, offer, Origin("old", parent.session.tree.leaf_id))
    child = Lifecycle(POLICY, 200_000)
    for custom_type, data in entries:
        child.session.entry("custom", customType=custom_type, data=msgspec.to_builtins(data))
    child.write(compaction)
    return child


def forget(life, name):
    life.session.entry("custom", customType=FORGET_ENTRY, data={"id": name})


def compact(life, notebook=NOTES, instructions=""):
    life.work(30_000)
    life.send(events.CompactNow(instructions))
    life.finish(notebook)
    return life.save()


@pytest.mark.parametrize("source", ["read", "question"])
def test_forgetting_an_earlier_sessions_entry_takes_out_what_was_copied_from_it(source):
    parent = Lifecycle(POLICY, 200_000)
    parent.session.user("Look.")
    parent.reply("", call := parent.session.call("read", {"path": "plan.md"}))
    parent.session.result(call, "The read text.\nIt has two lines.")
    ids = {"read": parent.session.tree.leaf_id}
    parent.reply("Is this the question text?")
    ids["question"] = parent.session.tree.leaf_id
    parent.session.user("yes")
    parent.session.entry("custom", customType=PIN_ENTRY, data={"path": "plan.md"})
    child = handed_over(parent)
    assert all(f"{name} text" in child.branch.compaction.summary for name in ids)
    forget(child, ids[source])
    for text in child.revision().summary, handed_over(child).branch.compaction.summary:
        assert [name for name in ids if f"{name} text" not in text] == [source]


def test_the_record_counts_all_that_it_leaves_out_and_keeps_what_compact_was_told():
    parent = Lifecycle(POLICY, 200_000)
    for number in range(400):
        parent.session.user(f"Request {number}. " + "word " * 150)
    compact(parent, instructions="Never push to main.")
    text = handed_over(handed_over(parent)).branch.compaction.summary
    assert f"({401 - text.count('(earlier session)')} earlier messages left out.)" in text
    assert "(to /compact) Never push to main." in text


def test_inherited_words_keep_their_day():
    parent = Lifecycle(POLICY, 200_000)
    said = {"role": "user", "content": "The freeze starts tomorrow."}
    parent.session.entry("message", message=said, timestamp="2026-05-04T12:00:00")
    text = handed_over(handed_over(parent)).branch.compaction.summary
    assert "\nOn Monday 2026-05-04:\n- [" in text


def test_a_branch_leaves_only_its_own_notes():
    life = Lifecycle(POLICY, 200_000)
    life.prompt("Start.")
    compact(life)
    shared = life.session.tree.branch_at(ancestor_id := life.session.tree.leaf_id)
    life.prompt("Try a cache.")
    life.work(30_000)
    compact(life, notes := Notes(NOTES.notebook.with_notes([("Failed", "The cache was slower.")])))
    part = left_part(life.branch, ancestor_id)
    text = branch_summary(part, shared, summary_of(part, notes), 5000)
    assert ("- The cache was slower." in text, "heron" in text) == (True, False)
