"""The systems under test, and one compaction by one of them inside real Pi."""

import json
import tempfile
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from pith.policy.files import RECOMMENDED
from pith.session.file import read_session
from pith.session.messages import AssistantMessage, ToolResult
from probes.cases import Case
from probes.parts import ProbeError
from rig.compacting import allow_tree, go_back
from rig.provider import Call, Reply
from rig.world import World

SYSTEMS = {
    "stock": None,
    "pith": RECOMMENDED,
    "transcript": RECOMMENDED | {"model": "side/sum"},  # Another model cannot be sent a fork.
    "extractive": {"style": "extractive", "recall": True},
}
# These summarize a whole stretch, with `/pith new` or by leaving it with `/tree`.
WHOLE_SYSTEMS = {"new": RECOMMENDED, "stock-branch": None, "branch": RECOMMENDED}
SYSTEMS |= WHOLE_SYSTEMS
MODEL, WINDOW = "main/chat", 200_000
# With a price, Pith might compact by itself to save money before it is asked to.
NO_PRICES = {"input": 0, "output": 0, "cacheRead": 0, "cacheWrite": 0}
# Each Pi runs in a new temporary folder. In a saved session, this stands for that folder.
SCRATCH = "<probe-scratch>"


class Outcome(NamedTuple):
    checkpoint: str
    session: str
    problems: list[str]  # A failure or a fallback means that the checkpoint is not the system's.


def compact_in_pi(case: Case, system: str, session: str | None, summarize) -> Outcome:
    """Bring a new session, or that of the step before, up to the case's end, and compact it.

    `summarize` is given each summary request and the scratch folder, and returns the reply's text.
    """
    with tempfile.TemporaryDirectory() as root, closing(World(Path(root))) as world:
        for model in (MODEL, "side/sum"):
            world.add_model(model, WINDOW, cost=NO_PRICES)
        if SYSTEMS[system] is None:
            world.uninstall()
        else:
            cap = {"summaryTokens": case.cap_tokens} if case.cap_tokens else {}
            world.configure(**SYSTEMS[system] | cap)
        allow_tree(world)
        path = world.root / "session.jsonl"
        _write_session(path, case, session.replace(SCRATCH, root) if session else _opening(world))

        # Pith can fork only a request that was made in the same process, so one run is live.
        pi = world.start("--session", path, "--model", MODEL)
        prompt, *rest = case.recording.entries[case.live : case.end]
        pi.prompt(prompt.message.text, *_scripted_replies(rest))
        if pi.failed_turns() or world.provider.rejected or world.provider.chat:
            raise ProbeError(f"{case.name}, {system}: Pi could not repeat the last run")
        if world.provider.summary_requests or len(pi.compactions()) >= len(case.steps):
            raise ProbeError(f"{case.name}, {system}: a compaction began before it was asked for")

        world.provider.summarize = lambda request: Reply(summarize(request, root))
        if case.is_whole:
            return _summarize_whole(pi, system)
        turns = len(world.provider.chat_requests)
        response = pi.compact()
        # A request for one token only has a local server read the new context.
        if any(request.reply_limit != 1 for request in world.provider.chat_requests[turns:]):
            # Pith would fall back to a transcript, and the wrong request would be measured.
            raise ProbeError(f"{case.name}, {system}: the server took a summary request for a turn")
        problems = pi.complaints()
        pi.close()
        if not response["success"]:
            return Outcome("", "", [*problems, response["error"]])
        branch = read_session(path).branch()
        _check_cut(case, system, branch)
        saved = path.read_text("utf-8").replace(root, SCRATCH)
        return Outcome(branch.compaction.summary, saved, problems)


def _summarize_whole(pi, system):
    if system == "new":
        pi.command("/pith new")
    else:
        messages = pi.entries("message")
        go_back(pi, next(entry["id"] for entry in messages if entry["message"]["role"] == "user"))
    summaries = pi.entries("compaction" if system == "new" else "branch_summary")
    problems = pi.complaints() + [notice for notice in pi.notices() if "fallback" in notice]
    return Outcome("".join(entry["summary"] for entry in summaries), "", problems)


def _opening(world):
    """A session's header and its system prompt, as this Pi writes them.

    Pi would otherwise add the system prompt at the live run. There it would count towards the kept
    tail, and a system with one more tool could cut at another entry.
    """
    path = world.root / "opening.jsonl"
    with closing(world.start("--session", path)) as pi:
        pi.prompt("Hello.")
    world.provider.requests.clear()
    header, *records = map(json.loads, path.read_bytes().splitlines())
    prompts = [record for record in records if record.get("message", {}).get("role") == "system"]
    return _lines([header, *_linked(prompts, None)])


def _write_session(path, case, session):
    last = json.loads(session.rstrip("\n").rpartition("\n")[2])
    records = case.recording.records[case.previous.end if case.previous else case.start : case.live]
    parent_id = None if last["type"] == "session" else last["id"]
    path.write_text(session + _lines(_linked(records, parent_id)), "utf-8")


def _linked(records, parent_id):
    for record in records:
        yield record | {"parentId": parent_id}
        parent_id = record["id"]


def _lines(records):
    return "".join(f"{json.dumps(record)}\n" for record in records)


def _scripted_replies(entries):
    messages = [entry.message for entry in entries]
    results = {m.tool_call_id: m for m in messages if isinstance(m, ToolResult)}
    for entry in entries:
        if isinstance(entry.message, AssistantMessage):
            calls = []
            for number, call in enumerate(entry.message.calls):
                result, call_id = results[call.id], f"call_{entry.id}_{number}"
                calls.append(Call(call.name, call.arguments, result.text, result.is_error, call_id))
            yield Reply(entry.message.text, calls)


def _check_cut(case, system, branch):
    """Messages are counted, because the entries of a live run get new ids each time."""
    dropped = len(branch.history(0, branch.start))
    expected = case.first_kept - case.steps[0].start
    if dropped != expected:
        raise ProbeError(
            f"{case.name}, {system}: the cut is after message {dropped}, "
            f"but the questions are written for a cut after message {expected}"
        )
