"""The commands that need no Pi."""

import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from pith.policy.files import json_schema
from pith.session.file import read_records, read_session
from pith.session.messages import UserMessage
from rig.builder import SessionBuilder
from rig.scripts import RECORDINGS, filler, recording

MANUAL = Path(__file__).parents[2] / "docs/cli.md"
EXTRACTIVE = ("--style", "extractive")
READERS = [("compact", *EXTRACTIVE), ("inspect",), ("advise",), ("recall", "the")]


def write(path, document):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(document))


def long_session(request="Fix it.", steps=60):
    session = SessionBuilder()
    session.user(request)
    for n in range(steps):
        session.bash(f"make {n}", filler(f"step{n}", 1000))
    return session


def kept_tokens(path, result):
    branch = read_session(path).branch()
    return branch.span_tokens(branch.positions[result["firstKeptEntryId"]])


@pytest.mark.parametrize("line", re.findall(r"(?m)^pith (.+)", MANUAL.read_text("utf-8")))
def test_each_example_in_the_manual_runs_and_has_help_and_json(pith, example, line):
    arguments = shlex.split(line)
    done = pith(*arguments)
    assert (done.code, bool(done.out)) == (0, True), done.err
    Path("compacted.jsonl").unlink(missing_ok=True)
    assert isinstance(pith(*arguments, "--json").json, dict)
    assert "--json" in pith(*arguments, "--help").out


@pytest.mark.parametrize("name", RECORDINGS)
def test_every_command_reads_the_recordings(pith, name):
    for command, *options in READERS:
        done = pith(command, recording(name), *options)
        assert (done.code, bool(done.out)) == (0, True), done.err


def test_the_example_compacts_in_a_process_that_loads_no_rich(example, agent_dir):
    command = [sys.executable, "-X", "importtime", "-m", "pith", "compact", example, *EXTRACTIVE]
    env = {"PI_CODING_AGENT_DIR": str(agent_dir), "PYTHONIOENCODING": "ascii"}
    done = subprocess.run(command, env=env, capture_output=True, encoding="utf-8", check=True)
    said = [m for _, m in read_session(example).branch().history() if isinstance(m, UserMessage)]
    assert [message.text in done.stdout for message in said] == [True] * 4
    assert " rich" not in done.stderr
    assert list(agent_dir.iterdir()) == []


# Bad input


@pytest.mark.parametrize("reader", READERS, ids=lambda reader: reader[0])
@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "No such file"),
        ("", "not a Pi session"),
        ('{"type":"message"}\n', "not a Pi session"),
        ('{"type":"session","id":"s","version":3}\n{"type":"x","id":"a","parentId":"a"}', "cycle"),
    ],
)
def test_a_file_that_is_no_session_gets_one_line(pith, reader, content, cause):
    if content is not None:
        Path("bad.jsonl").write_text(content)
    assert cause in pith(reader[0], "bad.jsonl", *reader[1:]).complaint


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("compress", "No such command"),
        ("compact S --style short", "'short' is not one of"),
        ("compact S --summary-tokens 5", "--summary-tokens"),
        ("compact S --prompt ../../secret", "global/NAME"),
        ("compact S --style custom", 'needs a "prompt"'),
        ("compact S --model sonnet", "PROVIDER/ID"),
        ("compact S", "Pi is not on the PATH"),
        ("compact S -o nowhere/copy.jsonl", "folder is missing"),
        ("inspect", "Pi has no session for"),
        ("inspect abc123", "neither a file nor the id"),
        ("advise agent", "holds no Pi session"),
        ("advise S --prices 3,15", "four prices"),
        ("recall S", "something to search for"),
        ("recall S --id nope", "no message with the id"),
    ],
)
def test_wrong_usage_gets_one_line(pith, example, line, cause):
    assert cause in pith(*(example if word == "S" else word for word in line.split())).complaint


def test_the_model_option_takes_a_provider_with_a_space_as_the_config_does(pith, example):
    assert pith("compact", example, *EXTRACTIVE, "--model", "LM Studio/x").code == 0


def test_damaged_lines_are_passed_over_as_pi_does(pith, example):
    expected = pith("compact", example, *EXTRACTIVE).out
    header, *lines = example.read_text().splitlines()
    example.write_text("\r\n".join([header, "oops", "[1]", *lines, '{"type":"mess']))
    assert pith("compact", example, *EXTRACTIVE).out == expected


