"""Reading a model's reply into a notebook. What does not have the shape of notes is kept whole."""

import re
from dataclasses import dataclass, field

from msgspec.structs import replace

from pith.compaction.notes.notebook import HEADINGS, REWRITTEN, Note, Notebook, Section
from pith.masking import mask

_RETIRE = re.compile(r"[\s*_`#>-]*retire[*_`]*\s*[:：](.*)", re.IGNORECASE)
_IDS = re.compile(r"\bn(\d{1,9})(?:\s*(?:[-–]|to)\s*n?(\d{1,9}))?", re.IGNORECASE)
# Ids in a remark are not retired, as in "none (n3 still holds)" or "n4; n3 still holds".
_REMARK = re.compile(r"\(.*?\)|(?:\bnone\b|[;—]|\. ).*", re.IGNORECASE)
_HEADING = re.compile(r"(#{1,6}) +(.+)|\*\*([^*]+)\*\*:?|(\w+):")
_BULLET = re.compile(r"(?:[-*•]|\d{1,3}[.)]) +(?:\[?n\d+\]?:? +)?")
_FENCED_REPLY = re.compile(r"```\w*\n(.*)\n```", re.DOTALL)
_MAX_HEADING_WORDS = 4


@dataclass
class NotesReply:
    retires: list[range] = field(default_factory=list)
    sections: dict[Section, list[str]] = field(default_factory=dict)
    rest: str = ""  # What stood under no heading that was asked for.


def parse_reply(text: str) -> NotesReply:
    text = mask(text.strip())
    if fenced := _FENCED_REPLY.fullmatch(text):
        text = fenced[1]
    reply = NotesReply()
    rest: list[str] = []
    lines: list[str] | None = None  # The notes of the section that is being read.
    depth, topic, in_code = 0, "", False
    for line in text.splitlines():
        heading = None if in_code else _HEADING.fullmatch(line.rstrip())
        title = heading[heading.lastindex or 0].strip("*: ") if heading else ""
        level = len(heading[1] or "") if heading else 0
        in_code ^= line.lstrip().startswith("```") and line.count("```") == 1
        is_note = lines is not None and line.startswith("- ")
        if not is_note and (retire := _RETIRE.fullmatch(line)):
            spans = _IDS.findall(_REMARK.sub("", retire[1]))
            reply.retires += [range(int(first), int(last or first) + 1) for first, last in spans]
        elif lines is not None and heading and depth and not 0 < level <= depth:
            topic = f"{title}: "  # A subheading. Its notes must be understood without it.
        elif section := _section_named(title):
            lines, depth, topic = reply.sections.setdefault(section, []), level, ""
        elif lines is None or level:
            lines = None
            rest.append(line)
        elif (bullet := _BULLET.match(line)) or not lines:
            lines.append(topic + line[bullet.end() if bullet else 0 :].strip())
        else:
            lines[-1] = f"{lines[-1]} {line.strip()}".strip()
    reply.rest = "\n".join(rest).strip()
    if reply.sections and "\n" not in reply.rest and reply.rest.endswith(":"):
        reply.rest = ""  # Only an introduction, such as "Here are the notes:".
    return reply


def apply_reply(notebook: Notebook, reply: NotesReply) -> Notebook:
    """Retire what the reply names, and number what is new in it.

    `Goal` and `Open` leave only for their successors, so that a careless reply cannot empty them.
    """
    written: list[tuple[Section, str]] = [("Summary", reply.rest)] if reply.rest else []
    for section, lines in reply.sections.items():
        written += [(section, line) for line in dict.fromkeys(lines) if line]
    repeated = set(written)
    staying: list[Note] = []
    leaving: list[Note] = []
    for note in notebook.notes:
        if note.section in REWRITTEN:
            leaves = any(reply.sections.get(note.section, ()))
        else:
            is_named = any(note.number in span for span in reply.retires)
            leaves = is_named and (note.section, note.text) not in repeated
        (leaving if leaves else staying).append(note)
    known = {(note.section, note.text) for note in staying}
    return replace(
        notebook,
        notes=tuple(staying),
        retired=(*notebook.retired, *leaving),
        newest_from=notebook.next_number,
    ).with_notes(line for line in written if line not in known)


def _section_named(title: str) -> Section | None:
    """Models vary a heading a little, as in "What was learned" or "Failed approaches"."""
    words = re.findall(r"\w+", title.lower())
    named = [heading for heading in HEADINGS if heading.lower() in words]
    is_negated = "not" in words
    return named[0] if named and len(words) <= _MAX_HEADING_WORDS and not is_negated else None
