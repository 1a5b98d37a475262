"""Skills, plans and pinned files stay word for word, and no stale text passes for a file."""

import os
import threading

import pytest

from pith.checkpoint import kept
from pith.checkpoint.calls import file_lists
from pith.checkpoint.kept import OnDisk, file_text
from pith.recall.documents import open_entry
from pith.recall.finding import search
from rig.builder import SessionBuilder
from rig.chain import Chain, notes
from rig.scripts import filler

PLAN = "# Plan\n- [ ] Step one: parse.\n- [ ] Step two: print.\n"
TICKED = PLAN.replace("[ ] Step one", "[x] Step one")
KEEP = notes() + "\nKeep: PLAN.md"


def with_plan():
    session = SessionBuilder()
    session.read("PLAN.md", PLAN)
    return session


def text_of(session, path="PLAN.md"):
    return file_text([session.branch()], path, OnDisk(has_folder=False))


@pytest.fixture
def plan(tmp_path):
    (path := tmp_path / "PLAN.md").write_text(PLAN)
    return path


@pytest.fixture
def chain(plan):
    """A session that has read the plan, in a folder that is on this machine."""
    chain = Chain(cwd=str(plan.parent))
    chain.read_id = chain.session.read("PLAN.md", PLAN)
    return chain


def line_of(text):
    return next(line for line in text.splitlines() if line.startswith("- ") and " PLAN.md" in line)


def nested(session, name, status="ok", **arguments):
    session.assistant("", call := session.call("codemode", {"code": "run()"}))
    calls = [{"name": name, "arguments": arguments, "status": status}]
    session.result(call, "", nestedCalls={"calls": calls})


def edit(*pairs, path="PLAN.md"):
    return {"path": path, "edits": [{"oldText": old, "newText": new} for old, new in pairs]}


TICK = "[ ] Step one", "[x] Step one"
FOLLOWED = {
    "an edit": (lambda s: s.edit("/project/docs/../PLAN.md", *TICK), TICKED),
    "edits against the first text": (
        lambda s: s.tool("edit", edit(("parse", "print it"), ("print", "parse"))),
        "# Plan\n- [ ] Step one: print it.\n- [ ] Step two: parse.\n",
    ),
    "a failed edit": (lambda s: s.tool("edit", edit(TICK), "No match.", failed=True), PLAN),
    "a write": (lambda s: s.tool("write", {"path": "./PLAN.md", "content": "New."}), "New."),
    "a later read": (lambda s: s.read("PLAN.md", TICKED), TICKED),
    "a part that agrees": (
        lambda s: s.tool(
            "read",
            {"path": "PLAN.md", "limit": 1},
            "# Plan\n\n[3 more lines in file. Use offset=2 to continue.]",
        ),
        PLAN,
    ),
    "a namesake": (lambda s: s.edit("docs/PLAN.md", *TICK), PLAN),
    "a read whose limit cut nothing": (
        lambda s: s.tool("read", {"path": "PLAN.md", "limit": 4}, TICKED),
        TICKED,
    ),
    "an edit in code mode": (lambda s: nested(s, "edit", **edit(TICK)), TICKED),
}
NOT_FOLLOWED = {
    "an edit that matches loosely": lambda s: s.edit("PLAN.md", "Step  one", "x"),
    "an edit that matches twice": lambda s: s.edit("PLAN.md", "Step", "x"),
    "a patch": lambda s: s.tool("apply_patch", {"input": "*** Update File: PLAN.md\n+x"}),
    "a redacted read": lambda s: s.context_edit(s.entries[1]["id"], "[redacted]"),
    "a removed edit": lambda s: s.context_edit(s.edit("PLAN.md", *TICK), None),
}


@pytest.mark.parametrize(("act", "text"), FOLLOWED.values(), ids=FOLLOWED)
def test_the_text_follows(act, text):
    act(session := with_plan())
    assert text_of(session) == text


@pytest.mark.parametrize("act", NOT_FOLLOWED.values(), ids=NOT_FOLLOWED)
def test_the_text_is_unknown_until_it_is_read_again_after(act):
    act(session := with_plan())
    assert text_of(session) is None
    session.read("PLAN.md", TICKED)
    assert text_of(session) == TICKED


