"""The event that lets other extensions act before a compaction, or stop it."""

from typing import Any

import msgspec

from pith.compaction.compactor import Reason
from pith.compaction.file_lists import file_lists
from pith.host.wire import Wire
from pith.session.branch import Branch
from pith.session.cuts import Cut
from pith.session.messages import Record

CHANNEL = "compact-handoff:before-compact"


class Gate(Record):
    cancel: bool
    handoff_entry_id: Any = None


async def hand_off(wire: Wire, reason: Reason, **preparation: Any) -> Gate:
    """Inside Pi's hook, Pi's own event is passed on. Elsewhere one is made from `preparation`."""
    gate = await wire.call("handoff", channel=CHANNEL, reason=reason, **preparation)
    return msgspec.convert(gate, Gate)


def preparation(branch: Branch, cut: Cut) -> dict[str, Any]:
    """Pi's `preparation`, with ids for the bridge to turn into messages."""
    return {
        "firstKeptEntryId": branch.entries[cut.first_kept].id,
        "historyIds": [item.id for item in branch.history(branch.start, cut.turn_start)],
        "turnPrefixIds": [item.id for item in branch.history(cut.turn_start, cut.first_kept)],
        "isSplitTurn": cut.turn_start != cut.first_kept,
        "tokensBefore": branch.pi_tokens(),
        "files": file_lists(branch, cut.first_kept)._asdict(),
        **({"previousSummary": branch.compaction.summary} if branch.compaction else {}),
    }
