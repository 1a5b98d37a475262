"""A user message: the user's own words, what was only pasted, and how much it matters.

None of this decides anything while all messages fit. Structure carries the judgement in any
language; the word lists sharpen it in the languages that they cover.
"""

import re
from collections import Counter
from functools import cached_property
from itertools import groupby
from typing import NamedTuple

from pith.compaction.ledger.text import GAP, counted, one_line, two_ends
from pith.masking import mask
from pith.session.messages import Image, UserMessage
from pith.session.tokens import weight

_SKILL = r'(?s)<skill name="([^"]+)" location="([^"]+)">\n.*?\n</skill>(?:\n\n(.+))?'

# Words that make a rule, or change one.
_RULE = (
    r"\b(?:never(?! ?mind)|always|must|(?<!i )(?:don['’]?t|do not)(?! worry| know)|avoid|forbidden"
    r"|not allowed|from now on|going forward|no longer|remember|important|rules?|constraints?"
    r"|requirements?|make sure|ensure|instead|except|exception|amend\w*|correction|under no"
    r"|nie|niemals|immer|muss|müssen|darf|nunca|siempre|sempre|debes?|jamais|toujours|doit"
    r"|никогда|всегда|нельзя|обязательно|должен)\b"
    r"|不要|不得|不能|不准|必须|必須|禁止|务必|始终|一律|记住|絶対|必ず|ないで|常に"
    r"|지 ?마|지 ?말|절대|반드시|항상|금지|해야"
)
_DIRECTION = (
    r"\b(?:use|only|keep|prefer|should\w*|need|want|please|actually|stop|leave|before|after|every"
    r"|not|no|add|fix|make|move|remove|write|implement|run|bitte|por favor)\b"
    r"|请|使用|只|ください|해 ?줘|주세요|하세요|사용"
)
_CHATTER = (
    r"\b(?:thanks?|thx|great|nice|cool|awesome|amazing|perfect|lovely|wow|lol|haha|hello|hi|hey"
    r"|cheers|(?:looks?|sounds?) good|good (?:job|work|morning)|danke|gracias|merci|спасибо)\b"
    r"|谢谢|ありがとう|감사|고마"
)
_NUDGE = (
    r"(?:\W*(?:ok|okay|yes|yep|yeah|sure|please|continue|proceed|go|on|ahead|do it|keep going"
    r"|thanks|weiter|ja|sí|oui|да|继续|好的?|続けて|はい|계속|네|응)\b){0,4}\W*"
)
_BULLET = r"(?:[-*•]|\d{1,3}[.)]|#{1,4}) +"
_MACHINE_START = (
    r"\W{0,3}(?:\d+[-:/]\d|[A-Z][a-z]{2} +\d+ \d\d:|(?:INFO|DEBUG|TRACE|WARN|WARNING|ERROR|FATAL)\b"
    r"|at \S+ \(|File \"|Traceback|npm (?:ERR|WARN)|\w*(?:[Ee]rror|Exception|warning)[:\[])"
)
_MACHINE_MARKS = dict.fromkeys(map(ord, '0123456789{}[]()<>=|\\/:;_"$#*+'))
_NO_DIGITS = dict.fromkeys(map(ord, "0123456789"))
_LINE_START = 12
_MANY_ALIKE = 15
_SHORT = 400  # A message of this size is kept or left out whole.


class Skill(NamedTuple):
    name: str
    location: str


def skill_at(path: str) -> Skill | None:
    """The skill that an agent loads by reading this file."""
    if not path.endswith("SKILL.md"):
        return None
    *folders, _ = re.split(r"[/\\]", path)
    return Skill(folders[-1], path) if folders else None


def split_skill(message: UserMessage) -> tuple[Skill | None, str]:
    """The skill that Pi expanded into a message, and the words that the user typed, masked."""
    skill, text = None, message.text
    if text.startswith("<skill ") and (match := re.fullmatch(_SKILL, text)):
        skill, text = Skill(match[1], match[2]), match[3] or ""
    if images := sum(isinstance(block, Image) for block in message.blocks):
        text = f"{text} [{counted(images, 'image')}]".lstrip()
    return skill, mask(text)


