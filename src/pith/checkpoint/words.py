"""The user's words: a record of their messages, in order and by day, with no judgement of any.

A short reply comes with a quote of what it answered, but the quotes give way to the messages.
"""

import re
import time
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import datetime
from functools import partial
from itertools import groupby, islice, tee
from typing import NamedTuple

from msgspec.structs import replace

from pith.checkpoint import quoting
from pith.display import counted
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
_QUOTES_SHARE = 1 / 8  # They get this much where the messages cannot all be whole anyway.
_SENTENCE = re.compile(r"(?<=\n)|(?<=[.!?] )|(?<=[。！？])")
_SHORTEST_REPEAT = 200


class _Message(NamedTuple):
    said: Said
    number: int | None = None  # It is 0 for `/compact`, and None in an earlier session.
    lead: str = ""  # This says what came with the text, or to whom it was said.


def written_at(branch: Branch, position: int) -> float:
    """In Unix seconds, or 0. A chat, which has no folder, does not say when anything was said."""
    if not branch.cwd:
        return 0
    return branch.entries[position].seconds if position < len(branch) else time.time()


def message_number(branch: Branch, position: int) -> int:
    """The number in the record of the user's latest message before a position, or 0."""
    return bisect_left(branch.user_positions, position)


def compact_instructions(branch: Branch) -> list[tuple[CompactionEntry, str]]:
    """What was said after `/compact`, with the entry that records it, newest first."""
    found = ((entry, details_of(entry).instructions) for entry in branch.compactions[::-1])
    return [(e, text) for e, text in found if text and e.id not in branch.forgotten]


def words_to_inherit(branch: Branch, cap_tokens: int) -> tuple[tuple[Said, ...], int]:
    """As many of the newest as a checkpoint could ever show, oldest first, and how many more."""
    room, words = cap_tokens * CHARS_PER_TOKEN, []
    total, messages = _record(branch, len(branch), cap_tokens)
    for said, _, lead in messages:
        text = f"{lead} {said.text}" if lead else said.text
        if (room := room - min(weight(text), _SHORTEST)) < 0:
            break
        words.append(replace(said, text=text))
    return tuple(words[::-1]), total - len(words)


