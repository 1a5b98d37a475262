"""Drafts: the entries that extensions propose at a boundary, and that Pi then saves together."""

from collections.abc import Sequence
from dataclasses import replace

import msgspec

from pith.compaction.assembly import Compaction
from pith.compaction.situation import Situation
from pith.host.connection import encode
from pith.host.protocol import Json
from pith.host.protocol.services import Steer
from pith.session.branch import Branch
from pith.session.entries import ContextEdit, Entry, parse_entry
from pith.session.messages import AssistantMessage


def as_entries(drafts: list[Json]) -> list[Entry]:
    """Other extensions' edits. They have no ids yet, so no cut may fall on one."""
    edits = [draft for draft in drafts if draft["type"] == "context_edit"]
    return [parse_entry(draft | {"id": f"~{index}"}) for index, draft in enumerate(edits)]


def once_saved(situation: Situation, entries: Sequence[Entry]) -> Situation:
    return (
        replace(situation, branch=situation.branch.followed_by(entries)) if entries else situation
    )


def edit_draft(edit: ContextEdit) -> Json:
    replacement = msgspec.to_builtins(edit.replacement)
    return {"type": "context_edit", "targetId": edit.target_id, "replacement": replacement}


def compaction_draft(compaction: Compaction) -> Json:
    return {"type": "compaction", **msgspec.to_builtins(compaction)}


def continue_message(text: str) -> Steer:
    return Steer("pith-continue", text)


def message_draft(text: str) -> Json:
    return {"type": "custom_message", **encode(continue_message(text))["params"]}


def removal_of_failed_reply(branch: Branch) -> list[ContextEdit]:
    """A run can go on only from a context that does not end in a reply."""
    return [
        ContextEdit(target_id=entry_id)
        for entry_id, message in branch.history(branch.start)[-1:]
        if isinstance(message, AssistantMessage) and message.stop_reason in ("error", "length")
    ]
