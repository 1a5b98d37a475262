"""Summaries and sessions of realistic sizes, for comparing Pith with stock Pi."""

import json
import random
import re
import time
from itertools import count

from rig.provider import Call, Reply, Until, message_text
from rig.scripts import filler

LINE_CHARACTERS = 160  # Models write fewer lines than are asked for, and this one writes all.
# In the probe test, Pi's summary had about 1,600 tokens at first and 3,600 at the sixth compaction.
STOCK_TOKENS, STOCK_GROWTH, STOCK_MOST, TURN_PREFIX_TOKENS = 1200, 400, 3200, 400
MOST_NUDGES = 50
SUMMARY_TURNS = 6  # The agent takes so many turns while a summary is written.


def summarizer(provider, seconds=0.4):
    """It takes `SUMMARY_TURNS` turns of the agent, unless it stands still for these seconds."""
    numbers, updates = count(), count()

    def summarize(request):
        question = message_text(request.messages[-1])
        if asked := re.search(r"Write at least (\d+) lines", question):
            text = _notes(request, question, int(asked[1]), numbers)
        elif "## Original Request" in question[-1500:]:
            text = f"## Original Request\n{filler('prefix', TURN_PREFIX_TOKENS)}"
        else:
            tokens = min(STOCK_TOKENS + STOCK_GROWTH * next(updates), STOCK_MOST)
            text = f"## Goal\n{filler('summary', tokens)}"
        turns = len(provider.chat_requests) + SUMMARY_TURNS

        def is_written():
            is_still = time.perf_counter() > provider.requests[-1].started + seconds
            return is_still or len(provider.chat_requests) >= turns

        return Reply(text, hold=Until(is_written))

    return summarize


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


def finish_run(pi, provider, prompt, replies):
    """False if the session is stuck. Both sides of a comparison must do the same work.

    So a reply that a full window cuts off is given again, and a run that ends early is continued.
    """

    def until_whole(reply):
        def answer(request):
            if request.reply_limit and reply.tokens > request.reply_limit:
                provider.chat.appendleft(answer)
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