def user_words_section(
    branch: Branch, end: int, room: int, instructions: str = "", *, is_brief: bool = False
) -> str:
    """The messages before position `end` within `room`, and the `instructions` of `/compact`.

    A record that `is_brief` quotes little of what old replies answered.
    """
    if (room := room - weight(_INTRO) - _LEFT_OUT_WEIGHT) <= 0:
        return ""
    total, record = _record(branch, end, room, instructions)
    messages, again = tee(record)
    whole, cut, passages = tee(_passages(again), 3)
    shortest = min(_SHORTEST, room // 8)
    if (quotes_room := quoting.spare_room(whole, room, room)) < 0:
        spare = quoting.spare_room(cut, room, shortest)
        quotes_room = min(int(room * _QUOTES_SHARE), spare if spare >= 0 else room)
    texts = quoting.fit(passages, room - quotes_room, shortest, room)
    shown = list(islice(messages, len(texts)))
    questions = [(_question_at_cut(branch, end), "the next message")]
    questions += [(each.said.question, str(each.number or "this")) for each in shown]
    closing, *quotes = _quotes(questions, room - quoting.total_weight(texts), is_brief)
    left_out, day = total - len(texts), ""
    lines = [f"({counted(left_out, 'earlier message')} left out.)"] if left_out else []
    for message, quote, text in reversed(list(zip(shown, quotes, texts, strict=True))):
        if (heading := _day_heading(message)) != day:
            lines.append(day := heading)
        lines += [quote, text.removeprefix(f"{heading}\n")]
    return "\n".join(filter(None, [_INTRO, *lines, closing])) if lines else ""


def _record(
    branch: Branch, end: int, limit: int, instructions: str = ""
) -> tuple[int, Iterator[_Message]]:
    """How many there are, and each from the newest. Few of a long session's are ever made."""
    told = {instructions: len(branch)} if instructions else {}
    for entry, text in compact_instructions(branch):
        told.setdefault(text, branch.positions[entry.id])
    makers = {at: partial(_instructions, branch, at, text, limit) for text, at in told.items()}
    for number, at in enumerate(branch.user_positions[: message_number(branch, end)], 1):
        if isinstance(message := branch.recorded(at), UserMessage):
            makers[at] = partial(_message, branch, number, message, limit)
    origin = inherited(branch)
    makers |= {-age: partial(_Message, said) for age, said in enumerate(origin.words[::-1], 1)}
    return len(makers) + origin.words_left_out, (makers[at]() for at in sorted(makers)[::-1])


def _instructions(branch: Branch, position: int, text: str, limit: int) -> _Message:
    entry_id = branch.entries[position].id if position < len(branch) else ""
    said = Said(entry_id, quoting.excerpt(text, limit), seconds=written_at(branch, position))
    return _Message(said, 0, "(to /compact)")


def typed_and_attached(message: UserMessage) -> tuple[str, list[str]]:
    """What the user typed, and the names of whatever else came in the message."""
    shown, typed = expansions_of("\n".join([b.text for b in message.blocks if type(b) is Text]))
    attached = [f"the skill {s.skill}" if s.skill else f"the file {s.path}" for s in shown]
    if documents := sum(isinstance(block, Attachment) for block in message.blocks):
        attached.append(counted(documents, "document"))
    if message.images:
        attached.append(counted(message.images, "image"))
    return typed, attached


def _message(branch: Branch, number: int, message: UserMessage, limit: int) -> _Message:
    (typed, attached), at = typed_and_attached(message), branch.user_positions[number - 1]
    about = *_question_before(branch, at), written_at(branch, at)
    lead = f"(with {quoting.shortened(', '.join(attached), 200)})" if attached else ""
    return _Message(
        Said(branch.entries[at].id, quoting.excerpt(typed, limit), *about), number, lead
    )


def _passages(newest_first: Iterable[_Message]) -> Iterator[quoting.Passage]:
    """The last message of each day pays for that day's heading, by starting with it."""
    said_in: dict[str, int] = {}  # This has the latest message with each sentence.
    day, factor = "", _LAST_MESSAGE_FACTOR
    for message in newest_first:
        text, heading = message.said.text, _day_heading(message)
        if message.number and len(text) >= _SHORTEST_REPEAT:
            sentences = _SENTENCE.split(text)
            text = "".join(_without_repeats(sentences, said_in))
            said_in = dict.fromkeys(sentences, message.number) | said_in
        start = f"{heading}\n" if heading and heading != day else ""
        yield partial(_shown, message, start, text, factor if message.number else 1)
        day, factor = heading, 1 if message.number else factor


def _shown(message: _Message, start: str, text: str, factor: int, limit: int) -> str:
    (said, number, lead), text = message, quoting.two_ends(text, limit * factor, 0.6)
    if number is None:
        return start + quoting.labelled(f"- [{said.id}] (earlier session)", text)
    entry = f"[{said.id}]" if number and (lead or quoting.GAP in text) else ""
    label = " ".join(filter(None, [f"{number}." if number else "-", entry, lead]))
    return start + quoting.labelled(label, text)


def _without_repeats(sentences: list[str], said_in: dict[str, int]) -> Iterator[str]:
    """A long passage that a later message repeats, as a template does, is shown only there."""
    for later, group in groupby(sentences, said_in.get):
        passage = "".join(group)
        yield f"[… as in {later}] " if later and weight(passage) >= _SHORTEST_REPEAT else passage


def _day_heading(message: _Message) -> str:
    """It gives "tomorrow" and "on Friday" their meaning, however much later they are read."""
    with suppress(ValueError, OverflowError, OSError):
        if message.said.seconds > 0:
            return f"On {datetime.fromtimestamp(message.said.seconds):%A %Y-%m-%d}:"
    return ""


def _question_at_cut(branch: Branch, end: int) -> str:
    """The first kept message may itself be a short reply to something that is dropped."""
    following = branch.user_positions[message_number(branch, end) :]
    is_user_next = following and not branch.has_history(end, following[0])
    return _question_before(branch, following[0])[0] if is_user_next else ""


def _question_before(branch: Branch, position: int) -> tuple[str, str]:
    """If the user's message is short, the assistant's closing message before it, and its id."""
    message = branch.recorded(position)
    if isinstance(message, UserMessage) and len(message.text) <= _SHORT_REPLY:
        for earlier in range(position - 1, -1, -1):
            match branch.recorded(earlier):
                case AssistantMessage(calls=[], text=text) if text.strip():
                    return quoting.excerpt(text, _LONGEST_QUOTE).strip(), branch.entries[earlier].id
                case AssistantMessage() | UserMessage():
                    break
    return "", ""


def _quotes(newest_first: list[tuple[str, str]], room: int, is_brief: bool) -> list[str]:
    """For each question and the name of its reply, a quote, or nothing where room has run out."""

    def quote(age: int, limit: int) -> str:
        question, reply = newest_first[age]
        limit = min(limit, _BRIEF_QUOTE) if is_brief and age > _RECENT_MESSAGES else limit
        return f"> Assistant, before {reply}: {' '.join(quoting.ending(question, limit).split())}"

    ages = [age for age, (question, _) in enumerate(newest_first) if question]
    texts = quoting.fit([partial(quote, age) for age in ages], room, _BRIEF_QUOTE, _LONGEST_QUOTE)
    quotes = dict(zip(ages, texts, strict=False))
    return [quotes.get(age, "") for age in range(len(newest_first))]
