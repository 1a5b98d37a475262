"""Reading a model's reply, in the forms in which models really write notes.

Each line is first told apart by its own shape: a heading, a command such as `Retire:`, an item
of a list or plain text. The headings then say which section each item belongs to, and the
commands which earlier notes are to leave.

A reply counts only as far as it covers its history, so no model does worse than excerpts.

| The reply has                              | Its notes | The history                             |
|--------------------------------------------|-----------|-----------------------------------------|
| At least 40% of the lines asked for        | Are used  | Is covered                              |
| Fewer, or no end, or only one long text    | Are added | Keeps its excerpts, and is read again   |
| None, or a few items in an ordinary answer | Are not   | Is left to `onError`, as the job failed |
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from string import punctuation
from typing import Literal, NamedTuple

from pith.checkpoint.notebook import HEADINGS, LINE_WEIGHT, Heading
from pith.display import counted
from pith.errors import CutOffError
from pith.session.tokens import weight
from pith.summarize import model
from pith.summarize.prompts import without_tagged

Command = Literal["retire", "shelve", "keep"]

_COMMANDS: dict[str, Command] = {"retir": "retire", "shelv": "shelve", "ke": "keep"}
_COMMAND = re.compile(
    r"(?i)[\s*_`#>•\d.)-]*(?:notes? to )?(retir(?=ed?\b)|shelv(?=ed?\b)|ke(?=ep\b|pt\b))\w+"
    r"(?: notes?| ids?| texts?| files?)?[*_` ]*(?:[:：][*_ ]*|$|(?<= )(?=n\d))(.*)"
)
_HEADING = re.compile(r" {0,3}(#{1,6}) *([^\s#].*)")
# A title in bold or before a colon may have a number in front of it, and a first note after it.
_TITLE = re.compile(
    r"(?:\d\W{1,2}|[-*•] )?"
    r"(?:(?:\*\*|__)([^*_]{1,60})(?:\*\*|__)[:：]?|([^:：]{1,40})(?:[:：]|$))(.*)"
)
_ITEM = re.compile(
    r"(\s*)(?:[-*+•–—] +|[-•・](?=[^\W\d])|\d{1,3}[.)] +|\d{1,3}、|(?=\|)|(?=n\d+:? ))"
)
_OWN_NUMBER = re.compile(r"^(?:\[n\d+\]|n\d+):? +")
_RULE = re.compile(r"[\s|:*_=-]*")
_NOTHING = re.compile(r"(?i)\W*(?:none|nothing|n/?a|无|なし|없음)?(?: new| yet)?\W*")
_SAME = re.compile(
    r"(?i)\W*(?:unchanged|no changes?|(?:the )?same(?: as \w+)?|as before|不变|同上)\W*"
)
_TOOL_CALL = re.compile(
    r"(?m)^(?:<\W{0,2}(?:[\w:]*tool.?(?:call|use)|[\w:]*function|invoke)|\[TOOL_CALLS\]"
    r"|\[Assistant calls |\[?\{\s*\"(?:name|tool|function|tool_calls)\")"
)
_UNMARKED = 7  # A title with no "#" is below all that have one.
_COVERING_SHARE = 0.4
_SURE_SHARE = 0.2  # No ordinary answer has this many of the lines that were asked for.
_SURE_HEADINGS = 3
_SHORTEST_ECHO_WORDS = 5  # Fewer words may be in the task and in a note by chance.


@dataclass
class NotesReply:
    retires: list[range] = field(default_factory=list)
    shelves: list[range] = field(default_factory=list)
    keeps: list[str] = field(default_factory=list)  # Each may name several files.
    notes: list[tuple[Heading, str]] = field(default_factory=list)
    headings: set[Heading] = field(default_factory=set)  # The reply itself named these.
    prose: list[str] = field(default_factory=list)  # These lines stand before or after the notes.
    shortfall: str = ""  # This says why the reply does not cover its history.


class _Title(NamedTuple):
    text: str
    level: int
    rest: str = ""


def judged(reply: model.Reply, request: str, asked_lines: int) -> NotesReply:
    """A weak model may copy the request. Lines of the task itself are never notes, and lines of
    the history stay only in a reply that covers enough without them.
    """
    cut_off = None
    try:
        text = model.accept(reply, sectioned=False)
    except CutOffError as error:
        cut_off, text = error, model.without_thinking(reply.text).rpartition("\n")[0]
    task = _letters(without_tagged(request)).replace(b"\n", b"")
    quoted = set(_letters(request).splitlines())
    lines = [line for line in text.splitlines() if not _is_echo(line, task)]
    own = [line for line in lines if not (_is_long(line) and _letters(line) in quoted)]
    parsed = parse_reply("\n".join(own))
    count = _line_count(parsed)
    # An agent that goes on with its work may list a few things too, between its sentences.
    is_in_form = len(parsed.headings) >= (_SURE_HEADINGS if parsed.prose else 1)
    if not (count and (is_in_form or count > _SURE_SHARE * asked_lines)):
        if cut_off:
            raise cut_off
        return NotesReply(prose=parsed.prose)
    if cut_off:
        parsed.shortfall = "its reply was cut off"
    elif count < _COVERING_SHARE * asked_lines:
        parsed.shortfall = f"it wrote {counted(len(parsed.notes), 'note')} of {asked_lines}"
    return parsed if parsed.shortfall or own == lines else parse_reply("\n".join(lines))


def _letters(text: str) -> bytes:
    """Without the case, marks and numbers of notes that a copy may have changed.

    A request can have a megabyte, and bytes are stripped many times faster than text.
    """
    plain = re.sub(r"n\d+ ", "", text.lower().replace("•", ""))
    return plain.encode(errors="ignore").translate(None, f"{punctuation} \t".encode())


def _is_long(line: str) -> bool:
    """Headings and commands are short, and a good reply has them in common with its request."""
    return len(re.findall(r"\w+", re.sub(r"n\d+", "", line))) >= _SHORTEST_ECHO_WORDS


def _is_echo(line: str, task: bytes) -> bool:
    is_tag = re.fullmatch(r"</?\w+>", line.strip())
    return bool(is_tag) or (_is_long(line) and _letters(line) in task)


def _line_count(reply: NotesReply) -> float:
    """A long note counts as several. "Nothing." alone is no note."""
    texts = {text for _, text in reply.notes if not re.fullmatch(r"(?i)\W*no(ne|thing)\W*", text)}
    return sum(max(weight(text) / LINE_WEIGHT, 1) for text in texts)


def parse_reply(text: str) -> NotesReply:
    """A reply that holds a tool call as text is the agent's next step, and has no notes."""
    lines = _joined_code(text.strip().splitlines())
    if _TOOL_CALL.search("\n".join(lines)):
        return NotesReply()
    reader = _Reader(_translated_headings(lines))
    last_item = max((n for n, line in enumerate(lines) if _ITEM.match(line)), default=len(lines))
    for number, line in enumerate(lines):
        reader.read(line, is_after_items=number > last_item)
    reply = reader.reply
    reply.notes = [
        (section, note)
        for section, note in _without_repeats(reply.notes)
        if note
        and not _SAME.fullmatch(note)
        and (section == "Open" or not _NOTHING.fullmatch(note))
    ]
    return reply


