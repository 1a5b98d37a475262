"""The real control loop, under any order of turns, pauses, refusals, moves and failures.

One machine has a style whose summary is a text, and one has notes that may follow.
"""

import asyncio
import re
from collections import Counter
from dataclasses import replace

from hypothesis import Phase, event, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from pith.budgets import SAVING_CAUSES, Limits, PiSettings
from pith.checkpoint.notebook import previous_notes, shed_notes
from pith.errors import SessionError, SummaryError
from pith.loop import effects, events
from pith.loop.control import step
from pith.loop.state import Offered
from pith.policy.policy import Policy, Threshold
from pith.session.entries import FORGET_ENTRY, PIN_ENTRY
from pith.session.messages import AssistantMessage, ToolResult
from pith.summarize.jobs import Notes
from pith.summarize.model import Prompt, Reply
from rig.lifecycle import HOSTED, Lifecycle

TAG = re.compile(r"\btag\d+\b")


class TagModel:
    """Every message holds a unique tag, and a summary lists the tags that its model was shown."""

    limits = Limits(1_000_000)

    async def ask(self, request):
        shown = request.user if isinstance(request, Prompt) else repr(request)
        text = f"## Read\n- {' '.join(sorted(set(TAG.findall(shown))))}."
        return Reply(text)


class CheckedLifecycle(Lifecycle):
    def __init__(self, *arguments, **setup):
        super().__init__(*arguments, **setup)
        self.writers = {}

    def send(self, event):
        """A step must depend only on its arguments, and not on what its snapshot leaves out."""
        snapshot = self.snapshot(isinstance(event, events.Decisive))
        expected = step(self.state, event, snapshot, self.clock)
        assert step(self.state, event, self.snapshot(), self.clock) == expected
        for effect in expected[1]:
            if isinstance(effect, effects.StartJob) and effect.plan.job.model:
                self.writers[effect.plan.job.id] = self.situation().writer(effect.plan)
        return super().send(event)


