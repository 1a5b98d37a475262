"""Changing the text of a JSON object only where its values change, so that its comments stay.

A comment outlives the key that it was written for, because only the user knows if it still holds.
"""

import json
import os
import re
import shutil
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

from pith.errors import ConfigError
from pith.policy.places import Places
from pith.policy.reading import (
    as_plain_json,
    comments_in,
    decode_text,
    parse_object,
    read_bytes,
    without_comments,
)


class _Edit(NamedTuple):
    start: int
    end: int
    text: str = ""


class _Member(NamedTuple):
    """A key with its value, and their positions in the text."""

    key: str
    value: Any
    start: int
    value_start: int
    end: int
    comma: int | None


def patched(text: str, document: dict[str, Any], indent: str) -> str:
    """`text`, which must be valid, changed to hold `document`. `indent` is one level's."""
    newline = "\r\n" if "\r\n" in text else "\n"
    source = _Source(text.replace("\r\n", "\n"), indent)
    parts, copied = [], 0
    for edit in source.edits(source.plain.index("{"), document):
        parts += [source.text[copied : edit.start], edit.text]
        copied = max(copied, edit.end)
    return "".join([*parts, source.text[copied:]]).replace("\n", newline)


class _Source:
    def __init__(self, text: str, indent: str) -> None:
        self.text, self.plain = text, as_plain_json(text)
        self._with_commas, self._indent = without_comments(text), indent

    def edits(self, opening: int, wanted: dict[str, Any]) -> Iterator[_Edit]:
        """What makes the object at `opening` hold `wanted`, in the order of the text."""
        members, closing = self._members(opening)
        effective = {member.key: member for member in members}  # Of a repeated key, the last.
        added = {key: value for key, value in wanted.items() if key not in effective}
        kept = [member for member in members if member.key in wanted]
        ends_in_comma = bool(members) and members[-1].comma is not None
        for member in members:
            needs_comma = member.key in wanted and bool(
                added or ends_in_comma or member is not kept[-1]
            )
            if member.key not in wanted:
                yield self._removal(member)
            elif member is effective[member.key]:
                yield from self._change(member, wanted[member.key])
            if needs_comma and member.comma is None:
                yield _Edit(member.end, member.end, ",")
            elif not needs_comma and member.comma is not None:
                yield _Edit(member.comma, member.comma + 1)
        if added:
            yield self._addition(opening, closing, added, "," if ends_in_comma else "")

    def _members(self, opening: int) -> tuple[list[_Member], int]:
        """The object's members, and the position of its closing brace."""
        decode, members = json.JSONDecoder().raw_decode, []
        start = _next_token(self.plain, opening + 1)
        while self.plain[start] != "}":
            key, key_end = decode(self.plain, start)
            value_start = _next_token(self.plain, _next_token(self.plain, key_end) + 1)
            value, end = decode(self.plain, value_start)
            after = _next_token(self._with_commas, end)
            comma = after if self._with_commas[after] == "," else None
            members.append(_Member(key, value, start, value_start, end, comma))
            start = after if comma is None else _next_token(self.plain, comma + 1)
        return members, start

    def _change(self, member: _Member, value: Any) -> Iterator[_Edit]:
        if isinstance(member.value, dict) and isinstance(value, dict):
            yield from self.edits(member.value_start, value)
        elif member.value != value or isinstance(member.value, bool) != isinstance(value, bool):
            text = self._dumped(value, self._margin(member.start))
            start, end = member.value_start, member.end
            yield _Edit(start, end, self._comment_lines(start, end) + text)

    def _removal(self, member: _Member) -> _Edit:
        """The member's line goes too, if nothing else is on it."""
        comments = self._comment_lines(member.start, member.end)
        end = member.end + 1 if member.comma == member.end else member.end
        while self.text[end] in " \t":
            end += 1
        line_start = f"\n{self._margin(member.start)}"
        if not self.text.startswith("\n", end):
            return _Edit(member.start, end, comments)
        if comments:
            return _Edit(member.start, end, comments.removesuffix(line_start))
        if self.text.endswith(line_start, 0, member.start):
            return _Edit(member.start - len(line_start), end)
        return _Edit(member.start, end)

    def _addition(self, opening: int, closing: int, added: dict[str, Any], comma: str) -> _Edit:
        """New members go on lines of their own, after the object's last member and comment."""
        margin = self._margin(opening)
        lines = self._dumped(added, margin)[1:-1].rstrip()
        return _Edit(len(self.text[:closing].rstrip()), closing, f"{lines}{comma}\n{margin}")

    def _comment_lines(self, start: int, end: int) -> str:
        """The comments in a part that is replaced, each with a line break to end it."""
        comments = comments_in(self.text[start:end])
        return "".join(f"{comment}\n{self._margin(start)}" for comment in comments)

    def _dumped(self, value: Any, margin: str) -> str:
        text = json.dumps(value, ensure_ascii=False, indent=self._indent)
        return text.replace("\n", f"\n{margin}")

    def _margin(self, position: int) -> str:
        """The indentation of the line that holds `position`."""
        line = self.text[self.text.rfind("\n", 0, position) + 1 : position]
        return line.removesuffix(line.lstrip(" \t"))


def _next_token(text: str, position: int) -> int:
    while text[position].isspace():
        position += 1
    return position


# Safe writes: whole or not at all, one process at a time, through symlinks.

LOCK_SECONDS = 3
OWNER_ONLY = 0o600


@contextmanager
def editing(
    places: Places,
    path: Path,
    *,
    mode: int | None = None,
    on_repair: Callable[[str], None] | None = None,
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
    """Write an object, with the indentation and comments of the valid content that it replaces."""
    old = decode_text(path, like or b"")
    indented = re.search(r'^([ \t]+)"', old, re.MULTILINE)
    indent = indented[1] if indented else "  "
    if comments_in(old):
        text = patched(old, document, indent)
    else:
        text = json.dumps(document, ensure_ascii=False, indent=indent) + "\n"
    write_text(path, text, mode=mode)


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
