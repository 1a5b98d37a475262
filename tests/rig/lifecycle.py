"""The real control loop on a built session. The test is its events, its model and its clock."""

from dataclasses import replace

import msgspec

from pith.budgets import Limits
from pith.checkpoint.notebook import Notebook
from pith.loop import effects, events
from pith.loop.assembly import assemble, revision, undo
from pith.loop.control import step, watched
from pith.loop.cost import Prices
from pith.loop.situation import Situation
from pith.loop.snapshot import Setup
from pith.loop.state import Offered, State
from pith.session.messages import Usage
from pith.summarize.fork import SentRequest
from pith.summarize.jobs import CANCEL_ENTRY, SUMMARY_ENTRY, Notes, Spent
from pith.summarize.model import ModelUsed
from pith.summarize.providers import Lifetime, Traits
from rig.builder import SessionBuilder

PRICES = Prices(3, 15, 0.3, 3.75)
HOSTED = {
    "prices": PRICES,
    "summarizer_prices": PRICES,
    "lifetime": Lifetime(300, 300),
    "can_fork": True,
}
NOTES = Notes(Notebook().with_notes([("Learned", "The heron flag is 7.")]))


class Lifecycle:
    def __init__(self, policy, window=100_000, can_bill=True, **setup):
        self.session = SessionBuilder()
        self.setup = Setup(policy, Limits(window), model_key="a/b", **setup)
        self.state = State(can_bill=can_bill)
        self.clock, self.request = 2e9, None
        self.traits = Traits()
        self.rival = None  # This is another extension's name, and whether it cancels.
        self.effects = []

    @property
    def phase(self):
        """What is under way, in a word."""
        state = self.state
        if state.offer:
            return "offered" if isinstance(state.offer, Offered) else "left to Pi"
        return "running" if state.running else "ready" if state.summary else "idle"

    @property
    def plan(self):
        return self.state.running.plan

    @property
    def branch(self):
        return self.session.branch()

    @property
    def watch(self):
        return watched(self.state, self.setup)

    def configure(self, **setup):
        self.setup = replace(self.setup, **setup)

    def situation(self):
        return Situation(self.branch, self.setup, self.request)

    def snapshot(self, with_cuts=True):
        return self.situation().snapshot(self.state.jobs, with_cuts=with_cuts)

    def send(self, event):
        """Returns the event's effects. Only `rival` objects, and Pith's entries are written."""
        snapshot = self.snapshot(isinstance(event, events.Decisive))
        self.state, caused = step(self.state, event, snapshot, self.clock)
        self.effects += caused
        for effect in list(caused):
            if isinstance(effect, effects.StoreSummary):
                data = msgspec.to_builtins(effect.summary)
                self.session.entry("custom", customType=SUMMARY_ENTRY, data=data)
            elif isinstance(effect, effects.StoreCancel):
                self.session.entry("custom", customType=CANCEL_ENTRY, data={})
            elif isinstance(effect, effects.HandOff):
                name, cancels = self.rival or ("", False)
                caused += self.send(events.HandedOff(effect.demand, cancels, name))
        return caused

    def answer(self, event):
        answers = [effect for effect in self.send(event) if isinstance(effect, effects.Answer)]
        return answers[-1] if answers else effects.Answer()

    # The conversation

    def reply(self, text="", *calls, **fields):
        """A request is sent now, and gets this reply."""
        leaf_id, limits = self.session.tree.leaf_id, self.setup.limits
        sent = 1, leaf_id, self.clock, "openai-completions", limits
        self.request = SentRequest(*sent, True, True, self.setup.model_key, self.traits)
        provider, _, model = self.setup.model_key.partition("/")
        sent = {"provider": provider, "model": model, "timestamp": 1000 * self.clock}
        self.session.assistant(text, *calls, **sent | fields)

    def work(self, tokens):
        """Commands whose output adds up to this size. The loop is not told of them."""
        for _ in range(tokens // 1000):
            self.reply("", call := self.session.call("bash", {"command": "make"}))
            self.session.result(call, "." * 3980)

    def end_turn(self, kind="results"):
        """Pi's events at the end of a turn. Returns the last answer."""
        answer = self.answer(events.LastMessage(kind, self.clock))
        if "turn_end" in self.watch:
            answer = self.answer(events.TurnEnded())
        if not (answer.offer or self.state.waiting) and self.snapshot().pi_will_ask:
            answer = self.answer(events.PiAsks("threshold"))
        return answer

    def run(self, tokens, result=NOTES):
        """Turns of 2,000 tokens. Each job ends within one, and each offer is saved."""
        for _ in range(tokens // 2000):
            self.work(2000)
            offer = self.end_turn().offer
            if offer:
                self.save()
            if self.state.running:
                self.finish(result)
            if self.phase == "offered":
                self.save()

    def leave(self):
        self.reply("Done.")
        self.end_turn("answer")
        self.send(events.RunEnded())

    def start_request(self, job_id, is_shared):
        """A job's only request, which is named after it."""
        job = self.plan.job
        model = ModelUsed(job.provider, job.model, job.thinking_level)
        self.send(events.RequestStarted(job_id, job_id, model, is_shared))

    def pause(self, seconds):
        """Time passes, and a timer fires if it is due."""
        until = self.clock + seconds
        while self.state.timer_at is not None and self.state.timer_at <= until:
            self.clock = max(self.state.timer_at, self.clock)
            started = len(self.of_kind(effects.StartJob))
            self.send(events.TimerFired())
            if any(start.plan.may_fork for start in self.of_kind(effects.StartJob)[started:]):
                self.request = self.request._replace(used_at=self.clock)
        self.clock = until

    def commit_while_idle(self):
        """The timer that an idle job has set fires, and its offer is saved."""
        assert self.state.timer_at == self.clock
        assert self.answer(events.TimerFired()).offer
        return self.save()

    def prompt(self, text="Go on."):
        """Returns the answer to the event before the prompt's first request."""
        self.send(events.RunStarting())
        self.session.user(text)
        answer = self.answer(events.Incoming())
        return self.answer(events.BeforeRequest()) if "context" in self.watch else answer

    # The model

    def spend(self, job_id, tokens=100, error=""):
        spent = Spent(job_id, "a", "b", Usage(input=tokens))
        return self.send(events.RequestEnded(job_id, spent, error))

    def finish(self, result="## Goal\nGo on."):
        """The running job's one request ends."""
        job_id, result = self.plan.job.id, Notes(result) if isinstance(result, Notebook) else result
        return self.spend(job_id) + self.send(events.Finished(job_id, result))

    # Pi and the user

    def assemble(self):
        return assemble(self.branch, self.situation().sizes, self.state.offer)

    def write(self, compaction):
        self.session.entry("compaction", **msgspec.to_builtins(compaction))
        return compaction

    def save(self):
        """Pi saves the offer."""
        compaction = self.write(self.assemble())
        self.send(events.Settled())
        return compaction

    def revision(self):
        return revision(self.branch, self.situation().sizes)

    def undo(self):
        return self.write(undo(self.branch, self.situation().sizes))

    def restart(self, *, is_killed=False):
        """A new engine, as after a resume or a crash."""
        if not is_killed:
            self.send(events.Closed())
        old = self.state
        self.state = State(
            next_job_number=old.next_job_number,
            can_bill=old.can_bill,
            orphan=old.unbilled if is_killed else None,
        )
        self.send(events.Changed())

    # Looking

    def of_kind(self, kind):
        return [effect for effect in self.effects if isinstance(effect, kind)]

    def outcomes(self):
        return [end.outcome for end in self.of_kind(effects.EndJob)]

    def causes(self):
        return [entry.details["pith"]["cause"] for entry in self.branch.compactions]

    def tokens_billed(self):
        return sum(bill.spent.usage.input for bill in self.of_kind(effects.Bill))
