"""What a summarizer is sent, and what follows a fork that does not work."""

import asyncio

import pytest

from pith.budgets import Limits, PiSettings
from pith.errors import SummaryError
from pith.host.protocol import LastRequest, Model, PiState
from pith.host.servers import can_fork, sent_request
from pith.loop.cost import Prices
from pith.loop.events import CompactNow
from pith.policy.policy import Policy
from pith.summarize.model import Fork, ModelUsed, Reply
from pith.summarize.notes import has_worked
from rig.builder import SessionBuilder
from rig.chain import notes
from rig.lifecycle import HOSTED, Lifecycle

MODEL = Model("a", "b", api="openai-completions", base_url="https://a.example", cost=Prices(3, 15))
GOOD = Reply(notes(), cache_read=40_000)


class ScriptedModel:
    model, limits = ModelUsed("a", "b"), Limits()

    def __init__(self, *replies):
        self.replies, self.requests, self.verdicts = list(replies), [], []

    async def ask(self, request):
        self.requests.append(request)
        answer = self.replies.pop(0)
        if isinstance(request, Fork):
            self.verdicts.append(has_worked(request, answer))
        return answer


def write(model, **setup):
    life = Lifecycle(Policy(style="pith"), 200_000, **HOSTED | setup)
    life.session.user("Log in with password: hunter2")
    life.session.bash("env", f"GH=ghp_{'a1' * 18}")
    life.work(40_000)
    life.send(CompactNow())
    return asyncio.run(life.situation().writer(life.plan).write(model))


def test_a_poor_reply_to_one_part_of_a_history_is_not_made_good_by_the_next():
    model = ScriptedModel(Reply("## Done\n- One thing."), *[Reply(notes(100))] * 5)
    model.limits = Limits(24_000)
    assert (write(model, can_fork=False).shortfall[:15], len(model.requests) > 1) == (
        "it wrote 1 note",
        True,
    )


def test_a_transcript_is_masked():
    write(model := ScriptedModel(GOOD), can_fork=False)
    [request] = model.requests
    assert ("password: [masked]" in request.user, "a1a1" in request.user) == (True, False)


@pytest.mark.parametrize(
    ("reply", "requests", "verdict"),
    [
        (GOOD, 1, True),
        (GOOD._replace(cache_read=0), 1, False),
        (GOOD._replace(read_share=0.3), 2, False),
        (GOOD._replace(text="All set. Shall I push?"), 2, False),
        (Reply("", "error", "500"), 2, False),
    ],
)
def test_a_transcript_follows_a_fork_without_notes(reply, requests, verdict):
    notebook = write(model := ScriptedModel(reply, GOOD)).notebook
    assert (len(notebook.notes), len(model.requests), model.verdicts) == (40, requests, [verdict])


@pytest.mark.parametrize("error", ["429 Too many requests", "You have hit your usage limit."])
def test_nothing_follows_a_fork_that_the_account_cannot_afford(error):
    with pytest.raises(SummaryError, match=error):
        write(model := ScriptedModel(Reply("", "error", error), GOOD))
    assert (len(model.requests), model.verdicts) == (1, [None])


def test_only_the_conversations_model_at_its_effort_on_a_known_api_may_fork():
    same = [Policy(), Policy(model="a/b"), Policy(effort="low")]
    others = [Policy(model="a/other"), Policy(effort="high")]
    assert [can_fork(MODEL, policy, "low") for policy in same + others] == [1, 1, 1, 0, 0]
    assert not can_fork(Model("a", "b", api="google-generative-ai"), Policy(), "low")


@pytest.mark.parametrize(
    ("model", "level", "cache_read", "is_cached"),
    [
        ("a/b", "low", 9, True),
        ("a/c", "low", 9, False),
        ("a/b", "high", 9, False),
        ("a/b", "low", 0, False),
    ],
)
def test_a_request_is_cached_for_the_same_model_if_it_has_a_cache(
    model, level, cache_read, is_cached
):
    session = SessionBuilder()
    session.assistant("Hello.", provider="a", usage={"cacheRead": cache_read})
    last = LastRequest(1, "leaf", model, level, 0, 0)
    state = PiState([], None, "low", PiSettings(True, 0, 0), True, [], MODEL, None, last)
    assert sent_request(state, session.branch()).is_cached == is_cached
