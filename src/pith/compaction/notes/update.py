"""What a reply does to the notes. It counts only as far as it covers the history that it read.

| The reply has                                | Its notes  | The history                    |
|----------------------------------------------|------------|--------------------------------|
| More than a tenth of the notes asked for     | Are used   | Is covered                     |
| Fewer, or one long text that has no notes    | Are added  | Is read again by the next job  |
| None, or a few items in an ordinary answer   | Are not    | Stays, since the job has failed |
"""

import re
from collections.abc import Collection, Iterator
from typing import NamedTuple

from msgspec.structs import replace

from pith.compaction.notes.notebook import KEPT, LINE_WEIGHT, REWRITTEN, Note, Notebook, Section
from pith.compaction.notes.reply import NotesReply
from pith.display import counted
from pith.session.tokens import weight

_COVERING_SHARE = 0.1
_SURE_SHARE = 0.2  # No ordinary answer has this many of the lines that were asked for.
_SURE_HEADINGS = 3
_SHORTEST_SUMMARY_WEIGHT = 600  # Refusals are shorter than this.


class Update(NamedTuple):
    notebook: Notebook
    shortfall: str = ""  # This says why the reply does not cover its history, if it does not.


def has_notes(reply: NotesReply, asked_lines: int) -> bool:
    """An agent that goes on with its work may list a few things too, between its sentences."""
    if not _line_count(reply):
        return False
    is_in_form = len(reply.headings) >= (_SURE_HEADINGS if reply.prose else 1)
    return is_in_form or _line_count(reply) > _SURE_SHARE * asked_lines


def updated(
    notebook: Notebook, reply: NotesReply, asked_lines: int, files: Collection[str] = ()
) -> Update | None:
    """None if the reply is of no use. `files` has the paths that a `Keep:` line may name."""
    if not has_notes(reply, asked_lines):
        summary = "\n".join(dict.fromkeys(reply.prose))
        if weight(summary) < _SHORTEST_SUMMARY_WEIGHT:
            return None
        return Update(_with_new(notebook, [("Summary", summary)]), "it wrote a text and no notes")
    written: list[tuple[Section, str]] = [*reply.notes]
    written += [(KEPT, path) for line in reply.keeps for path in _paths_in(line, files)]
    if _line_count(reply) <= _COVERING_SHARE * asked_lines:
        shortfall = f"it wrote {counted(len(reply.notes), 'note')} of {asked_lines}"
        return Update(_with_new(notebook, written), shortfall)
    return Update(_with_new(_without_named(notebook, reply, set(written)), written))


def _line_count(reply: NotesReply) -> float:
    """A long note counts as several. "Nothing." alone is no note."""
    texts = {text for _, text in reply.notes if not re.fullmatch(r"(?i)\W*no(ne|thing)\W*", text)}
    return sum(max(weight(text) / LINE_WEIGHT, 1) for text in texts)


def _without_named(
    notebook: Notebook, reply: NotesReply, written: set[tuple[Section, str]]
) -> Notebook:
    """Goal and Open leave only for their successors, so a careless reply cannot empty them."""

    def is_in(note: Note, spans: list[range]) -> bool:
        # A range that ends at a note which never existed is a misreading, or a guess.
        is_named = any(note.number in s and s.stop <= notebook.next_number for s in spans)
        return is_named and (note.section, note.text) not in written

    sections = {section for section, _ in written}
    staying, retired, shelved = [], [], []
    for note in notebook.notes:
        is_rewritten = note.section in REWRITTEN
        if note.section in sections if is_rewritten else is_in(note, reply.retires):
            retired.append(note)
        elif is_in(note, reply.shelves) and not is_rewritten and note.section != KEPT:
            shelved.append(note)
        else:
            staying.append(note)
    gone = {note.number for note in retired + shelved}
    whole = {note.number: note for note in notebook.shed}  # These may be shown without a middle.
    return Notebook(
        notes=tuple(staying),
        retired=(*notebook.retired, *(whole.get(note.number, note) for note in retired)),
        shed=(
            *(whole.get(note.number, note) for note in shelved),
            *(note for note in notebook.shed if note.number not in gone),
        ),
        next_number=notebook.next_number,
        newest_from=notebook.next_number,
    )


def _with_new(notebook: Notebook, written: list[tuple[Section, str]]) -> Notebook:
    """A note that is written again keeps its number. The files named last get room first."""
    known = {(note.section, note.text) for note in notebook.notes}
    notebook = notebook.with_notes(line for line in dict.fromkeys(written) if line not in known)
    ranks = {text: rank for rank, (_, text) in enumerate(dict.fromkeys(written))}
    kept = sorted(notebook.kept, key=lambda note: ranks.get(note.text, len(ranks)))
    return replace(notebook, notes=(*notebook.written, *kept))


def _paths_in(line: str, files: Collection[str]) -> Iterator[str]:
    """A name counts if it can mean only one of the files, whatever folders it leaves out."""
    for part in re.split(r"[,;，、]", re.sub(r"\s\(.*?\)", "", line)):
        for word in [part, *part.split()]:
            name = "/" + word.strip(" `*\"'@").rstrip(".:`").removeprefix("./").lstrip("/")
            same = [path for path in files if name.endswith(f"/{path.lstrip('/')}")]
            longer = [path for path in files if path.endswith(name)]
            if same or len(longer) == 1:
                yield max(same, key=len) if same else longer[0]
