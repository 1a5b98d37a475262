"""The real lifecycle on a built session, with the test in the place of Pi and of the model."""

from dataclasses import replace

import msgspec

from pith.compaction.assembly import assemble
from pith.compaction.budgets import Limits, PiSettings
from pith.compaction.jobs import CANCEL_ENTRY, SUMMARY_ENTRY
from pith.compaction.lifecycle import effects, events
from pith.compaction.lifecycle.machine import step
from pith.compaction.lifecycle.states import State
from pith.compaction.situation import Situation
from pith.session.messages import Usage
from rig.builder import SessionBuilder


class Lifecycle:
    def __init__(self, policy, window=100_000, pi_settings=None, can_bill=True):
        self.session = SessionBuilder()
        self.policy, self.window, self.pi_settings = policy, window, pi_settings or PiSettings()
        self.state = State(can_bill=can_bill)
        self.effects = []

    @property
    def phase(self):
        return self.state.phase

    def now(self, **facts):
        limits, background = Limits(self.window), self.policy.background is True
        now = Situation(self.session.branch(), self.policy, limits, self.pi_settings, "a/b")
        return replace(now, **{"background": background} | facts)

    def work(self, tokens):
        """Commands whose output adds up to this size."""
        for _ in range(tokens // 1000):
            self.session.bash("make", "." * 3980)

    def send(self, event):
        """Returns the event's effects. Those that write to the session are carried out."""
        self.state, done = step(self.state, event)
        self.effects += done
        for effect in done:
            if isinstance(effect, effects.StoreSummary):
                data = msgspec.to_builtins(effect.summary)
                self.session.entry("custom", customType=SUMMARY_ENTRY, data=data)
            elif isinstance(effect, effects.StoreCancel):
                self.session.entry("custom", customType=CANCEL_ENTRY, data={})
        return done

    def demand(self, reason="threshold", **fields):
        return self.send(events.Demand(self.now(), reason, **fields))

    def spend(self, job_id, tokens=100):
        return self.send(events.Spent(job_id, "a", "b", Usage(input=tokens)))

    def finish(self, result="## Goal\nGo on."):
        """The running job's one request ends."""
        job_id = self.phase.plan.job.id
        return self.spend(job_id) + self.send(events.Finished(job_id, result))

    def save(self):
        """Pi saves the offer."""
        compaction = assemble(self.now(), self.phase)
        self.session.entry("compaction", **msgspec.to_builtins(compaction))
        self.send(events.Observed(self.now()))
        return compaction

    def restart(self):
        """A new engine, as after a resume."""
        self.send(events.Stop())
        self.state = State(next_job_number=self.state.next_job_number, can_bill=self.state.can_bill)
        self.send(events.Observed(self.now()))

    def of_kind(self, kind):
        return [effect for effect in self.effects if isinstance(effect, kind)]

    def outcomes(self):
        return [end.outcome for end in self.of_kind(effects.EndJob)]

    def tokens_billed(self):
        return sum(bill.spent.usage.input for bill in self.of_kind(effects.Bill))
