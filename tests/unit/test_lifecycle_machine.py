"""The real `step`, under any order of turns, aborts, moves, switches and failures."""

import asyncio
import re
from collections import Counter
from dataclasses import replace

from hypothesis import event, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from pith.compaction.budgets import Limits, PiSettings
from pith.compaction.lifecycle import effects, events
from pith.compaction.lifecycle.states import LeftToPi, Offered, Running
from pith.compaction.lifecycle.trigger import Action, decide
from pith.compaction.summarizer import Answer, Prompt, Reply
from pith.errors import SummaryError
from pith.policy.policy import Policy, Threshold
from pith.session.messages import AssistantMessage, ToolResult
from rig.lifecycle import Lifecycle

TAG = re.compile(r"\btag\d+\b")


class TagModel:
    """Every message holds a unique tag, and a summary lists the tags that its model was shown."""

    limits = Limits(1_000_000)

    async def ask(self, request):
        shown = request.user if isinstance(request, Prompt) else repr(request)
        text = f"## Read\n- {' '.join(sorted(set(TAG.findall(shown))))}."
        return Answer(text, [Reply(text)])


class Machine(RuleBasedStateMachine):
    @initialize(
        background=st.sampled_from([True, True, False]),
        percent=st.sampled_from([None, 20, 50, 95]),
        on_error=st.sampled_from(["cancel", "default", "extractive"]),
    )
    def configure(self, background, percent, on_error):
        threshold = percent and Threshold(percent, "percent")
        policy = Policy(
            style="codex", background=background, threshold=threshold, on_error=on_error
        )
        self.life = Lifecycle(policy, 32_000, PiSettings(True, 8000, 4000))
        self.session = self.life.session
        self.tags = 0
        self.spent = Counter()  # By job.
        self.carried = Counter()  # By job, on compaction entries.
        self.session.user(self.tag())

    def tag(self, size=0):
        self.tags += 1
        return f"tag{self.tags} " + "." * (4 * size)

    def is_free(self):
        return not (self.life.state.waiting or isinstance(self.life.phase, Offered | LeftToPi))

    def is_running(self):
        return isinstance(self.life.phase, Running)

    def spend(self, job_id):
        self.spent[job_id] += 100
        self.life.spend(job_id, 100)

    # The conversation

    @precondition(is_free)
    @rule(sizes=st.lists(st.sampled_from([5, 900, 2500, 7000]), max_size=3), asks=st.booleans())
    def turn(self, sizes, asks):
        if asks:
            self.session.user(self.tag(100))
        calls = [self.session.call("bash", {}, f"call{self.tags}-{n}") for n in range(len(sizes))]
        self.session.assistant(self.tag(50), *calls)
        for call, size in zip(calls, sizes, strict=True):
            self.session.result(call, self.tag(size))
        life, now = self.life, self.life.now()
        life.send(events.TurnEnded())
        life.send(events.Observed(now))
        pi_asks = now.branch.pi_tokens() > now.budgets.pi_line
        match decide(life.state, now, pi_asks=pi_asks):
            case Action.PREPARE:
                life.send(events.Prepare(now))
            case Action.COMPACT:
                life.demand(route="hook" if pi_asks else "entry")

    @precondition(is_free)
    @rule(count=st.integers(2, 6))
    def tool_loop(self, count):
        for _ in range(count):
            if self.is_free():
                self.turn([2000], asks=False)

    @precondition(is_free)
    @rule()
    def prepare(self):
        self.life.send(events.Prepare(self.life.now()))

    @precondition(is_free)
    @rule(
        reason=st.sampled_from(["manual", "overflow"]),
        instructions=st.sampled_from(["", "", "focus"]),
        route=st.sampled_from(["hook", "entry", "requests"]),
    )
    def request_compaction(self, reason, instructions, route):
        self.life.demand(reason, instructions=instructions, route=route)

    @precondition(is_free)
    @rule(choice=st.integers(0, 200))
    def move_to_another_branch(self, choice):
        users = [e for e in self.session.entries if e.get("message", {}).get("role") == "user"]
        self.session.move_to(users[choice % len(users)]["id"])
        self.life.send(events.Observed(self.life.now()))

    @precondition(lambda self: not isinstance(self.life.phase, Offered))
    @rule(choice=st.integers(0, 200))
    def redact_a_result(self, choice):
        branch = self.session.branch()
        if results := [i for i, m in branch.history(branch.start) if isinstance(m, ToolResult)]:
            self.session.context_edit(results[choice % len(results)], self.tag())
            self.life.send(events.Observed(self.life.now()))

    @precondition(is_free)
    @rule(window=st.sampled_from([12_000, 32_000, 64_000]), new_instructions=st.booleans())
    def change_model(self, window, new_instructions):
        self.life.window = window
        if new_instructions:
            self.life.policy = replace(self.life.policy, instructions=f"focus{self.tags}")
        self.life.send(events.Observed(self.life.now()))

    # The model

    @precondition(is_running)
    @rule(works=st.sampled_from([True, True, True, False]))
    def answer(self, works):
        plan = self.life.phase.plan
        if works and self.life.phase.earlier:
            event("a summary was extended or replaced")
        self.spend(plan.job.id)
        result = asyncio.run(plan.writer.write(TagModel())) if works else SummaryError("it broke")
        self.life.send(events.Finished(plan.job.id, result))

    @precondition(lambda self: self.life.of_kind(effects.StartJob))
    @rule(choice=st.integers(0, 200))
    def a_request_of_any_job_ends(self, choice):
        starts = self.life.of_kind(effects.StartJob)
        self.spend(starts[choice % len(starts)].plan.job.id)

    # Pi and the user

    @precondition(lambda self: isinstance(self.life.phase, Offered | LeftToPi))
    @rule(saves=st.sampled_from([True, True, True, False]))
    def pi_settles(self, saves):
        offer = self.life.phase
        if saves and isinstance(offer, Offered):
            compaction = self.life.save()
            self.carried[offer.summary.id] += compaction.usage.input if compaction.usage else 0
            self.check_coverage()
        self.life.send(events.Declined(self.life.now()))

    @precondition(lambda self: self.life.state.waiting)
    @rule()
    def escape(self):
        self.life.send(events.WaitAborted())
        assert self.life.state.waiting is None

    @rule()
    def cancel(self):
        self.life.send(events.Cancel(by_user=True))

    @precondition(is_free)
    @rule()
    def restart_the_engine(self):
        self.life.restart()

    # Invariants

    def check_coverage(self):
        """No entry falls between summary and tail, and nothing stale is in the summary."""
        branch = self.session.branch()
        if all(entry.details["pith"]["style"] != "extractive" for entry in branch.compactions):
            dropped = "\n".join(message.text for _, message in branch.history(0, branch.start))
            assert set(TAG.findall(branch.compaction.summary)) == set(TAG.findall(dropped))

    def open_jobs(self):
        phase = self.life.phase
        jobs = [self.life.state.summary, phase.plan.job if isinstance(phase, Running) else None]
        return {job.id: job for job in jobs if job}

    @invariant()
    def calls_and_results_stay_paired(self):
        messages = self.session.branch().messages()
        calls = [c.id for m in messages if isinstance(m, AssistantMessage) for c in m.calls]
        assert calls == [m.tool_call_id for m in messages if isinstance(m, ToolResult)]

    @invariant()
    def every_job_is_open_or_has_ended_once(self):
        started = [start.plan.job.id for start in self.life.of_kind(effects.StartJob)]
        ended = [end.job.id for end in self.life.of_kind(effects.EndJob)]
        assert sorted([*ended, *self.open_jobs()]) == sorted(started)

    @invariant()
    def every_token_is_billed_once_or_held_by_an_open_job(self):
        accounted = self.carried.copy()
        for bill in self.life.of_kind(effects.Bill):
            accounted[bill.spent.job_id] += bill.spent.usage.input
        for job in self.open_jobs().values():
            accounted[job.id] += 0 if getattr(job, "billed", False) else job.usage.input
        assert accounted == self.spent


TestMachine = Machine.TestCase
TestMachine.settings = settings(max_examples=200, stateful_step_count=50)
