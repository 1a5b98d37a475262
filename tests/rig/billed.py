"""Sessions that are billed as a provider with a five-minute prompt cache would bill them."""

from datetime import UTC, datetime

from rig.builder import SessionBuilder
from rig.scripts import filler
from rig.world import PRICES

FREE = dict.fromkeys(PRICES, 0)
CHEAP_READS = PRICES | {"cacheRead": 0.075}
_DEARER = {kind: 5 * price for kind, price in PRICES.items()}
STEP_AT_100K = PRICES | {"tiers": [_DEARER | {"inputTokensAbove": 100_000}]}


class BilledSession(SessionBuilder):
    """The first request has 3,000 tokens, and each step adds 2,000."""

    def __init__(self):
        super().__init__()
        self.billed = 0.0
        self._tokens, self._cached, self._model = 3000, 0, "chat"
        self._clock = self._cache_used_at = 0

    def work(self, steps, *, seconds=10, misses=(), prices=PRICES, model="chat"):
        """One prompt, whose last step is the final answer."""
        self.user("Fix it.")
        for n in range(steps):
            is_warm = self._clock - self._cache_used_at <= 300 and model == self._model
            read = self._cached if is_warm and n not in misses else 0
            usage = self._usage(prices, read, self._tokens - read, 100)
            fields = {"provider": "main", "model": model, "timestamp": 1000 * self._clock}
            if n < steps - 1:
                call = self.call("bash", {"command": f"make {n}"})
                self.assistant("", call, usage=usage, **fields)
                self.result(call, filler(f"step{n}", 1900))
            else:
                self.assistant(filler("answer", 2000), usage=usage, **fields)
            self._cached, self._cache_used_at, self._model = self._tokens, self._clock, model
            self._tokens += 2000
            self._clock += seconds

    def pause(self, seconds, *, refresh_every=None):
        """With `refresh_every`, Pi's cache warmer works through the pause."""
        self._clock += seconds
        while refresh_every and self._cache_used_at + refresh_every < self._clock:
            self._cache_used_at += refresh_every
            timestamp = datetime.fromtimestamp(self._cache_used_at, UTC).isoformat()
            usage = self._usage(PRICES, self._cached)
            self.entry("usage", kind="cache_warm", usage=usage, timestamp=timestamp)

    def compact(self, *, to, job=None, cost=0, **own):
        """Pith's if it has a `job`. `own` goes into `details.pith`."""
        details = {"pith": {"id": job, **own}} if job else {}
        self.compaction("Summary.", details=details, usage={"cost": {"total": cost}})
        self._tokens, self._cached = to, 3000  # The system prompt stays in the cache.
        self.billed += cost

    def _usage(self, prices, read, write=0, output=0):
        tiers = [
            tier for tier in prices.get("tiers", []) if read + write > tier["inputTokensAbove"]
        ]
        usage = {"input": 0, "output": output, "cacheRead": read, "cacheWrite": write}
        cost = {kind: tokens * [prices, *tiers][-1][kind] / 1e6 for kind, tokens in usage.items()}
        self.billed += sum(cost.values())
        return usage | {"cost": cost | {"total": sum(cost.values())}}


def billed_session(steps, **how):
    session = BilledSession()
    session.work(steps, **how)
    return session
