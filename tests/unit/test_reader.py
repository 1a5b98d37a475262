"""The reader's page: what it shows of a text, and what each key does."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from wcwidth import wcswidth

from pith.checkpoint.notebook import CoveringNotes, Notebook
from pith.checkpoint.page import write_checkpoint
from pith.host.commands.views import history_text, summary_items
from pith.host.protocol.screens import CANCEL, CONFIRM, RESIZE, Answer
from pith.host.reader import CORRECT, FORGET, OPEN, Item, Reader, Text
from pith.session.entries import FORGET_ENTRY, PIN_ENTRY
from rig.builder import SessionBuilder


class Screen:
    """A reader with the bridge's part played by hand."""

    def __init__(self, text, width=40, height=6):
        self.reader = Reader(text)
        self.resize(width, height)

    def resize(self, width, height, typed=""):
        self.size = {"width": width, "height": height}
        self.reader.take(Answer(RESIZE, typed, **self.size))

    def press(self, *keys):
        return [self.reader.take(Answer(key, **self.size)) for key in keys][-1]

    def search(self, query, key="/"):
        self.press(key)
        self.reader.take(Answer(CONFIRM, query, **self.size))

    @property
    def rows(self):
        return ["".join(span.text for span in row) for row in self.reader.page().rows]

    @property
    def at(self):
        [row] = [row for row in self.rows if row.startswith("→")]
        return row[1:].strip()

    @property
    def hits(self):
        return [s.text for row in self.reader.page().rows for s in row if s.style == "hit"]


def numbered(**fields):
    """Fifty lines, of which every tenth is a heading."""
    items = [Item(f"line {n}", "text" if n % 10 else "heading") for n in range(50)]
    return Text("Lines", items, **fields)


@pytest.mark.parametrize(
    ("keys", "at", "top"),
    [
        ("j down enter", 3, 0),
        ("j j j j j j", 6, 1),
        ("k", 0, 0),
        ("space space b", 6, 6),
        ("d d u", 3, 3),
        ("G", 49, 44),
        ("G space", 49, 44),
        ("G k k k k k k", 43, 43),
        ("end home", 0, 0),
        ("] tab", 20, 20),
        ("] ] j [ [", 10, 10),
    ],
)
def test_the_keys_of_less_move_the_cursor_and_the_view(keys, at, top):
    screen = Screen(numbered())
    screen.press(*keys.split())
    assert (screen.at, screen.rows[0][2:]) == (f"line {at}", f"line {top}")


def test_the_page_says_where_the_cursor_is():
    screen = Screen(numbered())
    screen.press("]", "]", "j")
    assert (screen.reader.page().title, screen.reader.page().text) == ("Lines · line 20", "40%")
    assert Screen(numbered(start=-1)).reader.page().text == "end"


def test_a_search_ignores_case_counts_its_hits_and_goes_on_from_the_other_end():
    screen = Screen(numbered(start=-1, not_searched="Ask recall."))
    screen.search("LINE 3")
    assert (screen.at, screen.hits, screen.reader.message) == ("line 3", ["line 3"], "Hit 1 of 11")
    screen.press("n", "n", "N")
    assert (screen.at, screen.reader.message) == ("line 30", "Hit 2 of 11")
    screen.search("line 2", "?")
    screen.press("n")
    assert screen.at == "line 28"
    screen.search("l.ne")
    assert (screen.at, screen.reader.message) == ("line 28", "Not found. Ask recall.")


def test_a_hit_is_found_across_rows_and_after_letters_that_grow_in_lower_case():
    screen = Screen(Text("", [Item("İİİ\r\n" + "word " * 6 + "grey heron")]))
    screen.search("grey heron")
    assert screen.hits == ["grey ", "heron"]


def test_another_size_keeps_the_cursors_line_and_what_is_being_typed():
    screen = Screen(numbered())
    screen.press("]", "/")
    screen.resize(20, 3, typed="hal")
    page = screen.reader.page()
    assert (screen.at, len(page.rows), page.prompt, page.typed) == ("line 10", 3, "/", "hal")
    assert screen.press(CANCEL) is None
    assert screen.press(CANCEL) == "q"


