"""Telling the user's messages from those that an extension sent in the user's role.

Pi says who sent a prompt only in its `input` event. The message follows later if it is queued, and
may have been expanded meanwhile.
"""

from zlib import crc32

from pith.host.protocol import SentPrompt
from pith.host.protocol.events import Input
from pith.host.protocol.services import Append
from pith.host.session import PiSession
from pith.session.entries import SENT_BY_EXTENSION
from pith.session.messages import UserMessage

_MAX_WAITING = 50  # A prompt never becomes a message if an extension handles it.


def remember_input(session: PiSession, given: Input) -> None:
    sent = SentPrompt(_checksum(given.text), given.source == "extension", given.is_queued)
    session.memory.sent_prompts = [*session.memory.sent_prompts, sent][-_MAX_WAITING:]


def forget_queued_inputs(session: PiSession) -> None:
    """At the end of a run, these are the ones that the user has cleared from the queue."""
    memory = session.memory
    memory.sent_prompts = [sent for sent in memory.sent_prompts if not sent.is_queued]


def mark_if_sent_by_extension(session: PiSession, message: UserMessage) -> None:
    """The message is not an entry yet, so the mark comes right before it."""
    waiting, checksum = session.memory.sent_prompts, _checksum(message.text)
    same_text = [sent for sent in waiting if sent.checksum == checksum]
    candidates = same_text or [sent for sent in waiting if not sent.is_queued]
    if candidates:
        origin = candidates[-1]
        is_extensions = origin.is_extensions
        # A run has begun, so any other prompt that was not queued has been handled or refused.
        session.memory.sent_prompts = [s for s in waiting if s.is_queued and s is not origin]
    else:  # A queued prompt has been expanded. In doubt, it is the user's.
        is_extensions = bool(waiting) and all(sent.is_extensions for sent in waiting)
    if is_extensions and session.files.has_config:
        session.bridge.tell(Append(SENT_BY_EXTENSION, {"timestamp": message.timestamp}))


def _checksum(text: str) -> int:
    return crc32(text.encode(errors="replace"))
