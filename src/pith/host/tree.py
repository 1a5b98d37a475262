"""`/tree`: notes on the branch that is left, and the pins that were made on it."""

import dataclasses

from pith.compaction.assembly import paid_usage, unbilled_usage
from pith.compaction.details import FORMAT, Details
from pith.compaction.file_lists import file_lists
from pith.compaction.left_branch import branch_summary, left_part, still_to_forget
from pith.compaction.pins import all_pins, pins
from pith.compaction.situation import Situation
from pith.compaction.text import one_line
from pith.errors import SummaryError
from pith.host.aside import summarize_all
from pith.host.effects import PiSurroundings
from pith.host.protocol.events import AfterTree, BeforeTree, LeftSummary, TreeAnswer
from pith.host.protocol.services import Append
from pith.host.session import PiSession
from pith.session.marks import FORGET_ENTRY, PIN_ENTRY


async def before_tree(session: PiSession, pi: PiSurroundings, event: BeforeTree) -> TreeAnswer:
    if session.setup.mode != "on" or session.policy.style != "pith":
        return TreeAnswer()
    situation = await session.situation()
    part = left_part(situation.branch, event.common_ancestor_id)
    if not part.history():
        return TreeAnswer()
    # Pi's own summary of a branch is made by Pi, and not by a job.
    leaves_to_pi = session.policy.on_error == "default"
    policy = dataclasses.replace(session.policy, on_error="cancel") if leaves_to_pi else None
    setup = dataclasses.replace(situation.setup, policy=policy or session.policy)
    whole = Situation(part, setup).without_tail()
    try:
        offer, error = await summarize_all(session, pi, whole, event.instructions)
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
    """Forgetting always comes along. Pins do so with a summary, and else they are named."""
    if not session.is_active:
        return
    new, old = await session.cache.branch(), session.cache.at(event.old_leaf_id)
    known = [pin.stored for pin in all_pins(new)]
    left = [pin for pin in pins(old) if pin.stored not in known]
    for forgotten in still_to_forget(old, new):
        session.bridge.tell(Append(FORGET_ENTRY, {"id": forgotten}))
    for pin in left if event.has_summary else ():
        session.bridge.tell(Append(PIN_ENTRY, pin.stored))
    if left:
        title = (
            "These pins came along from the branch that you left:"
            if event.has_summary
            else "These pins stay on the branch that you left. /pith pin sets one here:"
        )
        session.notifier.say_after_redraw(
            "\n".join([title, *(one_line(p.text, 200) for p in left)])
        )
    await session.refresh()
