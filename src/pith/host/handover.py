"""`/pith new`, `/tree` and `/fork`, which take what is known to a new session or another branch.

The first two have no later moment at which notes could follow. So the user waits, and the
summarizer is asked for fewer lines.
"""

import asyncio
import dataclasses
from contextlib import suppress
from pathlib import Path

from pith.checkpoint.calls import file_lists
from pith.checkpoint.pins import Pin, pins
from pith.checkpoint.quoting import one_line
from pith.display import printable
from pith.errors import PithError, SessionError, SummaryError
from pith.host.command import CommandCall
from pith.host.effects import PiSurroundings
from pith.host.forgetting import catch_up, link
from pith.host.protocol.events import AfterTree, BeforeTree, LeftSummary, NewSession, TreeAnswer
from pith.host.protocol.services import Append
from pith.host.session import PiSession
from pith.loop import events
from pith.loop.assembly import paid_usage, unbilled_usage
from pith.loop.handover import branch_summary, hand_over, left_part
from pith.loop.situation import Situation
from pith.loop.trigger import works_in_background
from pith.session.branch import Branch
from pith.session.entries import PIN_ENTRY
from pith.session.file import other_lines, read_session
from pith.session.stored import FORMAT, Details, Origin
from pith.summarize.model import Brevity

# With these shares of the usual lines, a hand-over of 90k takes about a minute at 60 tokens a
# second, and a branch little longer than Pi's own summary of it.
_HANDOVER_SHARE, _BRANCH_SHARE = 0.48, 0.17

# `/pith new`: a new session that starts from a checkpoint of this one.

_WAITING = "Pith is writing the checkpoint for the new session · {seconds} s (Esc cancels)"


async def new_session(call: CommandCall, first_message: str) -> NewSession:
    session = call.session
    await call.wait_for_idle()
    situation, leaf_id = await session.situation(), session.state.leaf_id
    if not (leaf_id and situation.branch.has_history()):
        raise PithError("there is nothing new to hand over; /new starts an empty session")
    whole = situation.without_tail(Brevity(_HANDOVER_SHARE, first_message))
    unsent = first_message and f" Not sent: {first_message}"
    call.runner.send(events.Closed())  # A background job would read the same history.
    session.show_progress(_WAITING)
    try:
        offer, error = await call.pi.summarize_aside(whole)
    except SummaryError as failure:
        reason = str(failure).rstrip(".")
        raise PithError(f"{reason}. You are still in this session.{unsent}") from failure
    finally:
        session.show_progress(None)
    entries, compaction = hand_over(whole, offer, Origin(session.hello.session_id, leaf_id))
    await session.refresh()
    branch = await session.cache.branch()
    if not _is_unchanged(branch, whole.branch, leaf_id):
        call.pi.log_end(offer.summary, None)
        raise PithError(f"the session went on meanwhile, so no new one was started.{unsent}")
    call.pi.log_end(offer.summary, compaction.own)
    problem = str(error or offer.summary.shortfall).rstrip(".")
    warning = problem and printable(f"A fallback stands in for the notes, because {problem}.")
    link(session)
    return NewSession(entries, compaction, warning, first_message)


def _is_unchanged(now: Branch, before: Branch, leaf_id: str) -> bool:
    if (position := now.positions.get(leaf_id)) is None:
        return False
    return not now.has_history(position + 1) and now.corrections == before.corrections


# `/tree` and `/fork`: notes on the branch that is left, and the pins that were made on it.

_STAY_BEHIND = "These pins stay {} that you left. /pith pin sets one here:"


async def before_tree(session: PiSession, pi: PiSurroundings, event: BeforeTree) -> TreeAnswer:
    if session.setup.mode != "on" or session.policy.style != "pith":
        return TreeAnswer()
    situation = await session.situation()
    part = left_part(situation.branch, event.common_ancestor_id)
    if not part.has_history():
        return TreeAnswer()
    # Pi's own summary of a branch is made by Pi, and not by a job.
    leaves_to_pi = session.policy.on_error == "default"
    policy = dataclasses.replace(session.policy, on_error="cancel") if leaves_to_pi else None
    setup = dataclasses.replace(situation.setup, policy=policy or session.policy)
    whole = Situation(part, setup).without_tail(Brevity(_BRANCH_SHARE))
    if not works_in_background(pi.runner.state, situation.sizes):
        pi.runner.send(events.Closed())
    try:
        offer, error = await pi.summarize_aside(whole, event.instructions)
    except SummaryError as failure:
        then = (
            "Pi summarizes the branch itself." if leaves_to_pi else "You are still on this branch."
        )
        text = f"Pith: {str(failure).rstrip('.')}. {then}"
        session.notifier.say(text, "warning" if leaves_to_pi else "error")
        return TreeAnswer(cancel=not leaves_to_pi)
    summary = offer.summary
    if problem := error or summary.shortfall:
        text = f"Excerpts stand in for notes on the branch, because {str(problem).rstrip('.')}."
        session.notifier.say_once(text, after_redraw=True)
    paid = paid_usage(summary, setup)
    own = Details(
        FORMAT, summary.id, summary.style, "branch", usage=paid, waited_ms=offer.waited_ms
    )
    pi.log_end(summary, own)
    files = file_lists(whole.branch, len(whole.branch))
    details = {"readFiles": files.read, "modifiedFiles": files.modified, "pith": own}
    shared = session.cache.at(event.common_ancestor_id)
    text = branch_summary(whole.branch, shared, summary, situation.budgets.summary)
    return TreeAnswer(LeftSummary(text, details, unbilled_usage(summary)))


async def after_tree(session: PiSession, event: AfterTree) -> None:
    """Pins come along with a summary, and else they are named."""
    if not session.is_active:
        return
    await catch_up(session, has_moved=True)
    left = _lacking(await session.cache.branch(), session.cache.at(event.old_leaf_id))
    if event.has_summary:
        for pin in left:
            session.bridge.tell(Append(PIN_ENTRY, pin.copy))
        _name(session, left, "These pins came along from the branch that you left:")
    else:
        _name(session, left, _STAY_BEHIND.format("on the branch"))
    await session.refresh()


async def after_fork(session: PiSession) -> None:
    parent = Path(session.hello.parent_session)
    with suppress(SessionError):  # A session that Pi does not save has no file.
        if any(PIN_ENTRY.encode() in line for line in other_lines(parent)):
            old = (await asyncio.to_thread(read_session, parent)).branch()
            left = _lacking(await session.cache.branch(), old)
            _name(session, left, _STAY_BEHIND.format("in the session"))


def _lacking(new: Branch, old: Branch) -> list[Pin]:
    known = {pin.text for pin in pins(new)}
    return [pin for pin in pins(old) if pin.text not in known]


def _name(session: PiSession, left: list[Pin], title: str) -> None:
    if left:
        lines = [title, *(one_line(pin.text, 200) for pin in left)]
        session.notifier.say_after_redraw("\n".join(lines))
