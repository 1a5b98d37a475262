"""The log of compactions: one JSON object a line, owner-only, with no prompt, summary or key."""

import json
import os
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from pith.masking import mask
from pith.policy.writing import OWNER_ONLY

ROTATE_BYTES = 5 * 2**20
_APPEND = os.O_WRONLY | os.O_APPEND | os.O_CREAT | getattr(os, "O_NONBLOCK", 0)


def rotated(path: Path) -> Path:
    return path.with_name(f"{path.name}.1")


def error_fields(name: str, message: str) -> dict[str, str]:
    return {"name": name, "message": mask(message)[:2000]}


class Log:
    def __init__(self, path: Path, warn: Callable[[str], None]) -> None:
        self._path, self._warn = path, warn

    def write(self, compaction_id: str, event: str, **fields: Any) -> None:
        """Never raises: a log that cannot be written must not change how compaction goes."""
        timestamp = datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
        record = {"timestamp": timestamp, "compactionId": compaction_id, "event": event, **fields}
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            if self._path.is_file() and self._path.stat().st_size > ROTATE_BYTES:
                self._path.replace(rotated(self._path))
            with os.fdopen(os.open(self._path, _APPEND, OWNER_ONLY), "ab") as file:
                file.write(json.dumps(record).encode() + b"\n")
        except OSError as error:
            self._warn(f"Pith cannot write its log, {self._path}: {error.strerror}")
