"""Reading a session file of format 1, 2 or 3. The file is never written."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pith.errors import SessionError
from pith.session.entries import parse_entry
from pith.session.tree import Tree

FORMAT = 3
MAX_BYTES = 2**30


def read_session(path: Path) -> Tree:
    records = read_records(path)
    tree = Tree(cwd=str(next(records).get("cwd", "")))
    for record in records:
        tree.add(parse_entry(record))
    return tree


def read_records(path: Path) -> Iterator[dict[str, Any]]:
    """The header, then each entry, as JSON objects in the current format."""
    lines = _objects(path)
    header = next(lines, {})
    if header.get("type") != "session" or not isinstance(header.get("id"), str):
        raise SessionError(f"{path} is not a Pi session: it does not start with a session header")
    version = header.get("version") or 1
    if not isinstance(version, int | float):
        raise SessionError(f"{path} has a session header whose version is not a number")
    yield header | {"version": max(version, FORMAT)}
    for index, record in enumerate(lines, 1):
        if version < 2:
            _link(record, index)
        message = record.get("message")
        if version < 3 and isinstance(message, dict) and message.get("role") == "hookMessage":
            message["role"] = "custom"
        if record.get("type") != "session":
            yield record


def _objects(path: Path) -> Iterator[dict[str, Any]]:
    """Each line that is a JSON object. Like Pi, pass over the others."""
    try:
        if path.stat().st_size > MAX_BYTES:
            raise SessionError(f"{path} is larger than the limit of {MAX_BYTES >> 20} MB")
        with path.open(encoding="utf-8-sig", errors="replace", newline="\n") as file:
            for number, line in enumerate(file, 1):
                try:
                    record = json.loads(line)
                except ValueError:
                    continue
                except RecursionError:
                    raise SessionError(f"{path}, line {number}: nested too deeply") from None
                if isinstance(record, dict):
                    yield record
    except OSError as error:
        raise SessionError(f"cannot read {path}: {error.strerror}") from error


def _link(record: dict[str, Any], index: int) -> None:
    """Format 1 is a list without ids. Ids made from positions are the same at every reading."""
    record["id"] = f"{index:08x}"
    record["parentId"] = f"{index - 1:08x}" if index > 1 else None
    if record.get("type") == "compaction":
        kept = record.pop("firstKeptEntryIndex", None)
        if isinstance(kept, int) and kept > 0:
            record["firstKeptEntryId"] = f"{kept:08x}"