def _without_repeats(notes: list[tuple[Heading, str]]) -> list[tuple[Heading, str]]:
    """A weak model lists the same facts under several headings. Open may restate the goal."""
    first: dict[tuple[bool, str], tuple[Heading, str]] = {}
    for section, text in notes:
        first.setdefault((section == "Open", text.lower().rstrip(". ")), (section, text))
    return list(first.values())


class _Reader:
    def __init__(self, translated: dict[str, Heading]) -> None:
        self.reply = NotesReply()
        self._translated = translated
        self._section: Heading | None = None
        self._level = _UNMARKED  # This is the level of the section's heading.
        self._is_listed = False  # The heading has a bullet, as in "- Goal: Ship it."
        self._topic = ""  # The notes under a subheading must be understood without it.
        self._command: Command | None = None  # Set while the lines are a command's list.
        self._indent: int | None = None  # The section's items have this, once there is one.
        self._goes_on = False  # The line before this one belongs to a note.

    def read(self, line: str, *, is_after_items: bool) -> None:
        item, goes_on = _ITEM.match(line), self._goes_on
        text = line[item.end() if item else 0 :].strip()
        self._goes_on = False
        if _RULE.fullmatch(line) or self._read_command(line, item) or self._read_title(line, item):
            return
        is_indented = len(line) - len(line.lstrip()) > (self._indent or 0) + 1
        if self._command and not (item or self._command == "keep" or re.match(r"\W*n\d", text)):
            self._command = None  # What is listed after a sentence is about something else.
            self.reply.prose.append(line)
        elif self._command:
            self._obey(self._command, text, is_list_item=True)
        elif self._indent is not None and (is_indented or (goes_on and not item)):
            section, note = self.reply.notes[-1]
            self.reply.notes[-1] = section, f"{note} {line.strip()}"
            self._goes_on = True
        elif item or (self._section and not (is_after_items and self._indent is not None)):
            self._indent = len(item[1]) if item else self._indent
            self._add(text)
        else:
            self.reply.prose.append(line)

    def _read_command(self, line: str, item: re.Match[str] | None) -> bool:
        if (match := _COMMAND.fullmatch(line)) is None:
            return False
        command, rest = _COMMANDS[match[1].lower()], match[2].strip()
        is_bare = re.fullmatch(r"(?i)none\W*|(?:n\d+\W*)*", rest) or (
            command == "keep" and all(re.search(r"\w[./]\w", word) for word in rest.split())
        )
        if item and self._section and not is_bare:
            return False  # It is a note, such as "- Keep: the API must not change."
        self._obey(command, rest)
        self._command = None if rest else command
        return True

    def _obey(self, command: Command, text: str, *, is_list_item: bool = False) -> None:
        if command == "keep":
            self.reply.keeps.append(text)
        else:
            spans = self.reply.retires if command == "retire" else self.reply.shelves
            spans += named_numbers(text, is_list_item=is_list_item)

    def _read_title(self, line: str, item: re.Match[str] | None) -> bool:
        if (title := _title_in(line)) is None:
            return False
        is_marked = title.level < _UNMARKED
        is_lower = self._section is not None and title.level > self._level
        section = section_named(title.text) or self._translated.get(line)
        if self._section and self._is_note(line, title, is_lower):
            return False
        is_alone = not (title.rest or item) and (
            is_marked or line.rstrip().endswith(("*", ":", "："))
        )
        if section is None and is_alone and not is_lower and (is_marked or len(title.text) < 25):
            section = section_mentioned(title.text)
        if section:
            self.reply.headings.add(section)
            self._section, self._level, self._topic = section, title.level, ""
            self._is_listed = bool(item and not line.lstrip()[0].isdigit())
        elif title.level == 1 and self._section is None:
            return True  # It is the title of the whole reply.
        elif is_alone and (is_marked or self._section):
            if is_marked and not is_lower:
                self._section, self._level = "Learned", _UNMARKED
            self._topic = f"{title.text}: "
        else:
            return False
        self._command = self._indent = None
        if title.rest:
            self._add(title.rest)
        return True

    def _is_note(self, line: str, title: _Title, is_lower: bool) -> bool:
        """A note may start like a heading, as "- Goal: stay small." and "- Completed:" do."""
        if not _ITEM.match(line):
            return bool(title.rest) and is_lower
        if self._is_listed:
            return bool(title.rest) and self._indent is not None
        return bool(title.rest) or not re.match(r"\d\W+\*\*", line)

    def _add(self, text: str) -> None:
        self.reply.notes.append(
            (self._section or "Learned", self._topic + _OWN_NUMBER.sub("", text))
        )
        self._goes_on = True