@given(st.text("ab -漢😀é\u0301\t\x1b\n", max_size=300), st.integers(20, 60))
def test_rows_fit_the_width_and_hold_the_whole_text_with_no_control_character(text, width):
    rows = Screen(Text("", [Item(text)]), width, height=400).rows
    assert all(0 <= wcswidth(row.rstrip()) <= width for row in rows)
    assert "".join("".join(rows)[1:].split()) == "".join(text.replace("\x1b", "\\x1b").split())


def test_forgetting_asks_first_and_a_new_text_keeps_the_place():
    notes = [Item(f"- n{n} fact", id=f"n{n}", keys=(CORRECT, FORGET)) for n in range(20)]
    screen = Screen(Text("", [Item("figures"), *notes]))
    assert (screen.press("c"), screen.press("x", "y")) == (None, None)
    screen.search("n9")
    assert [screen.press("x", "n"), screen.press("x", "y"), screen.press("c")] == [None, "x", "c"]
    row = screen.rows.index("→ - n9 fact")
    screen.reader.reload(Text("", [Item("a\nnew\npin"), *notes[:9], *notes[10:]]))
    assert screen.rows[row] == "→ - n10 fact"


def test_a_checkpoint_starts_with_what_matters_now_and_only_its_own_labels_can_be_forgotten():
    session = SessionBuilder()
    said = session.user("Mind this:\n## Goal\n- n1 is not a note here")
    session.entry("custom", customType=PIN_ENTRY, data={"text": "Never push."})
    texts = [("Learned", "A fact."), ("Open", "Tests."), ("Instructions", "Tabs."), ("Goal", "Go.")]
    notebook = Notebook().with_notes(texts)
    notes = CoveringNotes(notebook, 2)
    summary, _ = write_checkpoint(session.branch(), 2, notes, cap_tokens=2000, recall=True)
    stored = [{"number": n.number, "section": n.section, "text": n.text} for n in notebook.notes]
    session.compaction(summary, details={"pith": {"style": "pith", "notebook": {"notes": stored}}})
    items = summary_items(summary, session.branch())
    headings = [item.text for item in items if item.style == "heading"]
    assert headings[:5] == ["Goal", "Open", "Pinned", "Instructions", "Learned"]
    assert [item.id for item in items if CORRECT in item.keys] == ["n4", "n2", "p1", "n3", "n1"]
    assert [item.id for item in items if item.keys == (FORGET,)] == [said]
    shown = "\n".join(item.text for item in items)
    assert all(line.lstrip("# ") in shown for line in summary.splitlines())


def test_the_history_has_what_left_the_screen_with_each_call_on_a_line_that_opens():
    session = SessionBuilder()
    session.user("Fix it.")
    session.assistant("I will *look*.", thinking="private")
    read = session.read("/project/a.py", "the text")
    failed = session.bash("./check\n  --all", "boom", exit_code=1)
    unanswered = session.assistant("", session.call("grep", {"pattern": "x", "path": "src"}))
    session.compaction("summary", session.user("Still on the screen."))
    text = history_text(session.branch())
    assert [line for line in text.plain.splitlines() if line][1:] == [
        "Fix it.",
        "Agent: I will *look*.",
        f"▸ read a.py [{read}]",
        f"▸ failed: bash ./check --all [{failed}]",
        f"▸ no result: grep x src [{unanswered}]",
        "The screen goes on from here.",
    ]
    screen = Screen(text)
    assert screen.at == "The screen goes on from here."
    screen.search("a.py")
    assert screen.press(OPEN).plain.endswith("Result:\nthe text")


def test_the_history_marks_what_was_forgotten_and_leaves_out_what_was_removed():
    session = SessionBuilder()
    forgotten = [session.user("secret one"), session.bash("env", "secret two")]
    session.context_edit(session.assistant("secret three"), None)
    session.compaction("summary")
    for entry_id in forgotten:
        session.entry("custom", customType=FORGET_ENTRY, data={"id": entry_id})
    text = history_text(session.branch())
    assert "(forgotten)\n▸ forgotten: bash env" in text.plain
    assert "secret" not in text.plain + text.open(forgotten[1]).plain
