"""Failed turns that Pith has caused, or that only Pith can mend.

Busy: a provider that serves one request at a time refused the conversation because of a job.
Overflow: a request left no room, in a window so small that Pi finds nothing to compact.
"""

import math
import re
import time
from typing import Literal, NamedTuple

from pith.compaction.lifecycle import events
from pith.compaction.lifecycle.states import Running
from pith.compaction.situation import Situation
from pith.host.compactions import Compactions
from pith.host.pi_session import PiSession
from pith.host.protocol.events import Report, RequestStarted
from pith.host.protocol.values import JobRequest
from pith.host.servers import host_name
from pith.policy.pi_settings import is_on
from pith.session.branch import Branch
from pith.session.entries import ContextEdit
from pith.session.messages import AssistantMessage

HANG_UP_SECONDS = 0.25  # For a provider to notice that a request was cancelled.

_REFUSED = re.compile(r"(?i)\b429\b|too many (concurrent )?requests|rate.?limit")
# Most 429s are about a limit for a minute or a day. Taking turns would not avoid those.
_ALLOWANCE = re.compile(
    r"(?i)tokens?\b|\b(per|a|/) ?(min|hour|day|second)|\b[TR]P[MD]\b|quota|credit|usage limit"
)


class _TimedRequest(NamedTuple):
    """The times are in Unix milliseconds, like a message's timestamp."""

    request: JobRequest
    started_at: float
    ended_at: float = math.inf


class Recovery:
    def __init__(self, session: PiSession, compactions: Compactions) -> None:
        self.failure: Literal["busy", "overflow"] | None = None  # To mend before the run ends.
        self._session, self._compactions = session, compactions
        self.is_run_active = False
        self._may_mend_overflow = True
        self._latest: _TimedRequest | None = None
        self._has_served_both = False  # The provider has answered a turn during a job's request.

    def reset(self) -> None:
        self.failure, self._may_mend_overflow = None, True

    def pis_hook_fired(self) -> None:
        """Pi's own recovery works here, so Pith must not try the turn again as well."""
        self.failure, self._may_mend_overflow = None, False

    def turn_succeeded(self, sent_at: float) -> None:
        """`sent_at` is when the turn's request was sent."""
        self.reset()
        if (latest := self._latest) and latest.ended_at == math.inf and latest.started_at < sent_at:
            self._has_served_both = True

    def turn_failed(self, reply: AssistantMessage, now: Situation, *, overflowed: bool) -> None:
        # A reply may be cut short for other reasons than a full window.
        is_crowded = reply.failed or now.branch.tokens(reply) > now.budgets.usable // 2
        if overflowed and is_crowded and self._may_mend_overflow:
            self.failure, self._may_mend_overflow = "overflow", False
        elif self._latest and self._latest.ended_at > reply.timestamp and self._is_clash(reply):
            self._end_job()
            self.failure = None if is_on(self._session.state.retries) else "busy"

    def on_report(self, report: Report) -> None:
        """The refusal may also go to the job, if the conversation's request came first."""
        now = 1000 * time.time()
        if isinstance(report, RequestStarted):
            self._latest = _TimedRequest(report.request, now)
        elif self._latest and self._latest.request == report.request:
            self._latest = self._latest._replace(ended_at=now)
            phase = self._compactions.state.phase
            in_background = isinstance(phase, Running) and phase.demand is None
            if in_background and self.is_run_active and self._is_clash(report.reply.parsed):
                self._end_job()

    def _is_clash(self, reply: AssistantMessage) -> bool:
        """Whether this reply may have been refused for being a second request at a time."""
        if self._latest is None or (model := self._session.state.model) is None:
            return False
        ours, error = self._latest.request, reply.error_message
        is_shared = ours.provider == model.provider or (
            host_name(ours.base_url) == host_name(model.base_url)
        )
        is_refused = reply.stop_reason == "error" and _REFUSED.search(error)
        return bool(is_shared and is_refused and not _ALLOWANCE.search(error))

    def _end_job(self) -> None:
        """End the job. A provider that has served two requests at once gets a second chance."""
        self._compactions.send(events.Stop())
        if self._has_served_both:
            self._has_served_both = False
            return
        self._session.memory.one_request_at_a_time = True
        self._session.notifier.say_once(
            "The provider refused a second request at a time (429), "
            "so Pith turns background summaries off for this session."
        )


def removal_of_failed_reply(branch: Branch) -> list[ContextEdit]:
    """A run can go on only from a context that does not end in a reply."""
    return [
        ContextEdit(target_id=entry_id)
        for entry_id, message in branch.history(branch.start)[-1:]
        if isinstance(message, AssistantMessage) and message.stop_reason in ("error", "length")
    ]