def _title_in(line: str) -> _Title | None:
    if heading := _HEADING.fullmatch(line):
        name, _, rest = heading[2].replace("：", ":").partition(":")
        if rest.strip("*# ") and section_named(name):
            return _Title(name, len(heading[1]), rest.strip("*# "))
        return _Title(heading[2].strip("*#:： "), len(heading[1]))
    if line[:2].isspace() or (title := _TITLE.fullmatch(line.strip())) is None:
        return None
    if _ITEM.match(line) and not re.search(r"\*\*|[:：]", line):
        return None
    return _Title((title[1] or title[2]).strip(":： "), _UNMARKED, title[3].strip(" -–—"))


def _translated_headings(lines: list[str]) -> dict[str, Heading]:
    """Seven headings in an unknown language are the seven that were asked for, in their order."""
    found = [line for line in lines if line.startswith("## ") and not _COMMAND.fullmatch(line)]
    pairs = list(zip(found, HEADINGS, strict=False))
    agree = all(section_mentioned(line) in (None, heading) for line, heading in pairs)
    return dict(pairs) if len(found) == len(HEADINGS) and agree else {}


def _joined_code(lines: list[str]) -> list[str]:
    """Each block of code as one indented line, less any fence that is around the whole reply."""
    fences = [n for n, line in enumerate(lines) if re.fullmatch(r"\s*(```+|~~~+)[\w-]*\s*", line)]
    joined, position = [], 0
    while fences:
        start = fences.pop(0)
        joined += lines[position:start]
        block = lines[start : fences[0] + 1] if fences else []
        has_notes = any(line.startswith("## ") and section_named(line) for line in block)
        if block and any(map(_ITEM.match, joined)) and not has_notes:
            joined.append("    " + " ".join(" ".join(block).split()))
            start = fences.pop(0)
        position = start + 1
    return joined + lines[position:]


