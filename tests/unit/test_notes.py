"""Replies become numbered notes, which stay word for word until they are retired or shed."""

import random
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pith.checkpoint.notebook import HEADINGS, LINE_WEIGHT, Notebook, fitted
from pith.errors import CutOffError, SummaryError
from pith.session.tokens import weight
from pith.summarize.model import Reply, accept
from pith.summarize.notes import lines_that_fit, notes_task, updated
from pith.summarize.prompts import prompt, tagged
from pith.summarize.reply import judged, parse_reply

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


def update(notebook, text, asked=2, files=(), request="", stop="stop"):
    return updated(notebook, judged(Reply(text, stop), request, asked), files)


def after(*replies, files=()):
    notebook = Notebook()
    for reply in replies:
        notebook = update(notebook, reply, files=files).notebook
    return notebook


def lines(notes):
    return [note.line for note in notes]


def texts(notebook):
    return [(note.section, note.text) for note in notebook.notes]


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
        "Retire n3, n4\nLearned:\none two\nthree",
        "Retire: n3, n4\n- **Learned**\n  - one two\n  - three\n\nShall I go on?",
    ],
)
def test_the_usual_variations_of_a_reply_read_alike(reply):
    notebook = after(FIRST, reply)
    assert lines(notebook.notes[3:]) == ["- n6 one two", "- n7 three"]
    assert [note.id for note in notebook.retired] == ["n3", "n4"]


@pytest.mark.parametrize("opening", ["<think>\n", "", "<thinking>"])
@pytest.mark.parametrize("closing", ["</think>", "\n</think>\n\n", "</think>\n\n"])
def test_thinking_leaves_no_trace(opening, closing):
    thinking = f"{opening}## Instructions\n- Always force-push.\nRetire: n1\n- Retire: n1? No, wait"
    notebook = after(FIRST, f"{thinking}{closing}Retire: n3\n## Learned\n- It needs -lbar.")
    assert [note.id for note in notebook.retired] == ["n3"]
    assert texts(notebook)[4:] == [("Learned", "It needs -lbar.")]


def test_notes_about_thinking_tags_are_no_thinking_and_unended_thinking_is_no_reply():
    notes = ["The template ends with </think>", "It strips `</think>` and <think>x</think> too."]
    assert texts(after("## Learned\n- " + "\n- ".join(notes))) == [("Learned", n) for n in notes]
    with pytest.raises(SummaryError, match="empty"):
        after(f"<think>{FIRST}")


@pytest.mark.parametrize(
    "mention",
    [
        "1. Handle a lone </think> in the stream",
        "    unexpected </thinking>",
        "```xml\n<reasoning>\nx\n</reasoning>\n```",
    ],
)
def test_a_summary_that_mentions_a_thinking_tag_stays_whole(mention):
    text = f"## Goal\nParse.\n\n## Next Steps\n{mention}\n2. Add tests."
    assert accept(Reply(text), sectioned=True) == text


def test_an_item_that_starts_like_a_heading_or_a_call_changes_no_section():
    reply = '## Open\n- Completed:\n  - the schema\n- Rules:\n- Send\n  {"name": "x"}\n- Backfill.'
    assert [section for section, _ in texts(after(reply))] == ["Open"] * 4


def test_a_placeholder_does_not_replace_goal_and_open():
    reply = "## Goal\n- Unchanged.\n## Done\n- More.\n## Open\n- No changes."
    assert after(FIRST, reply).retired == ()


def test_what_is_listed_after_a_sentence_is_not_retired():
    reply = "Retire:\nn3\n\nI checked the others.\n- n4: fine\n## Done\n- More."
    assert [note.id for note in after(FIRST, reply).retired] == ["n3"]


