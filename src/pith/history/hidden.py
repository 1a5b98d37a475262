"""What was forgotten or redacted in one session, and so must not be found in a copy in another.

Ids alone cannot say what is a copy, since every session has a note `n1`. So an entry is known by
its id with its first text, and a note or a pin by its text. Where a deleted session keeps that
text out of reach, an entry is hidden by its id alone, since hiding too much is better than a leak.
"""

import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path

from pith.compaction.notes.stored import note_texts
from pith.compaction.pins import all_pins
from pith.compaction.recall.documents import searched_text
from pith.errors import SessionError
from pith.history.origin import Ancestor
from pith.session.branch import Branch
from pith.session.entries import ContextEdit, CustomEntry, Entry, MessageEntry
from pith.session.file import other_lines
from pith.session.marks import FORGET_ENTRY, PIN_ENTRY, is_own_shortening
from pith.session.tree import Tree

Ancestors = Callable[[Branch], Iterable[Ancestor]]

_MARKS = (f'"{FORGET_ENTRY}"'.encode(), b'"context_edit"')


def may_hide(path: Path) -> bool:
    """A look at the bytes, which spares most files from being decoded twice."""
    return any(mark in line for line in other_lines(path) for mark in _MARKS)


class Hidden:
    def __init__(self) -> None:
        self._forgotten: dict[str, set[int]] = {}
        self._redacted: dict[str, set[int]] = {}
        self._notes: set[str] = set()
        self._pins: set[str] = set()
        self.unreached: dict[str, set[str]] = {}  # These ids are by session, which may be "".

    def learn(self, tree: Tree, ancestors: Ancestors) -> None:
        """Every branch counts, since leaving a branch does not say that its secrets may return."""
        for entry in tree.entries.values():
            if isinstance(entry, ContextEdit) and not is_own_shortening(entry):
                if target := tree.entries.get(entry.target_id):
                    _remember(self._redacted, target)
            elif isinstance(entry, CustomEntry) and entry.custom_type == FORGET_ENTRY:
                if target := tree.entries.get(entry.text_field("id")):
                    _remember(self._forgotten, target)
                else:
                    self._learn_id(
                        entry.text_field("id"), tree.branch_at(entry.parent_id), ancestors
                    )

    def learn_unreached(self, session_id: str, tree: Tree) -> None:
        """Nothing says any more which branch was handed over, so the notes of all of them count."""
        wanted = self.unreached[session_id]
        for leaf_id in tree.entries.keys() - {entry.parent_id for entry in tree.entries.values()}:
            notes = note_texts(tree.branch_at(leaf_id))
            self._notes.update(text for note_id, text in notes if note_id in wanted)

    def applied(self, branch: Branch, *, with_redactions: bool = True) -> Branch:
        """The branch as it would be if all of this had been hidden on it."""
        ids = set(_copies(branch, self._forgotten))
        ids.update(each for each in chain(*self.unreached.values()) if each in branch.positions)
        if self._notes:
            ids.update(note_id for note_id, text in note_texts(branch) if text in self._notes)
        marks = [*_forgotten_pins(branch, self._pins), *map(_forget, ids - branch.forgotten)]
        marks += [
            ContextEdit(id=f"~remove {each}", target_id=each)
            for each in (_copies(branch, self._redacted) if with_redactions else ())
            if branch.content_holder(each) == each
        ]
        return branch.followed_by(marks) if marks else branch

    def _learn_id(self, name: str, branch: Branch, ancestors: Ancestors) -> None:
        """`name` is an id in the nearest branch that has it, or has the form `SESSION_ID/ID`."""
        session_id, _, wanted = name.rpartition("/")
        earlier = (a.branch for a in ancestors(branch) if session_id in ("", a.file.id))
        with suppress(SessionError):  # A search reports the sessions that are missing.
            for holder in chain([] if session_id else [branch], earlier):
                notes = {text for note_id, text in note_texts(holder) if note_id == wanted}
                pins = [pin for pin in all_pins(holder) if pin.id == wanted]
                self._notes |= notes
                self._pins |= {pin.text for pin in pins if not pin.path}
                if wanted in holder.positions:
                    _remember(self._forgotten, holder.entries[holder.positions[wanted]])
                if notes or pins or wanted in holder.positions:
                    return
        self.unreached.setdefault(session_id, set()).add(wanted)


def _forgotten_pins(branch: Branch, texts: set[str]) -> Iterator[Entry]:
    """Each text is pinned and forgotten, since only then does `pin_remover` take it from notes."""
    pins = all_pins(branch)
    gone = {pin.text for pin in pins if pin.id in branch.forgotten}
    for number, text in enumerate(texts - gone if branch.compactions else (), len(pins) + 1):
        yield CustomEntry(id=f"~pin {number}", custom_type=PIN_ENTRY, data={"text": text})
        yield _forget(f"p{number}")


def _forget(name: str) -> Entry:
    return CustomEntry(id=f"~forget {name}", custom_type=FORGET_ENTRY, data={"id": name})


def _remember(known: dict[str, set[int]], entry: Entry) -> None:
    known.setdefault(entry.id, set()).add(_fingerprint(entry))


def _copies(branch: Branch, known: dict[str, set[int]]) -> Iterator[str]:
    for entry_id in known.keys() & branch.positions.keys():
        if _fingerprint(branch.entries[branch.positions[entry_id]]) in known[entry_id]:
            yield entry_id


def _fingerprint(entry: Entry) -> int:
    text = searched_text(entry.message) if isinstance(entry, MessageEntry) else ""
    return zlib.crc32(text.encode("utf-8", "replace"))
