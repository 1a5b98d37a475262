"""Where Pith's files are."""

import os
from pathlib import Path
from typing import Literal

from msgspec import Struct

Scope = Literal["global", "project"]

COMPACTION = "compaction.json"
PROMPTS = "compaction-prompts"
PI_SETTINGS = "settings.json"


def default_agent_dir() -> Path:
    return Path(os.environ.get("PI_CODING_AGENT_DIR") or "~/.pi/agent").expanduser().absolute()


def has_pi_folder(project: Path) -> bool:
    return os.access(project / ".pi", os.F_OK)


class Places(Struct, frozen=True):
    agent_dir: Path
    project: Path | None = None  # Set only for a project that someone decided to trust.

    @property
    def scopes(self) -> tuple[Scope, ...]:
        return ("global", "project") if self.project else ("global",)

    def path(self, name: str, scope: Scope = "global") -> Path:
        if scope == "global":
            return self.agent_dir / name
        assert self.project, "a project path needs a trusted project"
        return self.project.joinpath(".pi", name)

    @property
    def state_dir(self) -> Path:
        """The folder for Pith's lock and other working files. Nothing in it is a setting."""
        return self.agent_dir / "pith"

    @property
    def asked(self) -> Path:
        """It exists once the user has said whether they want the recommended policy."""
        return self.state_dir / "asked"

    @property
    def linked_sessions(self) -> Path:
        """It gets a line with a session's path whenever that hands over or forgets something."""
        return self.state_dir / "linked-sessions"

    @property
    def log(self) -> Path:
        return self.agent_dir / "logs" / "pi-cpt.jsonl"