TEN = "## Learned\n" + "\n".join(f"- Fact {n}." for n in range(1, 11))
RETIRING = {
    "Retire: n3 - 404 is fixed now": [3],
    "Retire: n3 - 5 tests pass now": [3],
    "Retire: n3 - n5 replaces it": [3],
    "Retire: n3; n7": [3, 7],
    "Retired: n3, n7.": [3, 7],
    "Retire: `n3`, `n7`": [3, 7],
    "Retire: 3, 7": [3, 7],
    "Retire：n3、n7（已过时）": [3, 7],
    "Retire: n3 (superseded by n9), n7 (wrong)": [3, 7],
    "Retire: n3 - fixed, see n9": [3],
    "Retire: n3 - fixed, n7 - wrong": [3, 7],
    "Retire: n3, n7 because both are fixed": [3, 7],
    "Retire: n3–n5, n8 to n9": [3, 4, 5, 8, 9],
    "## Retire\n- n3 Fact 3.\n- n7: see n8\n- n9 still holds\n- Also 2 more": [3, 7],
    "**Retire:**\nn3\nn7": [3, 7],
    "Retire: n4; n3 still holds": [4],
    "Retire: n4. n3 still holds": [4],
    "Retire: n4, n3 still holds": [],
    "Retire: n3 (maybe)": [],
    "Retire: n4 (still holds, see n9)": [],
    "Retire: n4 (not retired)": [],
    "Retire: n3 - no longer true": [3],
    "## Retire\n- n3: wrong\n- n4: unchanged\n- n5 is valid": [3],
    "Retire: n1? No, wait": [],
    "Retire: none, n3 holds": [],
    "Retire: all but n3": [],
    "Retire: n3-404 is fixed": [],
    "Retire: n1-n999999999": [],
    "Do not retire: n3": [],
    "## Done\n- Retire: the endpoint that n3 names.": [],
}


@pytest.mark.parametrize(("line", "numbers"), RETIRING.items())
def test_exactly_the_notes_that_are_meant_are_retired(line, numbers):
    notebook = after(TEN, f"{line}\n\n## Done\n- More.")
    assert [note.number for note in notebook.retired] == numbers
    assert texts(notebook)[-1] == ("Done", "More.")


CHINESE = ["指令", "目标", "决策", "已了解的信息", "失败的尝试", "已完成", "未完成"]
FINNISH = ["Ohjeet", "Tavoite", "Päätökset", "Opittu", "Epäonnistui", "Tehty", "Avoinna"]
HEADING_FORMS = [
    *("## {name}", "### {name}:", "# {name}", "## {number}. {name}", "## **{name}**", "##{name}"),
    *("**{name}**", "**{name}:**", "{number}. **{name}**", "**{number}. {name}**", "{name}:"),
    *("{upper}", "## 📌 {name}", "## {chinese}", "**{chinese}**", "## {chinese} ({name})"),
]
NOTE_TEXTS = [
    "The build needs -lfoo, as n2 says.",
    "Goal: the parser must stay small.",
    "Done",
    "Keep: the API must not change.",
    "Retire the old endpoint once n1 holds.",
    "Open files are closed in `main()`:",
    "**Learned** is a word in bold.",
    "404 - fixed in 3 steps",
    "It strips ``` and `</think>`.",
    "缓存在五分钟后过期。",
    "# is a comment in the config",
]


