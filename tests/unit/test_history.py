"""Recall across sessions: a project's, and those that one came from."""

import json
import os
import random
import subprocess
from pathlib import Path

import msgspec
import pytest

from pith import Session
from pith.errors import SessionError
from pith.recall import project as reach
from pith.recall.answers import recall
from pith.recall.documents import open_entry
from pith.recall.finding import search
from pith.recall.project import History
from pith.recall.sessions import default_folder, session_file
from pith.session.stored import ORIGIN_ENTRY, Origin
from rig.builder import SessionBuilder


class Sessions:
    """Pi's folder for one project. Each session that is saved is newer than the one before."""

    def __init__(self, root):
        self.root, self.folder, self.saved = root, root / "--project--", 0
        self.folder.mkdir(parents=True)

    def save(self, session, name, parent=None, folder=None):
        links = {"parentSession": str(parent)} if parent else {}
        path = session.write((folder or self.folder) / f"{name}.jsonl", id=name, **links)
        self.saved += 1
        os.utime(path, (self.saved, self.saved))
        return path

    def history(self, path, everywhere=False, **options):
        file = session_file(path)
        return History(file, file.read().branch(), self.root, everywhere, **options)

    def found(self, path, query, everywhere=False):
        hits = search(self.history(path, everywhere), query, 50, everything=True)
        return {hit.snippet for hit in hits}


@pytest.fixture
def sessions(tmp_path):
    return Sessions(tmp_path / "sessions")


def saying(*texts):
    session = SessionBuilder()
    for text in texts:
        session.user(text)
    return session


def child_of(parent, name):
    child = SessionBuilder(first_id=len(parent.entries) + parent.first_id + 100)
    origin = msgspec.to_builtins(Origin(name, parent.tree.leaf_id))
    child.entry("custom", customType=ORIGIN_ENTRY, data=origin)
    return child


def forget(session, name):
    session.entry("custom", customType="pith-forget", data={"id": name})


def with_notes(session, *texts):
    notes = [{"number": n, "section": "Learned", "text": t} for n, t in enumerate(texts, 1)]
    session.compaction("", details={"pith": {"style": "pith", "notebook": {"notes": notes}}})
    return session


def test_a_hit_names_its_session_and_opens_by_its_id_and_a_copy_is_shown_once(sessions):
    old = saying("Fix the pool")
    old.bash("make check", "heron failed")
    first = sessions.save(old, "old")
    old.entry("session_info", name="The fork")
    fork = sessions.save(old, "fork", first)
    present = sessions.save(saying("unrelated"), "present")
    assert sessions.found(present, "heron") == set()
    [hit] = search(sessions.history(present, True), "heron")
    assert (hit.session.title, hit.session.path, hit.source) == (
        "The fork",
        str(fork),
        "make check",
    )
    assert open_entry(sessions.history(present, True), hit.id).text.endswith("heron failed")
    with pytest.raises(SessionError, match="no message with the id"):
        open_entry(sessions.history(present), hit.id)


@pytest.mark.parametrize("is_chosen", [False, True])
def test_a_folder_gives_only_this_projects_sessions(sessions, tmp_path, monkeypatch, is_chosen):
    (project := tmp_path / "acme-api").mkdir()
    (link := tmp_path / "link").symlink_to(project)
    monkeypatch.chdir(project)
    cwds = {"foreign": tmp_path / "acme/api", "unknown": "", "odd": "/a\0b", "linked": link}
    for name, cwd in (cwds | {"ours": project, "present": project}).items():
        session = SessionBuilder(str(cwd))
        session.user(f"heron {name}")
        path = sessions.save(session, name, folder=tmp_path if is_chosen else None)
    assert sessions.found(path, "heron", True) == {"heron linked", "heron ours", "heron present"}


