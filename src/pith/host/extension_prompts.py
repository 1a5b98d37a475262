"""Telling the user's messages from those that an extension sent in the user's role.

Pi says who sent a prompt only in its `input` event. The message follows later if it is queued, and
may have been expanded meanwhile.
"""

from pith.host.pi_session import PiSession
from pith.host.protocol.events import Input
from pith.host.protocol.services import Append
from pith.host.protocol.values import ExtensionPrompt
from pith.session.marks import SENT_BY_EXTENSION
from pith.session.messages import UserMessage

_MAX_WAITING = 50  # A queued prompt never becomes a message if the user clears the queue.


def remember_input(session: PiSession, given: Input) -> None:
    # A prompt that was not queued and is still here was handled by an extension, or refused.
    waiting = [other for other in session.memory.extension_prompts if other.is_queued]
    if given.source == "extension":
        waiting.append(ExtensionPrompt(given.text, given.is_queued))
    elif not given.is_queued:  # The user has taken the text from the queue, and sent it as theirs.
        waiting = [other for other in waiting if other.text != given.text]
    session.memory.extension_prompts = waiting[-_MAX_WAITING:]


def mark_if_sent_by_extension(session: PiSession, message: UserMessage) -> None:
    """The message is not an entry yet, so the mark comes right before it."""
    waiting = session.memory.extension_prompts
    candidates = (given for given in waiting if given.text == message.text or not given.is_queued)
    if given := next(candidates, None):
        waiting.remove(given)
        if session.files.has_config:
            data = {"timestamp": message.timestamp}
            session.bridge.tell(Append(SENT_BY_EXTENSION, data))
