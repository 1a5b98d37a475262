"""What a release has written into sessions must mean the same to every later one.

The values here are frozen. A new format adds cases; it does not change these.
"""

from pith.compaction.jobs import stored_jobs
from pith.compaction.narrative import previous_narrative
from pith.policy.policy import Policy
from pith.session.messages import ToolResult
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


def session():
    built = SessionBuilder()
    built.user("Keep the API stable.")
    built.bash("make", "the whole output")
    built.assistant("Done.")
    return built


def test_a_stored_job_of_format_1_is_still_valid():
    built = session()
    built.entry("custom", customType="pith-job", data=JOB_1)
    [job] = stored_jobs(built.branch())
    assert job.is_valid(built.branch(), Policy(style="pith", model="side/sum"))
    assert (job.text, job.usage.input, job.billed) == ("## Goal\nShip it.", 900, True)


def test_the_narrative_of_format_1_is_built_on_until_what_it_covers_is_redacted():
    built = session()
    built.compaction("The whole checkpoint.", "00000004", details={"pith": DETAILS_1})
    assert previous_narrative(built.branch()) == ("## Goal\nShip it.", 3)
    built.context_edit("00000003", "[redacted]")
    assert previous_narrative(built.branch()) == (None, 0)


def test_a_shortening_of_format_1_is_told_from_an_edit_derived_from_it():
    def output(built):
        return [m.text for _, m in built.branch().history() if isinstance(m, ToolResult)]

    built = session()
    built.context_edit("00000003", "the whole\n[pith:9411855f]")
    assert output(built) == ["the whole output"]
    built.context_edit("00000003", "the ***\n[pith:9411855f]")
    assert output(built) == ["the ***\n[pith:9411855f]"]
