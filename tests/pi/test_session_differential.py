"""Pith reads a session as Pi does: the same branch, context, token count and cuts."""

import json
import random
import shutil

import pytest

from pith.session.cuts import pi_cut
from pith.session.file import read_session
from pith.session.messages import (
    AssistantMessage,
    CustomMessage,
    SystemMessage,
    ToolResult,
    UserMessage,
)
from pith.session.tokens import size_of
from rig.builder import SessionBuilder
from rig.scripts import RECORDINGS, recording
from rig.world import NODE, PI_PACKAGE, PI_RELEASE, RIG

pytestmark = pytest.mark.every_pi

KEEPS = [0, 1, 30, 150, 600, 5000, 20_000, 60_000]
ALPHABET = ["word ", "字", "😀", "\u2028", "\n", '"', "é", "\x1b"]


def ours(path):
    branch = read_session(path).branch()

    def count(start, end):
        messages = (branch.message(p) for p in branch.context() if start <= p < end)
        return sum(m is not None and not isinstance(m, SystemMessage) for m in messages)

    cuts = [
        cut and [cut.first_kept, count(0, cut.turn_start), count(cut.turn_start, cut.first_kept)]
        for cut in (pi_cut(branch, keep) for keep in KEEPS)
    ]
    messages = [[m.__struct_config__.tag, size_of(m).pi_tokens] for m in branch.messages()]
    return {
        "entries": len(branch),
        "messages": messages,
        "tokens": branch.pi_tokens(),
        "cuts": cuts,
    }


def assert_same_as_pi(world, paths):
    """Pith reads first, because Pi rewrites an old file."""
    contents = [path.read_bytes() for path in paths]
    readings = list(map(ours, paths))
    assert [path.read_bytes() for path in paths] == contents
    done = world.execute([NODE, RIG / "oracle.mjs", PI_PACKAGE, ",".join(map(str, KEEPS)), *paths])
    assert done.returncode == 0, done.stderr
    for path, reading, line in zip(paths, readings, done.stdout.splitlines(), strict=True):
        assert reading == json.loads(line), path.name


def generated(seed):
    """A tree with every kind of entry, in any order."""
    rng, session = random.Random(seed), SessionBuilder()

    def text():
        return "".join(rng.choices(ALPHABET, k=rng.choice([0, 3, 40, 300])))

    def on_branch():
        return rng.choice(session.branch().entries).id

    def editable():
        kinds = UserMessage | AssistantMessage | ToolResult | CustomMessage
        entries = session.branch().entries
        return rng.choice([e.id for e in entries if isinstance(getattr(e, "message", 0), kinds)])

    def system():
        tools = [{"name": rng.choice("ab"), "description": text()}]
        return {
            "content": text(),
            "sections": {"rules": rng.choice([None, text()])},
            "toolsAdded": tools,
        }

    def overflow():
        session.context_edit(session.assistant(stopReason="error"), None)

    image = [{"type": "image", "data": "", "mimeType": "image/png"}]
    moves = [
        (4, lambda: session.user(text())),
        (3, lambda: session.assistant(text(), thinking=text(), tokens=rng.choice([0, 900]))),
        (6, lambda: session.tool("edit", {"path": text(), "n": [1.5, None]}, text())),
        (1, lambda: session.message("user", content=rng.choice([image, text(), None]))),
        (1, lambda: session.message("system", **system())),
        # Pi 1.4.0 counts the output of a hidden command, which it does not send.
        (1, lambda: session.shell(text(), text(), hidden=PI_RELEASE != "oldest" and seed % 2 == 0)),
        (1, lambda: session.extension_message(text())),
        (1, lambda: session.entry("branch_summary", summary=text(), fromId="x")),
        (2, lambda: session.entry(rng.choice(["label", "custom", "from-the-future"]))),
        (2, lambda: session.context_edit(editable(), rng.choice([None, text()]))),
        (1, overflow),
        (1, lambda: session.compaction(text(), rng.choice([on_branch(), on_branch(), "unknown"]))),
        (
            1,
            lambda: session.compaction(
                text(), on_branch(), systemMessage={"role": "system"} | system()
            ),
        ),
        (1, lambda: session.move_to(rng.choice(session.entries)["id"])),
    ]
    session.user("start")
    for _, move in rng.choices(moves, [weight for weight, _ in moves], k=rng.randint(1, 40)):
        move()
    return session


def test_generated_trees(world):
    assert_same_as_pi(world, [generated(n).write(world.root / f"{n}.jsonl") for n in range(500)])


def test_recordings_at_many_lengths(world):
    paths = []
    for name in RECORDINGS:
        lines = recording(name).read_bytes().splitlines(keepends=True)
        for length in range(len(lines), 0, -97):
            paths.append(world.root / f"{length}-{name}")
            paths[-1].write_bytes(b"".join(lines[:length]))
    assert_same_as_pi(world, paths)


@pytest.mark.parametrize("version", [1, 2, 3])
def test_damaged_files_that_pi_opens(world, version):
    session = SessionBuilder()
    for n in range(6):
        session.user(f"line\u2028separator, lone \ud83d surrogate {n}" * 20)
        session.bash(f"make {n}", "output " * 100)
    session.message("hookMessage" if version < 3 else "custom", content="from a hook")
    session.entry(
        "compaction", summary="so far", firstKeptEntryId="00000007", firstKeptEntryIndex=7
    )
    session.message("assistant", content=[{"type": "hologram"}, {"type": "text", "text": "hi"}])
    clean = session.write(world.root / "clean.jsonl").read_bytes()
    clean = clean.replace(b'"version": 3', b'"version": %d' % version)
    lines = clean.splitlines(keepends=True)
    damaged = {
        "torn": clean[:-40],
        "bad line": b"".join([*lines[:4], b'{"type": "mess\n', *lines[4:]]),
        "lost line": b"".join([*lines[:4], b"\0\0\0\n", *lines[5:]]),
        "crlf": clean.replace(b"\n", b"\r\n"),
        "blank lines": clean.replace(b"\n", b"\n\n"),
        "raw separator": clean.replace(b"\\u2028", "\u2028".encode()),
        "not utf-8": clean.replace(b"output", b"out\xffput"),
    }
    for name, content in damaged.items():
        (world.root / name).write_bytes(content)
    assert_same_as_pi(world, [world.root / name for name in damaged])


def test_a_damaged_session_is_compacted_inside_pi(world, configure):
    session = SessionBuilder(str(world.project))
    session.user("lost before the bad line")
    for n in range(12):
        session.user(f"request {n} with \ud83d and \u2028")
        session.bash(f"make {n}", "output \udc00 " * 1500)
    path = session.write(world.root / "damaged.jsonl")
    lines = path.read_bytes().splitlines(keepends=True)
    path.write_bytes(b"".join([*lines[:1], b"{oops\n", *lines[2:], b'{"type": "mess']))
    pi = world.start("--session", shutil.copy(path, world.root / "copy.jsonl"))
    assert pi.compact()["success"]
    pi.prompt("next")
    assert "request 0 with" in world.provider.summary_requests[0].text
    assert (pi.complaints(), pi.failed_turns()) == ([], [])
