"""The user's words: a record of their messages, in order, with no judgement of any."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from functools import partial
from itertools import chain, groupby

from pith.checkpoint.text import GAP, Passage, ending, excerpt, fit, labelled, shortened, two_ends
from pith.display import counted
from pith.masking import mask
from pith.session.branch import Branch
from pith.session.entries import CompactionEntry, expansions_of
from pith.session.messages import AssistantMessage, Attachment, Text, UserMessage
from pith.session.stored import Said, details_of, inherited
from pith.session.tokens import CHARS_PER_TOKEN, weight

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
# Where room is short, an exchange before the last few is shown with only this much of a quote.
_BRIEF_QUOTE, _RECENT_MESSAGES = 150, 5
_SENTENCE = re.compile(r"(?<=\n)|(?<=[.!?] )|(?<=[。！？])")
_SHORTEST_REPEAT = 200


def message_number(branch: Branch, position: int) -> int:
    """The number in the record of the user's latest message before a position, or 0."""
    return bisect_left(branch.user_positions, position)


def compact_instructions(branch: Branch) -> list[tuple[CompactionEntry, str]]:
    """What was said after `/compact`, with the entry that records it, newest first."""
    found = ((entry, details_of(entry).instructions) for entry in branch.compactions[::-1])
    return [(e, text) for e, text in found if text and e.id not in branch.forgotten]


def words_to_inherit(branch: Branch, cap_tokens: int) -> tuple[tuple[Said, ...], int]:
    """As many of the newest as a checkpoint could ever show, oldest first, and how many more."""
    origin, room, words = inherited(branch), cap_tokens * CHARS_PER_TOKEN, []
    makers = [
        (branch.positions[entry.id], partial(Said, entry.id, mask(f"(to /compact) {text}")))
        for entry, text in compact_instructions(branch)
    ]
    makers += [
        (position, partial(_said, branch, position, message, cap_tokens))
        for number, message in _messages(branch, len(branch.user_positions))
        for position in [branch.user_positions[number - 1]]
    ]
    own = (make() for _, make in sorted(makers, key=lambda pair: -pair[0]))
    for said in chain(own, reversed(origin.words)):
        if (room := room - min(weight(said.text), _SHORTEST)) < 0:
            break
        words.append(said)
    return tuple(words[::-1]), origin.words_left_out + len(makers) + len(origin.words) - len(words)


def user_words_section(
    branch: Branch,
    end: int,
    room: int,
    instructions: str = "",
    *,
    is_brief: bool = False,
    least: str = "",
) -> str:
    """The messages before position `end` within `room`, and the `instructions` of `/compact`.

    A record that `is_brief` quotes little of what old replies answered. `least` is such a record,
    which is returned if the longer quotes would push out one of its messages.
    """
    room -= weight(_INTRO) + _LEFT_OUT_WEIGHT
    count = message_number(branch, end)
    if room <= 0:
        return least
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
    record = _Record(branch, count, room, is_brief)
    makers += [
        (branch.user_positions[number - 1], partial(record.passage, number, message))
        for number, message in _messages(branch, count)
    ]
    origin = inherited(branch)
    makers += [(-n, partial(_earlier, said)) for n, said in enumerate(origin.words[::-1], 1)]
    makers.sort(key=lambda pair: pair[0], reverse=True)
    lines = fit((make() for _, make in makers), room, min(_SHORTEST, room // 8), room)[::-1]
    if left_out := len(makers) - len(lines) + origin.words_left_out:
        if least and not is_brief:
            brief_room = room + weight(_INTRO + "".join(closing)) + _LEFT_OUT_WEIGHT + 1
            return user_words_section(branch, end, brief_room, instructions, is_brief=True)
        lines.insert(0, f"({counted(left_out, 'earlier message')} left out.)")
    return "\n".join([_INTRO, *lines, *closing]) if lines else ""


def _messages(branch: Branch, count: int) -> Iterator[tuple[int, UserMessage]]:
    """The first `count` with their numbers, newest first, less those that an edit removed."""
    for number in range(count, 0, -1):
        if isinstance(message := branch.recorded(branch.user_positions[number - 1]), UserMessage):
            yield number, message


class _Record:
    """It makes the passages of the first `count` messages, and must be given the newest first."""

    def __init__(self, branch: Branch, count: int, room: int, is_brief: bool) -> None:
        self._branch, self._count, self._room, self._is_brief = branch, count, room, is_brief
        self._said_in: dict[str, int] = {}  # This has the latest message with each sentence.

    def passage(self, number: int, message: UserMessage) -> Passage:
        branch, age = self._branch, self._count - number
        position = branch.user_positions[number - 1]
        typed, attached = typed_and_attached(message)
        # Masking is slow, so it is done once for all limits.
        typed = self._without_repeats(number, excerpt(typed, self._room))
        question = _question_before(branch, position)
        longest_quote = (
            _BRIEF_QUOTE if self._is_brief and age >= _RECENT_MESSAGES else _LONGEST_QUOTE
        )

        def show(limit: int) -> str:
            text = two_ends(typed, limit if age else limit * _LAST_MESSAGE_FACTOR, 0.6)
            label = f"{number}."
            if attached or GAP in text:
                label += f" [{branch.entries[position].id}]"
            if attached:
                label += f" (with {shortened(', '.join(attached), 200)})"
            quote = question and _quote(
                question, min(limit // 3, longest_quote), f"before {number}"
            )
            return (f"{quote}\n" if quote else "") + labelled(label, text)

        return show

    def _without_repeats(self, number: int, text: str) -> str:
        """A long passage that a later message repeats, as a template does, is shown only there."""
        if len(text) < _SHORTEST_REPEAT:
            return text
        parts = []
        sentences = _SENTENCE.split(text)
        for later, group in groupby(sentences, lambda sentence: self._said_in.get(sentence)):
            passage = "".join(group)
            is_repeat = later and weight(passage) >= _SHORTEST_REPEAT
            parts.append(f"[… as in {later}] " if is_repeat else passage)
        self._said_in = dict.fromkeys(sentences, number) | self._said_in
        return "".join(parts)


def _said(branch: Branch, position: int, message: UserMessage, limit: int) -> Said:
    typed, attached = typed_and_attached(message)
    text = f"(with {shortened(', '.join(attached), 200)}) {typed}" if attached else typed
    question, replies = _question_before(branch, position), branch.reply_positions
    question_id = question and branch.entries[replies[bisect_left(replies, position) - 1]].id
    return Said(branch.entries[position].id, excerpt(text, limit), question, question_id)


def _earlier(said: Said) -> Passage:
    def show(limit: int) -> str:
        quote = said.question and _quote(
            said.question, min(limit // 3, _BRIEF_QUOTE), "before this"
        )
        text = labelled(f"- [{said.id}] (earlier session)", two_ends(said.text, limit, 0.6))
        return f"{quote}\n{text}" if quote else text

    return show


def _instructions(text: str) -> Passage:
    return lambda limit: labelled("- (to /compact)", shortened(text, limit, 0.6))


def typed_and_attached(message: UserMessage) -> tuple[str, list[str]]:
    """What the user typed, and the names of whatever else came in the message."""
    shown, text = expansions_of("\n".join([b.text for b in message.blocks if type(b) is Text]))
    attached = [f"the skill {s.skill}" if s.skill else f"the file {s.path}" for s in shown]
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
