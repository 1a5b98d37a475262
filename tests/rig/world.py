"""A scratch home with Pi, a project, a scripted provider, and Pith installed."""

import json
import os
import subprocess
import sys
from pathlib import Path

from pith.install.loader import loader_path, loader_text
from pith.policy.places import Places
from rig.apis import APIS, bedrock
from rig.apis.responses import CODEX_KEY
from rig.provider import Provider, Until
from rig.rpc import Pi, eventually

__all__ = ["World", "eventually"]

RIG = Path(__file__).parent
NODE = RIG / "npm/current/node_modules/node/bin/node"
# PITH_TEST_PI=oldest runs everything on the oldest Pi that Pith supports.
PI_RELEASE = os.environ.get("PITH_TEST_PI", "current")
MODULES = RIG / "npm" / PI_RELEASE / "node_modules"
PI_PACKAGE = MODULES / "@earendil-works/pi-coding-agent"
BUN_PI = RIG / "npm/bun/node_modules/pi/pi"
DEFAULT_API = "openai-completions"
PRICES = {"input": 3, "output": 15, "cacheRead": 0.3, "cacheWrite": 3.75}


class World:
    """The conversation runs on `main/chat`. `side/sum` is a reasoning model on another server."""

    def __init__(self, root):
        self.root, self.home = root, root / "home"
        self.agent_dir, self.project = root / "agent", root / "project"
        for folder in (self.home, self.agent_dir / "extensions", self.project):
            folder.mkdir(parents=True)
        self.provider = Provider()
        path = [NODE.parent, MODULES / ".bin", Path(sys.executable).parent, os.defpath]
        self.env = {
            "PATH": os.pathsep.join(map(str, path)),
            "HOME": str(self.home),
            "LANG": "C.UTF-8",
            "PI_CODING_AGENT_DIR": str(self.agent_dir),
            "PI_OFFLINE": "1",
            "RIG_URL": self.provider.url,
        }
        self._models, self._settings, self.running = {}, {}, []
        self._api = DEFAULT_API
        self.program = MODULES / ".bin/pi"
        self.add_model("main/chat", 100_000)
        self.add_model("side/sum", 100_000, reasoning=True)
        self.settings(
            defaultProvider="main", defaultModel="chat", retry={"baseDelayMs": 20, "maxRetries": 3}
        )
        self.install()

    # Setting up

    def install(self):
        places = Places(self.agent_dir)
        loader_path(places).write_text(loader_text(places))

    def uninstall(self):
        loader_path(Places(self.agent_dir)).unlink()

    def use_api(self, api):
        """Have every provider speak one of `APIS`. Call this before Pi starts."""
        assert api in APIS, api
        self._api = api
        self.add_models({})
        if api == "openai-codex-responses":
            self.settings(transport="sse")
        if api == "bedrock-converse-stream":
            self.env |= bedrock.ENVIRONMENT

    def add_model(self, key, window, *, real_window=None, **fields):
        self.add_models({key: {"contextWindow": window, **fields}})
        self.provider.windows[key.partition("/")[2]] = real_window or window

    def add_models(self, models):
        """Only `main` is on the conversation's server. The provider `locked` has no key."""
        self._models |= models
        providers = {}
        for key, fields in self._models.items():
            name, _, model_id = key.partition("/")
            url = self.provider.url if name == "main" else self.provider.side_url
            api = self._api
            api_key = CODEX_KEY if api == "openai-codex-responses" else f"key-of-{name}"
            url += APIS[api].base_path
            server = {"baseUrl": url, "api": api, "models": []}
            server |= {} if name == "locked" else {"apiKey": api_key}
            model = {
                "id": model_id,
                "maxTokens": 32_000,
                "cost": PRICES,
                "input": ["text", "image"],
            }
            providers.setdefault(name, server)["models"].append(model | fields)
        self.write("models.json", {"providers": providers})

    def settings(self, **settings):
        """Add to Pi's own settings."""
        self._settings |= settings
        self.write("settings.json", self._settings)

    def configure(self, **defaults):
        self.write("compaction.json", {"defaults": defaults})

    def write(self, name, content, *, project=False):
        """A file in the agent folder, or in the project's `.pi`."""
        path = (self.project / ".pi" if project else self.agent_dir) / name
        path.parent.mkdir(parents=True, exist_ok=True)
        # A running Pith may read the file at any moment, so it is replaced in one step.
        draft = self.root / "draft"
        draft.write_text(content if isinstance(content, str) else json.dumps(content), "utf-8")
        draft.replace(path.resolve())
        return path

    def read(self, name, *, project=False):
        return json.loads(
            ((self.project / ".pi" if project else self.agent_dir) / name).read_text()
        )

    def extension(self, name, body):
        """Another extension, whose code has `pi` in scope. They load in name order."""
        return self.write(f"extensions/{name}.ts", f"export default function (pi) {{\n{body}\n}}\n")

    # Running

    def command(self, *args):
        return [str(self.program), "-e", str(RIG / "replay-tools.ts"), *map(str, args)]

    def start(self, *args):
        """Pi in RPC mode."""
        return self.adopt(Pi(self.command("--mode", "rpc", *args), self))

    def run(self, *args, timeout=120):
        """Pi until it exits, as in `pi -p`."""
        return self.execute(self.command(*args), timeout=timeout)

    def pith(self, *args):
        return self.execute([Path(sys.executable).parent / "pith", *args])

    def execute(self, command, timeout=120):
        return subprocess.run(
            list(map(str, command)),
            cwd=self.project,
            env=self.env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=timeout,
        )

    def adopt(self, process):
        """Close it with the world."""
        self.running.append(process)
        return process

    def close(self):
        for process in self.running:
            process.close()
        self.provider.close()

    # Looking

    @property
    def between_jobs(self):
        """For a reply's `hold`: the reply waits for as long as a job of Pith's is running."""

        def is_between_jobs():
            latest = {line["compactionId"]: line["event"] for line in self.log()}
            return set(latest.values()) <= {"request_end", "compaction_end"}

        return Until(is_between_jobs)

    def log(self, event=None):
        path = Places(self.agent_dir).log
        # A write that crosses a page can be seen in part, so an unfinished line is left out.
        lines = map(json.loads, path.read_text().split("\n")[:-1]) if path.exists() else []
        return [line for line in lines if event in (None, line["event"])]

    def sessions(self):
        """The entries of each saved session, oldest session first."""
        paths = sorted(self.agent_dir.glob("sessions/*/*.jsonl"))
        return [[json.loads(line) for line in p.read_bytes().splitlines()] for p in paths]

    def engines(self):
        """The process ids of this world's engines."""
        mark = f"PI_CODING_AGENT_DIR={self.agent_dir}\0".encode()
        found = []
        for folder in Path("/proc").glob("[0-9]*"):
            try:
                if b"pith.host" in (folder / "cmdline").read_bytes():
                    found += [int(folder.name)] * (mark in (folder / "environ").read_bytes())
            except OSError:
                continue
        return found
