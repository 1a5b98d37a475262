import re
from datetime import date

import pytest

from pith.errors import SessionError
from pith.recall import answers
from pith.recall.documents import open_entry
from pith.recall.finding import search
from pith.session.entries import marked
from pith.session.tokens import count_tokens
from rig.builder import SessionBuilder


def recall(branch, **arguments):
    return answers.recall(branch, **arguments).text


def found(session, query, **options):
    return [hit.id for hit in search(session.branch(), query, **options)]


@pytest.mark.parametrize(
    ("text", "query"),
    [
        ("the retry\n   limit is three", "Retry limit is"),
        ("call parseSkillBlock first", "skillblock"),
        ("see src/core/agent-loop.ts", "core/agent-loop.ts"),
        ("데이터베이스를 백업했습니다", "백업"),
        ("请先备份数据库再迁移", "数据库备份"),
        ("ОШИБКА сборки", "ошибка"),
        ("ask Frau MÜLLER", "muller"),
        ("ask Frau Mu\u0308ller", "müller"),
        ("ask Muller", "Müller"),
        ("Łódź and Việt Nam", "lodz and viet"),
        ("a ?? b", "??"),
        ("limit 7 is the retry", "limit 7"),
    ],
)
def test_the_entry_that_holds_the_query_comes_first(text, query):
    session = SessionBuilder()
    wanted = session.user(text)
    for number in range(70, 80):
        session.user(f"limit {number} is retry, in src/core")
    session.compaction("")
    assert found(session, query)[0] == wanted


def test_arguments_are_searched_as_they_were_written():
    session = SessionBuilder()
    session.edit("a.py", "x", 'print("one")\nprint("two")')
    session.compaction("")
    assert found(session, 'print("one") print("two")')[0] == session.entries[0]["id"]


def test_search_covers_what_left_the_context_and_what_pith_shortened():
    session = SessionBuilder()
    dropped = session.user("needle one")
    kept = session.user("needle two")
    session.compaction("", kept)
    shortened = session.bash("make", "needle three")
    session.context_edit(shortened, marked("shortened"))
    assert set(found(session, "needle")) == {dropped, shortened}
    assert set(found(session, "needle", everything=True)) == {dropped, kept, shortened}
    assert "needle three" in recall(session.branch(), entry_id=shortened)


def test_hidden_content_can_be_neither_found_nor_opened():
    session = SessionBuilder()
    fork = session.user("Start")
    abandoned = session.user("MARKER")
    session.move_to(fork)
    thought = session.assistant("Fine.", thinking="MARKER")
    shell = session.shell("echo MARKER", hidden=True)
    removed, redacted = session.user("MARKER"), session.read("a.py", "MARKER")
    copy = session.tool("pith_recall", {"id": removed}, "MARKER")
    session.context_edit(removed, None)
    session.context_edit(redacted, "gone")
    assert found(session, "MARKER", everything=True) == []
    for entry_id in (thought, redacted, copy):
        assert "MARKER" not in recall(session.branch(), entry_id=entry_id)
    for entry_id in (abandoned, shell, removed):
        with pytest.raises(SessionError, match="no message with the id"):
            open_entry(session.branch(), entry_id)


@pytest.mark.parametrize("line", ["plain text\n", "한글", "x"])
def test_following_the_pages_gives_the_whole_step_in_bounded_parts(line):
    session = SessionBuilder()
    entry_id = session.bash("make", line * 3000)
    parts = []
    while entry_id:
        text = recall(session.branch(), entry_id=entry_id, page_tokens=300)
        assert count_tokens(text) <= 300
        page = re.fullmatch(r'(?s).*?\n(.*?)(?:\n\[Next page: id "(\S+)"\])?', text)
        parts.append(page[1])
        entry_id = page[2]
    assert "".join(parts) == f"Call: bash\ncommand: make\n\nResult:\n{line * 3000}"


def test_a_hit_names_the_page_that_holds_it():
    session = SessionBuilder()
    session.read("big.txt", "filler\n" * 5000 + "the needle\n" + "filler\n" * 5000)
    session.compaction("")
    answer = recall(session.branch(), query="needle")
    assert "the needle" in answer
    assert "the needle" in recall(session.branch(), entry_id=re.search(r"\[(\w+:\d)\]", answer)[1])


def test_the_list_of_hits_is_bounded():
    session = SessionBuilder()
    for number in range(50):
        session.user(f"바늘 {number} " * 500)
    session.compaction("")
    assert 50 < count_tokens(recall(session.branch(), query="바늘", page_tokens=150)) <= 150


def test_no_match_is_an_answer():
    assert recall(SessionBuilder().branch(), query="needle").startswith("Nothing")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "needs a query"),
        ({"query": "  "}, "needs a query"),
        ({"entry_id": "00000001:2"}, "has 1 page, no page 2"),
        ({"entry_id": "00000001:0"}, "no page 0"),
    ],
)
def test_bad_input_is_refused_with_its_reason(arguments, message):
    session = SessionBuilder()
    session.user("Hello")
    with pytest.raises(SessionError, match=message):
        recall(session.branch(), **arguments)


@pytest.mark.parametrize("separator", ["\n", " "])
def test_a_hit_shows_the_whole_line_or_sentence(separator):
    fact = f"The pool {'that we share ' * 12}has a timeout, {'as we found, ' * 12}of 45 seconds."
    session = SessionBuilder()
    session.assistant(separator.join(["Other things."] * 50 + [fact] + ["More things."] * 50))
    assert search(session.branch(), "timeout", everything=True)[0].snippet == fact


