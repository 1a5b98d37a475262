"""Sessions of any size, made by repeating the messages of recordings."""

import json
from itertools import cycle

from pith.session.file import read_records

COMPACT_EVERY_BYTES = 400_000
STAMP = "2026-01-01T00:00:00.000Z"


def write_large(path, recordings, *, megabytes=0, entries=0, compacted=True, cwd="/project"):
    """One branch of at least this size. If `compacted`, now and then and at its very end."""
    messages = [
        record
        for recording in recordings
        for record in read_records(recording)
        if record.get("type") == "message"
    ]
    header = {"type": "session", "version": 3, "id": path.stem, "timestamp": STAMP, "cwd": str(cwd)}
    compaction = {"type": "compaction", "timestamp": STAMP, "tokensBefore": 100_000}
    compaction |= {"summary": "## Goal\nGo on with the work.\n", "firstKeptEntryId": ""}
    with path.open("w") as file:
        file.write(json.dumps(header) + "\n")
        count = compacted_at = 0

        def add(record):
            nonlocal count
            count += 1
            links = {"id": f"{count:08x}", "parentId": f"{count - 1:08x}" if count > 1 else None}
            file.write(json.dumps(record | links, separators=(",", ":")) + "\n")

        for record in cycle(messages):
            if record["message"]["role"] == "user":
                done = file.tell() >= megabytes * 1e6 and count >= entries
                if compacted and (done or file.tell() > compacted_at + COMPACT_EVERY_BYTES):
                    add(compaction)
                    compacted_at = file.tell()
                if done:
                    break
            add(record)
        if compacted:
            add({"type": "model_change", "timestamp": STAMP, "provider": "main", "modelId": "chat"})
    return path