class Machine(RuleBasedStateMachine):
    style = "codex"

    @initialize(
        background=st.sampled_from([True, True, False, "auto"]),
        percent=st.sampled_from([None, None, 20, 50, 95]),
        on_error=st.sampled_from(["cancel", "default", "extractive"]),
        window=st.sampled_from([32_000, 200_000]),
    )
    def configure(self, background, percent, on_error, window):
        policy = Policy(
            style=self.style,
            background=background,
            threshold=percent and Threshold(percent, "percent"),
            on_error=self.on_error(on_error),
            save_cost=True,
        )
        self.life = CheckedLifecycle(policy, window, shares_own_server=True, **HOSTED)
        self.life.configure(pi_settings=PiSettings(True, 8000, 4000), pi_retries=False)
        self.session = self.life.session
        self.tags = 0
        self.is_drafted = False
        self.did = set()
        self.spent = Counter()  # By job.
        self.carried = Counter()  # By job, on compaction entries.
        self.session.user(self.tag())

    def on_error(self, drawn):
        return drawn

    def written(self, writer):
        return asyncio.run(writer.write(TagModel()))

    def tag(self, size=0):
        self.tags += 1
        return f"tag{self.tags} " + "." * (4 * size)

    def is_free(self):
        """Whether Pi could go on: it waits for nothing, and has no offer to answer."""
        state = self.life.state
        return not (state.waiting or state.offer or self.is_drafted)

    def is_running(self):
        return self.life.state.running is not None

    def spend(self, job_id):
        self.spent[job_id] += 100
        self.life.spend(job_id, 100)

    # The conversation

    @precondition(is_free)
    @rule(sizes=st.lists(st.sampled_from([5, 900, 7000, 60_000]), max_size=3))
    def turn(self, sizes):
        calls = [self.session.call("bash", {}, f"call{self.tags}-{n}") for n in range(len(sizes))]
        self.life.reply(self.tag(50), *calls)
        for call, size in zip(calls, sizes, strict=True):
            self.session.result(call, self.tag(size))
        self.is_drafted = bool(self.life.end_turn("results" if calls else "answer").offer)

    @precondition(is_free)
    @rule(pauses=st.lists(st.sampled_from([10, 290, 400, 4000]), max_size=2), works=st.booleans())
    def leave_and_come_back(self, pauses, works):
        life, started = self.life, len(self.life.of_kind(effects.StartJob))
        life.send(events.RunEnded())
        for seconds in pauses:
            life.pause(seconds)
            if life.state.offer:
                self.pi_settles(saves=True)
            if self.is_running():
                self.answer(works)
        assert len(life.of_kind(effects.StartJob)) <= started + 1 + bool(self.style == "pith")
        cache = life.snapshot().cache
        offer = life.prompt(self.tag(100)).offer
        if offer and offer.demand.cause == "cold return" and offer.demand.at == life.clock:
            event("a cold return")
            assert cache.is_cold(life.setup.lifetime, life.clock) or cache.used_at is None
            assert not life.setup.policy.threshold
        assert life.state.timer_at is None

    @precondition(is_free)
    @rule(error=st.sampled_from(["429 Too many requests", "429 quota", "prompt is too long"]))
    def refuse_a_turn(self, error):
        life, overflowed = self.life, "too long" in error
        if self.is_running():
            life.start_request(life.plan.job.id, is_shared=True)
        life.send(events.LastMessage("failure", life.clock, overflowed, error))
        if "agent_before_settle" in life.watch:
            self.is_drafted = bool(life.answer(events.BeforeRunEnds()).offer)
        assert "agent_before_settle" not in life.watch

    @precondition(is_free)
    @rule(count=st.integers(2, 6))
    def tool_loop(self, count):
        for _ in range(count):
            if self.is_free():
                self.turn([2000])

    @precondition(is_free)
    @rule(
        asking=st.sampled_from(
            [
                *(events.PiAsks(reason) for reason in ("manual", "overflow")),
                *(
                    events.PiAsks("manual", "focus"),
                    events.CompactNow(),
                    events.CompactNow("focus"),
                ),
            ]
        )
    )
    def request_compaction(self, asking):
        self.life.send(asking)

    @precondition(is_free)
    @rule(choice=st.integers(0, 200))
    def move_to_another_branch(self, choice):
        users = [e for e in self.session.entries if e.get("message", {}).get("role") == "user"]
        self.did.add("move")
        self.session.move_to(users[choice % len(users)]["id"])
        self.life.send(events.Changed())

    @precondition(lambda self: not self.life.state.offer)
    @rule(choice=st.integers(0, 200))
    def redact_a_result(self, choice):
        branch = self.session.branch()
        if results := [i for i, m in branch.history(branch.start) if isinstance(m, ToolResult)]:
            self.session.context_edit(results[choice % len(results)], self.tag())
            self.life.send(events.Changed())

    @precondition(is_free)
    @rule(window=st.sampled_from([12_000, 32_000, 200_000]), new_instructions=st.booleans())
    def change_model(self, window, new_instructions):
        life = self.life
        life.configure(limits=Limits(window), model_key=f"a/{window}")
        if new_instructions:
            life.configure(policy=replace(life.setup.policy, instructions=f"focus{self.tags}"))
        life.send(events.Changed())

    # The model

    @precondition(is_running)
    @rule(works=st.sampled_from([True, True, True, False]))
    def answer(self, works):
        plan = self.life.plan
        if works and self.life.state.summary:
            event("a summary was extended or replaced")
        self.spend(plan.job.id)
        result = self.written(self.life.writers[plan.job.id]) if works else SummaryError("it broke")
        self.life.send(events.Finished(plan.job.id, result))

    @precondition(lambda self: self.life.of_kind(effects.StartJob))
    @rule(choice=st.integers(0, 200))
    def a_request_of_any_job_ends(self, choice):
        starts = self.life.of_kind(effects.StartJob)
        self.spend(starts[choice % len(starts)].plan.job.id)

    # Pi and the user

    @precondition(lambda self: self.life.state.offer)
    @rule(saves=st.sampled_from([True, True, True, False]))
    def pi_settles(self, saves):
        offer, self.is_drafted = self.life.state.offer, False
        if saves and isinstance(offer, Offered):
            compaction = self.life.save()
            self.carried[offer.summary.id] += compaction.usage.input if compaction.usage else 0
            self.check_coverage()
            assert not (compaction.own.fallback and compaction.own.cause in SAVING_CAUSES)
        self.life.send(events.Withdrawn())

    @precondition(lambda self: self.life.state.waiting)
    @rule()
    def escape(self):
        self.life.send(events.WaitAborted())
        assert self.life.state.waiting is None

    @rule()
    def cancel(self):
        self.life.send(events.Cancel())
        self.is_drafted = False

    @precondition(is_free)
    @rule()
    def restart_the_engine(self):
        self.did.add("restart")
        self.life.restart()

    # Invariants

    def check_coverage(self):
        """No entry falls between summary and tail, and nothing stale is in the summary."""
        branch = self.session.branch()
        if all(entry.details["pith"]["style"] != "extractive" for entry in branch.compactions):
            dropped = "\n".join(message.text for _, message in branch.history(0, branch.start))
            assert set(TAG.findall(branch.compaction.summary)) == set(TAG.findall(dropped))

    def open_jobs(self):
        return {job.id: job for job in self.life.state.jobs}

    @invariant()
    def an_offer_is_followed_until_it_is_settled(self):
        is_offered = isinstance(self.life.state.offer, Offered)
        assert is_offered == ("turn_start" in self.life.watch)

    @invariant()
    def calls_and_results_stay_paired(self):
        messages = self.session.branch().messages()
        calls = [c.id for m in messages if isinstance(m, AssistantMessage) for c in m.calls]
        assert calls == [m.tool_call_id for m in messages if isinstance(m, ToolResult)]

    @invariant()
    def every_job_is_open_or_has_ended_once(self):
        started = [start.plan.job.id for start in self.life.of_kind(effects.StartJob)]
        ended = [end.job.id for end in self.life.of_kind(effects.EndJob)]
        known = [*ended, *self.open_jobs()]
        # A new engine may use a stored summary again, on a branch that has not used it yet.
        assert sorted(set(known) if self.did == {"move", "restart"} else known) == sorted(started)

    @invariant()
    def every_token_is_billed_once_or_held_by_an_open_job(self):
        accounted = self.carried.copy()
        for bill in self.life.of_kind(effects.Bill):
            accounted[bill.spent.job_id] += bill.spent.usage.input
        for job in self.open_jobs().values():
            accounted[job.id] += 0 if getattr(job, "billed", False) else job.usage.input
        assert accounted == self.spent