@pytest.mark.parametrize("name", ["Müller", "Mu\u0308ller"])
def test_a_hit_shows_the_accents_that_the_query_lacks(name):
    session = SessionBuilder()
    session.user("déjà vu\n" * 500 + f"Ask {name}.")
    assert search(session.branch(), "muller", everything=True)[0].snippet == f"Ask {name}."


def test_a_hit_is_the_place_with_most_of_the_words():
    session = SessionBuilder()
    session.read("a.md", "heron\n" + "filler\n" * 200 + "the quartz of the heron\n")
    [hit] = search(session.branch(), "heron quartz", everything=True)
    assert hit.snippet == "the quartz of the heron"


def test_a_second_search_sees_what_was_added_redacted_or_forgotten_since_the_first():
    session = SessionBuilder()
    first, second = session.user("heron one"), session.user("heron two")
    branch = session.branch()

    def found_after(_new_id):
        branch.append(session.branch().entries[-1])
        return {hit.id for hit in search(branch, "heron", everything=True)}

    third = session.user("heron three")
    assert found_after(third) == {first, second, third}
    assert found_after(session.context_edit(first, "gone")) == {second, third}
    forgetting = session.entry("custom", customType="pith-forget", data={"id": second})
    assert found_after(forgetting) == {third}


def test_the_end_of_a_long_chinese_query_counts():
    session = SessionBuilder()
    wanted = session.user("数据库迁移方案已定")
    hits = search(session.branch(), "我们之前讨论过的数据库迁移方案", everything=True)
    assert [hit.id for hit in hits] == [wanted]


def test_the_same_words_are_one_hit():
    session = SessionBuilder()
    reads = [session.read("a.py", "LIMIT = 45") for _ in range(20)]
    other = session.user("Why is the LIMIT so low, do you think?")
    assert sorted(found(session, "limit", everything=True)) == [reads[-1], other]


def test_a_match_in_a_call_opens_the_call_and_names_its_result():
    session = SessionBuilder()
    result = session.tool("write", {"path": "a.py", "content": "x\n" * 9000 + "needle"}, "Written.")
    [paged_id] = found(session, "needle", everything=True)
    assert recall(session.branch(), entry_id=paged_id).endswith(f"needle\n\nResults: [{result}]")


def test_notes_that_left_are_found_until_what_they_cover_is_redacted():
    def note(number, text):
        return {"number": number, "section": "Learned", "text": text}

    session = SessionBuilder()
    covered = session.user("Start")
    notebook = {
        "notes": [note(1, "heron shown")],
        "retired": [note(2, "heron outdated")],
        "shed": [note(3, "heron crowded out")],
    }
    details = {"pith": {"style": "pith", "through": covered, "notebook": notebook}}
    session.compaction("- n1 heron shown", details=details)
    hits = {hit.id: "retired" in hit.kind for hit in search(session.branch(), "heron")}
    assert hits == {"n2": True, "n3": False}
    assert recall(session.branch(), entry_id="n3").endswith("heron crowded out")
    session.context_edit(covered, "[redacted]")
    assert found(session, "heron") == []


def test_an_image_that_an_edit_replaced_is_not_returned():
    session = SessionBuilder()
    pasted = session.message("user", content=[{"type": "image", "data": "AA=="}])
    assert open_entry(session.branch(), pasted).images_of == pasted
    session.context_edit(pasted, "[redacted]")
    assert open_entry(session.branch(), pasted).images_of is None


def test_a_hit_names_the_file_or_the_command_that_it_came_from():
    session = SessionBuilder()
    session.read("/project/src/a.py", "heron read")
    session.bash("make\n  check", "heron made")
    session.shell("ls", "heron listed")
    calls = [session.call("write", {"path": p, "content": f"{p} " * 200 + "\n"}, p) for p in "bc"]
    calls[1]["arguments"]["content"] += "heron written"
    session.assistant("", *calls)
    session.user("heron said")
    hits = search(session.branch(), "heron", everything=True)
    assert {hit.source for hit in hits} == {"src/a.py", "make check", "ls", "c", ""}
    assert "result (src/a.py), 202" in recall(session.branch(), query="heron", everything=True)


@pytest.mark.parametrize("query", ["src/a.py", "./src/a.py", "@src/a.py", "/project/src/a.py"])
def test_a_path_opens_the_files_last_text_page_by_page(query):
    session = SessionBuilder()
    session.read("src/a.py", "first\n" + "filler\n" * 1500 + "old\n")
    session.edit("src/a.py", "old", "new")
    page = recall(session.branch(), query=query)
    assert "as the session last showed it, page 1 of 2\nfirst\n" in page
    following = re.search(r'Next page: id "(.+)"', page)[1]
    assert recall(session.branch(), entry_id=following).endswith("filler\nnew\n")
    assert recall(session.branch(), query='"src/a.py"', everything=True).startswith("Best matches")


def test_a_text_that_the_session_cannot_prove_is_not_shown_as_the_file():
    session = SessionBuilder()
    session.tool("read", {"path": "part.py", "offset": 5}, "some\nlines\n")
    answer = recall(session.branch(), query="part.py", everything=True)
    assert answer.startswith("The session does not show the whole last text of part.py.\nBest")


def test_a_hit_says_on_which_day_it_was_said():
    session = SessionBuilder()
    session.user("The freeze starts tomorrow.")
    day = date.fromtimestamp(session.branch().entries[0].seconds)
    assert f"user, {day} " in recall(session.branch(), query="freeze", everything=True)
