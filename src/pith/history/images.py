"""An entry's images, which only its file has, since Pith's own reading drops their bytes."""

from pathlib import Path
from typing import Any

from pith.session.file import read_records


def images_in(path: Path, entry_id: str) -> list[dict[str, Any]]:
    """The image blocks of a message, or of the edit that replaced its content."""
    record = next((record for record in read_records(path) if record.get("id") == entry_id), {})
    holder = record.get("message") or record.get("replacement") or record
    content = holder.get("content") if isinstance(holder, dict) else None
    return [
        block
        for block in (content if isinstance(content, list) else [])
        if isinstance(block, dict) and block.get("type") == "image" and "data" in block
    ]
