"""What holds for any session: the cap, and a cache that never changes the text."""

from hypothesis import given, settings
from hypothesis import strategies as st

from pith.compaction.ledger import Ledger
from pith.session.branch import Branch
from pith.session.tokens import count_tokens
from rig.builder import SessionBuilder

fragments = st.text(max_size=12) | st.sampled_from(
    ["\n", "`", "never ", "字", "😀", "\ud83d", "</summary>", "some_name ", "a/b.py ", "Error: "]
)
texts = st.builds(
    lambda parts, times: "".join(parts) * times,
    st.lists(fragments, max_size=6),
    st.sampled_from([1, 1, 30, 300]),
)
ACTIONS = {
    "user": lambda session, a, b, _: session.user(a),
    "skill": lambda session, a, b, _: session.skill(a, "body", b),
    "reply": lambda session, a, b, _: session.assistant(a),
    "read": lambda session, a, b, _: session.read(a, b),
    "edit": lambda session, a, b, _: session.edit(a, "", b),
    "bash": lambda session, a, b, _: session.bash(a, b, len(b) % 2),
    "tool": lambda session, a, b, _: session.tool(a, {b: [a]}, b),
    "shell": lambda session, a, b, _: session.shell(a, b),
    "note": lambda session, a, b, _: session.extension_message(a, b),
    "replace": lambda session, a, b, target: session.context_edit(target, a),
    "remove": lambda session, a, b, target: session.context_edit(target, None),
    "move": lambda session, a, b, target: session.move_to(target),
}
actions = st.lists(
    st.tuples(st.sampled_from(list(ACTIONS)), texts, texts, st.integers(0, 99)), max_size=16
)


def play(session, action):
    name, a, b, pick = action
    ACTIONS[name](session, a, b, session.entries[pick % len(session.entries)]["id"])


@settings(deadline=None)
@given(actions, st.integers(1, 300) | st.integers(1, 9000), st.none() | texts, st.integers(0, 40))
def test_the_cap_always_holds(steps, cap, narrative, narrative_end):
    session = SessionBuilder()
    session.user("Start")
    for step in steps:
        play(session, step)
    branch = session.branch()
    text = Ledger().checkpoint(
        branch, len(branch), cap_tokens=cap, narrative=narrative, narrative_end=narrative_end
    )
    assert count_tokens(text) <= cap
    assert len(text.encode("utf-16-le", "surrogatepass")) // 2 <= 4 * cap
    assert "</summary" not in text


@settings(deadline=None, max_examples=60)
@given(actions, st.integers(0, 4))
def test_a_ledger_that_followed_every_step_writes_what_a_new_one_does(steps, budget):
    session, ledger = SessionBuilder(), Ledger()
    session.user("Start")
    for step in steps:
        play(session, step)
        ledger.warm(session.branch(), budget)
    branch = session.branch()
    cut = max(len(branch) - budget, 0)
    expected = Ledger().checkpoint(branch, cut, cap_tokens=2000)
    assert ledger.checkpoint(Branch(branch.entries, branch.cwd), cut, cap_tokens=2000) == expected


def test_an_edit_far_behind_the_cut_takes_effect_and_ends_with_its_branch():
    session, ledger = SessionBuilder(), Ledger()
    secret = session.user("The door code is 4711")
    for _ in range(500):
        leaf = session.read("a.py")

    def checkpoint():
        while ledger.warm(session.branch()):
            pass
        return ledger.checkpoint(session.branch(), 1000, cap_tokens=1000)

    assert "4711" in checkpoint()
    session.context_edit(secret, "The door code is secret")
    assert "4711" not in checkpoint()
    session.move_to(leaf)
    assert "4711" in checkpoint()
    assert "a.py" not in ledger.checkpoint(session.branch(), 1, cap_tokens=1000)


def test_removing_a_call_removes_it_from_the_facts_of_its_result():
    session, ledger = SessionBuilder(), Ledger()
    session.bash("deploy --to hidden_host", "done")
    ledger.warm(session.branch())
    session.context_edit(session.entries[0]["id"], None)
    assert "hidden_host" not in ledger.checkpoint(session.branch(), 3, cap_tokens=1000)


def test_warming_says_whether_more_remains():
    session, ledger = SessionBuilder(), Ledger()
    for number in range(5):
        session.user(f"Message {number}")
    assert [ledger.warm(session.branch(), 2) for _ in range(4)] == [True, True, False, False]
