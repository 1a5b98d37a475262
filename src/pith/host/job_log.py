"""The log's lines for jobs and their requests."""

import time
from collections.abc import Callable
from pathlib import Path

import msgspec

from pith.compaction.lifecycle.effects import EndJob, ReportFailure, StartJob
from pith.errors import SummaryTimeoutError
from pith.host.log import Log, error_fields
from pith.host.protocol.events import RequestEnded
from pith.host.protocol.values import JobRequest, PiState
from pith.host.report import Figures
from pith.policy.policy import Policy


class JobLog(Log):
    def __init__(self, path: Path, warn: Callable[[str], None]) -> None:
        super().__init__(path, warn)
        self._started: dict[str, float] = {}  # A job that is stopped reports no duration itself.

    def job_started(self, start: StartJob, session_file: str | None, state: PiState) -> None:
        job = start.plan.job
        self._started[job.id] = time.monotonic()
        self.write(
            job.id,
            "compaction_start",
            provider=job.provider or None,
            model=job.model or None,
            reason=start.reason,
            tokensBefore=start.plan.tokens_before,
            timeoutMs=_timeout_ms(start.plan.policy),
            extends=job.extends,
            session=_session_fields(session_file, state),
        )

    def job_failed(self, failure: ReportFailure) -> None:
        error = failure.error
        timed_out = isinstance(error, SummaryTimeoutError)
        self.write(
            failure.plan.job.id,
            "compaction_error",
            error=error_fields("TimeoutError" if timed_out else type(error).__name__, str(error)),
            fallback=failure.consequence in ("default", "extractive"),
            **({"timeoutMs": _timeout_ms(failure.plan.policy)} if timed_out else {}),
        )

    def job_ended(self, end: EndJob, figures: Figures | None) -> None:
        """`figures` are those of the job's compaction, if it made one."""
        now = time.monotonic()
        elapsed_ms = round(1000 * (now - self._started.pop(end.job.id, now)))
        self.write(
            end.job.id,
            "compaction_end",
            outcome=end.outcome,
            durationMs=end.duration_ms or elapsed_ms,
            style=end.job.style,
            waitedMs=figures.waited_ms if figures else 0,
            tokensAfter=figures.tokens_after if figures else None,
            cause=figures.cause if figures else None,
        )

    def request_started(self, request: JobRequest) -> None:
        self.write(
            request.job_id,
            "request_start",
            requestId=request.request_id,
            provider=request.provider,
            model=request.model,
            messageCount=request.message_count,
            thinkingLevel=request.thinking_level,
            maxTokens=request.max_tokens,
            fork=request.is_fork,
        )

    def request_ended(self, ended: RequestEnded) -> None:
        job_id, message = ended.request.job_id, ended.reply.parsed
        request = {"requestId": ended.request.request_id, "durationMs": ended.duration_ms}
        cancelled = message.stop_reason == "aborted"
        error = {}
        if message.stop_reason != "stop" or not message.text.strip():
            text = message.error_message or f"no whole summary (stop reason {message.stop_reason})"
            error["error"] = error_fields("AbortError" if cancelled else "SummaryError", text)
        usage = msgspec.to_builtins(message.usage)
        self.write(
            job_id, "request_end", **request, stopReason=message.stop_reason, usage=usage, **error
        )
        if error:
            self.write(job_id, "request_failed", **request, cancelled=cancelled, **error)


def _session_fields(file: str | None, state: PiState) -> dict[str, object] | None:
    """What `pith stats` needs to work out what stock Pi would have spent on this session."""
    if file is None or state.model is None:
        return None
    return {
        "file": file,
        "model": state.model.key,
        "prices": msgspec.to_builtins(state.model.cost),
        "window": state.limits.window,
        "maxOutput": state.limits.max_output,
        "reserveTokens": state.settings.reserve_tokens,
        "keepRecentTokens": state.settings.keep_recent_tokens,
    }


def _timeout_ms(policy: Policy) -> int | None:
    return round(1000 * policy.timeout_seconds) if policy.timeout_seconds else None