def test_a_project_is_its_whole_repository_with_every_worktree(sessions, tmp_path, monkeypatch):
    def git(*arguments):
        identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
        subprocess.run(["git", *identity, *arguments], cwd=home, check=True, capture_output=True)

    (home := tmp_path / "home").mkdir()
    monkeypatch.setenv("HOME", str(home))
    for repository in (".", "acme", "acme/vendor"):
        git("init", repository)
    git("-C", "acme", "commit", "--allow-empty", "-m", "Start")
    git("-C", "acme", "worktree", "add", "../elsewhere")
    ours, paths = ["acme", "acme/src", "elsewhere", "elsewhere/docs"], {}
    for number, name in enumerate([*ours, "acme/vendor", "acme-api", "notes"]):
        (home / name).mkdir(exist_ok=True)
        (folder := default_folder(sessions.root, str(home / name))).mkdir()
        session = SessionBuilder(str(home / name))
        session.user(f"heron {name}")
        paths[name] = sessions.save(session, f"s{number}", folder=folder)
    for name, path in paths.items():
        found = {f"heron {each}" for each in (ours if name in ours else [name])}
        assert sessions.found(path, "heron", True) == found
        assert sessions.found(path, "heron") == {f"heron {name}"}
    hit = search(history := sessions.history(paths["acme"], True), "elsewhere/docs")[0]
    assert open_entry(history, hit.id).text == "heron elsewhere/docs"


def test_recall_reaches_back_along_the_branches_that_were_handed_over(sessions):
    first = with_notes(saying("heron first"), "heron note")
    second = child_of(first, "first")
    first.user("heron after the hand-over")
    second.user("heron second")
    path = sessions.save(second, "second", sessions.save(first, "first"))
    third = sessions.save(child_of(second, "second"), "third", path)
    history = sessions.history(third)
    assert {hit.snippet for hit in search(history, "heron")} == {
        "heron first",
        "heron note",
        "heron second",
    }
    assert open_entry(history, first.entries[0]["id"]).text == "heron first"
    assert open_entry(history, "n1").text == "heron note"
    assert [session.id for _, session in history.lineage() if session] == ["second", "first"]
    assert sessions.found(sessions.save(saying("plain"), "new", path), "heron") == set()


def test_a_renamed_parent_is_found_and_a_deleted_one_is_reported(sessions):
    parent = saying("heron parent")
    child = child_of(parent, "parent")
    child.user("heron child")
    old = sessions.save(parent, "parent")
    path, renamed = sessions.save(child, "child", old), old.rename(old.with_name("other.jsonl"))
    assert sessions.found(path, "heron") == {"heron parent", "heron child"}
    renamed.unlink()
    answer = recall(sessions.history(path), query="heron", everything=True).text
    assert "parent was moved or deleted" in answer
    assert "heron child" in answer


def test_the_python_api_says_that_it_does_not_search_earlier_sessions(sessions):
    parent = saying("heron")
    old = sessions.save(parent, "parent")
    child = Session.load(sessions.save(child_of(parent, "parent"), "child", old))
    assert "earlier sessions, which were not searched" in child.recall("heron")
    with pytest.raises(SessionError, match="not searched"):
        child.recall(id="00000001")
    assert "not searched" not in Session.load(old).recall("heron")


def test_a_cycle_of_origins_ends(sessions):
    one, two = saying("heron one"), saying("heron two")
    for session, other in ((one, "two"), (two, "one")):
        data = {"sessionId": other, "leafId": "00000002"}
        session.entry("custom", customType=ORIGIN_ENTRY, data=data)
    sessions.save(two, "two")
    assert sessions.found(sessions.save(one, "one"), "heron") == {"heron one", "heron two"}


@pytest.mark.parametrize("way", ["path", "dots", "link", "linked folder", "no path"])
def test_a_header_cannot_lead_outside_the_folders_of_sessions(sessions, tmp_path, way):
    parent = saying("heron outside")
    outside = sessions.save(parent, "parent", folder=tmp_path)
    (sessions.folder / "link.jsonl").symlink_to(outside)
    (sessions.root / "--linked--").symlink_to(tmp_path)
    named = {
        "path": outside,
        "dots": sessions.folder / "../../parent.jsonl",
        "link": sessions.folder / "link.jsonl",
        "linked folder": sessions.root / "--linked--/parent.jsonl",
        "no path": "/a\0b/c",
    }
    child = sessions.save(child_of(parent, "parent"), "child", named[way])
    assert sessions.found(child, "heron") == sessions.found(child, "heron", True) == set()


def test_a_parent_may_be_in_the_folder_of_another_project(sessions):
    (other := sessions.root / "--other--").mkdir()
    parent = saying("heron")
    path = sessions.save(parent, "parent", folder=other)
    child = sessions.save(child_of(parent, "parent"), "child", path)
    assert sessions.found(child, "heron") == {"heron"}


