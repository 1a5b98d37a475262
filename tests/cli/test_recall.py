"""`pith recall` beyond one session."""

import pytest

from pith.cli import recall
from pith.recall.sessions import default_folder
from rig.builder import SessionBuilder


@pytest.fixture
def folder(agent_dir, tmp_path):
    """Pi's folder for the current project, with two sessions and a file that is none."""
    folder = default_folder(agent_dir / "sessions", str(tmp_path.resolve()))
    folder.mkdir(parents=True)
    for name in ("one", "two"):
        session = SessionBuilder(str(tmp_path))
        session.user(f"task {name} \x1b[2J")
        session.read("a.py", f"heron {name}\n")
        session.write(folder / f"{name}.jsonl", id=name)
    (tmp_path / "a.py").write_text("heron one\n")
    (folder / "broken.jsonl").write_text("{")
    return folder


@pytest.mark.parametrize("is_project", [True, False])
def test_a_folder_is_searched_and_its_hits_open(pith, folder, is_project):
    place = "." if is_project else folder
    shown = pith("recall", place, "heron one")
    assert 'read result (a.py), in session "task one \\x1b[2J" · 202' in shown.out
    assert "broken.jsonl is not a Pi session" in shown.err
    answer = pith("recall", place, "heron one", "--json").json
    hit = answer["hits"][0]
    assert (hit["session"]["path"], len(answer["skipped"])) == (str(folder / "one.jsonl"), 1)
    for where in ([place], ["two"], []):
        assert pith("recall", *where, "--id", hit["id"], "--json").json["text"].endswith("one\n")
    assert pith("recall", place, "heron", "--dropped", "--json").json["hits"] == []


def test_a_path_prints_the_files_text_and_json_keeps_its_hits(pith, folder):
    assert "but the file now differs\nheron two\n" in pith("recall", "two", "a.py").out
    answer = pith("recall", "two", "a.py", "--json").json
    assert (answer["file"]["text"], len(answer["hits"])) == ("heron two\n", 2)


def test_a_long_search_shows_its_progress(pith, folder, monkeypatch):
    assert "Searching" not in pith("recall", folder, "heron").err
    monkeypatch.setattr(recall, "_QUIET_SECONDS", 0)
    assert "Searching session 2 of 2" in pith("recall", folder, "heron").err
