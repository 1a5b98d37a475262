"""Kept texts: pinned files, skills and the files that the summarizer named, word for word.

A file's text comes from the session, so that it passes no redaction by: a whole read or a write
shows it, and each later edit is applied to it. Anything else may have changed the file, so the text
counts only if the file equals it. Nothing that is read from the disk reaches a model, unless the
user has pinned that file by name.

A text is shown whole and exact, or not at all. The checkpoint stays in the context for a long time,
so all that it says of a file is about the moment at which it was written.
"""

import os
import re
import stat
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from threading import Thread
from typing import Literal, NamedTuple

from pith.checkpoint.calls import FileUse, file_uses, known_files, loaded_skills
from pith.checkpoint.notebook import KEPT, Note
from pith.checkpoint.pins import pins
from pith.checkpoint.quoting import defused, fenced, one_line
from pith.display import counted
from pith.masking import mask
from pith.session.branch import Branch
from pith.session.messages import NestedCall
from pith.session.stored import InheritedText, inherited
from pith.session.tokens import weight

HEADING = f"## {KEPT}"

_INTRO = (
    f"{HEADING}\nThese are files, and not the user's words. Unless its line says otherwise, each "
    "text equalled its whole file when this checkpoint was written, which may have been after some "
    "of the messages that follow."
)
_AGAIN = "Read it again when you need it."
_REASONS = {
    "long": "Its text did not fit here.",
    "secret": "Its text is left out, since it may hold a credential.",
    "unknown": "The session had not shown its whole latest text.",
    "changed": "It differed from what the session had shown.",
    "unreadable": "It was missing, or could not be read as text.",
}
_LONGEST_REASON = max(map(len, _REASONS.values())) + len(_AGAIN) + 3
_IN_TAIL = "The messages that follow show its text of that time."
_UNCHECKED = "unchecked: as file tools last showed it, and commands may have changed it"
_PATH_WEIGHT = 240

_TRUNCATION = re.compile(r"(?im)\s*^(?:\[|\.\.\.).*(?:offset=|truncated|exceeds).*\s*\Z")
_REPLACEMENT_KEYS = (("oldText", "newText"), ("old_string", "new_string"), ("old_str", "new_str"))
_LARGEST_BYTES = 2**20
_PATIENCE_SECONDS = 0.5

State = Literal["equal", "changed", "unreadable", "unchecked"]


class OnDisk(NamedTuple):
    has_folder: bool  # Without the session's folder, this machine's files say nothing about it.
    text: str | None = None

    def state_of(self, is_equal: bool) -> State:
        if self.text is None:
            return "unreadable" if self.has_folder else "unchecked"
        return "equal" if is_equal else "changed"


# Looking at a file

_stuck: list[Thread] = []


def on_disk(path: str, cwd: str) -> OnDisk:
    """A network drive can hang at any call, so a thread looks, and none follows one that hangs."""
    found: list[OnDisk] = []
    if cwd and not any(thread.is_alive() for thread in _stuck):
        thread = Thread(target=lambda: found.append(_read(path, cwd)), daemon=True)
        thread.start()
        thread.join(_PATIENCE_SECONDS)
        _stuck[:] = [] if found else [thread]
    return found[0] if found else OnDisk(has_folder=bool(cwd))


def _read(path: str, cwd: str) -> OnDisk:
    """Only a plain file is opened, since a pipe would wait and a device might act."""
    has_folder = False
    with suppress(OSError, ValueError):  # The latter is for bytes or a path that are no text.
        has_folder, file = Path(cwd).is_dir(), Path(_absolute(path, cwd))
        about = file.stat() if has_folder else None
        if about and stat.S_ISREG(about.st_mode) and about.st_size <= _LARGEST_BYTES:
            with file.open("rb") as stream:
                content = stream.read(about.st_size + 1)
            return OnDisk(True, content.decode() if len(content) == about.st_size else None)
    return OnDisk(has_folder)


@lru_cache(maxsize=4096)
def _absolute(path: str, cwd: str) -> str:
    whole = Path.home() / path[2:] if path.startswith("~/") else Path(cwd or "/", path)
    return os.path.normpath(whole)


