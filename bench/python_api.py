"""The Python API, on a chat that is ten times as long each time."""

import asyncio
import re
import time
from itertools import count

import pith
from rig.scripts import filler


def measure(_):
    figures = {}
    for calls in (100, 1000, 10_000):
        figures |= {f"API, {calls:,} calls: {name}, ms": ms for name, ms in timings(calls).items()}
    return figures


def timings(calls):
    numbers = count()

    async def summarize(_system, prompt):
        asked = int(re.search(r"Write at least (\d+) lines", prompt)[1])
        notes = (f"- {filler(f'fact{next(numbers)}', 40)}".replace("\n", " ") for _ in range(asked))
        return "\n".join(["## Learned", *notes])

    messages, times = list(chat(calls)), {}

    def timed(name, action):
        started = time.perf_counter()
        result = action()
        times[name] = 1000 * (time.perf_counter() - started)
        return result

    session = timed("from_messages", lambda: pith.Session.from_messages(messages))
    timed("compact with notes", lambda: asyncio.run(session.compact(summarize)))
    timed("append", lambda: session.append({"role": "user", "content": "Go on."}))
    timed("pin", lambda: session.pin("Never edit vendor/."))
    timed("messages", session.messages)
    timed("recall", lambda: session.recall("part7 line"))
    return times


def chat(calls):
    for number in range(calls):
        if number % 20 == 0:
            yield {"role": "user", "content": f"Build the parts from {number} on."}
        function = {"name": "bash", "arguments": f'{{"command": "make part{number}"}}'}
        call = {"id": f"call{number}", "type": "function", "function": function}
        yield {"role": "assistant", "content": None, "tool_calls": [call]}
        yield {"role": "tool", "tool_call_id": call["id"], "content": filler(f"part{number}", 1000)}
