"""The sections that tell what happened: a model's narrative, and the messages that followed it."""

from collections.abc import Sequence

from pith.compaction.ledger.facts import Facts
from pith.compaction.ledger.text import excerpt, fenced, one_line, quoted, two_ends
from pith.session.messages import AssistantMessage, CustomMessage
from pith.session.tokens import weight

NARRATIVE_HEADING = "## Narrative"
NOTES_HEADING = "## Where the work stood"

_SMALLEST_NOTE = 160


def narrative_section(narrative: str, is_current: bool, room: int) -> str:
    """`room` is for the narrative's own text. Its end holds the next steps, so the middle goes."""
    text = two_ends(narrative, room)
    if not text.strip():
        return ""
    if weight(block := fenced(text)) > room + 32:
        block = two_ends(quoted(text), room)
    age = "" if is_current else " at an earlier point"
    return f"{NARRATIVE_HEADING}\nA model's account{age}, not the user's words.\n{block}"


def notes_section(facts: Sequence[Facts], room: int) -> str:
    """The messages that closed each run, and the latest remarks of a run that is still going.

    The newest gets half of the room, and each older one a part of what is left.
    """
    notes: list[str] = []
    room -= len(NOTES_HEADING)
    remarks = 3
    seen = set()
    for fact in reversed(facts):
        if room < _SMALLEST_NOTE:
            break
        if not (text := fact.prose.strip()) or text in seen:
            continue
        seen.add(text)
        limit = max(room // 3, _SMALLEST_NOTE)
        match fact.message:
            case AssistantMessage() as reply if reply.calls or reply.failed:
                remarks -= 1
                if remarks < 0 and (len(text) < 2 * _SMALLEST_NOTE or reply.failed):
                    continue
                author, limit = "Assistant, while working", min(limit, 600)
            case AssistantMessage():
                author, limit = "Assistant", max(limit, room // 2 if remarks > -1000 else 0)
                remarks = -1000
            case CustomMessage(custom_type=kind):
                author, limit = f"Extension {one_line(excerpt(kind, 40), 40)}", _SMALLEST_NOTE
            case _:
                author = "Summary of other work"
        label = f"[{fact.id}] {author}:"
        body = quoted(two_ends(excerpt(text, limit), (limit - len(label)) * 9 // 10, 0.65))
        if (cost := weight(note := f"{label}\n{body}") + 1) <= room:
            notes.append(note)
            room -= cost
    return "\n".join([NOTES_HEADING, *reversed(notes)]) if notes else ""
