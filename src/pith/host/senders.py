"""Telling the user's messages from those that an extension sent in the user's role.

Pi says who sent a prompt only in its `input` event. The message follows later if it is queued, and
may have been expanded meanwhile.
"""

from pith.host.live import Live
from pith.host.protocol import Input
from pith.session.marks import SENT_BY_EXTENSION
from pith.session.messages import UserMessage

_MAX_WAITING = 50  # A queued prompt never becomes a message if the user clears the queue.


def remember_input(live: Live, given: Input) -> None:
    # A prompt that was not queued and is still here was handled by an extension, or refused.
    waiting = [other for other in live.memory.extension_inputs if other.is_queued]
    if given.source == "extension":
        waiting.append(given)
    elif not given.is_queued:  # The user has taken the text from the queue, and sent it as theirs.
        waiting = [other for other in waiting if other.text != given.text]
    live.memory.extension_inputs = waiting[-_MAX_WAITING:]


def mark_if_sent_by_extension(live: Live, message: UserMessage) -> None:
    """The message is not an entry yet, so the mark comes right before it."""
    waiting = live.memory.extension_inputs
    candidates = (given for given in waiting if given.text == message.text or not given.is_queued)
    if given := next(candidates, None):
        waiting.remove(given)
        if live.files.has_config:
            data = {"timestamp": message.timestamp}
            live.wire.tell("append", customType=SENT_BY_EXTENSION, data=data)
