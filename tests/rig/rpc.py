"""A client of `pi --mode rpc`."""

import json
import re
import subprocess
import threading
import time
from itertools import count

TIMEOUT_SECONDS = 90
DISTANCE = r" · compacts (in \S+ tokens|soon)"


def eventually(condition, seconds=20):
    """The condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.01)
    return value


def own(compaction):
    """What Pith has recorded on a compaction entry."""
    return (compaction.get("details") or {}).get("pith", {})


class Pi:
    def __init__(self, command, world):
        self.events = []
        self.stderr = world.root / f"stderr-{id(self)}"
        self._provider, self._log = world.provider, world.log
        self._ids = count(1)
        self._arrived = threading.Condition()
        self._ended = False
        with self.stderr.open("wb") as stderr:
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": stderr}
            self.process = subprocess.Popen(command, cwd=world.project, env=world.env, **pipes)
        threading.Thread(target=self._read, daemon=True).start()
        self.request("get_state")

    def send(self, kind, **fields):
        request_id = f"rig-{next(self._ids)}"
        self.process.stdin.write(
            json.dumps({"id": request_id, "type": kind, **fields}).encode() + b"\n"
        )
        self.process.stdin.flush()
        return request_id

    def response(self, request_id):
        return self.wait_for(lambda event: event.get("id") == request_id)

    def request(self, kind, **fields):
        since, request_id = len(self.events), self.send(kind, **fields)
        response = self.wait_for(lambda event: event.get("id") == request_id, since)
        assert response["success"], response
        return response.get("data")

    def wait_for(self, matches, since=0):
        """The first event from `since` on that matches a predicate, or has this type."""
        test = (lambda event: event["type"] == matches) if isinstance(matches, str) else matches
        with self._arrived:
            while True:
                for event in self.events[since:]:
                    if test(event):
                        return event
                since = len(self.events)
                assert not self._ended, f"Pi exited: {self.stderr.read_text()}"
                assert self._arrived.wait(TIMEOUT_SECONDS), f"Pi went quiet: {self.events[-3:]}"

    def begin(self, text, *replies, **fields):
        """Start a run with these replies. Returns a function that waits for its end."""
        self._provider.chat.extend(replies)
        since = len(self.events)
        self.request("prompt", message=text, **fields)
        return lambda: self.wait_for("agent_settled", since)

    def prompt(self, text, *replies, **fields):
        self.begin(text, *replies, **fields)()

    def command(self, text):
        """Run a slash command, and return what it said."""
        self.request("prompt", message="/pith")  # Start-up notices come before any answer.
        before = len(self.notices())
        self.request("prompt", message=text)
        if text.startswith("/pith compact"):
            self.await_notes()
        return "\n".join(self.notices()[before:])

    def compact(self, instructions=None, *, awaits_notes=True):
        """`/compact`. Returns Pi's response, successful or not, with any notes that follow."""
        fields = {"customInstructions": instructions} if instructions else {}
        response = self.response(self.send("compact", **fields))
        if awaits_notes and response["success"]:
            self.await_notes()
            latest = self.compactions()[-1]
            response["data"] |= {key: latest.get(key) for key in ("summary", "details", "usage")}
        return response

    def await_notes(self):
        """If notes are to follow the latest compaction, until they have come or failed."""

        def have_jobs_ended():
            self.request("get_state")
            events = [line["event"] for line in self._log()]
            return events.count("compaction_start") == events.count("compaction_end")

        if any(own(entry).get("notesFollow") for entry in self.entries("compaction")[-1:]):
            eventually(have_jobs_ended, TIMEOUT_SECONDS)
            self.request("get_state")

    def entries(self, kind=None):
        entries = self.request("get_entries")["entries"]
        return [entry for entry in entries if kind in (None, entry["type"])]

    def compactions(self):
        """As the user counts them: notes that have followed stand for their compaction."""
        counted = []
        for entry in self.entries("compaction"):
            if own(entry).get("cause") == "revision" and own(entry).get("id"):
                first = counted.pop()
                own(entry)["cause"] = own(first)["cause"]
                entry["details"]["reason"] = first["details"].get("reason")
            counted.append(entry)
        return counted

    def messages(self, role):
        return [e["message"] for e in self.entries("message") if e["message"]["role"] == role]

    def failed_turns(self):
        return [m for m in self.messages("assistant") if m["stopReason"] not in ("stop", "toolUse")]

    def notices(self, *levels):
        shown = [event for event in self.events if event.get("method") == "notify"]
        return [n["message"] for n in shown if not levels or n.get("notifyType") in levels]

    def complaints(self):
        """Warnings, errors, and exceptions in extensions."""
        thrown = [event["error"] for event in self.events if event["type"] == "extension_error"]
        return self.notices("warning", "error") + thrown

    def statuses(self, distance=False):
        """The distance to the next compaction changes at every turn, so it must be asked for."""
        texts = [e.get("statusText") for e in self.events if e.get("method") == "setStatus"]
        return texts if distance else [text and re.sub(DISTANCE, "", text) for text in texts]

    def close(self):
        if self.process.poll() is None:
            self.process.stdin.close()
            try:
                self.process.wait(10)
            finally:
                self.process.kill()

    def _read(self):
        with self.process.stdout as lines:
            for line in lines:
                with self._arrived:
                    self.events.append(json.loads(line))
                    self._arrived.notify_all()
        with self._arrived:
            self._ended = True
            self._arrived.notify_all()