@pytest.mark.parametrize("command", ["inspect", "advise"])
def test_a_report_names_the_damaged_line_that_hides_some_history(pith, example, command):
    lines = example.read_text().splitlines()
    example.write_text("\n".join([*lines[:30], "", lines[30] + ",", *lines[31:]]))
    done = pith(command, example)
    assert (done.code, "line 32, is damaged" in done.err) == (0, True)


def test_a_cost_that_is_no_number_leaves_the_tokens_and_the_other_costs(pith):
    session = SessionBuilder()
    session.user("Fix it.")
    usage = {"input": 70_000, "output": 5, "cost": {"cacheRead": None, "total": 0.5}}
    session.assistant("Done.", usage=usage)
    found = pith("inspect", session.write(Path("s.jsonl")), "--json").json
    assert (found["requests"][0]["tokens"], found["cost"]) == (70_005, 0.5)


def test_no_command_prints_a_sessions_control_characters_or_reads_it_as_markup(pith, tmp_path):
    nasty = "the\x1b[2J\x9b\x7f\u202e\ud800[/b]"
    session = SessionBuilder()
    first = session.user(nasty)
    session.compaction(nasty, first, details={"model": nasty, "pith": {"style": "[/x]\x1b"}})
    for _ in range(30):
        session.tool(nasty, {"x": nasty}, filler(nasty, 2000))
    session.assistant(nasty, model=nasty, tokens=150_000)
    path = session.write(tmp_path / "\x1b[31m.jsonl")
    for command, *options in [*READERS, ("recall", "--id", first)]:
        done = pith(command, path, *options)
        assert done.code == 0, done.err
        assert "\\x1b" in done.out
        assert (done.out + done.err).replace("\n", "").isprintable()
        assert pith(command, path, *options, "--json").out.replace("\n", "").isprintable()


# compact


def test_options_override_the_config_and_the_project_counts_only_when_asked(pith, agent_dir):
    path = long_session("Mind the gap. " * 3000).write(Path("s.jsonl"))
    own = {"test/test": {"style": "extractive", "summaryTokens": 1000}}
    write(agent_dir / "compaction.json", {"models": own})
    write(Path(".pi/compaction.json"), {"models": {"test/test": {"summaryTokens": 500}}})

    def size(*options):
        return len(pith("compact", path, "--json", *options).json["summary"]) / 4

    assert size("--project", "--summary-tokens", 200) <= 200 < size("--project") <= 500 < size()
    assert size() <= 1000
    assert "only --project reads" in pith("compact", path).err


def test_the_tail_follows_pis_settings(pith, agent_dir):
    path = long_session().write(Path("s.jsonl"))

    def kept(*options):
        result = pith("compact", path, *EXTRACTIVE, "--json", *options).json
        return pytest.approx(kept_tokens(path, result), abs=1100)

    assert kept() == 20_000
    assert kept("--window", 32_000) == 3100
    overrides = {"test/test": {"keepRecentTokens": 5000}, "a/b": {"keepRecentTokens": 1}}
    write(agent_dir / "settings.json", {"compaction": {"modelOverrides": overrides}})
    write(Path(".pi/settings.json"), {"compaction": {"keepRecentTokens": 30_000}})
    assert (kept(), kept("--project")) == (5000, 5000)
    assert kept("--keep-tokens", 10_000) == 10_000


def test_without_pi_on_error_still_applies(pith, example):
    result = pith("compact", example, "--on-error", "extractive", "--json").json
    assert result["style"] == "extractive"
    assert "Pi is not on the PATH" in result["fallbackReason"]


def test_the_copy_is_a_new_session_with_every_entry_and_the_compaction(pith, example):
    before = example.read_bytes()
    result = pith("compact", example, *EXTRACTIVE, "-o", "copy.jsonl", "--json").json
    old_header, *old = read_records(example)
    header, *entries, last = read_records(Path("copy.jsonl"))
    assert entries == old
    assert (last["summary"], last["parentId"]) == (result["summary"], old[-1]["id"])
    assert header["id"] != old_header["id"]
    assert example.read_bytes() == before
    hits = pith("recall", "copy.jsonl", "never use floats", "--dropped", "--json").json["hits"]
    assert hits[0]["kind"] == "user"
    assert pith("recall", example, "never use floats", "--dropped", "--json").json["hits"] == []


