"""The folders in which requests wait for their replies."""

import hashlib
import json
from pathlib import Path
from string import Template

PROMPTS = Path(__file__).parent / "prompts"
MAX_REQUEST_CHARS = 520_000


class ProbeError(Exception):
    """Something that the user can put right. The message never quotes a question or an answer."""


class Part:
    """One request to a model, and its reply."""

    def __init__(self, folder: Path):
        self.folder = folder
        self.request_path = folder / "request.txt"
        self.reply_path = folder / "reply.txt"
        self._facts_path = folder / "part.json"

    @property
    def facts(self) -> dict:
        """What was recorded with the request."""
        return json.loads(read_text(self._facts_path) or "{}")

    @property
    def reply(self) -> str | None:
        reply = read_text(self.reply_path)
        if reply is not None and not reply.strip():
            raise ProbeError(f"{self.reply_path} is empty; delete it or write it again")
        return reply

    def write_request(self, request: str, key: str | None = None, **facts):
        """Write the request, unless it has been answered.

        The key stands for all that the reply depends on, and by default that is the whole request.
        A reply that was given under another key is set aside.
        """
        if len(request) > MAX_REQUEST_CHARS:
            raise ProbeError(
                f"{self.request_path} would have {len(request):,} characters, "
                f"and the limit is {MAX_REQUEST_CHARS:,}"
            )
        key = key or digest(request)
        if self.reply_path.exists():
            if self.facts.get("key") == key:
                return
            self.reply_path.replace(self.folder / "outdated-reply.txt")
        write_text(self.request_path, request)
        write_text(self._facts_path, json.dumps({"key": key, **facts}))


class Folder:
    """The folder of a whole test. It collects what one pass over the cases has to tell the user."""

    def __init__(self, path: Path):
        self.path = path
        self.pending: list[Part] = []
        self.warnings: list[str] = []

    def part(self, case, name) -> Part:
        return Part(self.path / case.name / name)

    def ask(self, part: Part, request: str) -> str | None:
        """The reply to this request. Without one, the part is listed as pending."""
        part.write_request(request)
        if (reply := part.reply) is None:
            self.pending.append(part)
        return reply


def prompt(name, **fields) -> str:
    return Template((PROMPTS / f"{name}.md").read_text("utf-8")).substitute(fields)


def digest(*values) -> str:
    return hashlib.sha256(json.dumps(values).encode()).hexdigest()[:12]


def read_text(path: Path) -> str | None:
    return path.read_bytes().decode("utf-8-sig", "replace") if path.exists() else None


def write_text(path: Path, text: str):
    """Replace the file in one step, since a model may be reading it while a run goes on."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{path.name}.new")
    temporary.write_bytes(text.encode("utf-8", "replace"))
    temporary.replace(path)
