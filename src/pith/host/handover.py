"""A summary of a whole conversation, for a new session or for a branch that is left.

It has a control loop of its own, so the session's own summary and back-off stay as they are.
"""

import dataclasses

from msgspec.structs import replace

from pith.checkpoint.calls import file_lists
from pith.checkpoint.pins import all_pins, pins
from pith.checkpoint.text import one_line
from pith.display import printable
from pith.errors import PithError, SummaryError
from pith.host.command import CommandCall
from pith.host.effects import PiSurroundings
from pith.host.protocol.events import (
    AfterTree,
    BeforeTree,
    CustomData,
    LeftSummary,
    NewSession,
    TreeAnswer,
)
from pith.host.protocol.services import AddUsage, Append
from pith.host.session import PiSession
from pith.loop import effects, events
from pith.loop.assembly import paid_usage, unbilled_usage
from pith.loop.handover import branch_summary, hand_over, left_part, still_to_forget
from pith.loop.runner import Runner
from pith.loop.situation import Situation
from pith.loop.state import Offered, State
from pith.session.branch import Branch
from pith.session.entries import FORGET_ENTRY, PIN_ENTRY
from pith.session.stored import FORMAT, Details, Origin
from pith.summarize.jobs import ASIDE_NOTE


class _Aside:
    """It is no compaction, so other extensions are not asked, and nothing is stored."""

    def __init__(self, pi: PiSurroundings) -> None:
        self.connect, self._pi = pi.connect, pi
        self.job_ids: set[str] = set()
        self.error: SummaryError | None = None

    async def hand_off(self, effect: effects.HandOff, _: Situation) -> events.HandedOff:
        return events.HandedOff(effect.demand)

    def carry_out(self, caused: list[effects.Effect]) -> None:
        for effect in caused:
            match effect:
                case effects.StartJob(plan):
                    self.job_ids.add(plan.job.id)
                    self._pi.carry_out([effect])
                case effects.ReportFailure(plan, error, consequence):
                    self.error = SummaryError(f"{plan.job.model_key} could not summarize: {error}")
                    self._pi.carry_out([effects.ReportFailure(plan, error, consequence, False)])
                case effects.EndJob(job) if job.id in self.job_ids:
                    self._pi.carry_out([effect])
                case effects.Bill():
                    self._pi.carry_out([effect])


async def summarize_all(
    session: PiSession, pi: PiSurroundings, whole: Situation, instructions: str = ""
) -> tuple[Offered, SummaryError | None]:
    """`whole` is from `Situation.without_tail`. If `onError` has served, the error comes too.

    The summary is billed at once where Pi can do that, since its entry may never be saved.
    """
    pi.runner.send(events.Closed())  # A background job would read the same history.
    aside = _Aside(pi)
    pi.aside = runner = Runner(aside, State(can_bill=pi.runner.state.can_bill))
    try:
        offer = (await runner.ask(events.CompactNow(instructions), whole)).offer
    finally:
        pi.aside = None
    if offer is None or (aside.error and whole.setup.policy.on_error == "cancel"):
        raise aside.error or SummaryError("there is nothing to summarize")
    summary = offer.summary
    if runner.state.can_bill and summary.usage.context_tokens and not summary.billed:
        note = ASIDE_NOTE + summary.id
        session.bridge.tell(AddUsage(summary.provider, summary.model, summary.usage, note))
        offer = replace(offer, summary=replace(summary, billed=True))
    return offer, aside.error


# `/pith new`: a new session that starts from a checkpoint of this one.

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


# `/tree`: notes on the branch that is left, and the pins that were made on it.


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