def test_the_output_never_replaces_the_input_nor_another_file_unasked(pith, example):
    before = example.read_bytes()
    Path("soft").symlink_to(example)
    Path("hard").hardlink_to(example)
    for target in (example, "soft", "hard"):
        done = pith("compact", example, *EXTRACTIVE, "-o", target, "--force")
        assert "never changes" in done.complaint
    Path("notes").write_text("mine")
    assert "--force" in pith("compact", example, *EXTRACTIVE, "-o", "notes").complaint
    assert (example.read_bytes(), Path("notes").read_text()) == (before, "mine")
    assert pith("compact", example, *EXTRACTIVE, "-o", "notes", "--force").code == 0
    assert read_session(Path("notes")).branch().compaction


# Finding a session


def test_a_chosen_session_folder_is_searched_by_id_and_by_project(pith, agent_dir, monkeypatch):
    folder = Path("store").absolute()
    for age, (name, cwd) in enumerate(
        [("abc1", "/other"), ("abc2", Path.cwd()), ("d", Path.cwd())]
    ):
        write(folder / f"{name}.jsonl", {"type": "session", "id": name, "cwd": str(cwd)})
        os.utime(folder / f"{name}.jsonl", (0, 1000 - age))
    write(folder / "junk.jsonl", {})
    write(agent_dir / "settings.json", {"sessionDir": "store"})

    def found(*name):
        return Path(pith("inspect", *name, "--json").json["session"]).stem

    assert (found(), found("abc1"), found("d")) == ("abc2", "abc1", "d")
    assert "2 session ids start with" in pith("inspect", "abc").complaint
    monkeypatch.setenv("PI_CODING_AGENT_SESSION_DIR", "elsewhere")
    assert "no session" in pith("inspect").complaint


# inspect


def test_inspect_shows_sizes_contents_and_compactions_at_any_width(pith, monkeypatch):
    session = long_session(steps=30)
    kept = session.assistant("Done.", tokens=50_000)
    own = {
        "style": "pith",
        "cause": "cold return",
        "waitedMs": 2500,
        "usage": {"cost": {"total": 0.25}},
    }
    session.compaction("x" * 4000, kept, tokensBefore=50_000, details={"pith": own})
    session.read("big.py", filler("big", 9000))
    path = session.write(Path("s.jsonl"))

    found = pith("inspect", path, "--json").json
    (mark,) = found["compactions"]
    assert (mark["request"], mark["summaryTokens"], mark["cost"]) == (31, 1000, 0.25)
    assert max(point["tokens"] for point in found["requests"]) == 50_000
    assert {"kind": "read results", "tokens": 9000} in found["contents"]
    assert sum(share["tokens"] for share in found["contents"]) == found["tokens"]
    for width in (60, 100):
        monkeypatch.setenv("COLUMNS", str(width))
        shown = pith("inspect", path).out
        assert all(text in shown for text in ("▼", "50k┤", "$0.25", "2.5 s", "cold return"))
        assert max(map(len, shown.splitlines())) <= width


# config


def test_config_show_names_the_file_behind_each_value(pith, agent_dir):
    write(agent_dir / "auto-compact.json", {"compactAtPercent": 70, "models": {"a/b": 50}})
    assert f"auto.threshold: 70% · {agent_dir}" in pith("config", "show").out
    threshold = pith("config", "show", "--model", "a/b", "--json").json["settings"][
        "auto.threshold"
    ]
    assert threshold["value"] == {"percent": 50}
    assert pith("config", "schema").json == json_schema()


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("compaction.json", {"defaults": {"styl": "pith"}}, 'did you mean "style"'),
        ("compaction.json", {"models": {"a/b": {"style": "custom", "prompt": "global/x"}}}, "x.md"),
        ("pi-cpt.json", {"provider": "a"}, "model is missing"),
    ],
)
def test_config_check_fails_on_any_file_that_would_not_work(pith, agent_dir, name, content, cause):
    write(agent_dir / name, content)
    assert cause in pith("config", "check").complaint
    assert json.loads(pith("config", "check", "--json").out)["ok"] is False


def test_doctor_and_config_check_find_the_same_error_in_a_models_policy(pith, agent_dir):
    broken = {"style": "custom", "prompt": "global/x"}
    write(agent_dir / "compaction.json", {"models": {"a/1": broken, "a/2": broken}})
    [error] = json.loads(pith("config", "check", "--json").out)["errors"]
    assert f"FAIL config: {error}" in pith("doctor").out


def test_a_report_that_is_not_ok_exits_with_1(pith):
    assert pith("install", "--stock", "--json").json["policy"] is None
    done = pith("doctor")
    assert (done.code, "FAIL pi" in done.out) == (1, True)
    assert pith("uninstall", "--json").json["removed"]
