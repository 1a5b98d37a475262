"""Saving a file: whole or not at all, by one process at a time, and with its comments kept."""

import json
import os
import re
import shutil
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any

from pith.errors import ConfigError
from pith.policy.places import Places
from pith.policy.reading import STRING, decode_text, parse_object, read_bytes

LOCK_SECONDS = 3
OWNER_ONLY = 0o600


@contextmanager
def editing(
    places: Places, path: Path, *, on_repair: Callable[[str], None] | None = None
) -> Iterator[dict[str, Any]]:
    """Yield the file's object as it is now, and save what the caller makes of it.

    Other keys, comments and other processes' changes are kept. A file that is not JSON is left
    alone, unless `on_repair` is given: then it counts as empty, and `on_repair` gets the note of
    `keep_comments`.
    """
    with settings_lock(places):
        content = read_bytes(path)
        try:
            document = {} if content is None else parse_object(path, content)
        except ConfigError:
            if on_repair is None:
                raise
            on_repair(keep_comments(path))
            content, document = None, {}
        yield document
        write_json(path, document, like=content)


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


def write_json(path: Path, document: dict[str, Any], *, like: bytes | None = None) -> None:
    """Write an object, with the indentation and comments of the valid content that it replaces."""
    old = decode_text(path, like or b"")
    indented = re.search(r'^([ \t]+)"', old, re.MULTILINE)
    text = json.dumps(document, ensure_ascii=False, indent=indented[1] if indented else 2)
    lines = _with_comments_of(old, text) if comments_in(old) else text.split("\n")
    newline = "\r\n" if "\r\n" in old else "\n"
    write_text(path, newline.join(lines) + newline)


def write_text(path: Path, text: str) -> None:
    """Replace a file atomically. It keeps its mode, and a new one is owner-only."""
    target = Path(os.path.realpath(path))
    temporary = target.with_name(f".{target.name}.{os.urandom(4).hex()}.tmp")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        temporary.touch(OWNER_ONLY, exist_ok=False)
        with temporary.open("wb") as file:
            file.write(text.encode("utf-8", "backslashreplace"))
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, temporary)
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


def keep_comments(path: Path) -> str:
    """Copy a file that is about to be discarded, if it has comments.

    The result is a sentence to append to the message for the user, or empty if there is no copy.
    """
    try:
        text = (read_bytes(path) or b"").decode(errors="replace")
    except ConfigError:
        return ""  # A file that cannot be read cannot be copied, but it may still be removed.
    if not comments_in(text):
        return ""
    return f" The old file had comments, so it is kept as {back_up(path)}."


def remove(path: Path) -> None:
    try:
        path.unlink(missing_ok=True)
    except OSError as error:
        raise ConfigError(f"cannot remove {path}: {error.strerror}") from error


def comments_in(text: str) -> list[str]:
    """Also the kinds that make a file invalid, since the user would miss those as much."""
    return [c.rstrip() for c in re.findall(rf"{STRING}|((?://|/\*|#).*)", text) if c]


def _with_comments_of(old: str, new: str) -> list[str]:
    """The lines of `new`, with each comment of `old` above or behind the same key as before.

    A comment outlives its key and joins the next, because only the user knows if it still holds.
    """
    rows = {place: row for row, places in enumerate(_places_by_line(new)) for place in places}
    above, behind = defaultdict[int, list[str]](list), defaultdict[int, list[str]](list)
    waiting: list[str] = []
    for line, places in zip(old.split("\n"), _places_by_line(old), strict=True):
        if kept := [rows[place] for place in places if place in rows]:
            above[kept[0]] += waiting
            behind[kept[0]] += comments_in(line)
            waiting = []
        else:
            waiting += comments_in(line)
    lines = []
    for row, line in enumerate(new.split("\n")):
        margin = line.removesuffix(line.lstrip())
        lines += [margin + comment for comment in above[row]]
        lines.append(" ".join([line, *behind[row]]))
    return lines + waiting


def _places_by_line(text: str) -> Iterator[list[tuple[str, ...]]]:
    """For each line of valid JSON, the keys and brackets on it, each as its path from the root."""
    path: list[str] = []
    string = ""  # The latest one, which a colon shows to be a key.
    for line in text.split("\n"):
        places = []
        for token in re.findall(rf"{STRING}|//.*|[:{{}}\[\]]", line):
            if token == ":":
                places.append((*path, string))
            elif token in "{[":
                path.append(string)
                places.append((*path, token))
            elif token in "}]":
                places.append((*path, token))
                path.pop()
            elif token.startswith('"'):
                string = token
        yield places
