"""Pins: texts that the user wants in every checkpoint, word for word."""

from typing import NamedTuple

from pith.compaction.text import labelled
from pith.errors import SessionError
from pith.session.branch import Branch
from pith.session.marks import PIN_ENTRY
from pith.session.tokens import weight

HEADING = "## Pinned"
MAX_WEIGHT = 4000  # Of all pins together.


class Pin(NamedTuple):
    id: str
    text: str


def pins(branch: Branch) -> list[Pin]:
    """Those that are not forgotten."""
    return [pin for pin in _all_pins(branch) if pin.id not in branch.forgotten]


def new_pin(branch: Branch, text: str) -> Pin:
    """The pin that a `PIN_ENTRY` with this text would make, if it is allowed."""
    pin, present = Pin(f"p{len(_all_pins(branch)) + 1}", text.strip()), pins(branch)
    if not pin.text:
        raise SessionError("a pin needs some text")
    if same := next((other for other in present if other.text == pin.text), None):
        raise SessionError(f"that is pinned already, as {same.id}")
    if (total := sum(weight(each.text) for each in [*present, pin])) > MAX_WEIGHT:
        raise SessionError(
            f"pins may hold {MAX_WEIGHT:,} characters in all, and this one would make {total:,}; "
            "shorten it, or forget another"
        )
    return pin


def forgotten_history(branch: Branch) -> list[str]:
    """The ids of the notes and messages that are forgotten, as opposed to pins."""
    forgotten = branch.forgotten and branch.forgotten - {pin.id for pin in _all_pins(branch)}
    return sorted(forgotten)


def pinned_section(branch: Branch) -> str:
    lines = [labelled(f"- {pin.id}", pin.text) for pin in pins(branch)]
    return "\n".join([HEADING, "By the user, to be kept in mind always.", *lines]) if lines else ""


def _all_pins(branch: Branch) -> list[Pin]:
    texts = [entry.text_field("text") for entry in branch.custom_since(0, PIN_ENTRY)]
    return [Pin(f"p{number}", text) for number, text in enumerate(filter(None, texts), 1)]
