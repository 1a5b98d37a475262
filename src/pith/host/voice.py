"""Messages to the user."""

from typing import Literal

from pith.display import printable
from pith.host.protocol import Memory
from pith.host.wire import Wire

Level = Literal["info", "warning", "error"]


class Voice:
    def __init__(self, wire: Wire, memory: Memory) -> None:
        self._wire, self._memory = wire, memory

    def say(self, text: str, level: Level = "info", *, after_redraw: bool = False) -> None:
        """With no UI, warnings and errors go to stderr and the rest is not shown."""
        stderr = level != "info"
        self._wire.tell(
            "notify", text=printable(text), level=level, stderr=stderr, afterRedraw=after_redraw
        )

    def answer(self, text: str) -> None:
        """A command's output, which is shown in every mode."""
        self._wire.tell("notify", text=printable(text), level="info", stderr=True)

    def once(self, text: str, level: Level = "warning", *, topic: str = "") -> None:
        if (key := topic or text) not in self._memory.said:
            self._memory.said.append(key)
            self.say(text, level)

    def forget(self, topic: str) -> None:
        """The trouble is over, so it is news if it comes back."""
        if topic in self._memory.said:
            self._memory.said.remove(topic)
