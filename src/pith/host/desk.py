"""The paperwork of jobs: their model, the log, the bill, storage, and word of failures."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec

from pith.compaction.compactor import Reason, Situation
from pith.compaction.jobs import CUSTOM_TYPE, Job
from pith.compaction.summarizer import Summarizer
from pith.errors import SummaryError, SummaryTimeoutError
from pith.host.live import Live
from pith.host.log import Log, error_fields
from pith.host.prompt_cache import count_skipped_fork, judge_fork
from pith.host.protocol import Model
from pith.host.summarizer import PiSummarizer, choose_model
from pith.masking import mask
from pith.policy.places import Places
from pith.policy.policy import CURRENT_MODEL, Policy
from pith.session.messages import AssistantMessage, Usage

_CONSEQUENCE = {
    "cancel": "The history is unchanged.",
    "default": "Pi's default compaction takes over.",
    "extractive": "A checkpoint made without a model takes its place.",
}


@dataclass
class _Attempt:
    job: Job
    summarizer: PiSummarizer
    requests: dict[str, float] = field(default_factory=dict)  # When each open request started.
    over: bool = False


class Desk:
    def __init__(self, live: Live, on_change: Callable[[], None]) -> None:
        self.last_error: str | None = None
        self.last_model: Model | None = None
        self.last_request_end = 0.0  # In Unix milliseconds, like a message's timestamp.
        self._live, self._on_change = live, on_change
        self._log = Log(Places(Path(live.hello.agent_dir)).log, live.voice.once)
        self._attempts: dict[str, _Attempt] = {}
        self._manual: set[str] = set()
        self._stored: set[str] = set()

    # The compactor's `Observer`

    def started(self, job: Job, now: Situation, reason: Reason) -> None:
        policy = now.policy
        key = (self._live.model_key or "") if policy.model == CURRENT_MODEL else policy.model
        if job.style != "extractive":
            job.provider, _, job.model = key.partition("/")
        count_skipped_fork(self._live.memory, job)
        if reason == "manual":
            self._manual.add(job.id)
        self._log.write(
            job.id,
            "compaction_start",
            provider=job.provider or None,
            model=job.model or None,
            reason=reason,
            tokensBefore=now.branch.pi_tokens(),
            timeoutMs=_timeout_ms(policy),
        )

    async def connect(self, job: Job, policy: Policy) -> Summarizer:
        live = self._live
        model = await choose_model(live.wire, policy, live.model_key, live.state.thinking_level)
        self.last_model = model
        self._attempts[job.id] = attempt = _Attempt(job, PiSummarizer(live.wire, job, model))
        return attempt.summarizer

    def finished(self, job: Job, *, awaited: bool) -> None:
        self._close(job)
        if not awaited:
            self.keep(job)
        self._on_change()

    def failed(self, job: Job, policy: Policy, error: SummaryError) -> None:
        timed_out = isinstance(error, SummaryTimeoutError)
        self._log.write(
            job.id,
            "compaction_error",
            error=error_fields("TimeoutError" if timed_out else type(error).__name__, str(error)),
            fallback=policy.on_error != "cancel",
            **({"timeoutMs": _timeout_ms(policy)} if timed_out else {}),
        )
        self._end(job, "timeout" if timed_out else "failed")
        self.last_error = mask(str(error))
        if job.id in self._manual:
            self._live.voice.forget("failure")
        self._live.voice.once(
            f"Pith could not summarize with {job.provider}/{job.model}: "
            f"{self.last_error.rstrip('.')}. {_CONSEQUENCE[policy.on_error]}",
            "error" if policy.on_error == "cancel" else "warning",
            topic="failure",
        )
        self._on_change()

    def dropped(self, job: Job) -> None:
        self._end(job, "cancelled")

    # After a job has finished

    def keep(self, job: Job) -> None:
        """A finished job that is not committed at once: count its usage, and store it."""
        if job.id not in self._stored and job.style != "extractive":
            self._stored.add(job.id)
            self._bill(job)
            self._live.wire.tell("append", customType=CUSTOM_TYPE, data=msgspec.to_builtins(job))

    def committed(self, job: Job, *, waited_ms: int, tokens_after: int) -> None:
        job.billed = True
        self._end(job, "success", waitedMs=waited_ms, tokensAfter=tokens_after)

    # The bridge's reports on requests

    def request_started(self, report: dict[str, Any]) -> None:
        if attempt := self._attempts.get(report["jobId"]):
            job = attempt.job
            attempt.requests[report["requestId"]] = time.monotonic()
            self._log.write(
                job.id,
                "request_start",
                requestId=report["requestId"],
                provider=job.provider,
                model=job.model,
                messageCount=report["messageCount"],
                thinkingLevel=job.thinking_level,
                maxTokens=report.get("maxTokens"),
                fork=attempt.summarizer.fork is not None,
            )

    def request_ended(self, report: dict[str, Any]) -> AssistantMessage | None:
        attempt = self._attempts.get(report["jobId"])
        if attempt is None or report["requestId"] not in attempt.requests:
            return None
        job, message = attempt.job, attempt.summarizer.hear(report)
        elapsed = time.monotonic() - attempt.requests.pop(report["requestId"])
        request = {"requestId": report["requestId"], "durationMs": round(1000 * elapsed)}
        cancelled = message.stop_reason == "aborted"
        error = {}
        if message.stop_reason != "stop" or not message.text.strip():
            text = message.error_message or f"no whole summary (stop reason {message.stop_reason})"
            error["error"] = error_fields("AbortError" if cancelled else "SummaryError", text)
        usage = msgspec.to_builtins(message.usage)
        self._log.write(
            job.id, "request_end", **request, stopReason=message.stop_reason, usage=usage, **error
        )
        if error:
            self._log.write(job.id, "request_failed", **request, cancelled=cancelled, **error)
        self.last_request_end = 1000 * time.time()
        if (fork := attempt.summarizer.fork) and not cancelled:
            judge_fork(self._live.memory, fork, message)
        if attempt.over:  # The job was cancelled, and billed, before this request came back.
            self._record_usage(job, message.usage)
            self._close(job)
        return message

    def _end(self, job: Job, outcome: str, **fields: Any) -> None:
        self._close(job)
        self._bill(job)
        self._log.write(
            job.id,
            "compaction_end",
            outcome=outcome,
            durationMs=job.duration_ms,
            style=job.style,
            **{"waitedMs": 0, "tokensAfter": None, **fields},
        )

    def _close(self, job: Job) -> None:
        if attempt := self._attempts.get(job.id):
            attempt.over = True
            if not attempt.requests:
                del self._attempts[job.id]

    def _bill(self, job: Job) -> None:
        if not job.billed and self._live.hello.can_bill:
            job.billed = True
            self._record_usage(job, job.usage)

    def _record_usage(self, job: Job, usage: Usage) -> None:
        if usage.context_tokens and self._live.hello.can_bill:
            self._live.wire.tell(
                "bill",
                kind="compaction",
                provider=job.provider,
                model=job.model,
                usage=msgspec.to_builtins(usage),
                note=f"pith job {job.id}",
            )


def _timeout_ms(policy: Policy) -> int | None:
    return round(1000 * policy.timeout_seconds) if policy.timeout_seconds else None
