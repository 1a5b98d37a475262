"""Reading all config files, each with its own rule for when it is invalid."""

from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import cast

from msgspec import Struct

from pith.errors import ConfigError
from pith.policy.compat.formats import AutoCompactFile, CompactModelFile, CptFile
from pith.policy.formats import CompactionFile
from pith.policy.places import AUTO_COMPACT, COMPACT_MODEL, COMPACTION, CPT, Places, Scope
from pith.policy.reading import S, misspellings, parse_object, read_bytes, validate


@dataclass
class Files:
    """The valid config files that exist."""

    places: Places
    compaction: dict[Scope, CompactionFile] = field(default_factory=dict)
    auto_compact: dict[Scope, AutoCompactFile] = field(default_factory=dict)
    cpt: CptFile | None = None
    compact_model: CompactModelFile | None = None
    warnings: list[str] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)  # Any of these cancels compaction.

    @property
    def any(self) -> bool:
        return bool(self.compaction or self.auto_compact or self.cpt or self.compact_model)


def read_files(places: Places) -> Files:
    files = Files(places)

    def load(name: str, scope: Scope, kind: type[S], *, essential: bool) -> S | None:
        path = places.path(name, scope)
        try:
            if (content := read_bytes(path)) is None:
                return None
            document, warnings = _parse(path, content, kind)
        except ConfigError as error:
            if essential:
                files.errors.append(str(error))
            else:
                files.warnings.append(f"{error}. The file is ignored.")
            return None
        files.warnings += warnings
        return cast(S, document)

    for scope in places.scopes:
        if compaction := load(COMPACTION, scope, CompactionFile, essential=True):
            files.compaction[scope] = compaction
        if auto_compact := load(AUTO_COMPACT, scope, AutoCompactFile, essential=False):
            files.auto_compact[scope] = auto_compact
    files.cpt = load(CPT, "global", CptFile, essential=False)
    files.compact_model = load(COMPACT_MODEL, "global", CompactModelFile, essential=True)
    return files


@lru_cache(maxsize=16)
def _parse(path: Path, content: bytes, kind: type[Struct]) -> tuple[Struct, list[str]]:
    """Files are read at every turn, and parsed only when their bytes change."""
    document = parse_object(path, content)
    parsed = validate(path, document, kind)
    wildcards = [
        f'{path}: models["{key}"] matches nothing; name each model, as there are no wildcards'
        for key in getattr(parsed, "models", ())
        if "*" in key
    ]
    return parsed, misspellings(path, document, kind) + wildcards
