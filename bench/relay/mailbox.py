"""The files through which a run and the commands of its players talk."""

import json
import os
from pathlib import Path

FILE_CHARS = 90_000
BROKEN_OFF = "The run ended before the task was over."


class Mailbox:
    def __init__(self, folder):
        self.folder, self.private = folder, folder / "private"
        self.state_path = self.private / "state.json"

    def announce(self, awaits, line, **fields):
        """A run awaits "pi", "player", "summary" or "nothing". The line says so in words."""
        self.write(self.state_path, {"awaits": awaits, "line": line, "pid": os.getpid(), **fields})

    def state(self):
        state = json.loads(self.state_path.read_text())
        if state["awaits"] != "nothing" and not Path(f"/proc/{state['pid']}").exists():
            return {"awaits": "nothing", "line": BROKEN_OFF}
        return state

    def reply(self, state):
        return self.private / f"reply-{state['turn']}.json"

    def seen(self, state):
        """This file exists once the current player has been shown a whole request."""
        return self.private / f"seen-by-player-{state['player']}"

    def write(self, path, content):
        """No reader sees half of the file."""
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_suffix(".draft")
        draft.write_text(json.dumps(content, indent=1))
        draft.replace(path)


def write_parts(folder, name, text):
    """Write numbered files that end at line breaks where they can, and return their paths."""
    folder.mkdir(parents=True, exist_ok=True)
    paths = []
    while text:
        end = len(text) if len(text) <= FILE_CHARS else text.rfind("\n", 0, FILE_CHARS) + 1
        end = end or FILE_CHARS
        paths.append(folder / f"{name}-{len(paths) + 1}.txt")
        paths[-1].write_text(text[:end], "utf-8")
        text = text[end:]
    return list(map(str, paths))
