"""Real Pi in a pseudo-terminal, read as a person would see it."""

import fcntl
import os
import re
import select
import struct
import subprocess
import termios
import time

import pyte

TIMEOUT_SECONDS = 60
UP, DOWN, PAGE_DOWN, DELETE = "\x1b[A", "\x1b[B", "\x1b[6~", "\x1b[3~"
ENTER, TAB, BACKSPACE, NEW_LINE = "\r", "\t", "\x7f", "\n"
CTRL_C, CTRL_G, CTRL_S, CTRL_U = "\x03", "\x07", "\x13", "\x15"
ESC = "\x1b[27u"  # Spelled out: a bare escape byte would merge with the key after it.
_FRAME_START, _FRAME_END = b"\x1b[?2026h", b"\x1b[?2026l"


class Terminal:
    """It is ready when Pith has greeted, or when the screen shows `ready`."""

    def __init__(self, world, *args, columns=100, rows=40, ready="Pith", is_first_start=False):
        if not is_first_start:
            world.write("pith/asked", "")
        self.screen = pyte.Screen(columns, rows)
        self.frame_time = 0.0  # When the last whole frame arrived, by `time.perf_counter`.
        self._stream = pyte.ByteStream(self.screen)
        self._unread = b""
        self._fd, child = os.openpty()
        fcntl.ioctl(child, termios.TIOCSWINSZ, struct.pack("HHHH", rows, columns, 0, 0))
        self.process = subprocess.Popen(
            world.command(*args),
            cwd=world.project,
            env=world.env | {"TERM": "xterm-256color"},
            stdin=child,
            stdout=child,
            stderr=child,
            start_new_session=True,
        )
        os.close(child)
        world.adopt(self)
        self.see(ready)

    @property
    def lines(self):
        columns, rows = range(self.screen.columns), range(self.screen.lines)
        buffer = self.screen.buffer
        return ["".join([buffer[y][x].data for x in columns]).rstrip() for y in rows]

    @property
    def text(self):
        """The screen with each run of blanks as one space, so that wrapping does not matter."""
        return " ".join(" ".join(self.lines).split())

    @property
    def panel(self):
        """The lines between the outermost rules: a dialog, or else Pi's editor."""
        lines = self.lines
        rules = [n for n, line in enumerate(lines) if line.startswith("───")] or [0]
        return lines[rules[0] + 1 : rules[-1]]

    @property
    def highlighted(self):
        rows = (" ".join(line[1:].split()) for line in self.panel if line.startswith("→"))
        return next(rows, "")

    def press(self, *keys):
        os.write(self._fd, "".join(keys).encode())

    def step(self, key):
        """Press one key, and wait for it to change the panel."""
        before = self.panel
        self.press(key)
        self.wait(lambda: self.panel != before, f"a change after {key!r}")

    def choose(self, *labels):
        """In one list after another: go down to the row that starts so, and confirm it."""
        for label in labels:
            passed = set()
            while not re.match(rf"[✓· ]*{re.escape(label)}(?![a-z])", row := self.highlighted):
                assert row not in passed, "\n".join([f"No row {label!r}:", *self.lines])
                passed.add(row)
                self.step(DOWN)
            self.step(ENTER)

    def command(self, text):
        """Pasted, so that no completion list takes the Enter."""
        self.press(f"\x1b[200~{text}\x1b[201~", ENTER)

    def see(self, *texts, without=None):
        """Wait for a screen that shows all of these."""

        def shown():
            text = self.text
            return all(part in text for part in texts) and not (without and without in text)

        self.wait(shown, f"{texts}, without {without!r}")

    def wait(self, condition, wanted="the condition"):
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while not condition():
            assert time.monotonic() < deadline, "\n".join([f"Never saw {wanted}:", *self.lines])
            self.read(0.05)

    def read(self, seconds):
        """Take in what Pi draws within this time. The screen never holds half a frame."""
        if not select.select([self._fd], [], [], seconds)[0]:
            return
        try:
            self._unread += os.read(self._fd, 2**16)
        except OSError:
            raise AssertionError("\n".join(["Pi exited:", *self.lines])) from None
        if self._unread.rfind(_FRAME_START) <= self._unread.rfind(_FRAME_END):
            self.frame_time = time.perf_counter()
            self._stream.feed(self._unread)
            self._unread = b""

    def close(self):
        self.process.kill()  # The engine ends with its stdin.
        self.process.wait()
        os.close(self._fd)