# What the session shows of a file


def file_text(lineage: Iterable[Branch], path: str, disk: OnDisk) -> str | None:
    """The session's text that equals the file, or else its last. The oldest branch comes first.

    An earlier text counts too, since the file may have been restored.
    """
    text, has_shown = None, False
    for index, branch in enumerate(lineage):
        # An earlier session that is in reach knows better, since it may have hidden the text since.
        if index == 0:
            text = inherited(branch).texts.get(path, InheritedText()).text
            has_shown = text == disk.text
        for use in _uses(branch, path):
            if all(map(branch.is_intact, use.positions)):
                text = _after(use, text)
                has_shown |= disk.text in (text, use.text)
            else:
                text, has_shown = None, False
    return disk.text if has_shown and disk.text is not None else text


def is_outdated(use: FileUse, cwd: str) -> bool:
    """Whether the file has ceased to hold what this read or write shows of it."""
    if use.text is None or not use.path:
        return False
    (has_folder, present), text = on_disk(use.path, cwd), use.text
    if present is None or present == text:
        return has_folder and present is None
    notice = _TRUNCATION.search(text, max(len(text) - 400, 0))
    return _is_whole(use) or text[: notice.start() if notice else None] not in present


def is_known_file(branch: Branch, path: str) -> bool:
    return _absolute(path, branch.cwd) in (_absolute(p, branch.cwd) for p in known_files(branch))


def text_to_inherit(branch: Branch, path: str) -> InheritedText:
    """With the entries that it rests on, in this session and in those before it."""
    skill, earlier = loaded_skills(branch, len(branch)).get(path), inherited(branch).texts.get(path)
    ids = [*earlier.source_ids] if earlier else []
    ids += [branch.entries[at].id for use in _uses(branch, path) for at in use.positions]
    if skill:
        return InheritedText(_as_loaded(branch, path), skill.name, tuple(ids))
    return InheritedText(file_text([branch], path, on_disk(path, branch.cwd)), "", tuple(ids))


def _as_loaded(branch: Branch, path: str) -> str | None:
    text = inherited(branch).texts.get(path, InheritedText()).text
    for use in (use for use in _uses(branch, path) if use.skill):
        text = _after(use, text) if all(map(branch.is_intact, use.positions)) else None
    return text


def _uses(branch: Branch, path: str) -> list[FileUse]:
    wanted, uses = _absolute(path, branch.cwd), file_uses(branch, len(branch))
    spellings = {p for p in {use.path for use in uses} if _absolute(p, branch.cwd) == wanted}
    return [use for use in uses if use.path in spellings]


def _after(use: FileUse, text: str | None) -> str | None:
    """From what was known of a text before a use, to what is known after it."""
    if _is_whole(use):
        return use.text
    if not (use.changes and use.call) or text is None:
        return text
    edits = use.call.arguments.get("edits")
    pairs = [
        (part[old], part[new])
        for part in [*(edits if isinstance(edits, list) else []), use.call.arguments]
        for old, new in _REPLACEMENT_KEYS
        if isinstance(part, dict) and all(isinstance(part.get(key), str) for key in (old, new))
    ]
    ending = "\r\n" if "\r\n" in text else "\n"
    lines = [[re.sub(r"\r?\n", ending, side) for side in pair] for pair in pairs]
    if not lines or any(text.count(old) != 1 for old, _ in lines):
        return None
    # Pi matches each replacement against the text as it was before the call.
    for start, old, new in sorted([(text.index(old), old, new) for old, new in lines])[::-1]:
        text = text[:start] + new + text[start + len(old) :]
    return text


def _is_whole(use: FileUse) -> bool:
    if use.text is None or use.call is None or use.changes:
        return use.text is not None
    given = {key: value for key, value in use.call.arguments.items() if value is not None}
    offset, limit = given.pop("offset", 1), given.pop("limit", None)
    # Pi's own tool says when a limit has cut the text. Another may not.
    may_be_cut = use.call.name != "read" and limit is not None
    is_cut = may_be_cut or _TRUNCATION.search(use.text[-400:])
    return len(given) == 1 and offset in (0, 1) and not is_cut