# Which section a heading in a reply means. Models reword and translate the ones asked for.

_OTHER_NAMES: dict[Heading, str] = {
    "Instructions": "instruction|rules|constraints|preferences|constraints preferences"
    "|指令|指示|说明|规则|要求|指示事項|지시|지침|지시 사항|instrucciones|instruções|anweisungen"
    "|consignes|инструкции|указания",
    "Goal": "goals|objective|objectives|目标|目標|목표|objetivo|ziel|objectif|цель",
    "Decisions": "decision|key decisions|决策|决定|決策|決定|決定事項|결정|결정 사항|decisiones"
    "|decisões|entscheidungen|décisions|решения",
    "Learned": "learnt|learnings|findings|facts|critical context|已了解|了解|已知|学到|所学|发现"
    "|已知信息|经验|学んだこと|判明したこと|배운 점|알게 된 것|aprendido|gelernt|erkenntnisse"
    "|appris|выяснено|изучено",
    "Failed": "failures|failed attempts|失败|失敗|실패|fallido|fallos|falhas|fehlgeschlagen"
    "|échecs|неудачи",
    "Done": "completed|finished|progress|完成|完了|완료|hecho|feito|concluído|erledigt|fait"
    "|сделано|выполнено",
    "Open": "next|next steps|todo|to do|pending|remaining|in progress|blocked|not done"
    "|open items|open questions|待办|未完成|待完成|未决|待处理|待解决|下一步|未完了|未解決"
    "|미완료|미해결|남은 작업|pendiente|pendente|offen|en cours|à faire|открыто|осталось",
}
_SECTIONS = {
    name: heading
    for heading in HEADINGS
    for name in [heading.lower(), *_OTHER_NAMES[heading].split("|")]
}
_MAX_WORDS = 4


