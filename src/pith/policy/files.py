"""Finding and reading all config files."""

import os
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

from msgspec import Struct, field

from pith.errors import ConfigError
from pith.policy.compat.files import CompatFiles
from pith.policy.compat.formats import COMPAT_FORMATS
from pith.policy.formats import CompactionFile
from pith.policy.places import COMPACTION, PROMPTS, Places, Scope, has_pi_folder
from pith.policy.reading import FileFormat, misspellings, parse_object, read_bytes, validate

FORMATS = (
    FileFormat(COMPACTION, CompactionFile, in_projects=True, cancels_if_invalid=True),
    *COMPAT_FORMATS,
)


class Files(Struct):
    """The valid config files that exist, and what is wrong with the others."""

    places: Places
    compat: CompatFiles
    compaction: dict[Scope, CompactionFile] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)  # Any of these cancels compaction.

    @property
    def has_config(self) -> bool:
        return bool(self.compaction) or self.compat.has_config

    @property
    def model_keys(self) -> list[str]:
        """The conversation models that have settings of their own."""
        keys = [key for file in self.compaction.values() for key in file.models]
        return sorted({*keys, *self.compat.model_keys})


def read_files(places: Places) -> Files:
    files = Files(places, CompatFiles(places))
    for file_format, scope in _locations(places):
        path = places.path(file_format.name, scope)
        try:
            if (content := read_bytes(path)) is None:
                continue
            file, warnings = _parse(path, content, file_format.struct)
        except ConfigError as error:
            if file_format.cancels_if_invalid:
                files.errors.append(str(error))
            else:
                files.warnings.append(f"{error}. The file is ignored.")
            continue
        files.warnings += warnings
        if isinstance(file, CompactionFile):
            files.compaction[scope] = file
        else:
            files.compat.add(scope, file)
    return files


def config_paths(places: Places) -> list[Path]:
    """Every path at which a config file would be read, whether or not there is one."""
    return [places.path(file_format.name, scope) for file_format, scope in _locations(places)]


def has_project_files(project: Path) -> bool:
    names = [*(file_format.name for file_format in FORMATS if file_format.in_projects), PROMPTS]
    return has_pi_folder(project) and any(os.path.lexists(project / ".pi" / n) for n in names)


def _locations(places: Places) -> Iterator[tuple[FileFormat, Scope]]:
    for scope in places.scopes:
        yield from ((file_format, scope) for file_format in FORMATS if file_format.in_projects)
    yield from ((file_format, "global") for file_format in FORMATS if not file_format.in_projects)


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
