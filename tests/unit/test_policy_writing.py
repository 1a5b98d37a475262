"""A save is whole or not at all, and loses nobody's change."""

import json
import re
import resource
import stat
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pith.errors import ConfigError
from pith.policy import writing
from pith.policy.reading import parse_object
from pith.policy.writing import OWNER_ONLY, comments_in, editing, settings_lock, write_json

# Adds keys, one save each, once its stdin closes.
SAVER = """
import sys
from pathlib import Path
from pith.policy import writing
from pith.policy.places import Places

writing.LOCK_SECONDS = 60
path, name, count = Path(sys.argv[1]), sys.argv[2], int(sys.argv[3])
print(flush=True)
sys.stdin.read()
for n in range(count):
    with writing.editing(Places(path.parent), path) as document:
        document[f"{name}{n}"] = n
"""


def saver(path, name, count, **options):
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    command = [sys.executable, "-B", "-c", SAVER, path, name, str(count)]
    process = subprocess.Popen(command, text=True, **pipes, **options)
    process.stdout.readline()
    return process


def save(home, path, **fields):
    with editing(home.places, path) as document:
        document |= fields


def mode_of(path):
    return stat.S_IMODE(path.stat().st_mode)


def test_a_save_keeps_other_keys_their_order_and_the_indentation(home):
    before = '{\n\t"z": "é 决 \\ud800",\n\t"a": 1,\n\t"big": 12345678901234567890\n}\n'
    path = home.write("auto-compact.json", before)
    save(home, path, a=2)
    assert path.read_text("utf-8") == before.replace('"a": 1', '"a": 2')


COMMENTED = """\
// Mine.
{
  "a": 1, // Stays.
  // About b.
  "b": 2,
  "c": 3, // About c.
  "models": {},
  "list": [1, 2], // Last.
}
// The end.
"""
SAVED = """\
// Mine.
{
  "a": true, // Stays.
  // About b.
  // About c.
  "models": {
    "x/y": 30
  },
  "list": [ // Last.
    1,
    2
  ],
  "new": {
    "é": 1
  }
}
// The end.
"""


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_save_keeps_each_comment_at_its_key(home, newline):
    path = home.write("auto-compact.json", COMMENTED.replace("\n", newline))
    with editing(home.places, path) as document:
        del document["b"], document["c"]
        document |= {"a": True, "models": {"x/y": 30}, "new": {"é": 1}}
    assert path.read_bytes().decode() == SAVED.replace("\n", newline)


KEYS = st.sampled_from("abc")
VALUES = st.recursive(
    st.sampled_from([1, 2.5, True, None, "//", '",}', ["x", 3], []]),
    lambda inner: st.dictionaries(KEYS, inner),
    max_leaves=6,
)
GAPS = st.sampled_from(["", " ", "\n", "\n\t", ' // a "b, }\n', "\n  // c\n  "])


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    return tmp_path_factory.mktemp("saves") / "saved.json"


@given(st.dictionaries(KEYS, VALUES), st.dictionaries(KEYS, VALUES), st.data())
def test_any_change_to_any_layout_keeps_every_comment(scratch, before, after, data):
    text = previous = ""
    for token in re.findall(r'"(?:\\.|[^"])*"|[\w.]+|\S', json.dumps(before)):
        if token in "]}" and previous not in "[{":
            text += data.draw(st.sampled_from(["", ","]))
        text += data.draw(GAPS) + token + data.draw(GAPS)
        previous = token
    write_json(scratch, after, like=text.encode())
    result = scratch.read_text()
    assert json.dumps(parse_object(scratch, result.encode())) == json.dumps(after)
    for comment in ('// a "b, }', "// c"):
        assert " ".join(comments_in(result)).count(comment) == text.count(comment)


def test_a_new_file_is_owner_only_and_an_old_one_keeps_its_mode(home):
    path = home.places.path("compact-model.json")
    save(home, path)
    assert mode_of(path) == OWNER_ONLY
    path.chmod(0o644)
    save(home, path)
    assert mode_of(path) == 0o644


@pytest.mark.parametrize("exists", [True, False])
def test_a_symlink_is_kept_and_its_target_is_written(home, tmp_path, exists):
    target = home.write("dotfiles/mine.json", {})
    if not exists:
        target.unlink()
    link = home.places.path("auto-compact.json")
    link.symlink_to("dotfiles/mine.json")
    save(home, link, a=1)
    assert (link.is_symlink(), json.loads(target.read_text())) == (True, {"a": 1})


def test_a_file_that_is_not_json_is_left_alone(home):
    path = home.write("auto-compact.json", '{"a": 1')
    with pytest.raises(ConfigError, match="ends too early"):
        save(home, path, a=2)
    assert path.read_text() == '{"a": 1'


def test_two_processes_that_save_at_once_lose_nothing(home):
    path = home.write("auto-compact.json", {})
    savers = [saver(path, name, 25) for name in "ab"]
    for process in savers:
        process.stdin.close()
    while any(process.poll() is None for process in savers):
        json.loads(path.read_text())  # A reader never sees half a file.
    assert json.loads(path.read_text()) == {f"{name}{n}": n for name in "ab" for n in range(25)}


def test_a_lock_that_stays_held_gives_an_error_and_no_write(home, monkeypatch):
    monkeypatch.setattr(writing, "LOCK_SECONDS", 0)
    path = home.places.path("auto-compact.json")
    with settings_lock(home.places), pytest.raises(ConfigError, match="another process"):
        save(home, path, a=1)
    assert not path.exists()


def test_a_disk_that_fills_in_mid_write_leaves_the_old_file_and_no_litter(home):
    path = home.write("auto-compact.json", {"kept": "x" * 200})
    full = saver(
        path, "a", 1, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (99, 99))
    )
    assert f"cannot save {path}: File too large. It is unchanged." in full.communicate()[1]
    assert json.loads(path.read_text()) == {"kept": "x" * 200}
    assert sorted(file.name for file in path.parent.iterdir()) == [path.name, "pith"]
