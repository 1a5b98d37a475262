"""The sections that tell what happened: a model's narrative, and the messages that followed it."""

from collections.abc import Sequence

from pith.compaction.ledger.facts import Facts
from pith.compaction.ledger.text import excerpt, fenced, one_line, quoted, two_ends
from pith.session.messages import AssistantMessage, CustomMessage
from pith.session.tokens import weight

NARRATIVE_HEADING = "## Narrative"
NOTES_HEADING = "## Where the work stood"

_NOTE = 400  # A note cut shorter than this says too little to be worth its place.
_LATEST_REMARKS = 3


def narrative_section(narrative: str, is_current: bool, room: int) -> str:
    """`room` is for the narrative's own text. Its end holds the next steps, so the middle goes."""
    text = two_ends(narrative, room)
    if not text.strip():
        return ""
    if weight(block := fenced(text)) > room + 32:  # It holds a very long row of backticks.
        block = two_ends(quoted(text), room)
    age = "" if is_current else " at an earlier point"
    return f"{NARRATIVE_HEADING}\nA model's account{age}, not the user's words.\n{block}"


def notes_section(facts: Sequence[Facts], room: int) -> str:
    """The messages that closed each run, and the remarks of a run that is still going.

    The newest may take half of the room, and each older one half of what is left.
    """
    notes: dict[str, str] = {}
    room -= len(NOTES_HEADING)
    remarks_floor = room // 2
    for fact in reversed(facts):
        if room < _NOTE // 2:
            break
        if not (text := fact.prose.strip()) or text in notes:
            continue
        limit = min(max(room // 2, _NOTE), room)
        match fact.message:
            case AssistantMessage() as reply if reply.calls or reply.failed:
                is_passing = len(notes) >= _LATEST_REMARKS and len(text) < _NOTE // 2
                if is_passing or room < remarks_floor:
                    continue
                author, limit = "Assistant, while working", min(limit, 2 * _NOTE)
            case AssistantMessage():
                author, remarks_floor = "Assistant", room
            case CustomMessage(custom_type=kind):
                author, limit = f"Extension {one_line(excerpt(kind, 40), 40)}", _NOTE // 2
            case _:
                author = "Summary of other work"
        label = f"[{fact.id}] {author}:\n"
        notes[text] = label + two_ends(quoted(excerpt(text, limit)), limit - weight(label) - 1, 0.7)
        room -= weight(notes[text]) + 1
    return "\n".join([NOTES_HEADING, *reversed(notes.values())]) if notes else ""
