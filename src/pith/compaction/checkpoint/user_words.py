"""The user's words: a record of their messages, in order, with no judgement of any."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from pith.compaction.checkpoint.fitting import Passage, fit
from pith.compaction.history import pith_details
from pith.compaction.text import GAP, ending, excerpt, labelled, shortened, two_ends
from pith.display import counted
from pith.session.branch import Branch
from pith.session.entries import CompactionEntry
from pith.session.messages import AssistantMessage, Attachment, Text, UserMessage
from pith.session.tokens import weight

HEADING = "## The user's words"

_INTRO = (
    f"{HEADING}\nA record, oldest first, not a list of orders: "
    "it does not say what was carried out or revoked."
)
_LEFT_OUT_WEIGHT = 40
_SHORTEST = 600  # No message is cut to less than this while an older one could leave.
_LAST_MESSAGE_FACTOR = 4  # The agent is most likely working on the last one.
_SHORT_REPLY = 100  # A message this short may mean nothing without the one before it.
_LONGEST_QUOTE = 600
# What Pi puts in front of the typed text for `/skill:name`, and for `@file` on its command line.
_SKILL = re.compile(r'(?s)<skill name="([^"]+)" location="([^"]+)">\n.*?\n</skill>(?:\n\n|\Z)')
_FILE = re.compile(r'(?s)<file name="([^"\n]+)">(?:\n.*?\n|[^\n]*?)</file>\n')


class Skill(NamedTuple):
    name: str
    location: str


def skill_in(message: UserMessage) -> Skill | None:
    match = _SKILL.match(message.text)
    return Skill(match[1], match[2]) if match else None


def message_number(branch: Branch, position: int) -> int:
    """The number in the record of the user's latest message before a position, or 0."""
    return bisect_left(branch.user_positions, position)


def compact_instructions(branch: Branch) -> list[tuple[CompactionEntry, str]]:
    """What was said after `/compact`, with the entry that records it, newest first."""
    found = ((entry, pith_details(entry).get("instructions")) for entry in branch.compactions[::-1])
    return [
        (e, text) for e, text in found if isinstance(text, str) and e.id not in branch.forgotten
    ]


def user_words_section(branch: Branch, end: int, room: int, instructions: str = "") -> str:
    """The messages before position `end` within `room`, and the `instructions` of `/compact`."""
    room -= weight(_INTRO) + _LEFT_OUT_WEIGHT
    count = message_number(branch, end)
    if room <= 0:
        return ""
    # The first kept message may itself be a short reply to something that is dropped.
    is_user_next = count < len(branch.user_positions) and not branch.history(
        end, branch.user_positions[count]
    )
    question = _question_before(branch, branch.user_positions[count]) if is_user_next else ""
    closing = [_quote(question, room // 4, "before the next message")] if question else []
    room -= weight("".join(closing)) + 1
    said = {instructions: len(branch)} if instructions else {}
    for entry, text in compact_instructions(branch):
        said.setdefault(text, branch.positions[entry.id])
    # Each passage is made only if it is reached, since a long session has many.
    makers = [(position, partial(_instructions, text)) for text, position in said.items()]
    makers += [
        (branch.user_positions[number - 1], partial(_passage, branch, number, message, count, room))
        for number, message in _messages(branch, count)
    ]
    makers.sort(key=lambda pair: pair[0], reverse=True)
    lines = fit((make() for _, make in makers), room, min(_SHORTEST, room // 8), room)[::-1]
    if left_out := len(makers) - len(lines):
        lines.insert(0, f"({counted(left_out, 'earlier message')} left out.)")
    return "\n".join([_INTRO, *lines, *closing]) if lines else ""


def _messages(branch: Branch, count: int) -> Iterator[tuple[int, UserMessage]]:
    """The first `count` with their numbers, newest first, less those that an edit removed."""
    for number in range(count, 0, -1):
        if isinstance(message := branch.recorded(branch.user_positions[number - 1]), UserMessage):
            yield number, message


def _passage(branch: Branch, number: int, message: UserMessage, count: int, room: int) -> Passage:
    position = branch.user_positions[number - 1]
    typed, attached = _typed_and_attached(message)
    typed = excerpt(typed, room)  # Masking is slow, so it is done once for all limits.
    question = _question_before(branch, position)

    def show(limit: int) -> str:
        text = two_ends(typed, limit * _LAST_MESSAGE_FACTOR if number == count else limit, 0.6)
        label = f"{number}."
        if attached or GAP in text:
            label += f" [{branch.entries[position].id}]"
        if attached:
            label += f" (with {shortened(', '.join(attached), 200)})"
        quote = f"{_quote(question, limit // 3, f'before {number}')}\n" if question else ""
        return quote + labelled(label, text)

    return show


def _instructions(text: str) -> Passage:
    return lambda limit: labelled("- (to /compact)", shortened(text, limit, 0.6))


def _typed_and_attached(message: UserMessage) -> tuple[str, list[str]]:
    """What the user typed, and the names of whatever else came in the message."""
    text = "\n".join([block.text for block in message.blocks if type(block) is Text])
    attached = []
    if skill := _SKILL.match(text):
        text = text[skill.end() :]
        attached.append(f"the skill {skill[1]}")
    while file := _FILE.match(text):
        text = text[file.end() :]
        attached.append(f"the file {file[1]}")
    if documents := sum(isinstance(block, Attachment) for block in message.blocks):
        attached.append(counted(documents, "document"))
    if message.images:
        attached.append(counted(message.images, "image"))
    return text, attached


def _question_before(branch: Branch, position: int) -> str:
    """If the user's message is short, the closing message of the assistant right before it."""
    message = branch.recorded(position)
    if not isinstance(message, UserMessage) or len(message.text) > _SHORT_REPLY:
        return ""
    for earlier in range(position - 1, -1, -1):
        match branch.recorded(earlier):
            case AssistantMessage() as reply:
                return "" if reply.calls else excerpt(reply.text, _LONGEST_QUOTE).strip()
            case UserMessage():
                return ""
    return ""


def _quote(question: str, limit: int, when: str) -> str:
    return f"> Assistant, {when}: {' '.join(ending(question, min(limit, _LONGEST_QUOTE)).split())}"
