"""A summary of a whole conversation, for a new session or for a branch that is left.

It has a control loop of its own, so the session's own summary and back-off stay as they are.
"""

from msgspec.structs import replace

from pith.compaction.jobs import ASIDE_NOTE
from pith.compaction.lifecycle import effects, events
from pith.compaction.lifecycle.runner import Runner
from pith.compaction.lifecycle.state import Offered, State
from pith.compaction.situation import Situation
from pith.errors import SummaryError
from pith.host.effects import PiSurroundings
from pith.host.protocol.services import AddUsage
from pith.host.session import PiSession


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