def test_a_truncated_read_proves_nothing_and_line_endings_stay():
    session = SessionBuilder()
    session.read(
        "big.md", "a\n\n[Showing lines 1-1 of 9 (50.0KB limit). Use offset=2 to continue.]"
    )
    session.read("dos.txt", "a\r\nb\r\n")
    session.edit("dos.txt", "a\nb", "a\nc\nb")
    assert (text_of(session, "big.md"), text_of(session, "dos.txt")) == (None, "a\r\nc\r\nb\r\n")


@pytest.mark.parametrize("style", ["pith", "extractive"])
def test_a_skill_stays_until_it_is_forgotten_and_comes_back_when_it_is_loaded_again(style):
    chain = Chain(style)
    chain.session.skill("deploy", "Step 1.\n```sh\nmake ship\n```", "to staging")
    chain.session.read("/skills/review/SKILL.md", "Review\nslowly.")
    for _ in range(3):
        text = chain.compact()
    assert (
        "(the skill deploy); as it was loaded\n````\nStep 1.\n```sh\nmake ship\n```\n````" in text
    )
    assert "(the skill review); as it was loaded\n```\nReview\nslowly.\n```" in text
    chain.api.forget(chain.id_of("/skills/deploy/SKILL.md"))
    assert "make ship" not in chain.summary + chain.compact() + chain.compact()
    chain.session.skill("deploy", "Step 1, anew.")
    assert "Step 1, anew." in chain.compact()


def test_a_file_that_the_summarizer_names_has_its_later_edits_until_it_is_retired():
    chain = Chain()
    chain.session.skill("deploy", "SKILL-BODY")
    chain.session.read("PLAN.md", PLAN)
    assert PLAN in chain.compact(notes() + "\nKeep: PLAN.md")
    chain.session.edit("PLAN.md", *TICK)
    assert TICKED in chain.compact()
    ids = chain.id_of("PLAN.md"), chain.id_of("/skills/deploy/SKILL.md")
    assert f"- {ids[0]} PLAN.md" in chain.prompts[-1]
    chain.compact(f"Retire: {', '.join(ids)}\n{notes()}")
    assert "## Kept texts" not in chain.summary + chain.compact()


def test_a_text_that_equals_its_file_is_kept_whatever_commands_named_it(chain):
    chain.session.bash("mypy PLAN.md && git stash && rm -f *.md.bak && npx prettier --write .")
    assert f" PLAN.md\n```\n{PLAN}\n```" in chain.compact(KEEP)
    assert chain.api.recall("PLAN.md").endswith(f"equal to the one on the disk\n{PLAN}")


def test_a_text_is_only_named_once_anything_has_changed_its_file(chain, plan):
    chain.session.bash("npm run check")
    plan.write_text("# Plan\nNEVER SEEN\n")
    text = chain.compact(KEEP)
    assert "differed from what the session had shown. Read it again" in line_of(text)
    answer = chain.api.recall("PLAN.md")
    assert answer.endswith(f"but the file now differs\n{PLAN}")
    assert ("Step one" in text, "NEVER" in text + answer + chain.prompts[-1]) == (False, False)


def test_an_earlier_text_is_kept_if_the_file_was_restored_to_it(chain):
    chain.session.edit("PLAN.md", *TICK)
    chain.session.bash("git checkout PLAN.md")
    assert PLAN in chain.compact(KEEP)


def test_a_text_that_equals_its_file_passes_no_redaction_by(chain):
    chain.session.context_edit(chain.session.read("PLAN.md", PLAN), "[redacted]")
    assert "had not shown its whole" in line_of(chain.compact(KEEP))


UNREADABLE = {
    "missing": lambda path: None,
    "pipe": os.mkfifo,
    "folder": os.mkdir,
    "device": lambda path: path.symlink_to(os.devnull),
    "loop of links": lambda path: path.symlink_to(path),
    "huge": lambda path: path.write_text(PLAN * 30_000),
    "binary": lambda path: path.write_bytes(b"\xff\xfe"),
}


