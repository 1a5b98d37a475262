"""The log of compactions: one JSON object a line, owner-only, with no prompt, summary or key."""

import json
import os
import time
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import msgspec

from pith.errors import SummaryTimeoutError
from pith.host.protocol import PiState
from pith.host.protocol.events import JobRequest, RequestEnded
from pith.loop.effects import EndJob, ReportFailure, StartJob
from pith.loop.snapshot import Setup
from pith.masking import mask
from pith.policy.policy import Policy
from pith.policy.writing import OWNER_ONLY
from pith.session.stored import Details

ROTATE_BYTES = 5 * 2**20
_APPEND = os.O_WRONLY | os.O_APPEND | os.O_CREAT | getattr(os, "O_NONBLOCK", 0)


def rotated(path: Path) -> Path:
    return path.with_name(f"{path.name}.1")


def _error_fields(name: str, message: str) -> dict[str, str]:
    return {"name": name, "message": mask(message)[:2000]}


class Log:
    def __init__(self, path: Path, warn: Callable[[str], None]) -> None:
        self._path, self._warn = path, warn
        self._started: dict[str, float] = {}  # A job that is stopped reports no duration itself.

    def job_started(self, start: StartJob, file: str | None, state: PiState, setup: Setup) -> None:
        job = start.plan.job
        self._started[job.id] = time.monotonic()
        self.write(
            job.id,
            "compaction_start",
            provider=job.provider or None,
            model=job.model or None,
            reason=start.reason,
            tokensBefore=start.tokens_before,
            timeoutMs=_timeout_ms(start.plan.policy),
            extends=job.extends,
            subscription=not setup.summarizer_is_metered,
            session=_session_fields(file, state),
        )

    def job_failed(self, failure: ReportFailure) -> None:
        error = failure.error
        timed_out = isinstance(error, SummaryTimeoutError)
        self.write(
            failure.plan.job.id,
            "compaction_error",
            error=_error_fields("TimeoutError" if timed_out else type(error).__name__, str(error)),
            fallback=failure.consequence in ("default", "extractive"),
            **({"timeoutMs": _timeout_ms(failure.plan.policy)} if timed_out else {}),
        )

    def job_ended(self, end: EndJob, details: Details | None) -> None:
        """`details` are those of the job's compaction, if it made one."""
        now = time.monotonic()
        elapsed_ms = round(1000 * (now - self._started.pop(end.job.id, now)))
        self.write(
            end.job.id,
            "compaction_end",
            outcome=end.outcome,
            durationMs=end.duration_ms or elapsed_ms,
            style=end.job.style,
            waitedMs=details.waited_ms if details else 0,
            tokensAfter=details.tokens_after if details else None,
            cause=details.cause if details else None,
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
            error["error"] = _error_fields("AbortError" if cancelled else "SummaryError", text)
        usage = msgspec.to_builtins(message.usage)
        self.write(
            job_id, "request_end", **request, stopReason=message.stop_reason, usage=usage, **error
        )
        if error:
            self.write(job_id, "request_failed", **request, cancelled=cancelled, **error)

    def write(self, compaction_id: str, event: str, **fields: Any) -> None:
        """Never raises: a log that cannot be written must not change how compaction goes."""
        timestamp = datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
        record = {"timestamp": timestamp, "compactionId": compaction_id, "event": event, **fields}
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            if self._path.is_file() and self._path.stat().st_size > ROTATE_BYTES:
                self._path.replace(rotated(self._path))
            with os.fdopen(os.open(self._path, _APPEND, OWNER_ONLY), "ab") as file:
                file.write(json.dumps(record).encode() + b"\n")
        except OSError as error:
            self._warn(f"Pith cannot write its log, {self._path}: {error.strerror}")


def _session_fields(file: str | None, state: PiState) -> dict[str, object] | None:
    """What `pith stats` needs to work out what stock Pi would have spent on this session."""
    if file is None or state.answering is None:
        return None
    return {
        "file": file,
        "model": state.answering.key,
        "prices": msgspec.to_builtins(state.answering.paid),
        "window": state.limits.window,
        "maxOutput": state.limits.max_output,
        "reserveTokens": state.settings.reserve_tokens,
        "keepRecentTokens": state.settings.keep_recent_tokens,
    }


def _timeout_ms(policy: Policy) -> int | None:
    return round(1000 * policy.timeout_seconds) if policy.timeout_seconds else None