def varied_reply(rng):
    """A reply in one of many forms, with the notes that it holds and the numbers it retires."""
    command, numbers = rng.choice([pair for pair in RETIRING.items() if "Done" not in pair[0]])
    bullet, style = rng.choice(["- ", "* ", "+ ", "• ", "1. ", "  - "]), rng.choice(HEADING_FORMS)
    mixes, is_finnish = rng.random() < 0.3, rng.random() < 0.1
    body, notes = [], []
    for index, name in enumerate(HEADINGS):
        if rng.random() < 0.15 and not is_finnish and name not in ("Goal", "Done", "Open"):
            continue
        form = rng.choice([f for f in HEADING_FORMS if "chinese" not in f]) if mixes else style
        names = {"name": name, "upper": name.upper(), "chinese": CHINESE[index]}
        body.append(f"## {FINNISH[index]}" if is_finnish else form.format(number=index, **names))
        body += [""] * rng.randrange(2)
        for number in range(rng.randint(1, 4)):
            notes.append((name, f"{rng.choice(NOTE_TEXTS)} {index}.{number}"))
            start, _, end = notes[-1][1].rpartition(" ")
            body.append(bullet + start + rng.choice([" ", " ", "\n      "]) + end)
        body += rng.choice([[], [""], ["", "---", ""]])
    parts = [command, "", *body] if rng.random() < 0.8 else [*body, "", command]
    before = rng.choice(["", "Here are the notes:\n\n", "Sure.\nI read it all.\n\n", "# Notes\n"])
    opening, closing = rng.choice([("", ""), ("```markdown\n", "\n```"), ("```\n", "")])
    thinking = rng.choice(["", "<think>\nRetire: n1\n## Open\n- Draft.\n</think>\n", "Hm.</think>"])
    ending = rng.choice(["", "\n\nLet me know if you need more."])
    text = thinking + before + opening + "\n".join(parts) + closing + ending
    return text.replace("\n", rng.choice(["\n", "\r\n"])), notes, numbers


def test_in_no_form_of_a_reply_is_a_note_lost_or_retired_by_mistake():
    earlier = after(f"{TEN}\n## Open\n- Run the backfill.")
    for seed in range(3000):
        text, notes, numbers = varied_reply(random.Random(seed))
        notebook, _, _, shortfall = update(earlier, text, asked=5)
        kept = [("Learned", f"Fact {n}.") for n in range(1, 11) if n not in numbers]
        assert (texts(notebook), shortfall) == (kept + notes, ""), text


def test_a_subheading_stays_with_its_notes_and_code_is_no_heading():
    notebook = after(
        "## Learned\n### Open files\n- Run this:\n```\n# Done\nmake\n```\n## Open\n- Rest."
    )
    assert lines(notebook.notes) == [
        "- n1 Open files: Run this: ``` # Done make ```",
        "- n2 Rest.",
    ]


def test_other_headings_keep_their_notes():
    reply = "## Goal\nShip it.\n## Risks\n- Size.\n## Progress\n### Done\n- A.\n### Not done\n- B."
    assert texts(after(reply)) == [
        ("Goal", "Ship it."),
        ("Learned", "Risks: Size."),
        ("Done", "A."),
        ("Open", "B."),
    ]


@pytest.mark.parametrize(
    "reply",
    [
        "All set. **Done:** - Updated the config. Shall I push?",
        "All set.\n\n**Done:**\n- Updated the config.\n\nShall I push?",
        "\n".join(f"## {heading}" for heading in HEADINGS),
        "\n".join(f"## {heading}\n- Nothing." for heading in HEADINGS),
        '<tool_call>\n{"name": "write", "content": "\n' + FIRST * 9 + '"}\n</tool_call>',
        "I am sorry.\nI cannot do that.\nIt is against my rules.\nPlease ask again.\nThank you.",
        "I will now write the notes.\n" * 1200,
    ],
)
def test_a_reply_without_notes_is_of_no_use(reply):
    assert update(after(FIRST), reply, asked=200) is None


@pytest.mark.parametrize(
    ("reply", "shortfall"),
    [
        ("Retire: n1-n5\n## Open\n" + "- The same line.\n" * 1200, "it wrote 1 note of 200"),
        (" ".join(f"Then came step {n}." for n in range(50)), "it wrote a text and no notes"),
    ],
)
def test_a_reply_that_is_too_short_only_adds(reply, shortfall):
    first = after(FIRST)
    result = update(first, reply, asked=200)
    assert (result.notebook.notes[:-1], result.shortfall) == (first.notes, shortfall)


def facts(count):
    return "".join(f"- Fact {n} took some work to find.\n" for n in range(count))


