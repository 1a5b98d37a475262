"""What was forgotten or redacted in one session, and so must not be found in a copy in another.

Ids alone cannot say what is a copy, since every session has a note `n1`. So an entry or a note is
known by its id with its text, and a pin by the entry that first made it. Where a deleted session
keeps that text out of reach, an entry is hidden by its id alone, since hiding too much is better
than a leak.
"""

import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path

from pith.checkpoint.notebook import note_texts
from pith.checkpoint.pins import all_pins
from pith.errors import SessionError
from pith.recall.documents import searched_text
from pith.recall.sessions import SessionFile
from pith.session import entries
from pith.session.branch import Branch, Tree
from pith.session.entries import FORGET_ENTRY, PIN_ENTRY, ContextEdit, CustomEntry, Entry
from pith.session.file import other_lines
from pith.session.stored import inherited

Ancestors = Callable[[Branch], Iterable[tuple[SessionFile, Branch]]]
"""It gives the branches that one came from, nearest first, each up to its hand-over."""

_MARKS = (f'"{FORGET_ENTRY}"'.encode(), b'"context_edit"')


def may_hide(path: Path) -> bool:
    """A look at the bytes, which spares most files from being decoded twice."""
    return any(mark in line for line in other_lines(path) for mark in _MARKS)


class Hidden:
    def __init__(self) -> None:
        self._forgotten: dict[str, set[int]] = defaultdict(set)
        self._redacted: dict[str, set[int]] = defaultdict(set)
        self._notes: set[tuple[str, str]] = set()
        self._pins: set[tuple[str, str]] = set()
        self.unreached: dict[str, set[str]] = {}  # These ids are by session, which may be "".

    def learn(self, tree: Tree, ancestors: Ancestors) -> None:
        """Every branch counts, since leaving a branch does not say that its secrets may return."""
        for entry in tree.entries.values():
            if isinstance(entry, ContextEdit) and not entries.is_own_shortening(entry):
                if target := tree.entries.get(entry.target_id):
                    self._redacted[target.id].add(_fingerprint(target))
            elif isinstance(entry, CustomEntry) and entry.custom_type == FORGET_ENTRY:
                if target := tree.entries.get(name := entry.text_field("id")):
                    self._forgotten[name].add(_fingerprint(target))
                else:
                    self._learn_id(name, tree.branch_at(entry.parent_id), ancestors)

    def learn_unreached(self, session_id: str, tree: Tree) -> None:
        """Nothing says any more which branch was handed over, so the notes of all of them count."""
        wanted = self.unreached[session_id]
        for leaf_id in tree.entries.keys() - {entry.parent_id for entry in tree.entries.values()}:
            notes = note_texts(tree.branch_at(leaf_id))
            self._notes.update(note for note in notes if note[0] in wanted)

    def new_on(self, branch: Branch) -> list[str]:
        """The ids on this branch of what is forgotten, which the branch does not say itself."""
        unreached = set(chain(*self.unreached.values()))
        ids = {*_copies(branch, self._forgotten), *(unreached & branch.positions.keys())}
        if self._forgotten or unreached:
            ids |= inherited(branch).entry_ids & {*self._forgotten, *unreached}
        if self._notes:
            ids.update(note_id for note_id, _ in self._notes.intersection(note_texts(branch)))
        if self._pins:
            ids.update(pin.id for pin in all_pins(branch) if (pin.first_id, pin.text) in self._pins)
        return sorted(ids - branch.forgotten)

    def applied(self, branch: Branch, *, with_redactions: bool = True) -> Branch:
        """The branch as it would be if all of this had been hidden on it."""
        marks = [*_forgotten_pins(branch, self._pins), *map(_forget, self.new_on(branch))]
        marks += [
            ContextEdit(id=f"~remove {each}", target_id=each)
            for each in (_copies(branch, self._redacted) if with_redactions else ())
            if branch.content_holder(each) == each
        ]
        return branch.followed_by(marks) if marks else branch

    def _learn_id(self, name: str, branch: Branch, ancestors: Ancestors) -> None:
        """`name` is an id in the nearest branch that has it, or has the form `SESSION_ID/ID`."""
        session_id, _, wanted = name.rpartition("/")
        earlier = (each for file, each in ancestors(branch) if session_id in ("", file.id))
        with suppress(SessionError):  # A search reports the sessions that are missing.
            for holder in chain([] if session_id else [branch], earlier):
                notes = {note for note in note_texts(holder) if note[0] == wanted}
                pins = [pin for pin in all_pins(holder) if pin.id == wanted]
                self._notes |= notes
                self._pins |= {(pin.first_id, pin.text) for pin in pins}
                if (at := holder.positions.get(wanted)) is not None:
                    self._forgotten[wanted].add(_fingerprint(holder.entries[at]))
                if notes or pins or wanted in holder.positions:
                    return
        self.unreached.setdefault(session_id, set()).add(wanted)


def _forgotten_pins(branch: Branch, known: set[tuple[str, str]]) -> Iterator[Entry]:
    """Each text is pinned and forgotten, since only then does `pin_remover` take it from notes."""
    pins, texts = all_pins(branch), {text for _, text in known if not text.startswith("@")}
    gone = {pin.text for pin in pins if pin.id in branch.forgotten}
    for number, text in enumerate(texts - gone if branch.compactions else (), len(pins) + 1):
        yield CustomEntry(id=f"~pin {number}", custom_type=PIN_ENTRY, data={"text": text})
        yield _forget(f"p{number}")


def _forget(name: str) -> Entry:
    return CustomEntry(id=f"~forget {name}", custom_type=FORGET_ENTRY, data={"id": name})


def _copies(branch: Branch, known: dict[str, set[int]]) -> Iterator[str]:
    for entry_id in known.keys() & branch.positions.keys():
        if _fingerprint(branch.entries[branch.positions[entry_id]]) in known[entry_id]:
            yield entry_id


def _fingerprint(entry: Entry) -> int:
    text = searched_text(entry.message) if isinstance(entry, entries.MessageEntry) else ""
    return zlib.crc32(text.encode("utf-8", "replace"))