def section_named(title: str) -> Heading | None:
    """The section that has just this name, as in "1. Goal" or "目标 (Goal)"."""
    parts = (_words(part) for part in re.split(r"[(（/]", title))
    return next((_SECTIONS[part] for part in parts if part in _SECTIONS), None)


def section_mentioned(title: str) -> Heading | None:
    """The section whose name is part of a short title, as in "What was learned" or "已完成"."""
    words = _words(title)
    if len(words.split()) > _MAX_WORDS or re.search(r"\bnot\b", words):
        return None
    found = (n for n in _SECTIONS if (f" {n} " in f" {words} " if n.isascii() else n in words))
    return _SECTIONS.get(max(found, key=len, default=""))


def _words(title: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"^[\W\d]+", "", title.lower())))


# Reading which notes a reply names, as in `Retire: n3, n7-n9`.
#
# A note that is retired by mistake is lost, and one that stays by mistake is only outdated. So ids
# count only at the start of a clause, and a clause in which anything is doubtful names nothing.

_ID = r"n\d{1,9}(?:(?:[-–—~]|\.{2,3}| ?… ?| (?:to|through|thru) )n?\d{1,9}| [-–] n\d{1,9}(?=,|$))?"
_LIST = re.compile(rf"(?:(?:and|also|notes?) )*({_ID}(?:(?:[,/&+ ]|and )+{_ID})*)(?!\w)(.*)")
_BARE_NUMBERS = re.compile(r"[\d, #-]+\.?")
# A comma ends a clause too, if the id after it has a reason of its own.
_CLAUSE_END = re.compile(r";|(?<!\d), (?=n\d+(?: [-–—]|:) )")
_REMARK = re.compile(r" ?\(([^()]*)\)")
_REASON = re.compile(
    r"[ ,.]*$| ?[-–—:,→=]|\. | (?:because|since|as) "
    r"| (?:(?:is|are|was|were) )?(?:now |both |all )?"
    r"(?:outdated|obsolete|wrong|stale|superseded|replaced|fixed|done|resolved|no longer)"
)
_DOUBT = re.compile(
    r"\?|\b(?:maybe|perhaps|possibly|probably|unsure|not sure|if|unless|except|but not|wait"
    r"|keep|kept|stays?|still|remains?|holds|unchanged|(?:not|n't|never) retired?"
    r"|(?<!longer )(?<!not )(?:valid|correct|true|accurate))\b"
)
_WIDE_FORMS = str.maketrans("，、；：（）？。", ",,;:()?.", "*`_[]\"'")


def named_numbers(line: str, *, is_list_item: bool = False) -> Iterator[range]:
    """Any words may follow the ids of a list item, since such items often quote the note."""
    line = " ".join(line.lower().translate(_WIDE_FORMS).split())
    if _BARE_NUMBERS.fullmatch(line):
        line = re.sub(r"#?(\d+)", r"n\1", line)
    # A remark in brackets is about the id before it, unless it starts with another id.
    line = _REMARK.sub(lambda remark: "?" if _casts_doubt(remark[1]) else "", line)
    for clause in _CLAUSE_END.split(line):
        if match := _LIST.fullmatch(clause.strip()):
            ids, rest = match.groups()
            if (is_list_item or _REASON.match(rest)) and not _is_doubtful(rest):
                for span in re.findall(_ID, ids):
                    numbers = [int(number) for number in re.findall(r"\d+", span)]
                    yield range(numbers[0], numbers[-1] + 1)


def _casts_doubt(remark: str) -> bool:
    return bool(_DOUBT.search(remark)) and not re.match(r"(?:but |keep )*n\d", remark)


def _is_doubtful(reason: str) -> bool:
    """From the next id on, the words are about another note, as in "n3. n4 still holds"."""
    return bool(_DOUBT.search(re.split(r"[-–—.,] (?:keep )?n\d", reason)[0]))