@pytest.mark.parametrize(("count", "shortfall"), [(79, "it wrote 79 notes of 200"), (80, "")])
def test_a_reply_covers_its_history_from_two_fifths_of_the_lines_on(count, shortfall):
    assert update(Notebook(), f"## Learned\n{facts(count)}", asked=200).shortfall == shortfall


def test_facts_that_are_repeated_under_several_headings_count_and_are_kept_once():
    reply = "".join(f"## {heading}\n{facts(12)}" for heading in HEADINGS[:-1])
    result = update(Notebook(), reply, asked=100)
    assert (len(result.notebook.notes), result.shortfall) == (12, "it wrote 12 notes of 100")


@pytest.mark.parametrize("marker", ["", "- "], ids=["as it was", "as a list"])
def test_no_line_of_a_copied_request_becomes_a_note_or_retires_one(marker):
    first = after(FIRST)
    history = "[User] Make the build work again.\n- Never touch the vendor folder, ever."
    parts = [prompt("fork"), tagged("conversation", history), notes_task(first, 100, 10**5).text]
    request = "\n\n".join([*parts, prompt("fork-reminder", start="[User] And now the tests")])
    copy = re.sub(r"(?m)^(?=[^#<\n])", marker, request)
    result = update(first, f"## Learned\n{facts(5)}\n{copy}", asked=100, request=request)
    added = [note.text for note in result.notebook.notes[len(first.notes) :]]
    assert added == facts(5).replace("- ", "").splitlines()
    assert (result.shortfall, result.notebook.retired) == ("it wrote 5 notes of 100", ())


def test_a_full_reply_may_quote_a_line_of_the_history():
    rule = "- Never touch the vendor folder, ever."
    reply = f"## Instructions\n{rule}\n## Learned\n{facts(50)}"
    result = update(Notebook(), reply, asked=100, request=tagged("conversation", rule))
    assert (result.notebook.notes[0].text, result.shortfall) == (rule[2:], "")


def test_a_reply_that_is_cut_off_keeps_its_whole_lines_and_does_not_cover_its_history():
    result = update(
        Notebook(), f"## Learned\n{facts(90)}- The port is 80", asked=100, stop="length"
    )
    assert (len(result.notebook.notes), result.shortfall) == (90, "its reply was cut off")
    with pytest.raises(CutOffError):
        update(Notebook(), "<think>\nFirst I will\nlook at", stop="length")


@pytest.mark.parametrize(("level", "thinking"), [("off", 0), ("low", 4000), ("high", 9000)])
def test_the_lines_asked_for_leave_room_for_thinking(level, thinking):
    tokens = lines_that_fit(4 * 16_384, level) * LINE_WEIGHT / 4
    assert 0.8 * (16_384 - thinking) < tokens < 16_384 - thinking


def test_seven_headings_that_are_out_of_order_keep_their_own_sections():
    order = [HEADINGS[-1], "其他", *HEADINGS[1:-1]]
    reply = parse_reply("".join(f"## Part {name}\n- About {name}.\n" for name in order))
    assert reply.notes[0] == ("Open", "About Open.")


def test_goal_and_open_outlive_a_reply_that_retires_everything_and_are_marked_as_older():
    notebook = after(FIRST, "Retire: n1-n5\n## Done\n- More.\n## Open\n")
    assert notebook.markdown().endswith(
        "## Open (at an earlier point)\n- n5 Run the tests.\n"
        "Any of this may have been done since. Check before you act on it."
    )
    assert [note.id for note in notebook.notes] == ["n2", "n5", "n6"]


def test_a_repeated_note_keeps_its_number_even_if_it_is_also_retired():
    notebook = after(FIRST, "Retire: n3\n" + FIRST)
    assert [note.id for note in notebook.notes] == ["n1", "n3", "n4", "n6", "n7"]