class NotesMachine(Machine):
    style = "pith"
    has_read_excerpts = False

    def on_error(self, drawn):
        return "extractive"

    def written(self, writer):
        """One note has the tags of the history that the job was to cover."""
        text = " ".join(piece.text for piece in writer.transcript())
        self.has_read_excerpts |= text.startswith("[Excerpts")
        tags = dict.fromkeys(TAG.findall(text))
        notebook = writer.notebook.with_notes([("Learned", f"Read: {' '.join(tags)}")])
        return Notes(notebook, writer.notebook.next_number)

    @precondition(lambda self: self.life.state.running and self.is_free())
    @rule()
    def answer_poorly(self):
        job_id = self.life.plan.job.id
        writer = self.life.writers[job_id]
        notebook = writer.notebook.with_notes([("Done", "Something.")])
        notes = Notes(notebook, writer.notebook.next_number, writer.uncovered_entry_id, "x")
        self.life.send(events.Finished(job_id, notes))

    @precondition(Machine.is_free)
    @rule(forgets=st.booleans())
    def correct(self, forgets):
        kind, data = (FORGET_ENTRY, {"id": "p1"}) if forgets else (PIN_ENTRY, {"text": "Use tabs."})
        self.session.entry("custom", customType=kind, data=data)
        if revision := self.life.revision():
            self.life.write(revision)
        self.life.send(events.Event())

    @precondition(Machine.is_free)
    @rule()
    def undo(self):
        try:
            self.life.undo()
        except SessionError:
            return
        event("an undo")
        self.life.send(events.Event())

    def check_coverage(self):
        """The notes have each tag before their end once, and no other."""
        branch = self.session.branch()
        notebook, end = previous_notes(branch)
        notes = {note.number: note for note in [*notebook.notes, *shed_notes(branch)]}
        noted = TAG.findall(" ".join(note.text for note in notes.values()))
        covered = TAG.findall(" ".join(message.text for _, message in branch.history(0, end)))
        if self.has_read_excerpts:  # A backlog of many spans is read so, and not tag by tag.
            assert set(noted) <= set(covered)
        else:
            assert sorted(noted) == sorted(covered)
        return end

    def teardown(self):
        """Whatever has happened, notes that were to follow do come once the model works."""
        life = getattr(self, "life", None)
        if life is None or not life.snapshot().awaited:
            return
        event("notes were still to follow")
        for _ in range(80):  # This outlasts the longest rest after a failure.
            if life.state.offer:
                self.pi_settles(saves=True)
            elif self.is_running():
                self.answer(works=True)
            elif life.snapshot().awaited and not life.snapshot().was_cancelled:
                self.is_drafted = False
                self.turn([])
                self.leave_and_come_back([10, 10], works=True) if self.is_free() else None
        snapshot, end = life.snapshot(), self.check_coverage()
        assert snapshot.was_cancelled or not snapshot.awaited
        assert snapshot.has_excerpts or end == life.branch.start


TestMachine, TestNotesMachine = Machine.TestCase, NotesMachine.TestCase
# Shrinking a run of these takes many minutes.
TestMachine.settings = TestNotesMachine.settings = settings(
    max_examples=100, stateful_step_count=50, phases=[Phase.generate]
)