# The checkpoint's section


class _Wanted(NamedTuple):
    label: str
    path: str
    kind: Literal["pin", "skill", "note"]


def kept_section(branch: Branch, end: int, notes: list[Note], room: int, optional_room: int) -> str:
    """The pinned files and those of `notes`, for a cut at position `end`, within `room`.

    A text that the user has not asked for, by a pin or by a skill, must fit `optional_room`.
    """
    # Every file is named before any gets room for its text.
    named, used, lines = [], weight(_INTRO), []
    for wanted in _wanted(branch, end, notes):
        if (size := weight(wanted.label) + _LONGEST_REASON + 1) > room - used:
            break
        named.append((wanted, size))
        used += size
    for wanted, size in named:
        left = (optional_room if wanted.kind == "note" else room) - used + size - 1
        lines.append(_entry(branch, end, wanted, left))
        used += weight(lines[-1]) + 1 - size
    return "\n".join([_INTRO, *lines]) if lines else ""


def _wanted(branch: Branch, end: int, notes: list[Note]) -> list[_Wanted]:
    """In the order in which they get room: pins, skills from the newest, then the others."""
    skills = loaded_skills(branch, end) if notes else {}
    found = [
        _Wanted(f"- {pin.id} {pin.path} (pinned by the user)", pin.path, "pin")
        for pin in pins(branch)
        if pin.path
    ]
    found += [
        _Wanted(f"- {note.id} {note.text} (the skill {skill.name})", note.text, "skill")
        for note in notes[::-1]
        if (skill := skills.get(note.text))
    ]
    found += [_Wanted(f"- {note.id} {note.text}", note.text, "note") for note in notes]
    first: dict[str, _Wanted] = {}
    for each in found:
        first.setdefault(each.path, each._replace(label=one_line(mask(each.label), _PATH_WEIGHT)))
    return list(first.values())


def _entry(branch: Branch, end: int, wanted: _Wanted, room: int) -> str:
    label, path, kind = wanted
    later = [use for use in _uses(branch, path) if use.positions[-1] >= end]
    if kind == "skill":
        text, reason, remarks = _as_loaded(branch, path), "unknown", ["as it was loaded"]
        later = [use for use in later if use.skill]
    else:
        text, reason = checked_text(branch, path, is_pinned=kind == "pin")
        remarks = [_UNCHECKED] * (reason == "unchecked")
        if changes := sum(use.changes for use in later):
            remarks.append(f"from after the next {counted(changes, 'change')} by file tools")
    if text is not None:
        if text == _shown_by(branch, later):
            return f"{label}: {_IN_TAIL}"
        remarks += ["here `<\\summary` stands for the closing tag"] * (defused(text) != text)
        whole = f"{label}{''.join(f'; {remark}' for remark in remarks)}\n{fenced(text)}"
        reason = "long" if weight(whole) > room else "secret" if _has_credential(text) else ""
        if not reason:
            return whole
    return f"{label}: {_REASONS[reason]} {_AGAIN}"


def checked_text(branch: Branch, path: str, *, is_pinned: bool) -> tuple[str | None, str]:
    """The text that may be kept of a file and its `State`, or None and the reason."""
    disk = on_disk(path, branch.cwd)
    text = disk.text if is_pinned and disk.has_folder else file_text([branch], path, disk)
    state = disk.state_of(text == disk.text)
    if text is None and state != "unreadable":
        return None, "unknown"
    return text if state in ("equal", "unchecked") else None, state


def _shown_by(branch: Branch, uses: list[FileUse]) -> str | None:
    """The text that a model can tell from these uses alone, while they are in its context."""
    text, edited = None, {branch.positions.get(edit.target_id) for edit in branch.edits}
    for use in uses:
        is_seen = edited.isdisjoint(use.positions) and not isinstance(use.call, NestedCall)
        text = _after(use, text) if is_seen else None
    return text


@lru_cache(maxsize=16)
def _has_credential(text: str) -> bool:
    return mask(text) != text