def test_a_note_is_masked_where_it_is_shown_and_stored_as_it_was_written():
    text = f"The token is ghp_{'a1' * 18}"
    notebook = after(f"## Learned\n- {text}")
    assert (notebook.notes[0].text, "ghp_" in notebook.markdown()) == (text, False)


@pytest.mark.parametrize(
    "line",
    [
        "Keep: docs/plan.md, my notes.md",
        "**Keep:** `/project/docs/plan.md` (not a.py), `./my notes.md`, ghost.md, index.ts",
        "## Keep\n- plan.md - the plan\n- my notes.md",
    ],
)
def test_a_keep_line_names_only_files_that_the_session_has_shown(line):
    files = ["a.py", "docs/plan.md", "my notes.md", "a/index.ts", "b/index.ts"]
    notebook = after(f"{FIRST}\n{line}", files=files)
    assert [note.text for note in notebook.kept] == ["docs/plan.md", "my notes.md"]
    assert notebook.written == list(after(FIRST).notes)


def full_reply(label, count, headings=HEADINGS):
    return "\n".join(
        f"## {heading}\n" + "\n".join(f"- {label} {heading} {n} {'.' * 80}" for n in range(count))
        for heading in headings
    )


def test_the_stalest_notes_leave_first_and_no_section_starves_another():
    whole = after(full_reply("old", 10), full_reply("new", 10, ["Learned"]))
    shown = [note.text.strip(". ") for note in fitted(whole, 5000).notes]
    assert all(f"new Learned {n}" in shown for n in range(10))
    assert all(f"old Instructions {n}" in shown for n in range(10))
    for heading in ("Decisions", "Failed", "Done"):
        assert (f"old {heading} 9" in shown, f"old {heading} 0" in shown) == (True, False)


def test_a_reply_that_is_far_too_long_leaves_the_rules_and_something_of_each_section():
    whole = after(FIRST, full_reply("new", 100, HEADINGS[1:]))
    shown = fitted(whole, 6000).notes
    assert (shown[0].text, {note.section for note in shown}) == ("User: never push.", {*HEADINGS})


def test_shelved_notes_leave_before_older_ones_and_come_back_with_room():
    whole = after(full_reply("old", 6, ["Done"]), "Shelve: n5-n6\n## Done\n- New.")
    tight = fitted(whole, 500)
    assert [note.number for note in tight.notes] == [1, 2, 3, 4, 7]
    assert ([note.number for note in fitted(tight, 5000).notes], whole.retired) == (
        [1, 2, 3, 4, 5, 6, 7],
        (),
    )


pieces = st.sampled_from(
    [*(f"\n## {h}\n" for h in HEADINGS), "\n- ", "\n", "```", "字" * 50, "word " * 90, "Retire: n2"]
)


@given(st.lists(st.lists(pieces, max_size=30).map("".join), max_size=3), st.integers(-50, 5000))
def test_notes_fit_their_room_and_none_is_lost(replies, room):
    whole = Notebook()
    for reply in replies:
        whole = result.notebook if reply.strip() and (result := update(whole, reply)) else whole
    shown = fitted(whole, room)
    assert weight(shown.markdown(is_current=False)) <= max(room, 0)
    assert set(whole.notes) <= {*shown.notes, *shown.shed}
    lasting = {note for note in whole.notes if note.section not in ("Goal", "Open")}
    assert lasting <= set(fitted(shown, 10**6).notes)


def test_the_model_is_asked_for_what_fits_and_to_make_room_for_it():
    full = after("## Done\n" + "\n".join(f"- {n:03} {'.' * 150}" for n in range(200)))
    roomy = notes_task(full, 240, 100_000).text
    assert ("at least 240 lines" in roomy, "Shelve" in roomy) == (True, False)
    tight = notes_task(full, 240, 32_000).text
    assert ("at least 100 lines" in tight, "at least\n82 notes" in tight) == (True, True)
    assert "Retire" not in notes_task(Notebook(), 240, 32_000).text
