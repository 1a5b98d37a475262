"""The `pith` command."""

import gc
import io
import signal
import sys

INTERRUPTED = 130


def main() -> None:
    # A command reads sessions and exits. Looking for cycles among them would only take time.
    gc.disable()
    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        from pith.cli.app import run

        code = run(sys.argv[1:])
    except KeyboardInterrupt:
        code = INTERRUPTED
    gc.freeze()  # Python would otherwise look for cycles on its way out.
    sys.exit(code)
