"""Taking a setting out of an older extension's file, as one of the editor's pending changes.

Those files override compaction.json in their tier. A value that is set in the editor therefore has
no effect until the same setting is withdrawn from them.
"""

from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from pith.host.editor.result import PolicyChange, SaveResult
from pith.policy.compat.files import CompatFiles
from pith.policy.compat.formats import AUTO_COMPACT, COMPACT_MODEL, CPT, AutoCompactFile
from pith.policy.places import Places
from pith.policy.policy import FIELDS, Source
from pith.policy.reading import read_bytes, validate
from pith.policy.writing import editing, keep_comments, remove, settings_lock


class Withdrawal(NamedTuple):
    source: Source
    name: str  # The policy field.
    content: bytes | None  # What the file held when the user decided this.

    @property
    def path(self) -> Path:
        return self.source.path

    @property
    def removes_file(self) -> bool:
        """pi-cpt.json and compact-model.json must name a model, so they can only go as a whole."""
        return self.path.name != AUTO_COMPACT

    def take_from(self, auto_compact: dict[str, Any]) -> None:
        if self.source.model_key:
            auto_compact.get("models", {}).pop(self.source.model_key, None)
        elif self.name == "threshold":
            auto_compact.pop("compactAtPercent", None)
            auto_compact.pop("percentRemaining", None)
        else:
            auto_compact.pop(FIELDS[self.name].key_in_group, None)

    def save(self, places: Places, result: SaveResult) -> None:
        if self.removes_file:
            with settings_lock(places):
                if read_bytes(self.path) not in (self.content, None):
                    result.notes.append(f"{self.path} changed meanwhile, so it was not removed.")
                    return
                note = keep_comments(self.path)
                remove(self.path)
            result.notes.append(f"Removed {self.path}.{note}")
        elif self.path.exists():
            with editing(places, self.path) as document:
                validate(self.path, document, AutoCompactFile)
                self.take_from(document)
            result.saved.append(self.path)
        result.changes.append(PolicyChange("global", None, [self.name]))


def after_withdrawals(
    files: CompatFiles, withdrawals: list[Withdrawal], places: Places
) -> CompatFiles:
    """The files in the scopes of `places`, as saving the withdrawals would leave them."""
    auto_compact = {}
    for scope, file in files.auto_compact.items():
        if scope in places.scopes:
            document = msgspec.to_builtins(file)
            for withdrawal in withdrawals:
                if withdrawal.path == places.path(AUTO_COMPACT, scope):
                    withdrawal.take_from(document)
            auto_compact[scope] = msgspec.convert(document, AutoCompactFile)
    removed = {withdrawal.path.name for withdrawal in withdrawals if withdrawal.removes_file}
    return replace(
        files,
        places=places,
        auto_compact=auto_compact,
        cpt=None if CPT in removed else files.cpt,
        compact_model=None if COMPACT_MODEL in removed else files.compact_model,
    )
