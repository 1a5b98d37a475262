"""Counts tool output, and how much of it shows files that were known before a compaction."""

import re
from collections import Counter, defaultdict
from fnmatch import fnmatch

from rig.tokens import count_tokens

PRINTS_FILES = re.compile(r"(^|[;&(\n]|\bdo\b)\s*(cat|sed|head)\b")


class Meter:
    def __init__(self, project, skill):
        self.project = project
        self.output, self.again, self.recalls = Counter(), Counter(), 0
        self._texts, self._lines = {}, defaultdict(set)
        self._known, self._known_before = {skill}, set()
        self._look()

    def compacted(self):
        self._known_before = set(self._known)

    def count(self, prompt, results):
        """Take the calls of one turn, each with its output."""
        self._known |= self._look()
        for call, output in results:
            self.output[prompt] += count_tokens(output)
            self.recalls += call.name == "pith_recall"
            for path, shown in self._shown(call, output).items():
                self._known.add(path)
                if path in self._known_before:
                    self.again[path] += count_tokens(shown)

    def _look(self):
        """Note the lines that each file now has, and return the files that have been written."""
        written = set()
        for file in self.project.rglob("*"):
            path = str(file.relative_to(self.project))
            if file.is_file() and not path.startswith(".git/") and file.suffix != ".pyc":
                text = file.read_text("utf-8", errors="replace")
                if text != self._texts.get(path):
                    written.add(path)
                    self._texts[path] = text
                    self._lines[path].update(text.splitlines())
        return written

    def _shown(self, call, output):
        """The part of the output that each file accounts for."""
        if call.name == "read":
            return dict.fromkeys(self._named([call.arguments["path"]]), output)
        command = call.arguments["command"] if call.name == "bash" else ""
        if not PRINTS_FILES.search(command):
            return {}
        # A command may print several files and run tests too, so each line is traced to its file.
        paths, shown, last = self._named(re.findall(r"[\w./*?-]+", command)), defaultdict(str), []
        for line in output.splitlines():
            bare = re.sub(r"^ *\d+\t", "", line)
            last = [path for path in [*last[:1], *paths] if bare in self._lines[path]]
            if last:
                shown[last[0]] += f"{line}\n"
        return {path: text for path, text in shown.items() if text.strip()}

    def _named(self, words):
        words = [word.removeprefix(f"{self.project}/").removeprefix("./") for word in words]
        return [p for p in self._texts if any(fnmatch(f"/{p}", f"*/{word}") for word in words)]
