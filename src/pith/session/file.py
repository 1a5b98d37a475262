"""Reading a session file of format 1, 2 or 3. The file is never written."""

import json
from codecs import BOM_UTF8
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import msgspec

from pith.errors import SessionError
from pith.session.branch import Tree
from pith.session.entries import Entry, MessageEntry, parse_entry

FORMAT = 3
MAX_BYTES = 2**30

_Lines = Iterator[tuple[int, bytes]]

_BUFFER_BYTES, _BATCH_BYTES = 2**16, 2**20
_MESSAGE_STARTS = (b'{"type":"message",', b'{"type": "message",')
_decode_message = msgspec.json.Decoder(MessageEntry).decode


def read_session(path: Path, damaged: list[int] | None = None) -> Tree:
    """`damaged` gets the number of each line that had to be passed over."""
    tree = Tree(cwd=str(next(read_records(path)).get("cwd", "")))
    for entry in read_entries(path, damaged):
        tree.add(entry)
    return tree


def read_records(path: Path) -> Iterator[dict[str, Any]]:
    """The header, then each entry, as JSON objects in the current format."""
    lines = _lines(path)
    header, version = _header(path, lines)
    yield header | {"version": max(version, FORMAT)}
    for index, record in enumerate(_objects(path, lines), 1):
        if _upgrade(record, version, index):
            yield record


def read_entries(path: Path, damaged: list[int] | None = None) -> Iterator[Entry]:
    """The entries of `read_records`, typed."""
    lines = _lines(path)
    return _entries(path, lines, _header(path, lines)[1], damaged)


def entries_in(path: Path, lines: list[bytes]) -> Iterator[Entry]:
    """Some of a file's lines as entries, for their content. In format 1 they get no ids."""
    return _entries(path, enumerate(lines, 1), FORMAT)


def images_in(path: Path, entry_id: str) -> list[dict[str, Any]]:
    """Only the file has an entry's images, since a typed entry drops their bytes."""
    return image_blocks(next((r for r in read_records(path) if r.get("id") == entry_id), {}))


def image_blocks(record: dict[str, Any]) -> list[dict[str, Any]]:
    """Those of a message, or of an edit that replaced a message's content."""
    holder = record.get("message") or record.get("replacement") or record
    content = holder.get("content") if isinstance(holder, dict) else None
    blocks = content if isinstance(content, list) else []
    return [b for b in blocks if isinstance(b, dict) and b.get("type") == "image" and "data" in b]


def other_lines(path: Path) -> Iterator[bytes]:
    """The few lines that are not plainly messages, undecoded."""
    for lines in line_batches(path):
        yield from [line for line in lines if not line.startswith(_MESSAGE_STARTS)]


def line_batches(path: Path) -> Iterator[list[bytes]]:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise SessionError(f"{path} is larger than the limit of {MAX_BYTES >> 20} MB")
        with path.open("rb", _BUFFER_BYTES) as file:
            yield [file.readline().removeprefix(BOM_UTF8)]  # Many readers want only the header.
            while lines := file.readlines(_BATCH_BYTES):
                yield lines
    except OSError as error:
        raise SessionError(f"cannot read {path}: {error.strerror}") from error


def _lines(path: Path) -> _Lines:
    return enumerate(chain.from_iterable(line_batches(path)), 1)


def _entries(
    path: Path, lines: _Lines, version: float, damaged: list[int] | None = None
) -> Iterator[Entry]:
    """Most lines are well-formed messages, which decode several times faster straight to a type."""
    index = 0
    for number, line in lines:
        if line.startswith(_MESSAGE_STARTS):
            try:
                entry = _decode_message(line)
            except (ValueError, RecursionError):
                pass
            else:
                index += 1
                if version < 2:
                    entry.id, entry.parent_id = _links(index)
                yield entry
                continue
        records = list(_objects(path, iter([(number, line)])))
        if damaged is not None and line.strip() and not records:
            damaged.append(number)
        for record in records:
            index += 1
            if _upgrade(record, version, index):
                yield parse_entry(record)


def _objects(path: Path, lines: _Lines) -> Iterator[dict[str, Any]]:
    """Each line that is a JSON object. Like Pi, this passes over the others."""
    for number, line in lines:
        try:
            record = json.loads(line.decode(errors="replace"))
        except ValueError:
            continue
        except RecursionError:
            raise SessionError(f"{path}, line {number}: nested too deeply") from None
        if isinstance(record, dict):
            yield record


def _header(path: Path, lines: _Lines) -> tuple[dict[str, Any], float]:
    """The first object, and the format that it states."""
    header = next(_objects(path, lines), {})
    if header.get("type") != "session" or not isinstance(header.get("id"), str):
        raise SessionError(f"{path} is not a Pi session: it does not start with a session header")
    version = header.get("version") or 1
    if not isinstance(version, int | float):
        raise SessionError(f"{path} has a session header whose version is not a number")
    return header, version


def _upgrade(record: dict[str, Any], version: float, index: int) -> bool:
    """Change a record to the current format, and say whether it is an entry."""
    if version < 2:
        record["id"], record["parentId"] = _links(index)
        if record.get("type") == "compaction":
            kept = record.pop("firstKeptEntryIndex", None)
            if isinstance(kept, int) and kept > 0:
                record["firstKeptEntryId"] = _links(kept)[0]
    message = record.get("message")
    if version < 3 and isinstance(message, dict) and message.get("role") == "hookMessage":
        message["role"] = "custom"
    return record.get("type") != "session"


def _links(index: int) -> tuple[str, str | None]:
    """Format 1 is a list without ids. Ids made from positions are the same at every reading."""
    return f"{index:08x}", f"{index - 1:08x}" if index > 1 else None
