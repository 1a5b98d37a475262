"""Pins: texts and files that the user wants in every summary, word for word."""

import re
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from pith.checkpoint.calls import relative
from pith.checkpoint.quoting import GAP, labelled
from pith.errors import SessionError
from pith.session.branch import Branch
from pith.session.entries import PIN_ENTRY
from pith.session.tokens import weight

HEADING = "## Pinned"
MAX_WEIGHT = 4000  # This is for all pins together. A pinned file counts with its path.

_FILE = re.compile(r'@(?:"([^"\n]+)"|(\S+))')  # Pi's editor completes a path in this form.
_LABEL_WEIGHT = 40  # A line that has no more than this beside a pin is only about that pin.


class Pin(NamedTuple):
    id: str
    text: str
    path: str = ""  # For a pinned file, the text is "@" and this path.
    first_id: str = ""  # This entry made it. A copy on another branch or session has it too.

    @property
    def stored(self) -> dict[str, str]:
        """The data of its `PIN_ENTRY`."""
        return {"path": self.path} if self.path else {"text": self.text}

    @property
    def copy(self) -> dict[str, str]:
        return self.stored | {"copyOf": self.first_id}


def pins(branch: Branch) -> list[Pin]:
    """Those that are not forgotten."""
    return [pin for pin in all_pins(branch) if pin.id not in branch.forgotten]


def new_pin(branch: Branch, text: str) -> Pin:
    """The pin for a text or for `@PATH`, if it is allowed."""
    file, present = _FILE.fullmatch(text.strip()), pins(branch)
    path = relative(file[1] or file[2], branch.cwd) if file else ""
    pin = Pin(f"p{len(all_pins(branch)) + 1}", f"@{path}" if path else text.strip(), path)
    if not pin.text:
        raise SessionError("a pin needs some text")
    if same := next((other for other in present if other.stored == pin.stored), None):
        raise SessionError(f"that is pinned already, as {same.id}")
    if (total := sum(weight(each.text) for each in [*present, pin])) > MAX_WEIGHT:
        raise SessionError(
            f"pins may hold {MAX_WEIGHT:,} characters in all, and this one would make {total:,}; "
            "shorten it, or forget another"
        )
    return pin


def forgotten_history(branch: Branch) -> list[str]:
    """The ids of the notes and messages that are forgotten, as opposed to pins."""
    forgotten = branch.forgotten and branch.forgotten - {pin.id for pin in all_pins(branch)}
    return sorted(forgotten)


def pinned_section(branch: Branch) -> str:
    lines = [labelled(f"- {pin.id}", pin.text) for pin in pins(branch) if not pin.path]
    return "\n".join([HEADING, "By the user, to be kept in mind always.", *lines]) if lines else ""


def pin_remover(branch: Branch) -> Callable[[str], str]:
    """A function that takes the forgotten pins out of a text into which a model copied them."""
    patterns = [
        _pattern_of(line.strip(" .。"))
        for pin in (all_pins(branch) if branch.forgotten else [])
        if pin.id in branch.forgotten and not pin.path
        for line in pin.text.splitlines()
        if re.search(r"\w", line)
    ]
    return partial(_without, re.compile("|".join(patterns), re.IGNORECASE)) if patterns else str


def _pattern_of(line: str) -> str:
    """A name, a path or a short phrase can be part of any note, so it must be the whole line."""
    words = r"\W+".join(re.findall(r"\w+", line))
    is_sentence = len(line.split()) >= 3 or weight(line) >= len(line) + 18
    return words if is_sentence else rf"^\W*(?:p\d+\W+)?{words}\W*$"


def _without(pattern: re.Pattern[str], text: str) -> str:
    lines = ((line, *pattern.subn(GAP.strip(), line)) for line in text.split("\n"))
    return "\n".join(rest for _, rest, count in lines if not count or weight(rest) > _LABEL_WEIGHT)


def all_pins(branch: Branch) -> list[Pin]:
    found: list[Pin] = []
    for entry in branch.custom_since(0, PIN_ENTRY):
        text, path, original = map(entry.text_field, ("text", "path", "copyOf"))
        if text or path:
            found.append(Pin(f"p{len(found) + 1}", text or f"@{path}", path, original or entry.id))
    return found
