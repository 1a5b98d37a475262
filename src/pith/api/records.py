"""What only the JSON of a session's entries has: Pi's own messages, and images."""

from collections.abc import Iterator

from pith.api.chat import ORIGINAL, Json, is_image, parts_of, plain
from pith.session.branch import Branch
from pith.session.entries import Entry
from pith.session.file import image_blocks
from pith.session.messages import ToolResult


def pi_context(branch: Branch, records: dict[str, Json]) -> Iterator[Json]:
    """The messages that Pi builds from these entries, images and signatures included."""
    if branch.compaction:
        record = records[branch.compaction.id]
        yield from filter(None, [record.get("systemMessage")])
        yield _as_message(record, "compactionSummary", "summary", "tokensBefore")
    edits = {edit.target_id: records[edit.id].get("replacement") for edit in branch.edits}
    for position in branch.context():
        if branch.message(position) is None:
            continue
        record = records[branch.entries[position].id]
        if record["type"] == "branch_summary":
            message = _as_message(record, "branchSummary", "summary", "fromId")
        elif record["type"] == "custom_message":
            message = _as_message(record, "custom", "customType", "content", "display", "details")
        elif not isinstance(message := record.get("message", {}), dict):
            continue
        if (edit := edits.get(record.get("id", ""))) and "content" in message:
            content = edit.get("content", "")
            if isinstance(content, str) and message.get("role") in ("assistant", "toolResult"):
                content = [{"type": "text", "text": content}]
            message = message | {"content": content}
        yield message


def images_of(branch: Branch, records: dict[str, Json], entry_id: str) -> list[Json]:
    """The image blocks that an entry holds: Pi's, or those of the caller's own message."""
    position = branch.positions[entry_id]
    originals = (records[entry.id].get(ORIGINAL) for entry in branch.entries[position::-1])
    if (original := plain(next(filter(None, originals), None))) is None:
        return image_blocks(records[entry_id])
    parts, result = parts_of(original), branch.message(position)
    if isinstance(result, ToolResult) and original.get("role") == "user":
        own = [part for part in parts if part.get("tool_use_id") == result.tool_call_id]
        parts = [part for holder in own for part in parts_of(holder)]
    return list(filter(is_image, parts))


def _as_message(record: Json, role: str, *keys: str) -> Json:
    fields = {key: record[key] for key in keys if key in record}
    seconds = Entry(timestamp=str(record.get("timestamp"))).seconds
    return {"role": role, **fields, "timestamp": round(1000 * seconds)}