def test_files_that_cannot_be_read_are_named_and_skipped(sessions):
    (sessions.folder / "empty.jsonl").touch()
    os.mkfifo(sessions.folder / "pipe.jsonl")
    looped = saying("heron looped")
    looped.entries[0]["parentId"] = looped.entries[0]["id"]
    sessions.save(looped, "looped")
    sessions.save(saying("heron"), "good")
    history = sessions.history(sessions.save(saying("hello"), "present"), True)
    assert [hit.snippet for hit in search(history, "heron")] == ["heron"]
    named = [Path(problem.split()[3].rstrip(":")).stem for problem in history.problems]
    assert sorted(named) == ["empty", "looped", "pipe"]


@pytest.mark.parametrize("everywhere", [False, True])
@pytest.mark.parametrize("forgetter", ["original", "fork", "child"])
def test_what_one_session_forgot_is_forgotten_in_its_relatives(sessions, forgetter, everywhere):
    def original():
        return with_notes(saying("heron secret", "heron open"), "heron secret note", "heron note")

    family = {"original": original(), "fork": original()}
    family["child"] = with_notes(child_of(family["original"], "original"), "heron secret note")
    forget(family[forgetter], "00000001")
    forget(family[forgetter], "n1")
    first = sessions.save(family.pop("original"), "original")
    for path in [first, *[sessions.save(each, name, first) for name, each in family.items()]]:
        answer = recall(sessions.history(path, everywhere), query="heron", everything=True).text
        assert ("secret" in answer, "heron open" in answer) == (False, True)
        for name in ("00000001", "n1", f"{session_file(first).key}/00000001"):
            with pytest.raises(SessionError):
                open_entry(sessions.history(path, everywhere), name)


def test_a_child_forgets_a_note_of_the_parent_whose_number_it_uses_too(sessions):
    parent = with_notes(saying("start"), "heron old")
    child = with_notes(child_of(parent, "parent"), "heron new")
    old = sessions.save(parent, "parent")
    history = sessions.history(sessions.save(child, "child", old))
    assert history.name_to_forget("n1") is None
    forget(child, history.name_to_forget(f"{session_file(old).key}/n1"))
    assert sessions.found(sessions.save(child, "child", old), "heron", True) == {"heron new"}


def test_a_parents_note_that_the_child_inherited_is_forgotten_by_its_bare_id(sessions):
    parent = with_notes(saying("start"), "heron old")
    child = with_notes(child_of(parent, "parent"), "heron old")
    old = sessions.save(parent, "parent")
    history = sessions.history(sessions.save(child, "child", old))
    assert history.name_to_forget(f"{session_file(old).key}/n1") == "n1"
    forget(child, "n1")
    assert sessions.found(sessions.save(child, "child", old), "heron", True) == set()


@pytest.mark.parametrize("asker", ["first", "third"])
def test_what_was_forgotten_stays_so_when_a_session_between_is_deleted(sessions, asker):
    first = with_notes(saying("heron secret", "heron open"), "heron secret note", "heron note")
    second = child_of(first, "first")
    third = child_of(second, "second")
    forget(third, "00000001")
    forget(third, "first/n1")
    old = sessions.save(first, "first")
    sessions.save(first, "fork", old)
    sessions.save(third, "third", between := sessions.save(second, "second", old))
    between.unlink()
    path = sessions.folder / f"{asker}.jsonl"
    assert sessions.found(path, "heron", True) == {"heron open", "heron note"}


def test_forgetting_leaves_alone_an_unrelated_session_with_the_same_ids(sessions):
    forgetful = with_notes(saying("heron secret"), "heron secret note")
    forget(forgetful, "00000001")
    forget(forgetful, "n1")
    sessions.save(with_notes(saying("heron other"), "heron note"), "other")
    path = sessions.save(forgetful, "forgetful")
    assert sessions.found(path, "heron", True) == {"heron other", "heron note"}


def test_a_forgotten_pin_leaves_the_parents_notes(sessions):
    parent = with_notes(saying("start"), "Never feed the heron", "heron note")
    child = child_of(parent, "parent")
    child.entry("custom", customType="pith-pin", data={"text": "Never feed the heron"})
    forget(child, "p1")
    path = sessions.save(child, "child", sessions.save(parent, "parent"))
    assert sessions.found(path, "heron") == {"heron note"}


