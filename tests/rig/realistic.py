"""Summaries and sessions of realistic sizes, for comparing Pith with stock Pi."""

import json
import random
import re
import time
from dataclasses import replace
from itertools import count

from rig.provider import Call, Reply, Until, message_text
from rig.rpc import eventually
from rig.scripts import filler

TOKENS_PER_SECOND = 60  # In recorded sessions, models write between 44 and 100.
# In the probe test, models wrote this share of the lines that Pith asked for, at this length.
WRITTEN_SHARE, LINE_CHARACTERS = 0.85, 150
# Pi's own summary had about 1,900 tokens there at first, and 3,600 at the sixth compaction.
STOCK_TOKENS, STOCK_GROWTH, STOCK_MOST, TURN_PREFIX_TOKENS = 1500, 400, 3200, 400
MADE_UP_TURN_SECONDS = 10
MOST_NUDGES = 50
_STILL_SECONDS = 1.5  # An agent that sends nothing for so long is waiting.


def summarizer(time_scale, thinking_tokens=0):
    """It writes as much and as slowly as a real model, where time runs this much faster."""
    numbers, updates = count(), count()

    def summarize(request):
        question = message_text(request.messages[-1])
        if asked := re.search(r"Write at least (\d+) lines", question):
            text = _notes(request, question, round(int(asked[1]) * WRITTEN_SHARE), numbers)
        elif "## Original Request" in question[-1500:]:
            text = f"## Original Request\n{filler('prefix', TURN_PREFIX_TOKENS)}"
        else:
            tokens = min(STOCK_TOKENS + STOCK_GROWTH * next(updates), STOCK_MOST)
            text = f"## Goal\n{filler('summary', tokens)}"
        thinking = filler("thought", thinking_tokens)
        return Reply(text, thinking=thinking, speed=TOKENS_PER_SECOND * time_scale)

    return summarize


class RecordedPace:
    """A clock that the replayed turns set to their recorded times, however fast they really go.

    Notes are finished once that clock has allowed them their time, or when the agent stands still.
    """

    def __init__(self, provider, thinking_tokens=0):
        self._provider, self._summarize = provider, summarizer(1, thinking_tokens)
        self._now, self._writing = 0, []
        provider.summarize = self._summary

    def take_turn(self, reply):
        self.advance_to(reply.recorded_at or self._now + MADE_UP_TURN_SECONDS)

    def advance_to(self, moment):
        self._now = max(self._now, moment)
        if due := [request for request, end in self._writing if end <= self._now]:
            eventually(lambda: all(request.ended for request in due))
            time.sleep(0.15)  # Pith takes the notes in.
        self._writing = [(request, end) for request, end in self._writing if not request.ended]

    def _summary(self, request):
        reply = self._summarize(request)
        if "Write at least" not in message_text(request.messages[-1]):
            return replace(reply, speed=None)  # Stock Pi always stands still.
        end = self._now + reply.tokens / TOKENS_PER_SECOND
        self._writing.append((request, end))

        def is_written():
            last_at = self._provider.requests[-1].started
            return self._now >= end or time.perf_counter() > last_at + _STILL_SECONDS

        return replace(reply, speed=None, hold=Until(is_written))


def _notes(request, question, lines, numbers):
    """It shelves as many notes as it is asked to, and keeps the three files that were used last."""
    shelve = re.search(r"name at least\s(\d+) notes", question)
    known = re.findall(r"(?m)^- (n\d+) \d", request.text)[: int(shelve[1]) if shelve else 0]
    kept = re.findall(r"(?m)^- (n\d+) \D", request.text)
    calls = [call for message in request.messages for call in message.get("tool_calls") or []]
    paths = [json.loads(call["function"]["arguments"]).get("path") for call in reversed(calls)]
    return "\n".join(
        [
            f"Retire: {', '.join(kept)}",
            f"Shelve: {', '.join(known)}",
            "## Learned",
            *(f"- {next(numbers)} ".ljust(LINE_CHARACTERS, ".") for _ in range(lines)),
            f"Keep: {', '.join(list(dict.fromkeys(filter(None, paths)))[:3])}",
        ]
    )


def synthetic_runs(turns, run_turns=None, result_tokens=1500, thinking_tokens=0):
    """Prompts with their replies. Results have this size on average, and at most five times it."""
    rng, runs = random.Random(1), []
    for turn in range(turns):
        if turn % (run_turns or turns) == 0:
            runs.append((f"Do part {len(runs) + 1} of the plan.", []))
        output = filler(f"turn-{turn}", round(min(rng.expovariate(1), 5) * result_tokens) + 20)
        path = f"src/part_{rng.randrange(60)}.py"
        call = ("read", {"path": path}) if turn % 2 else ("bash", {"command": f"make {turn}"})
        thinking = filler("thought", thinking_tokens)
        runs[-1][1].append(Reply(filler("remark", 80), [Call(*call, output)], thinking))
    return [(prompt, [*replies, Reply(filler("answer", 300))]) for prompt, replies in runs]


def finish_run(pi, provider, prompt, replies, pace=None):
    """False if the session is stuck. Both sides of a comparison must do the same work.

    So a reply that a full window cuts off is given again, and a run that ends early is continued.
    """

    def until_whole(reply):
        def answer(request):
            if request.reply_limit and reply.tokens > request.reply_limit:
                provider.chat.appendleft(answer)
            if pace:
                pace.take_turn(reply)
            return reply

        return answer

    pi.prompt(prompt, *map(until_whole, replies))
    for _ in range(MOST_NUDGES):
        if provider.chat:
            pi.prompt("Go on.")
    return not provider.chat


def set_system_prompt(world, tokens):
    """Pi's own prompt and the tools have about 1,000 of them."""
    world.write("AGENTS.md", filler("rule", tokens - 1000))
