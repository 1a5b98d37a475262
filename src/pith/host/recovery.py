"""Failed turns that are Pith's to mend.

Busy: a provider that serves one request at a time refused the conversation because of a job.
Overflow: a request left no room, in a window so small that Pi finds nothing to compact.
"""

import re
from typing import Literal

from pith.compaction.compactor import Situation
from pith.host.committer import Committer
from pith.host.live import Live
from pith.host.wire import Params
from pith.session.branch import Branch
from pith.session.entries import ContextEdit
from pith.session.messages import AssistantMessage

_BUSY = re.compile(r"(?i)\b429\b|too many (concurrent )?requests|rate.?limit")


class Recovery:
    def __init__(self, live: Live, committer: Committer) -> None:
        self.mishap: Literal["busy", "overflow"] | None = None  # To mend before the run ends.
        self._live, self._committer = live, committer
        self._may_mend_overflow = True

    def reset(self) -> None:
        """A run has begun, or a turn has gone well."""
        self.mishap, self._may_mend_overflow = None, True

    def leave_to_pi(self) -> None:
        """Pi's hook has fired, so Pi's own recovery works here."""
        self.mishap, self._may_mend_overflow = None, False

    def turn_failed(self, reply: AssistantMessage, now: Situation, *, overflowed: bool) -> None:
        job, desk = self._committer.compactor.running, self._committer.desk
        # A reply may be cut short for other reasons than a full window.
        is_crowded = reply.failed or now.branch.tokens(reply) > now.budgets.usable // 2
        if overflowed and is_crowded and self._may_mend_overflow:
            self.mishap, self._may_mend_overflow = "overflow", False
        elif (job or desk.last_request_end > reply.timestamp) and self._is_clash(reply):
            self._stop_background_work()
            self.mishap = None if self._live.state.retries else "busy"

    def request_ended(self, report: Params) -> None:
        """The refusal may also go to the job, if the conversation's request came first."""
        reply, job = self._committer.desk.request_ended(report), self._committer.compactor.running
        in_background = job and job.id == report["jobId"] and not self._committer.is_waiting
        if reply and in_background and self._is_clash(reply):
            self._stop_background_work()

    def _is_clash(self, reply: AssistantMessage) -> bool:
        ours, theirs = self._committer.desk.last_model, self._live.state.model
        shared = ours and theirs and (ours.provider == theirs.provider or ours.host == theirs.host)
        return bool(shared and reply.stop_reason == "error" and _BUSY.search(reply.error_message))

    def _stop_background_work(self) -> None:
        self._committer.compactor.stop()
        self._live.memory.one_request_at_a_time = True
        self._live.voice.once(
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
