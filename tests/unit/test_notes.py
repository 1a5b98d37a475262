"""Replies become numbered notes, which stay word for word until they are retired or shed."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pith.compaction.notes.notebook import HEADINGS, Notebook
from pith.compaction.notes.question import Allowance, notes_task
from pith.compaction.notes.reply import apply_reply, parse_reply
from pith.session.tokens import weight

FIRST = """\
## Instructions
- User: never push.
## Goal
- Fix the build.
## Learned
- The linker needs -lfoo.
## Done
- Updated the Makefile.
## Open
- Run the tests.
"""


def after(*replies):
    notebook = Notebook()
    for reply in replies:
        notebook = apply_reply(notebook, parse_reply(reply))
    return notebook


def lines(notes):
    return [note.line for note in notes]


def test_a_later_reply_retires_adds_and_rewrites_goal_and_open():
    notebook = after(
        FIRST, "Retire: n3\n## Goal\n- Ship it.\n## Learned\n- It needs -lbar.\n## Open\n- Tag it."
    )
    assert notebook.markdown() == (
        "## Instructions\n- n1 User: never push.\n\n## Goal\n- n6 Ship it.\n\n"
        "## Learned\n- n7 It needs -lbar.\n\n## Done\n- n4 Updated the Makefile.\n\n"
        "## Open\n- n8 Tag it."
    )
    assert [note.id for note in notebook.retired] == ["n2", "n3", "n5"]


@pytest.mark.parametrize(
    "reply",
    [
        "```markdown\nRetire: n3, n4\n## Learned\n- one two\n- three\n```",
        "**Retire:** n3-n4\r\n\r\n**Learned**\r\n* one two\r\n* three\r\n",
        "My notes:\n\nRetire: N3 and n4, n99\n### What was learned\n1. one\n   two\n2. three",
        "- Retire: n3, n4 (n1 still holds); so does n2\n## Learned\n- one two\n- three",
        "## Learned\n- n6 one two\n- n7: three\n- three\n\nRetire: n3, n4.",
    ],
)
def test_the_usual_variations_of_a_reply_read_alike(reply):
    notebook = after(FIRST, reply)
    assert lines(notebook.notes[3:]) == ["- n6 one two", "- n7 three"]
    assert [note.id for note in notebook.retired] == ["n3", "n4"]


def test_a_subheading_stays_with_its_notes_and_code_is_no_heading():
    notebook = after(
        "## Learned\n### Parser\n- Run this:\n```\n# Done\nmake\n```\n## Open\n- Rest."
    )
    assert lines(notebook.notes) == ["- n1 Parser: Run this: ``` # Done make ```", "- n2 Rest."]


def test_what_stands_under_no_known_heading_is_kept_whole():
    notebook = after("## Goal\nShip it.\n\n## Not done\n- The docs.\n- The tests.")
    assert [(note.section, note.text) for note in notebook.notes] == [
        ("Summary", "## Not done\n- The docs.\n- The tests."),
        ("Goal", "Ship it."),
    ]


def test_goal_and_open_outlive_a_reply_that_retires_everything_and_are_marked_as_older():
    notebook = after(FIRST, "Retire: n1-n999999999\n## Done\n- More.\n## Open\n")
    assert "## Open (at an earlier point)\n- n5 Run the tests." in notebook.markdown()
    assert [note.id for note in notebook.notes] == ["n2", "n5", "n6"]


def test_a_repeated_note_keeps_its_number_even_if_it_is_also_retired():
    notebook = after(FIRST, "Retire: n3\n" + FIRST)
    assert [note.id for note in notebook.notes] == ["n1", "n3", "n4", "n6", "n7"]


def test_a_credential_in_a_reply_is_masked():
    assert "ghp_" not in after(f"## Learned\n- The token is ghp_{'a1' * 18}").markdown()


def test_the_oldest_of_done_and_then_of_learned_leave_first():
    reply = "\n".join(
        f"## {heading}\n" + "\n".join(f"- {heading} {n} {'.' * 80}" for n in range(4))
        for heading in HEADINGS
    )
    notebook = after(reply).within(2400)
    assert [note.text[:9].strip(". ") for note in notebook.shed] == [
        *(f"Done {n}" for n in range(4)),
        *(f"Learned {n}" for n in range(3)),
    ]


pieces = st.sampled_from(
    [*(f"\n## {h}\n" for h in HEADINGS), "\n- ", "\n", "```", "字" * 50, "word " * 90, "Retire: n2"]
)


@given(st.lists(st.lists(pieces, max_size=30).map("".join), max_size=3), st.integers(-50, 5000))
def test_notes_fit_their_room_and_none_is_lost(replies, room):
    whole = after(*replies)
    fitted = whole.within(room)
    assert weight(fitted.markdown(is_current=False)) <= max(room, 0)
    assert set(whole.notes) <= {*fitted.notes, *fitted.shed}


def test_the_model_is_asked_for_what_fits_and_to_retire_enough_for_it():
    full = after("## Done\n" + "\n".join(f"- {n:03} {'.' * 150}" for n in range(200)))
    roomy = notes_task(full, 140, Allowance(notes=100_000, reply=100_000), "")
    assert ("about 140 lines" in roomy, "retire at least" in roomy) == (True, False)
    tight = notes_task(full, 140, Allowance(notes=32_000, reply=100_000), "")
    assert ("about 80 lines" in tight, "retire at least 82 notes" in tight) == (True, True)
    assert "Retire" not in notes_task(Notebook(), 140, Allowance(32_000, 100_000), "")


def test_a_remark_after_none_retires_nothing_and_an_inline_fence_hides_no_heading():
    notebook = after(FIRST, "Retire: none, n3 holds\n## Learned\n- It strips ```.\n## Done\n- So.")
    assert (notebook.retired, [n.section for n in notebook.notes[-2:]]) == ((), ["Learned", "Done"])