@pytest.mark.parametrize("make", UNREADABLE.values(), ids=UNREADABLE)
@pytest.mark.parametrize("is_pinned", [False, True])
def test_a_file_that_is_no_plain_text_is_only_named(chain, plan, make, is_pinned):
    plan.unlink()
    make(plan)
    if is_pinned:
        chain.api.pin("@PLAN.md")
    assert "missing, or could not be read as text" in line_of(chain.compact(KEEP))
    assert "gone or unreadable" in chain.api.recall("PLAN.md")


def test_a_drive_that_hangs_is_asked_once_and_its_file_is_only_named(chain, monkeypatch):
    is_back, asked, read = threading.Event(), [], kept._read

    def hang(*arguments):
        asked.append(threading.current_thread())
        is_back.wait()
        return read(*arguments)

    monkeypatch.setattr(kept, "_read", hang)
    try:
        assert ("could not be read" in line_of(chain.compact(KEEP)), len(asked)) == (True, 1)
    finally:
        is_back.set()
    asked[0].join()
    assert PLAN in chain.compact()


def test_a_text_is_called_unchecked_where_the_folder_is_on_another_machine(plan):
    chain = Chain(cwd=str(plan.parent / "elsewhere"))
    chain.session.read(str(plan), TICKED)
    chain.api.pin(f"@{plan}")
    text = chain.compact()
    assert ("(pinned by the user); unchecked" in text, TICKED in text) == (True, True)
    assert "file, unchecked" in chain.api.recall(str(plan))


def test_a_pinned_file_is_read_from_the_disk_unless_it_holds_a_credential(chain, plan):
    chain.api.pin("@PLAN.md")
    plan.write_text(TICKED)
    assert TICKED in chain.compact()
    plan.write_text("password: hunter2\n")
    assert "may hold a credential" in line_of(chain.compact())


def test_a_skill_stays_as_it_was_loaded(chain, plan):
    (skill := plan.parent / "review/SKILL.md").parent.mkdir()
    chain.session.read("review/SKILL.md", "Review\nslowly.")
    chain.session.edit("review/SKILL.md", "slowly", "fast")
    skill.write_text("Review\nfast.")
    assert "; as it was loaded\n```\nReview\nslowly.\n```" in chain.compact()


def section_at_cut(chain, cut):
    chain.session.entry("custom", customType="pith-pin", data={"path": "PLAN.md"})
    return kept.kept_section(chain.api.branch, cut, [], 2000, 2000)


def test_a_text_says_which_changes_of_the_kept_messages_it_has(chain, plan):
    chain.session.edit("PLAN.md", *TICK)
    plan.write_text(TICKED)
    assert f"from after the next 1 change by file tools\n```\n{TICKED}" in section_at_cut(chain, 2)


def test_the_kept_messages_stand_for_a_text_only_if_they_show_the_file(chain, plan):
    assert section_at_cut(chain, 0).endswith("follow show its text of that time.")
    plan.write_text(TICKED)
    assert TICKED in section_at_cut(chain, 0)


def test_the_kept_messages_do_not_stand_for_a_text_whose_last_edit_the_model_cannot_see(chain):
    nested(chain.session, "edit", **edit(TICK))
    nested(chain.session, "edit", **edit(TICK[::-1]))
    assert PLAN in section_at_cut(chain, 0)


def test_a_recalled_read_or_write_says_so_once_the_file_differs(chain, plan):
    session = chain.session
    part = session.tool("read", {"path": "PLAN.md", "offset": 3}, "- [ ] Step two: print.\n")
    written = session.tool("write", {"path": "PLAN.md", "content": PLAN}, "Written.")
    ids = [chain.read_id, part, session.entries[-2]["id"], written]

    def outdated():
        hits = search(chain.api.branch, "step one", everything=True)
        kinds = [open_entry(chain.api.branch, each).kind for each in ids] + [hits[0].kind]
        return ["the file now differs" in kind for kind in kinds]

    assert outdated() == [False] * 5
    plan.write_text(TICKED)
    assert outdated() == [True, False, True, True, True]


