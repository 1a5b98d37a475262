"""What a release has written into sessions must mean the same to every later one.

The values here are frozen. A new format adds cases; it does not change these.
"""

from pith.checkpoint.notebook import all_notes, previous_notes
from pith.checkpoint.page import write_checkpoint
from pith.checkpoint.pins import pins
from pith.loop.situation import Situation
from pith.loop.snapshot import Setup
from pith.policy.policy import Policy
from pith.session.messages import CustomMessage, ToolResult, UserMessage
from pith.summarize.jobs import stored_summary
from rig.builder import SessionBuilder

USAGE = {"input": 900, "output": 80, "cacheRead": 0, "cacheWrite": 0, "totalTokens": 980}
JOB_1 = {
    "version": 1,
    "id": "5e0c1d2f3a4b6978",
    "style": "pith",
    "firstKeptEntryId": "00000004",
    "turnStartEntryId": "00000001",
    "basis": "91e839e20fe0a157",
    "text": "## Goal\nShip it.",
    "provider": "side",
    "model": "sum",
    "thinkingLevel": "low",
    "durationMs": 1200,
    "usage": USAGE,
    "billed": True,
}
DETAILS_1 = {
    "version": 1,
    "id": "5e0c1d2f3a4b6978",
    "style": "pith",
    "narrative": "## Goal\nShip it.",
    "through": "00000003",
}
NOTEBOOK_2 = {
    "notes": [{"number": 3, "section": "Goal", "text": "Ship it."}],
    "retired": [{"number": 1, "section": "Goal", "text": "Build it."}],
    "shed": [{"number": 2, "section": "Done", "text": "Built it."}],
    "nextNumber": 4,
    "newestFrom": 2,
}
JOB_2 = JOB_1 | {"version": 2, "text": "", "notebook": NOTEBOOK_2, "lastReadEntryId": "00000004"}
DETAILS_2 = {
    "version": 2,
    "id": "5e0c1d2f3a4b6978",
    "style": "pith",
    "notebook": NOTEBOOK_2,
    "through": "00000003",
}


def built_on(built):
    notebook, end = previous_notes(built.branch())
    return [(note.number, note.section, note.text) for note in notebook.notes], end


def holds(built, job, policy):
    return Situation(built.branch(), Setup()).snapshot([job], with_cuts=False).holds(job, policy)


def session():
    built = SessionBuilder()
    built.user("Keep the API stable.")
    built.bash("make", "the whole output")
    built.assistant("Done.")
    return built


def test_a_stored_job_of_format_1_is_still_valid():
    built = session()
    built.entry("custom", customType="pith-job", data=JOB_1)
    job = stored_summary(built.branch())
    assert holds(built, job, Policy(style="pith", model="side/sum"))
    assert (job.text, job.usage.input, job.billed) == ("## Goal\nShip it.", 900, True)
    assert [note.text for note in job.notes(built.branch()).notebook.notes] == ["## Goal\nShip it."]


def test_the_narrative_of_format_1_is_built_on_until_what_it_covers_is_redacted():
    built = session()
    built.compaction("The whole checkpoint.", "00000004", details={"pith": DETAILS_1})
    assert built_on(built) == ([(1, "Summary", "## Goal\nShip it.")], 3)
    built.context_edit("00000003", "[redacted]")
    assert built_on(built) == ([], 0)


def test_a_shortening_of_format_1_is_told_from_an_edit_derived_from_it():
    def output(built):
        return [m.text for _, m in built.branch().history() if isinstance(m, ToolResult)]

    built = session()
    built.context_edit("00000003", "the whole\n[pith:9411855f]")
    assert output(built) == ["the whole output"]
    built.context_edit("00000003", "the ***\n[pith:9411855f]")
    assert output(built) == ["the ***\n[pith:9411855f]"]


def test_a_stored_job_of_format_2_is_valid_until_the_tail_that_its_fork_read_is_redacted():
    built, policy = session(), Policy(style="pith", model="side/sum")
    built.entry("custom", customType="pith-job", data=JOB_2)
    job = stored_summary(built.branch())
    assert holds(built, job, policy)
    assert job.notes(built.branch()).notebook.markdown() == "## Goal\n- n3 Ship it."
    built.context_edit("00000004", "[redacted]")
    assert not holds(built, job, policy)


