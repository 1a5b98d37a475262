"""Telling cheaply whether a session's file can change the hits of a search. Few of many can.

Only lines with enough of the query's words are decoded, and only their texts are scored. They may
be hidden or on another branch, so they are never shown: they only decide that the file is read.
"""

from collections.abc import Callable, Iterator
from pathlib import Path

from pith.compaction.notes.stored import note_texts
from pith.compaction.recall.documents import searched_text
from pith.compaction.recall.scanning import Scan
from pith.session.branch import Branch
from pith.session.entries import CompactionEntry, ContextEdit, Entry, MessageEntry
from pith.session.file import entries_in, line_batches
from pith.session.messages import UserMessage


def may_change(scan: Scan, path: Path, pause: Callable[[], None]) -> bool:
    for lines in line_batches(path):
        entries = entries_in(path, scan.ranking.hopeful_lines(lines, scan.floor))
        if scan.would_take([text for entry in entries for text in _texts(entry)]):
            return True
        pause()
    return False


def _texts(entry: Entry) -> Iterator[str]:
    if isinstance(entry, MessageEntry):
        yield searched_text(entry.message)
    elif isinstance(entry, CompactionEntry):
        yield from (text for _, text in note_texts(Branch([entry])))
    elif isinstance(entry, ContextEdit) and entry.replacement:
        yield searched_text(UserMessage(content=entry.replacement.content))