def test_a_path_keeps_its_at_sign(chain, plan):
    (plan.parent / "@types").mkdir()
    (plan.parent / "@types/g.d.ts").write_text("declare const g: 1;")
    chain.session.tool("write", {"path": "@types/g.d.ts", "content": "declare const g: 1;"})
    text = chain.compact(notes() + "\nKeep: @types/g.d.ts")
    assert " @types/g.d.ts\n```\ndeclare const g" in text
    assert "others.\n- @types/g.d.ts\n" in text
    assert chain.api.recall("@types/g.d.ts").startswith("[file:@types/g.d.ts] file, equal")


def test_pis_own_lists_have_each_path_as_it_was_given_even_if_the_call_failed():
    session = with_plan()
    session.tool("write", {"path": "./denied.py"}, "EACCES", failed=True)
    session.assistant("", session.call("read", {"path": "never.py"}), stopReason="aborted")
    session.tool("read_file", {"path": "other.py"})
    branch = session.branch()
    assert file_lists(branch, len(branch)) == (["PLAN.md", "never.py"], ["./denied.py"])


def test_a_forgotten_skill_stays_away_after_a_redaction():
    chain = Chain()
    chain.session.skill("deploy", "SKILL-BODY")
    result = chain.session.bash("env", "KEY")
    chain.compact()
    chain.api.forget(chain.id_of("/skills/deploy/SKILL.md"))
    chain.session.context_edit(result, "[redacted]")
    assert "SKILL-BODY" not in chain.compact()


def test_the_files_that_were_named_last_get_room_first():
    chain = Chain()
    for name in ("old", "new"):
        chain.session.read(f"{name}.py", filler(name, 12_000))
    assert "old line 1 " in chain.compact(notes(60) + "\nKeep: old.py, new.py")
    text = chain.compact(notes() + "\nKeep: new.py")
    assert ("old line 1 " in text, "new line 1 " in text) == (False, True)


@pytest.mark.parametrize(
    ("body", "remark"),
    [
        (filler("BODY", 30_000), "did not fit"),
        ("BODY\npassword: hunter2\n", "may hold a credential"),
        ("BODY\n\n[9 more lines in file. Use offset=2 to continue.]", "had not shown its whole"),
    ],
    ids=["long", "secret", "cut"],
)
def test_a_text_is_shown_whole_or_only_named(body, remark):
    chain = Chain()
    chain.session.read("PLAN.md", body)
    text = chain.compact(notes() + "\nKeep: PLAN.md")
    line = next(line for line in text.splitlines() if " PLAN.md: " in line)
    assert (remark in line, "Read it again" in line, "BODY" in text) == (True, True, False)


@pytest.mark.parametrize("style", ["pith", "extractive", "codex"])
def test_a_pinned_file_is_in_every_summary_until_it_is_forgotten(style):
    chain = Chain(style)
    chain.session.user("Go.")
    chain.compact()
    pin = chain.api.pin('@"/project/PLAN.md"')
    assert "PLAN.md (pinned by the user): The session had not shown" in chain.summary
    chain.session.read("PLAN.md", PLAN)
    chain.compact()
    chain.session.edit("PLAN.md", *TICK)
    assert (TICKED in chain.compact(), chain.api.pins) == (True, {pin: "@PLAN.md"})
    chain.api.forget(pin)
    assert "## Kept texts" not in chain.summary + chain.compact()


def test_a_skill_and_a_plan_keep_their_place_beside_too_many_notes():
    chain = Chain()
    chain.session.skill("deploy", skill := filler("skill", 4000))
    chain.compact()
    text = chain.compact(notes(2000))
    assert (skill in text, len(text) <= 80_000) == (True, True)
    chain = Chain()
    chain.session.read("PLAN.md", plan := filler("plan", 3000))
    assert plan in chain.compact(notes(2000) + "\nKeep: PLAN.md")


def test_a_text_cannot_close_the_summary_and_says_what_was_changed_in_it():
    chain = Chain()
    chain.session.skill("docs", "<details><summary>More</summary>")
    text = chain.compact()
    assert ("</summary" in text, "`<\\summary` stands for" in text) == (False, True)
