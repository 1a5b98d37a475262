"""`/pith new`: a new session that starts from a checkpoint of this one."""

from pith.compaction.handover import hand_over
from pith.display import printable
from pith.errors import PithError, SummaryError
from pith.host.aside import summarize_all
from pith.host.commands.call import CommandCall
from pith.host.protocol.events import CustomData, NewSession
from pith.session.branch import Branch
from pith.session.origin import Origin

_WAITING = "Pith is writing the checkpoint for the new session · {seconds} s (Esc cancels)"


async def new_session(call: CommandCall, first_message: str) -> NewSession:
    session = call.session
    await call.wait_for_idle()
    situation, leaf_id = await session.situation(), session.state.leaf_id
    if not (leaf_id and situation.branch.history()):
        raise PithError("there is nothing new to hand over; /new starts an empty session")
    whole = situation.without_tail()
    session.show_progress(_WAITING)
    try:
        offer, error = await summarize_all(session, call.pi, whole)
    except SummaryError as failure:
        raise PithError(f"{str(failure).rstrip('.')}. You are still in this session.") from failure
    finally:
        session.show_progress(None)
    origin = Origin(session.hello.session_id, leaf_id, first_message)
    entries, compaction = hand_over(whole, offer, origin)
    await session.refresh()
    branch = await session.cache.branch()
    if not _is_unchanged(branch, whole.branch, leaf_id):
        call.pi.log_end(offer.summary, None)
        raise PithError("the session went on meanwhile, so no new one was started")
    call.pi.log_end(offer.summary, compaction.own)
    problem = str(error or offer.summary.shortfall).rstrip(".")
    warning = problem and printable(f"A fallback stands in for the notes, because {problem}.")
    customs = [CustomData(*entry) for entry in entries]
    return NewSession(customs, compaction, warning, first_message)


def _is_unchanged(now: Branch, before: Branch, leaf_id: str) -> bool:
    if (position := now.positions.get(leaf_id)) is None:
        return False
    return not now.history(position + 1) and now.corrections == before.corrections
