"""What a save has done, so that the user can be told."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from pith.host.editor.document import Target
from pith.policy.places import Scope


class PolicyChange(NamedTuple):
    scope: Scope
    target: Target
    names: list[str]


@dataclass
class SaveResult:
    """The files that were written, remarks for the user, and the fields that changed."""

    saved: list[Path] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    changes: list[PolicyChange] = field(default_factory=list)

    def __str__(self) -> str:
        paths = ", ".join(map(str, dict.fromkeys(self.saved)))
        return " ".join([f"Saved {paths}.", *self.notes] if paths else self.notes)
