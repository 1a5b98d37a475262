"""With Pi's own tools on real files, no stale text passes for a file and no good one is lost."""

import random
import re
import subprocess

import pytest

from pith.policy.files import RECOMMENDED
from rig.provider import Call, Reply, enough, message_text
from rig.rpc import Pi
from rig.scripts import filler
from rig.world import PI_RELEASE

# The tools of the oldest Pi drop an "@" at the start of a path.
PATHS = ["plan.md", "src/app.py", "@types/g.d.ts" if PI_RELEASE == "current" else "types/g.d.ts"]
# Its edits also change all line endings of a file that has both, whose text Pith then only names.
CRLF = "\r\n" if PI_RELEASE == "current" else "\n"
COMMANDS = [
    "cat ./{path} | wc -l",
    "mypy ./{path} --version",
    "echo ./{path} | xargs sed -i 's/line/line{n}/'",
    "sed -i 's/nowhere/x/' ./{path}",
    "echo 'appended {n}' >> ./{path}",
    "sh check.sh",
    "git add -A && git commit -qm step",
    "git checkout -- .",
    "git revert --no-edit HEAD",
    "rm -r src",
]


class Walk:
    """It learns what the session has shown by reading the disk after each of Pi's file tools."""

    def __init__(self, world, seed):
        self.world, self.random, self.count = world, random.Random(seed), 0
        self.shown = {path: set() for path in PATHS}  # The session proves each of these texts.
        self.last = dict.fromkeys(PATHS)
        for path in PATHS:
            self.save(path, self.new_text())
        self.save("check.sh", "echo checked >> plan.md\n")
        start = "git init -q && git config user.name T && git config user.email t@example.com"
        script = f"{start} && git add -A && git commit -qm 0 && git commit -qm 1 --allow-empty"
        subprocess.run(script, shell=True, cwd=world.project, env=world.env, check=True)
        self.pi = world.adopt(Pi([str(world.program), "--mode", "rpc"], world))

    def new_text(self):
        self.count += 1
        ending = self.random.choice(["\n", "\n", CRLF])
        return "".join(f"line {self.count}.{n} é{ending}" for n in range(4))

    def save(self, path, text):
        (file := self.world.project / path).parent.mkdir(exist_ok=True)
        file.write_bytes(text.encode())

    def on_disk(self, path):
        file = self.world.project / path
        return file.read_bytes().decode() if file.exists() else None

    def call(self, name, **arguments):
        self.pi.prompt("Go on.", Reply(calls=[Call(name, arguments)]))
        return self.pi.messages("toolResult")[-1]

    def step(self):
        path, self.count = self.random.choice(PATHS), self.count + 1
        before = self.on_disk(path)
        kind = self.random.choice([*["read", "edit", "bash"] * 3, "part", "write", "editor"])
        if kind == "editor":
            self.save(path, self.new_text())
        elif kind == "bash":
            self.call("bash", command=self.random.choice(COMMANDS).format(path=path, n=self.count))
        elif kind == "part":
            self.call("read", path=path, offset=2, limit=2)
        elif kind == "write" or before is None:
            self.call("write", path=path, content=self.new_text())
            self.show(path)
        elif kind == "read":
            self.call("read", path=path)
            self.show(path)
        else:
            old = self.random.choice(before.splitlines())
            edits = [{"oldText": old, "newText": f"edit {self.count}.\nand {self.count}."}]
            if self.call("edit", path=path, edits=edits)["isError"]:
                return
            if self.last[path] == before:
                self.show(path)
            else:  # The session did not know the text that it has edited.
                self.last[path] = None

    def show(self, path):
        self.last[path] = self.on_disk(path)
        self.shown[path].add(self.last[path])

    def check(self):
        """Returns for each file whether its text was kept."""
        self.pi.prompt(filler("talk", 600))
        summary = self.pi.compact()["data"]["summary"].partition("## Kept texts")[2]
        kept = []
        for path in PATHS:
            text, answer = self.on_disk(path), message_text(self.call("pith_recall", query=path))
            block = re.search(rf"(?s) {re.escape(path)}\n```\n(.*?)\n```", summary)
            title, _, recalled = answer.partition("\n")
            if block or text in self.shown[path]:
                assert (block and block[1], recalled, "equal" in title) == (text, text, True)
            elif title.startswith("[file:"):
                assert (recalled != text, "but the file" in title) == (True, True)
            kept.append(bool(block))
        return kept


@pytest.mark.parametrize(
    ("seed", "rounds"),
    [(1, 4), *(pytest.param(seed, 25, marks=pytest.mark.release) for seed in range(2, 6))],
)
def test_a_text_is_given_as_its_files_exactly_when_it_equals_that_file(world, seed, rounds):
    world.configure(**RECOMMENDED | {"auto": {"background": False}})
    world.settings(compaction={"keepRecentTokens": 400})
    world.provider.summarize = enough(f"Keep: {', '.join(PATHS)}\n## Goal\n- Go on.")
    walk, kept = Walk(world, seed), []
    for _ in range(rounds):
        for _ in range(7):
            walk.step()
        kept += walk.check()
    assert (set(kept), walk.pi.complaints()) == ({True, False}, [])