def test_the_notes_of_format_2_are_built_on_and_those_that_left_stay_known():
    built = session()
    built.compaction("The whole checkpoint.", "00000004", details={"pith": DETAILS_2})
    assert built_on(built) == ([(3, "Goal", "Ship it.")], 3)
    assert [(note.text, is_retired) for note, is_retired in all_notes(built.branch())] == [
        ("Build it.", True),
        ("Built it.", False),
        ("Ship it.", False),
    ]
    built.compaction("Someone else's summary.", "00000004")
    assert built_on(built) == ([(4, "Summary", "Someone else's summary.")], 3)


def test_a_mark_of_format_2_says_that_an_extension_sent_the_next_message():
    built = SessionBuilder()
    built.entry("custom", customType="pith-sent-by-extension", data={"timestamp": 17})
    built.message("user", content="Theirs.", timestamp=17)
    built.message("user", content="The user's.", timestamp=17)
    assert [type(item.message) for item in built.branch().history()] == [CustomMessage, UserMessage]


def test_a_cancel_of_format_2_hides_the_summary_before_it():
    built = session()
    built.entry("custom", customType="pith-job", data=JOB_1)
    built.entry("custom", customType="pith-cancel", data={})
    assert stored_summary(built.branch()) is None


def test_the_notes_that_format_2_shed_come_back_and_its_skills_are_kept():
    built = SessionBuilder()
    built.skill("deploy", "SKILL-BODY")
    built.bash("make", "the whole output")
    built.assistant("Done.")
    built.compaction("The whole checkpoint.", "00000004", details={"pith": DETAILS_2})
    branch = built.branch()
    text, _ = write_checkpoint(branch, 3, previous_notes(branch), cap_tokens=2000, recall=False)
    assert all(part in text for part in ("- n2 Built it.", "- n4 /skills/deploy/", "SKILL-BODY"))
    assert "Build it." not in text


def test_a_pin_of_format_2_stays_a_text_and_one_of_format_3_may_be_a_file():
    built = session()
    built.entry("custom", customType="pith-pin", data={"text": "@override"})
    built.entry("custom", customType="pith-pin", data={"path": "PLAN.md"})
    assert [pin[:3] for pin in pins(built.branch())] == [
        ("p1", "@override", ""),
        ("p2", "@PLAN.md", "PLAN.md"),
    ]


def test_the_notes_of_format_3_may_cover_nothing_and_name_kept_texts():
    kept = {"number": 1, "section": "Kept texts", "text": "a/SKILL.md", "loadedBy": "00000001"}
    notebook = NOTEBOOK_2 | {"notes": [kept], "retired": [], "shed": []}
    built = session()
    details = DETAILS_2 | {"version": 3, "notebook": notebook, "through": None}
    built.compaction("The whole checkpoint.", "00000004", details={"pith": details})
    assert built_on(built) == ([(1, "Kept texts", "a/SKILL.md")], 0)
    details = {"version": 3, "style": "codex", "pinsAt": 10}
    built.compaction("A summary.\n\n## Pinned", "00000004", details={"pith": details})
    assert built_on(built) == ([(4, "Summary", "A summary.")], 3)


def test_excerpts_of_format_4_await_their_notes_until_a_revision_brings_them():
    def awaited(built):
        return Situation(built.branch(), Setup()).snapshot([], with_cuts=False).awaited

    built = session()
    first = {"version": 4, "id": "1", "style": "extractive", "notesFollow": True}
    built.compaction("Excerpts.", "00000004", details={"pith": first | {"instructions": "flags"}})
    assert awaited(built) == (("00000004", "00000004"), "flags")
    notes = DETAILS_2 | {"version": 4, "cause": "revision"}
    built.compaction("The whole checkpoint.", "00000004", details={"pith": notes})
    assert (awaited(built), built_on(built)) == (None, ([(3, "Goal", "Ship it.")], 3))
