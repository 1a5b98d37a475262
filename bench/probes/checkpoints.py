"""Getting a system's checkpoint, with the summarizer's replies taken from files.

Pi cannot wait for a reply that may take hours. So a request without a reply is written down and
given a placeholder, and the result is thrown away. A later run compacts again with the real reply.
"""

import json
import threading
from typing import NamedTuple

from probes.cases import Case
from probes.parts import Folder, ProbeError, digest, prompt, read_text, write_text
from probes.rendering import render_request
from probes.systems import compact_in_pi

PLACEHOLDER_MARK = "The probe test has no reply to this request yet."
PLACEHOLDER = f"## Goal\n- {PLACEHOLDER_MARK}\n\n## Done\n- {PLACEHOLDER_MARK}\n"


class Checkpoint(NamedTuple):
    text: str
    session: str
    request_kinds: list[str]  # "fork" or "transcript", for each request to the summarizer.


def make_checkpoint(folder: Folder, case: Case, system: str, previous: Checkpoint | None):
    """The checkpoint, or None while a reply is missing. Pi runs only if an input has changed."""
    session_path = folder.path / case.name / f"{system}-session/session.jsonl"
    result_path = session_path.with_name("result.json")
    key = digest(case.recording.records[case.start : case.end], previous and previous.text)
    summarizer = FileSummarizer(folder, case, system, key)

    result = json.loads(read_text(result_path) or "{}")
    if not (session_path.exists() and result and summarizer.has_inputs_of(result)):
        result_path.unlink(missing_ok=True)
        checkpoint_path(folder, case, system).unlink(missing_ok=True)
        outcome = compact_in_pi(case, system, previous and previous.session, summarizer.reply_to)
        folder.pending += summarizer.pending
        if summarizer.error:
            raise summarizer.error
        if summarizer.pending:
            return None
        if outcome.problems:
            replies = ", ".join(str(part.reply_path) for part in summarizer.parts) or "no reply"
            problem = outcome.problems[0]
            raise ProbeError(f"{case.name}, {system}: compacting with {replies} failed: {problem}")
        result = {
            "checkpoint": outcome.checkpoint,
            "kinds": [part.facts["kind"] for part in summarizer.parts],
            "inputs": summarizer.inputs(len(summarizer.parts)),
        }
        write_text(session_path, outcome.session)
        write_text(result_path, json.dumps(result))
    write_text(checkpoint_path(folder, case, system), result["checkpoint"])
    return Checkpoint(result["checkpoint"], read_text(session_path), result["kinds"])


def checkpoint_path(folder, case, system):
    return folder.path / case.name / f"{system}-checkpoint.md"


class FileSummarizer:
    """Answers the summary requests of one compaction, in the order in which they arrive."""

    def __init__(self, folder, case, system, key):
        self._folder, self._case, self._system, self._key = folder, case, system, key
        self._lock = threading.Lock()
        self.parts, self.pending = [], []
        self.error = None  # Requests arrive on the server's threads, where raising tells nobody.

    def inputs(self, count):
        """A digest of the history and of the first replies, as they are on disk now."""
        return digest(self._key, [self._part(number).reply for number in range(1, count + 1)])

    def has_inputs_of(self, result):
        return result["inputs"] == self.inputs(len(result["kinds"]))

    def reply_to(self, request, scratch):
        with self._lock:
            try:
                return self._reply_to(request, scratch) or PLACEHOLDER
            except ProbeError as error:
                self.error = error
                return PLACEHOLDER

    def _reply_to(self, request, scratch):
        text = render_request(request)
        if self.pending and PLACEHOLDER_MARK in text:
            return None  # This request builds on a reply that is missing, so it has to wait.
        # The text names the scratch folder and may name the date, so it cannot serve as the key.
        key = digest(self._key, [part.reply for part in self.parts if self._is_quoted(part, text)])
        wording = digest(request.text.replace(scratch, ""))
        part = self._part(len(self.parts) + 1)
        kind = "fork" if request.tools else "transcript"
        part.write_request(prompt("summarizer", request=text), key, kind=kind, wording=wording)
        self.parts.append(part)
        if part.reply is None:
            self.pending.append(part)
        elif part.facts["wording"] != wording:
            self._folder.warnings.append(
                f"Pi's request has changed since {part.reply_path} was written. "
                "The reply was used; delete its folder to ask again."
            )
        return part.reply

    @staticmethod
    def _is_quoted(part, text):
        return part.reply is not None and part.reply.strip() in text

    def _part(self, number):
        return self._folder.part(self._case, f"{self._system}-summarizer-{number}")
