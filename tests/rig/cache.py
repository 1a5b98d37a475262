"""The scripted server's prompt cache.

A prompt is a list of parts, and an entry is the hash of a prompt up to the end of some part. Each
API says where its parts end and which of them are breakpoints. A request writes an entry at every
breakpoint, and reads the longest entry that it finds at or shortly before one. An automatic cache
is the case in which every part is a breakpoint, and a request with none is plain input.
"""

import json
import time
from itertools import accumulate
from typing import NamedTuple

LOOKBACK_PARTS = 20  # Anthropic checks this many blocks from a breakpoint, the breakpoint included.


class Part(NamedTuple):
    content: object  # Any JSON value, without cache markers.
    tokens: int
    is_breakpoint: bool = False


class PrefixCache:
    def __init__(self):
        self.enabled = True
        self.seconds = 300  # A change also applies to the entries that are already stored.
        self.has_one_slot = False  # It keeps only the latest prompt, as a local server may.
        self._last_used = {}

    def clear(self):
        self._last_used.clear()

    def use(self, model, parts):
        """Read and write the entries of a prompt. Returns the tokens read and those written."""
        breakpoints = [index for index, part in enumerate(parts) if part.is_breakpoint]
        if not self.enabled or not breakpoints:
            self._evict()
            return 0, 0
        now = time.monotonic()
        keys = list(_prefix_keys(model, parts))
        sizes = list(accumulate(part.tokens for part in parts))
        hit = self._longest_entry(keys, breakpoints, now)
        read = 0
        self._evict()
        if hit is not None:
            read = sizes[hit]
            self._last_used[keys[hit]] = now
        for index in breakpoints:
            self._last_used[keys[index]] = now
        return read, sizes[breakpoints[-1]] - read

    def _evict(self):
        if self.has_one_slot:
            self.clear()

    def _longest_entry(self, keys, breakpoints, now):
        """The index of the part at which it ends, or None."""
        for end in reversed(breakpoints):
            for index in range(end, max(end - LOOKBACK_PARTS, -1), -1):
                last_used = self._last_used.get(keys[index])
                if last_used is not None and now - last_used < self.seconds:
                    return index
        return None


def _prefix_keys(model, parts):
    # The keys never leave this process, so Python's own hash is enough, and it is the cheapest.
    key = hash(model)
    for part in parts:
        key = hash((key, json.dumps(part.content)))
        yield key
