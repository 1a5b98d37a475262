"""An agent folder and a trusted project, for tests of config files that need no Pi."""

import json

from pith.policy.files import load_policy, read_files
from pith.policy.places import Places


class Home:
    def __init__(self, root):
        self.places = Places(root / "agent", root / "project")

    def write(self, name, content, scope="global"):
        """Bytes and text are written as they are, anything else as JSON."""
        path = self.places.path(name, scope)
        path.parent.mkdir(parents=True, exist_ok=True)
        text = content if isinstance(content, str | bytes) else json.dumps(content)
        path.write_bytes(text.encode() if isinstance(text, str) else text)
        return path

    def configure(self, scope="global", models=None, **defaults):
        return self.write("compaction.json", {"defaults": defaults, "models": models or {}}, scope)

    def files(self):
        return read_files(self.places)

    def policy(self, model="main/chat"):
        return load_policy(self.files(), model)