def test_hidden_content_is_in_no_search_even_where_a_fork_has_it_unredacted(sessions):
    old = SessionBuilder()
    removed, redacted = old.user("MARKER removed"), old.bash("env", "MARKER redacted")
    old.user("MARKER abandoned")
    old.move_to(redacted)
    old.assistant("heron", thinking="MARKER thought")
    old.shell("echo MARKER", hidden=True)
    sessions.save(old, "fork")
    child = child_of(old, "old")
    old.context_edit(removed, None)
    old.context_edit(redacted, "gone")
    path = sessions.save(child, "child", sessions.save(old, "old"))
    for everywhere in (False, True):
        answer = recall(sessions.history(path, everywhere), query="marker heron").text
        assert ("MARKER" in answer, "assistant" in answer) == (False, True)


def test_a_files_text_follows_from_the_parent_through_the_child(sessions):
    parent = SessionBuilder()
    parent.read("src/a.py", "one\ntwo\n")
    child, old = child_of(parent, "parent"), sessions.save(parent, "parent")

    def answer():
        return recall(sessions.history(sessions.save(child, "child", old)), query="src/a.py").text

    child.edit("src/a.py", "two", "three")
    assert answer().endswith("as the session last showed it\none\nthree\n")
    child.edit("src/a.py", "what it never showed", "four")
    assert answer().startswith("The session does not show the whole last text of src/a.py.")


@pytest.fixture
def sieved(monkeypatch):
    monkeypatch.setattr(reach, "_SAMPLE_BYTES", 0)


@pytest.mark.parametrize("query", ["heron", "pool lake", "reed heron quartz stone", "lake 7 3"])
def test_the_sieve_spares_files_and_changes_no_hit(sessions, monkeypatch, query):
    rng, words = random.Random(1), ["heron", "quartz", "pool", "lake", "reed", "stone"]
    for number in range(30):
        texts = [" ".join(rng.choices(words, k=4)) + f" {number} {n}" for n in range(20)]
        path = sessions.save(saying(*(t + " x" * rng.randrange(2000) for t in texts)), f"s{number}")
    whole = [hit.id for hit in search(sessions.history(path, True), query, 3, everything=True)]
    read, original = [], reach.reached_at
    monkeypatch.setattr(reach, "_SAMPLE_BYTES", 0)
    monkeypatch.setattr(reach, "reached_at", lambda *given: read.append(1) or original(*given))
    hits = search(sessions.history(path, True), query, 3, everything=True)
    assert ([hit.id for hit in hits], len(read) < 15) == (whole, True)


@pytest.mark.parametrize(
    "query", ["ОШИБКА", "Müller", '"\\', "HERON", "数据库", "noted", "edited", "sent"]
)
@pytest.mark.parametrize("is_escaped", [True, False])
def test_the_sieve_lets_every_kind_of_text_through(sessions, sieved, query, is_escaped):
    session = with_notes(saying("Ошибка a\\b\nHeron Müller 数据库"), "noted")
    session.context_edit(session.user("first"), "edited")
    session.extension_message("sent")
    path = sessions.save(session, "other")
    lines = map(json.loads, path.read_text().splitlines())
    path.write_text("\n".join(json.dumps(line, ensure_ascii=is_escaped) for line in lines))
    assert len(sessions.found(sessions.save(saying("x"), "present"), query, True)) == 1


def test_the_sieve_ignores_accents(sessions, sieved):
    path = sessions.save(saying("Ask Müller"), "other")
    path.write_text(path.read_text().replace("\\u00fc", "ü"))
    assert sessions.found(sessions.save(saying("x"), "present"), "muller", True) == {"Ask Müller"}


def test_a_session_in_the_first_format_is_searched(sessions, sieved):
    message = {"type": "message", "message": {"role": "user", "content": "heron"}}
    header = {"type": "session", "id": "old", "cwd": SessionBuilder().cwd}
    lines = [header, {"type": "model_change"}, message]
    (sessions.folder / "old.jsonl").write_text("\n".join(map(json.dumps, lines)))
    [hit] = search(sessions.history(sessions.save(saying("x"), "present"), True), "heron")
    assert hit.id.endswith("/00000002")
