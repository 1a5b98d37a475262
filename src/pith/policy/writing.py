"""Safe writes: whole or not at all, one process at a time, through symlinks."""

import json
import os
import re
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any

from pith.errors import ConfigError
from pith.policy.places import Places
from pith.policy.reading import parse_object, read_bytes

LOCK_SECONDS = 3
OWNER_ONLY = 0o600


@contextmanager
def editing(
    places: Places, path: Path, *, mode: int | None = None, repair: bool = False
) -> Iterator[dict[str, Any]]:
    """Yield the file's object as it is now, and save what the caller makes of it.

    Other keys, and other processes' changes, are kept. A file that is not JSON is left alone,
    unless `repair` is set: then it counts as empty.
    """
    with settings_lock(places):
        content = read_bytes(path)
        try:
            document = {} if content is None else parse_object(path, content)
        except ConfigError:
            if not repair:
                raise
            document = {}
        yield document
        write_json(path, document, like=content, mode=mode)


@contextmanager
def settings_lock(places: Places) -> Iterator[None]:
    import filelock  # It is imported here to keep it out of the engine's start-up.

    lock = filelock.FileLock(places.state_dir / "settings.lock", timeout=LOCK_SECONDS)
    try:
        places.state_dir.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except filelock.Timeout:
        raise ConfigError("another process is saving Pith's settings; try again") from None
    except OSError as error:
        raise ConfigError(f"cannot save: {lock.lock_file}: {error.strerror}") from error
    try:
        yield
    finally:
        lock.release()


def write_json(
    path: Path, document: dict[str, Any], *, like: bytes | None = None, mode: int | None = None
) -> None:
    """Write an object, indented as the content that it replaces was."""
    indent = re.search(rb'^([ \t]+)"', like or b"", re.MULTILINE)
    text = json.dumps(document, ensure_ascii=False, indent=indent[1].decode() if indent else 2)
    write_text(path, text + "\n", mode=mode)


def write_text(path: Path, text: str, *, mode: int | None = None) -> None:
    """Replace a file atomically. It keeps its mode unless one is given; a new one is owner-only."""
    target = Path(os.path.realpath(path))
    temporary = target.with_name(f".{target.name}.{os.urandom(4).hex()}.tmp")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        temporary.touch(OWNER_ONLY, exist_ok=False)
        with temporary.open("wb") as file:
            file.write(text.encode("utf-8", "backslashreplace"))
            file.flush()
            os.fsync(file.fileno())
        if mode is not None or target.exists():
            temporary.chmod(stat.S_IMODE(target.stat().st_mode) if mode is None else mode)
        temporary.replace(target)
    except OSError as error:
        raise ConfigError(f"cannot save {path}: {error.strerror}. It is unchanged.") from error
    finally:
        with suppress(OSError):
            temporary.unlink()


def back_up(path: Path) -> Path:
    """Copy a file to a name beside it that is not taken."""
    copies = (path.with_name(f"{path.name}.bak{n or ''}") for n in count())
    copy = next(name for name in copies if not os.path.lexists(name))
    try:
        shutil.copy(path, copy)
    except OSError as error:
        raise ConfigError(f"cannot keep a copy of {path}: {error.strerror}") from error
    return copy


def remove(path: Path) -> None:
    try:
        path.unlink(missing_ok=True)
    except OSError as error:
        raise ConfigError(f"cannot remove {path}: {error.strerror}") from error
