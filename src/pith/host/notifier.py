"""Messages to the user."""

from pith.display import printable
from pith.host.connection import Connection
from pith.host.protocol import EngineMemory
from pith.host.protocol.services import (
    Level,
    Notify,
)


class Notifier:
    def __init__(self, bridge: Connection, memory: EngineMemory) -> None:
        self._bridge, self._memory = bridge, memory

    def say(self, text: str, level: Level = "info") -> None:
        """With no UI, warnings and errors go to stderr and the rest is not shown."""
        self._bridge.tell(Notify(printable(text), level, level != "info"))

    def say_after_redraw(self, text: str, *, is_answer: bool = False) -> None:
        """For after a compaction entry is saved, when Pi clears its screen."""
        self._bridge.tell(Notify(printable(text), "info", is_answer, after_redraw=True))

    def answer(self, text: str) -> None:
        """A command's output, which is shown in every mode."""
        self._bridge.tell(Notify(printable(text), "info", stderr=True))

    def say_once(
        self, text: str, level: Level = "warning", *, topic: str = "", after_redraw: bool = False
    ) -> None:
        """Say it unless this text, or another on the same topic, has been said in this session."""
        if (key := topic or text) not in self._memory.said_once:
            self._memory.said_once.append(key)
            self._bridge.tell(Notify(printable(text), level, level != "info", after_redraw))

    def allow_again(self, topic: str) -> None:
        """Call this when a problem is solved, so that the user is told if it comes back."""
        if topic in self._memory.said_once:
            self._memory.said_once.remove(topic)
