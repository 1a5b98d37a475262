"""Drafts: the entries that extensions propose at a boundary, and that Pi then saves together."""

from collections.abc import Sequence
from dataclasses import replace

import msgspec

from pith.compaction.compactor import Situation
from pith.host.wire import Params
from pith.session.entries import ContextEdit, Entry, parse_entry


def as_entries(drafts: list[Params]) -> list[Entry]:
    """Other extensions' edits. They have no ids yet, so no cut may fall on one."""
    edits = [draft for draft in drafts if draft["type"] == "context_edit"]
    return [parse_entry(draft | {"id": f"~{index}"}) for index, draft in enumerate(edits)]


def once_saved(now: Situation, entries: Sequence[Entry]) -> Situation:
    return replace(now, branch=now.branch.followed_by(entries)) if entries else now


def edit_draft(edit: ContextEdit) -> Params:
    replacement = msgspec.to_builtins(edit.replacement)
    return {"type": "context_edit", "targetId": edit.target_id, "replacement": replacement}
