"""Skills, plans and pinned files stay word for word, as far as the session proves their text."""

import pytest

from pith.checkpoint.file_texts import file_text
from rig.builder import SessionBuilder
from rig.chain import Chain, notes
from rig.scripts import filler

PLAN = "# Plan\n- [ ] Step one: parse.\n- [ ] Step two: print.\n"
TICKED = PLAN.replace("[ ] Step one", "[x] Step one")


def with_plan():
    session = SessionBuilder()
    session.read("PLAN.md", PLAN)
    return session


def text_of(session, path="PLAN.md"):
    known = file_text(session.branch(), path, len(session.branch()))
    assert not (known and known.patches)
    return known and known.text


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
    "commands that read": (lambda s: s.bash("cat PLAN.md 2>&1 | wc && git add PLAN.md"), PLAN),
    "a search with a pattern": (lambda s: s.bash('grep -n "one\\|two => x" PLAN.md'), PLAN),
    "a new branch": (lambda s: s.bash("git checkout -b x; find . -name '*.md'; rm *.o"), PLAN),
    "a namesake": (lambda s: s.bash("sed -i s/a/b/ docs/PLAN.md OLD-PLAN.md"), PLAN),
    "an edit in code mode": (lambda s: nested(s, "edit", **edit(TICK)), TICKED),
}
NOT_FOLLOWED = {
    "an edit that matches loosely": lambda s: s.edit("PLAN.md", "Step  one", "x"),
    "an edit that matches twice": lambda s: s.edit("PLAN.md", "Step", "x"),
    "a part that differs": lambda s: s.tool("read", {"path": "PLAN.md", "offset": 2}, "- [x]"),
    "sed with a variable": lambda s: s.bash('cd /project && sed -i "s/$a/x/" PLAN.md'),
    "a removed sed": lambda s: s.context_edit(s.bash("sed -i s/a/b/ PLAN.md"), None),
    "a redirection": lambda s: s.bash("echo new > ./PLAN.md", exit_code=1),
    "a script": lambda s: s.bash("python - <<EOF\nopen('PLAN.md', 'w')\nEOF"),
    "the user's command": lambda s: s.shell("git checkout PLAN.md", hidden=True),
    "a stash": lambda s: s.bash("git add -A && git stash"),
    "a glob": lambda s: s.bash("rm *.md"),
    "a variable in the path": lambda s: s.bash('mv "$ROOT/PLAN.md" old'),
    "a script's argument": lambda s: s.bash("python tools/tick.py PLAN.md"),
    "a patch": lambda s: s.tool("apply_patch", {"input": "*** Update File: PLAN.md\n+x"}),
    "an unknown tool": lambda s: s.tool("subagent", {"task": "Update PLAN.md"}),
    "a write that Pi did not record": lambda s: nested(s, "write"),
    "a reader's stub": lambda s: s.read("PLAN.md", "The file is unchanged."),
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
    assert "(the skill deploy)\n````\nStep 1.\n```sh\nmake ship\n```\n````" in text
    assert "(the skill review)\n```\nReview\nslowly.\n```" in text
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


def test_a_plan_that_was_ticked_off_by_a_command_comes_with_that_command():
    chain, tick = Chain(), "sed -i 's/\\[ \\] Step one/[x] Step one/' PLAN.md"
    chain.session.read("PLAN.md", PLAN)
    chain.session.bash(f"make test && {tick}\ngit status")
    before, _, after = chain.compact(notes() + "\nKeep: PLAN.md").partition("from before these")
    assert (PLAN in before, f"exact present text.\n```\n{tick}\n```" in after) == (True, True)


def test_a_formatter_is_listed_once_and_only_beside_files_of_the_project():
    session = with_plan()
    session.read("/skills/a/SKILL.md", PLAN)
    for _ in range(20):
        session.bash("npx prettier --write . && make")
    known = [file_text(session.branch(), path, 44) for path in ("PLAN.md", "/skills/a/SKILL.md")]
    assert [each.patches for each in known] == [["npx prettier --write ."], []]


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
        (filler("BODY", 30_000), "does not fit"),
        ("BODY\npassword: hunter2\n", "may hold a credential"),
        ("BODY\n\n[9 more lines in file. Use offset=2 to continue.]", "does not show its whole"),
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
    assert "PLAN.md (pinned by the user): The session does not show" in chain.summary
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
