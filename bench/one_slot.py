"""What a local server with one slot reads and writes for compactions while the user waits.

That is each summary request of a run, and what is uncached in the request after a compaction.
"""

import math
import time
from itertools import product

from in_pi import world_with

from rig.realistic import finish_run, set_system_prompt, summarizer, synthetic_runs
from rig.world import PRICES, eventually

READ_PER_SECOND, WRITTEN_PER_SECOND = 500, 30
TURNS, SHORT_RUN_TURNS = 120, 5
QUIET_SECONDS = 0.4


def wait_until_idle(world):
    """The user stays away until the server has had nothing to do for a moment."""

    def is_quiet():
        ends = [request.ended or math.inf for request in world.provider.requests]
        return time.perf_counter() > max(ends) + QUIET_SECONDS

    eventually(is_quiet)


def waits(policy, window, drops_thinking, run_turns):
    """The tokens read, the tokens written, and the compactions."""
    with world_with(policy) as world:
        compat = {"chatTemplateKwargs": {"preserve_thinking": not drops_thinking}}
        free = dict.fromkeys(PRICES, 0)
        world.add_model("main/chat", window, cost=free, reasoning=True, compat=compat)
        set_system_prompt(world, 4000)
        if window < 64_000:  # With its default settings, stock Pi gets stuck in such a window.
            world.settings(compaction={"reserveTokens": 8192, "keepRecentTokens": 8000})
        provider = world.provider
        provider.cache.has_one_slot, provider.drops_run_thinking = True, drops_thinking
        provider.summarize = summarizer(time_scale=1000)
        pi, read, written, opening = world.start(), 0, 0, None
        for prompt, replies in synthetic_runs(TURNS, run_turns, 700, thinking_tokens=200):
            first = len(provider.requests)
            assert finish_run(pi, provider, prompt, replies)
            requests = provider.requests[first:]
            while requests[-1].is_summary or requests[-1].reply_limit == 1:
                requests.pop()  # These came after the answer.
            for request in requests:
                begins = request.text.partition("</summary>")[0] if request.is_chat else opening
                is_new = begins != opening and "<summary>" in (begins or "")
                read += (request.tokens - request.cache_read) * (request.is_summary or is_new)
                written += request.output * request.is_summary
                opening = begins
            wait_until_idle(world)
        return read, written, len(pi.compactions())


def measure(_):
    figures = {}
    runs = {"one run": None, "pauses": SHORT_RUN_TURNS}
    for run, window, drops in product(runs, (32_000, 64_000), (False, True)):
        for policy in ("stock", "recommended"):
            read, written, compactions = waits(policy, window, drops, runs[run])
            name = f"{run}, {window // 1000}k, {'drops' if drops else 'keeps'} thinking, {policy}"
            figures |= {
                f"{name}: compactions": compactions,
                f"{name}: read": read,
                f"{name}: written": written,
                f"{name}: seconds": round(read / READ_PER_SECOND + written / WRITTEN_PER_SECOND),
            }
    return figures
