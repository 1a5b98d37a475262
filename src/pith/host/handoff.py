"""Other extensions may act before a compaction, stop it, or write its summary."""

from pith.compaction.file_lists import file_lists
from pith.compaction.lifecycle import effects
from pith.host.connection import Bridge
from pith.host.protocol.services import Gate, HandOff, Preparation
from pith.host.protocol.values import FilePaths
from pith.session.branch import Branch
from pith.session.cuts import Cut

CHANNEL = "compact-handoff:before-compact"


async def hand_off(bridge: Bridge, effect: effects.HandOff, branch: Branch, is_on: bool) -> Gate:
    """Inside Pi's hook, Pi's own event is passed on. Elsewhere one is made for the cut."""
    ids = effect.first_kept_entry_id, effect.turn_start_entry_id
    positions = [branch.positions[entry_id] for entry_id in ids if entry_id]
    planned = _preparation(branch, Cut(*positions)) if positions else None
    demand, asks_rivals = effect.demand, is_on or planned is not None
    return await bridge.call(
        HandOff(CHANNEL, demand.reason, demand.instructions, planned, asks_rivals)
    )


def _preparation(branch: Branch, cut: Cut) -> Preparation:
    return Preparation(
        first_kept_entry_id=branch.entries[cut.first_kept].id,
        history_ids=[item.id for item in branch.history(branch.start, cut.turn_start)],
        turn_prefix_ids=[item.id for item in branch.history(cut.turn_start, cut.first_kept)],
        is_split_turn=cut.turn_start != cut.first_kept,
        tokens_before=branch.pi_tokens(),
        files=FilePaths(*file_lists(branch, cut.first_kept)),
        previous_summary=branch.compaction.summary if branch.compaction else None,
    )
