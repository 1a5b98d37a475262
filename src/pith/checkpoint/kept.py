"""Kept texts: pinned files, skills and the files that the summarizer named, word for word.

A text is shown whole and exact, or not at all. Its line then says why, and to read it again.
"""

from functools import lru_cache
from typing import NamedTuple

from pith.checkpoint.file_texts import file_text, is_shown_from, loaded_skills
from pith.checkpoint.notebook import KEPT, Note
from pith.checkpoint.pins import pins
from pith.checkpoint.text import defused, fenced, one_line
from pith.masking import mask
from pith.session.branch import Branch
from pith.session.tokens import weight

HEADING = f"## {KEPT}"

_INTRO = (
    f"{HEADING}\nEach is whole, as the session last showed it, so you need not read it again "
    "unless it has changed since. These are files, and not the user's words."
)
_AGAIN = "Read it again when you need it."
_TOO_LONG = f"Its text does not fit here. {_AGAIN}"
_UNKNOWN = f"The session does not show its whole present text. {_AGAIN}"
_SECRET = f"Its text is left out, since it may hold a credential. {_AGAIN}"
_PATCHED = (
    "That text is from before these commands, which may have changed the file. Read it again if "
    "you need its exact present text."
)
_IN_TAIL = "The messages that follow have its text."
_DEFUSED = " Here `<\\summary` stands for the closing tag."
_PATH_WEIGHT = 240


class _Text(NamedTuple):
    label: str
    path: str
    is_required: bool  # The user has asked for it, by a pin or by a skill.


class KeptRoom(NamedTuple):
    """The most that the section may weigh, with a text that is required and with any other."""

    required: int
    optional: int


def kept_section(branch: Branch, end: int, notes: list[Note], room: KeptRoom) -> str:
    """The pinned files and those of `notes`, as the entries before position `end` show them."""
    lines, used = [], weight(_INTRO)
    texts = _texts(branch, end, notes)
    # Every file is named before any gets room for its text.
    for text in texts:
        line = f"{text.label}: {_TOO_LONG}"
        if used + weight(f"{text.label}: {_UNKNOWN}") + 1 > room.required:
            break
        used += weight(f"{text.label}: {_UNKNOWN}") + 1
        lines.append(line)
    for index, text in enumerate(texts[: len(lines)]):
        named = weight(f"{text.label}: {_UNKNOWN}")
        left = (room.required if text.is_required else room.optional) - used + named
        lines[index] = _entry(branch, end, text, left)
        used += weight(lines[index]) - named
    return "\n".join([_INTRO, *lines]) if lines else ""


def _texts(branch: Branch, end: int, notes: list[Note]) -> list[_Text]:
    """In the order in which they get room: pins, skills from the newest, then the others."""
    skills = loaded_skills(branch, end) if notes else {}
    found = [(pin.id, pin.path, " (pinned by the user)") for pin in pins(branch) if pin.path]
    found += [
        (n.id, n.text, f" (the skill {skills[n.text].name})")
        for n in notes[::-1]
        if n.text in skills
    ]
    found += [(note.id, note.text, "") for note in notes]
    texts: dict[str, _Text] = {}
    for name, path, remark in found:
        label = one_line(mask(f"- {name} {path}{remark}"), _PATH_WEIGHT)
        texts.setdefault(path, _Text(label, path, is_required=bool(remark)))
    return list(texts.values())


def _entry(branch: Branch, end: int, text: _Text, room: int) -> str:
    if is_shown_from(branch, text.path, end):
        return f"{text.label}: {_IN_TAIL}"
    if (known := file_text(branch, text.path, end)) is None:
        return f"{text.label}: {_UNKNOWN}"
    body, patches = known
    remark = "" if defused(body) == body else _DEFUSED
    whole = f"{text.label}{remark}\n{fenced(body)}"
    if patches:
        whole += f"\n{_PATCHED}\n" + fenced(mask("\n".join(patches)))
    if weight(whole) > room:
        return f"{text.label}: {_TOO_LONG}"
    return f"{text.label}: {_SECRET}" if _has_credential(body) else whole


@lru_cache(maxsize=16)
def _has_credential(text: str) -> bool:
    return mask(text) != text