class Speech:
    def __init__(self, entry_id: str, text: str) -> None:
        self.id = entry_id
        self.text = text
        self.weight = weight(text)
        self._shortened = (0, "")

    def prepare(self) -> None:
        """Do now what a choice among messages would have to do."""
        _ = self.importance, self.shape

    @cached_property
    def is_nudge(self) -> bool:
        """Whether it only says to go on, which leaves the request before it open."""
        return self.weight < 40 and bool(re.fullmatch(_NUDGE, self.text.lower()))

    @cached_property
    def shape(self) -> int:
        """Equal for messages that differ only in their numbers."""
        return hash(self._own_words.translate(_NO_DIGITS))

    @cached_property
    def importance(self) -> float:
        """About 4 for a rule, 2 for a task, 1 for a remark, 0 or less for small talk and pastes."""
        words = self._own_words.lower()
        if self.is_nudge or not words:
            return -1
        if re.search(_RULE, words):
            return 4 - min(len(words) / 2000, 1)  # A long text holds such words by chance.
        score = 2 if re.search(_DIRECTION, words) else 1
        score -= bool(re.search(_CHATTER, words)) + (weight(words) < 16)
        # A few words around a long paste mostly introduce it.
        return score - 0.5 * words.endswith(("?", "？")) - (weight(words) * 10 < self.weight)

    def within(self, limit: int) -> str:
        """The message without its pastes; if that is too long, its two ends and its rules."""
        if self._shortened[0] != limit:
            self._shortened = limit, self._shorten(limit)
        return self._shortened[1]

    def _shorten(self, limit: int) -> str:
        if self.weight <= min(limit, _SHORT):
            return self.text
        text = "\n".join(
            _paste_note(lines) if pasted else "\n".join(lines) for pasted, lines in self._runs
        )
        if weight(text) <= limit:
            return text
        sentences = re.split(r"(?<=[.!?])\s|(?<=。)|\n", self._own_words)
        rules = "\n".join(dict.fromkeys(s for s in sentences if re.search(_RULE, s.lower())))
        rules = two_ends(rules, limit * 2 // 3)
        start, gap, end = two_ends(text, limit - weight(rules + GAP) - 2, 0.6).partition(GAP)
        middle = [rule for rule in rules.split("\n") if rule not in start and rule not in end]
        return start + gap + "".join(["\n".join(middle), GAP] if middle else []) + end

    @cached_property
    def _own_words(self) -> str:
        return "\n".join(line for pasted, lines in self._runs if not pasted for line in lines)

    @cached_property
    def _runs(self) -> list[tuple[bool, list[str]]]:
        """The lines, grouped into runs that were pasted and runs that were typed."""
        lines = [line for line in self.text.split("\n") if line.strip()]
        if self.weight <= _SHORT and len(lines) < 4 and not re.match(_MACHINE_START, self.text):
            return [(False, lines)]
        starts = [line.translate(_NO_DIGITS).lstrip()[:_LINE_START] for line in lines]
        repeats = Counter(starts)
        marked = []
        in_block = False
        for line, start in zip(lines, starts, strict=True):
            edge = line.startswith(("```", "<file name=", "</file>"))
            in_block ^= edge and not (line.startswith("<file") and line.endswith("</file>"))
            marked.append((in_block or edge or _is_machine_made(line, repeats[start]), line))
        return [(k, [line for _, line in run]) for k, run in groupby(marked, lambda pair: pair[0])]


def _is_machine_made(line: str, alike: int) -> bool:
    """`alike` counts the message's lines that start as this one does."""
    text = line.strip()
    if alike > _MANY_ALIKE:
        return True
    if bullet := re.match(_BULLET, text):
        text = text[bullet.end() :]
    elif line.startswith(("   ", "\t")) or re.match(_MACHINE_START, text):
        return True
    marks = len(text) - len(text.translate(_MACHINE_MARKS))
    is_odd = marks * 7 > weight(text) or (alike > 3 and not bullet)
    return is_odd and not re.search(_RULE, text[:40].lower())


def _paste_note(lines: list[str]) -> str:
    """A short paste as it is; of a long one, how it starts."""
    if sum(map(len, lines)) <= _SHORT // 2:
        return "\n".join(lines)
    return f"{one_line(lines[0], 100)} [… {counted(len(lines), 'pasted line')}]"
