"""The trigger and its jobs, under any order of turns, aborts, moves, switches and failures."""

import asyncio
import re
from collections import Counter
from dataclasses import replace

import msgspec
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from pith.compaction.budgets import Budgets, Limits, PiSettings
from pith.compaction.compactor import Compactor, Situation
from pith.compaction.jobs import CUSTOM_TYPE
from pith.compaction.summarizer import Answer, Reply
from pith.compaction.trigger import Action
from pith.errors import PithError
from pith.policy.policy import Policy, Threshold
from pith.session.messages import AssistantMessage, ToolResult
from rig.builder import SessionBuilder

TAG = re.compile(r"\b(?:tag|focus)\d+\b")


class Machine(RuleBasedStateMachine):
    """Every message holds a unique tag, and a summary is the list of the tags that it was shown.

    So a summary says exactly what it covers, and under which instructions it was written.
    """

    limits = Limits()  # The summarizer's.

    def __init__(self):
        super().__init__()
        self.loop = asyncio.new_event_loop()
        self.session = SessionBuilder()
        self.compactor = Compactor(self)
        self.requests = []  # Open summary requests.
        self.open_jobs = Counter()
        self.waiting = None  # The task of a compaction that the agent is waiting for.
        self.tags = 0
        self.window = 32_000

    def teardown(self):
        self.run(self.compactor.stop)
        self.loop.close()

    # The compactor's observer and summarizer

    def started(self, job, now, reason):
        self.open_jobs[job.id] += 1

    async def connect(self, job, policy):
        return self

    async def ask(self, request):
        self.requests.append(works := self.loop.create_future())
        try:
            read = " ".join(sorted(set(TAG.findall(request.user))))
            text = f"## Read\n{read}." if await works else ""
        finally:
            self.requests.remove(works)
        # Instructions are not history: a later summary must get them from its own request.
        return Answer(text.replace("focus", "obeyed"), [Reply(text)])

    def finished(self, job, *, awaited):
        if not awaited:
            self.session.entry("custom", customType=CUSTOM_TYPE, data=msgspec.to_builtins(job))

    def failed(self, job, policy, error):
        self.dropped(job)

    def dropped(self, job):
        self.open_jobs.pop(job.id, None)

    # Driving

    def tag(self, size=0):
        self.tags += 1
        return f"tag{self.tags} " + "." * (4 * size)

    def now(self):
        budgets = Budgets.of(self.policy, Limits(self.window), PiSettings(True, 8000, 4000))
        return Situation(self.session.branch(), self.policy, budgets, self.policy.background)

    def run(self, act):
        async def settle():
            act()
            for _ in range(12):
                await asyncio.sleep(0)

        self.loop.run_until_complete(settle())

    async def compact(self, reason):
        try:
            job = await self.compactor.summarize(self.now(), reason)
        except PithError:
            return
        if job:
            assert f"obeyed{self.policy.instructions.removeprefix('focus')}" in job.text
            assert job.first_kept_entry_id in self.session.branch().positions
            self.session.compaction(job.text, job.first_kept_entry_id)
            self.compactor.committed(job)
            self.dropped(job)
            self.check_coverage()

    def wait_for(self, reason):
        self.waiting = self.loop.create_task(self.compact(reason))

    def boundary(self):
        self.compactor.trigger.turn_ended()
        self.compactor.review(now := self.now())
        over_pi = now.branch.pi_tokens() > now.budgets.pi_line
        action = (self.compactor.at_pi_threshold if over_pi else self.compactor.at_boundary)(now)
        if action is Action.PREPARE:
            self.compactor.prepare(now)
        elif action is Action.COMPACT:
            self.wait_for("threshold")

    def is_free(self):
        return self.waiting is None or self.waiting.done()

    @initialize(background=st.booleans(), percent=st.sampled_from([None, 20, 50, 95]))
    def configure(self, background, percent):
        threshold = percent and Threshold(percent, "percent")
        self.policy = Policy(
            style="codex", background=background, threshold=threshold, instructions="focus0"
        )
        self.session.user(self.tag())

    @precondition(is_free)
    @rule(sizes=st.lists(st.sampled_from([5, 900, 2500, 7000]), max_size=3), asks=st.booleans())
    def turn(self, sizes, asks):
        if asks:
            self.session.user(self.tag(100))
        calls = [self.session.call("bash", {}, f"call{self.tags}-{n}") for n in range(len(sizes))]
        self.session.assistant(self.tag(50), *calls)
        for call, size in zip(calls, sizes, strict=True):
            self.session.result(call, self.tag(size))
        self.run(self.boundary)

    @precondition(is_free)
    @rule(count=st.integers(2, 6))
    def tool_loop(self, count):
        for _ in range(count):
            if self.is_free():
                self.turn([2000], asks=False)

    @precondition(lambda self: self.requests)
    @rule(works=st.sampled_from([True, True, True, False]))
    def answer(self, works):
        self.run(lambda: self.requests[0].set_result(works))

    @precondition(lambda self: not self.is_free())
    @rule()
    def abort(self):
        self.run(self.waiting.cancel)
        assert self.compactor.running is None

    @precondition(is_free)
    @rule(reason=st.sampled_from(["manual", "overflow"]))
    def request_compaction(self, reason):
        self.run(lambda: self.wait_for(reason))

    @precondition(is_free)
    @rule(choice=st.integers(0, 200))
    def move_to_another_branch(self, choice):
        users = [e for e in self.session.entries if e.get("message", {}).get("role") == "user"]
        self.session.move_to(users[choice % len(users)]["id"])
        self.run(lambda: self.compactor.review(self.now()))

    @precondition(is_free)
    @rule(choice=st.integers(0, 200))
    def redact_a_result(self, choice):
        branch = self.session.branch()
        results = [i for i, m in branch.history(branch.start) if isinstance(m, ToolResult)]
        if results:
            self.session.context_edit(results[choice % len(results)], self.tag())

    @precondition(is_free)
    @rule(window=st.sampled_from([12_000, 32_000, 64_000]), new_instructions=st.booleans())
    def change_model(self, window, new_instructions):
        self.window = window
        if new_instructions:
            self.policy = replace(self.policy, instructions=f"focus{self.tags}")

    @precondition(is_free)
    @rule()
    def restart_the_engine(self):
        self.run(self.compactor.stop)
        self.compactor, self.open_jobs = Compactor(self), Counter()

    # Invariants

    def check_coverage(self):
        """No entry falls between summary and tail, and nothing stale is in the summary."""
        branch = self.session.branch()
        dropped = "\n".join(message.text for _, message in branch.history(0, branch.start))
        assert set(TAG.findall(branch.compaction.summary)) == set(TAG.findall(dropped))

    @invariant()
    def a_wait_ends_without_an_exception(self):
        if self.waiting and self.waiting.done() and not self.waiting.cancelled():
            assert self.waiting.result() is None

    @invariant()
    def calls_and_results_stay_paired(self):
        messages = self.session.branch().messages()
        calls = [c.id for m in messages if isinstance(m, AssistantMessage) for c in m.calls]
        assert calls == [m.tool_call_id for m in messages if isinstance(m, ToolResult)]

    @invariant()
    def one_job_runs_at_a_time_and_none_is_lost(self):
        assert len(self.requests) == (self.compactor.running is not None)
        held = {job.id for job in (self.compactor.running, self.compactor.ready) if job}
        assert set(self.open_jobs) <= held


TestMachine = Machine.TestCase
TestMachine.settings = settings(max_examples=150, stateful_step_count=50)
