"""Any file gives a clear error or a session that can be worked with, never a traceback."""

import json
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pith.errors import SessionError
from pith.loop.assembly import assemble
from pith.loop.control import step
from pith.loop.events import HandedOff
from pith.loop.situation import Situation
from pith.loop.snapshot import Setup
from pith.loop.state import Demand, Offered, State
from pith.policy.policy import Policy
from pith.recall.answers import recall
from pith.session import file
from pith.session.file import read_session
from pith.summarize.transcript import whole_transcript
from rig.builder import SessionBuilder

HEADER = '{"type": "session", "version": 3, "id": "s"}\n'


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        ("", "not a Pi session"),
        ('{"type": "message", "id": "a"}\n', "not a Pi session"),
        ('{"type": "session", "id": "s", "version": "three"}\n', "version is not a number"),
        (HEADER + '{"id": "a", "parentId": "b"}\n{"id": "b", "parentId": "a"}\n', "cycle"),
        (HEADER + '{"id": "a", "parentId": "a"}\n', "cycle"),
        (HEADER + "[" * 100_000, "line 2: nested too deeply"),
    ],
    ids=["empty", "no header", "version", "cycle", "own parent", "nesting"],
)
def test_what_pi_cannot_open_gets_a_clear_error(tmp_path, content, problem):
    (path := tmp_path / "session.jsonl").write_text(content)
    with pytest.raises(SessionError, match=problem):
        read_session(path).branch()


def test_a_missing_file_a_folder_and_an_oversized_file_are_refused(tmp_path):
    with (huge := tmp_path / "huge").open("wb") as sparse:
        sparse.truncate(file.MAX_BYTES + 1)
    for path, problem in [(tmp_path / "no", "No such"), (tmp_path, "directory"), (huge, "limit")]:
        with pytest.raises(SessionError, match=problem):
            read_session(path)


def sample():
    session = SessionBuilder()
    session.message("system", content="Be brief.", toolsAdded=[{"name": "read"}], sections={})
    first = session.user("Fix the parser.")
    session.assistant("Looking.", thinking="Hm.", tokens=100)
    session.edit("parser.py", "old_name", "new_name")
    session.compaction(
        "## Goal\nFix.", first, details={"readFiles": ["a"], "pith": {"through": first}}
    )
    session.context_edit(session.bash("pytest", "FAILED test_parse", 1), "redacted")
    session.entry("custom", customType="pith-job", data={"id": "j"})
    session.shell("ls", "parser.py")
    session.read("lexer.py", "def next_token(): ...")
    session.assistant("Done.", tokens=300)
    session.user("Thanks.")
    return [json.loads(HEADER), *session.entries]


def slots(value):
    """Every place in a JSON value that holds another."""
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from slots(value[key])


JUNK = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text("a\ud800\n0", max_size=8),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.text("a\ud800"), inner, max_size=2)
    ),
    max_leaves=3,
)


@settings(max_examples=600)
@given(st.lists(st.tuples(st.integers(0, 10_000), JUNK), min_size=1, max_size=6))
def test_a_session_with_any_value_anywhere_is_compacted_or_refused(tmp_path_factory, damage):
    records = sample()
    places = list(slots(records))
    for index, junk in damage:
        container, key = places[index % len(places)]
        container[key] = junk
    path = tmp_path_factory.getbasetemp() / "fuzzed.jsonl"
    path.write_text("\n".join(map(json.dumps, records)))
    policy = Policy(style="extractive", summary_tokens=500)
    with suppress(SessionError):
        branch = read_session(path).branch()
        situation = Situation(branch, Setup(policy))
        snapshot = situation.snapshot([], with_cuts=True)
        assert snapshot.stored_summary is None
        recall(branch, query="parser", everything=True)
        demand = Demand("manual", "entry", 0)
        state, _ = step(State(), HandedOff(demand), snapshot, 0)
        if isinstance(state.offer, Offered):
            whole_transcript(branch.history())
            done = assemble(branch, snapshot, state.offer)
            assert len(done.summary) <= 2000
            assert done.first_kept_entry_id in branch.positions
