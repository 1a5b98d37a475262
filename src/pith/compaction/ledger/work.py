"""The sections on the work itself: errors, files and commands, each with its names.

First the lines that matter in themselves get a share of the room. Then names are placed, the most
likely to be needed first, each on the line of the file or command that it came from.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from msgspec import Struct

from pith.compaction.ledger.facts import Facts
from pith.compaction.ledger.names import names_in
from pith.compaction.ledger.text import counted, excerpt, one_line
from pith.compaction.ledger.totals import Totals
from pith.session.tokens import weight

ERRORS = "## Errors not seen resolved"
CHANGED = "## Files changed"
READ = "## Files read"
COMMANDS = "## Commands and other calls"
MENTIONED = "## Names in messages left out"
HEADINGS = (ERRORS, CHANGED, READ, COMMANDS, MENTIONED)

_NOTE_ROOM = 80
_FILE_BONUS = 3  # Most calls name a file.
_HALF_LIFE = 100  # In entries: the age at which a mention counts half.
_MAX_ERRORS = 5
_ERROR_REACH = 200  # In entries. An older error has most likely been resolved in another way.


class Line(Struct):
    heading: str
    text: str
    position: int
    names: list[str] = []

    def __str__(self) -> str:
        return f"{self.text} · {', '.join(self.names)}" if self.names else self.text


class Work:
    """`recent` is the dropped history that is read closely, and `kept` the tail."""

    def __init__(self, totals: Totals, recent: Sequence[Facts], kept: Sequence[Facts]) -> None:
        self._recent = recent
        self._kept = kept
        self._changed = totals.changed
        self._read = totals.read
        self._runs: dict[str, Facts] = {}  # The last attempt at each thing, newest first.
        for fact in reversed(recent):
            if fact.reading.step and not fact.file:
                self._runs.setdefault(fact.subject, fact)
        self._lines: dict[str, Line] = {}
        self._headings: set[str] = set()
        self._shown: set[str] = set()
        self._room = 0

    def sections(self, room: int, said: str) -> list[str]:
        """The sections within `room`. Names in `said` or in the tail are not repeated."""
        self._room = room - _NOTE_ROOM
        self._shown.update(names_in(said))
        for fact in self._kept:
            for names, _ in fact.reading.mentions:
                self._shown.update(names)
        changed = list(reversed(self._changed))
        read = [path for path in reversed(self._read) if path not in self._changed]
        steps = [(fact, fact.reading.step) for fact in self._runs.values()]
        acts = [fact for fact, step in steps if step and not step.only_looks]

        self._add_all(islice(self._errors(), _MAX_ERRORS), room // 10)
        self._add_all(map(self._file_line, changed), room // 5)
        self._add_all(map(self._file_line, read), room // 10)
        self._add_all(map(self._run_line, acts), room // 10)
        self._place_names()
        self._add_all(map(self._file_line, changed + read), self._room)
        self._add_all(map(self._run_line, acts), room // 5)
        self._add_all(map(self._run_line, self._runs.values()), room // 20)

        lines = sorted(self._lines.values(), key=lambda line: line.position)
        sections = [
            "\n".join([heading, *(str(line) for line in lines if line.heading == heading)])
            for heading in HEADINGS
            if heading in self._headings
        ]
        return [*sections, self._left_out(len(read), lines)]

    def _left_out(self, read: int, lines: list[Line]) -> str:
        headings = [line.heading for line in lines]
        counts = {
            "changed file": len(self._changed) - headings.count(CHANGED),
            "read file": read - headings.count(READ),
        }
        parts = [counted(number, noun) for noun, number in counts.items() if number]
        if any(fact.subject not in self._lines for fact in self._runs.values()):
            parts.append("some commands")
        return f"(Left out: {', '.join(parts)}.)" if parts else ""

    # Lines

    def _errors(self) -> Iterator[tuple[str, Line]]:
        """Failures that no later attempt at the same thing has followed, newest first."""
        tried = {_attempt(fact) for fact in self._kept}
        for fact in reversed(self._recent[-_ERROR_REACH:]):
            attempt, step = _attempt(fact), fact.reading.step
            if step and step.failed and attempt not in tried:
                title = f"{step.title.split()[0]} {_path(fact.file)}" if fact.file else step.title
                text = f"- [{fact.id}] `{title}` → {step.status}{_detail(step.detail)}"
                key = f"error {fact.id}" if fact.file else fact.subject
                yield key, Line(ERRORS, text, fact.position)
            tried.add(attempt)

    def _file_line(self, path: str) -> tuple[str, Line]:
        fact = self._changed.get(path) or self._read[path]
        heading = CHANGED if path in self._changed else READ
        return f"file {path}", Line(heading, f"- {_path(path)} [{fact.id}]", fact.position)

    def _run_line(self, fact: Facts, *, brief: bool = False) -> tuple[str, Line]:
        step = fact.reading.step
        if step is None:
            author = "user" if fact.speech else "reply"
            return fact.subject, Line(MENTIONED, f"- [{fact.id}] {author}", fact.position)
        title = step.brief if brief else step.title
        is_plain = (brief or step.only_looks) and step.status in ("ok", "exit 0")
        ending = "" if is_plain else f" → {step.status}"
        text = f"- [{fact.id}] `{title}`{ending}" + ("" if brief else _detail(step.detail))
        return fact.subject, Line(COMMANDS, text, fact.position)

    def _home_line(self, fact: Facts) -> tuple[str, Line]:
        """A line that is shown only for its names."""
        if fact.is_about_file:
            return self._file_line(fact.file)
        return self._run_line(self._runs.get(fact.subject, fact), brief=True)

    def _add_all(self, lines: Iterable[tuple[str, Line]], share: int) -> None:
        floor = max(self._room - share, 0)
        for key, line in lines:
            # A share that is too small for its first line still gets it.
            if key not in self._lines and not self._add(key, line, floor):
                if line.heading not in self._headings:
                    self._add(key, line, 0)
                return

    def _add(self, key: str, line: Line, floor: int) -> bool:
        cost = weight(line.text) + 1
        if line.heading not in self._headings:
            cost += len(line.heading) + 2
        if self._room - cost < floor:
            return False
        self._room -= cost
        self._lines[key] = line
        self._headings.add(line.heading)
        self._shown.update(names_in(line.text))
        return True

    # Names

    def _place_names(self) -> None:
        scores = self._scores()
        homes = self._homes()
        shown, lines = self._shown, self._lines
        for name in sorted(scores, key=scores.__getitem__, reverse=True):
            if self._room < 16:
                return
            fact = homes[name]
            if name not in shown and fact.subject not in lines:
                self._add(*self._home_line(fact), len(name) + 4)
            # The line's own text may have shown the name.
            if name in shown or not (line := lines.get(fact.subject)):
                continue
            cost = len(name) + (2 if line.names else 5)
            if cost <= self._room:
                self._room -= cost
                line.names.append(name)
                shown.add(name.partition(".")[0])

    def _scores(self) -> dict[str, float]:
        scores: dict[str, float] = {}
        get = scores.get
        for age, fact in enumerate(reversed(self._recent)):
            freshness = 1 / (1 + age / _HALF_LIFE)
            for names, strength in fact.reading.mentions:
                gain = strength * freshness
                for name in names:
                    scores[name] = get(name, 0) + gain
        return {
            name: score * _FILE_BONUS if "." in name else score
            for name, score in scores.items()
            if name not in self._shown
        }

    def _homes(self) -> dict[str, Facts]:
        """Where each name belongs: where it is declared, else on a line that is shown anyway."""
        sources = [fact for fact in self._recent if fact.reading.mentions]
        sources.sort(key=lambda f: (f.subject in self._lines, bool(f.file), bool(f.reading.step)))
        homes = {
            name: fact for fact in sources for names, _ in fact.reading.mentions for name in names
        }
        return homes | {name: fact for fact in sources for name in fact.reading.declared}


def _attempt(fact: Facts) -> tuple[str, bool]:
    """What a step tried to do. Reading a file does not mend a failed edit of it."""
    step = fact.reading.step
    return fact.file or (step.goal if step else ""), fact.edits_file


def _path(path: str) -> str:
    return one_line(excerpt(path, 200), 200)


def _detail(detail: str) -> str:
    return f': "{detail}"' if detail else ""
