"""What the user forgets reaches no model again, whichever way the conversation goes on."""

import random
import re
from itertools import count
from threading import Event

import pytest

from pith.policy.files import RECOMMENDED
from rig import rules
from rig.compacting import allow_tree, go_back
from rig.provider import Call, Reply, enough
from rig.scripts import filler, steps
from rig.terminal import ENTER, Terminal
from rig.world import eventually

NOTES = "Keep: plan.md\n## Goal\n- Ship it.\n## Learned\n- The heron flag is 7.\n- The key is odd."
PLAN = "# Plan\n1. Feed the ibis.\n"


@pytest.fixture(autouse=True)
def recommended(world):
    world.configure(**RECOMMENDED)
    world.settings(compaction={"keepRecentTokens": 400})
    world.provider.summarize = enough(NOTES)
    world.provider.rules.append(rules.system_prompt_first)
    (world.project / "plan.md").write_text(PLAN)
    allow_tree(world)


def compacted(world):
    pi = world.start()
    read = Reply(calls=[Call("read", {"path": "plan.md"}, PLAN)])
    pi.prompt("The password hint is osprey.", read)
    pi.command("/pith pin Always mind the stork.")
    pi.prompt("Work.", *steps(3, 1000))
    pi.compact()
    pi.prompt("Go on.")
    return pi


def prompts(pi):
    """The user's messages on the present branch, by id."""
    data, found = pi.request("get_entries"), {}
    entries, entry_id = {entry["id"]: entry for entry in data["entries"]}, data["leafId"]
    while entry := entries.get(entry_id):
        if entry["type"] == "message" and entry["message"]["role"] == "user":
            found = {entry_id: entry["message"]["content"][0]["text"]} | found
        entry_id = entry["parentId"]
    return found


def session_file(pi):
    return pi.request("get_state")["sessionFile"]


def known(pi, provider, *words):
    """Those of the words that the next request has."""
    pi.prompt("What now?")
    return [word for word in words if word in provider.chat_requests[-1].text]


def note_id(pi, text):
    notes = pi.compactions()[0]["details"]["pith"]["notebook"]["notes"]
    return next(f"n{note['number']}" for note in notes if text in note["text"])


@pytest.mark.every_pi
def test_a_fork_has_nothing_that_was_forgotten_and_names_the_pins_it_lacks(world, provider):
    pi = compacted(world)
    _, before_compaction, after_compaction = prompts(pi)
    pi.command("/pith pin Use tabs.")
    pi.command(f"/pith forget 1 p1 {note_id(pi, 'is odd')}")
    words = "osprey", "stork", "is odd", "heron"
    pi.request("fork", entryId=after_compaction)
    assert known(pi, provider, *words) == ["heron"]
    named = "in the session that you left. /pith pin sets one here:\nUse tabs."
    assert [notice.endswith(named) for notice in pi.notices() if "These pins" in notice] == [True]
    pi.request("fork", entryId=before_compaction)
    assert (known(pi, provider, *words, "ibis"), pi.complaints()) == (["ibis"], [])


@pytest.mark.release
def test_the_terminal_shows_the_pins_that_a_fork_lacks(world):
    pi = compacted(world)
    pi.command("/pith pin Use tabs.")
    pi.close()
    terminal = Terminal(world, "--continue")
    terminal.command("/fork")
    terminal.see("Fork from")
    terminal.press(ENTER)
    terminal.see("These pins stay in the session that you left.", "Use tabs.")


@pytest.mark.first_cases(1)
@pytest.mark.parametrize("api", ["anthropic-messages", "openai-responses", "openai-completions"])
def test_a_forgotten_kept_text_is_not_recalled_and_no_undo_brings_it_back(world, provider, api):
    world.use_api(api)
    pi = compacted(world)
    assert known(pi, provider, "ibis") == ["ibis"]
    pi.command(f"/pith forget {note_id(pi, 'plan.md')}")
    pi.prompt("Look.", Reply(calls=[Call("pith_recall", {"query": "plan.md"})]))
    assert known(pi, provider, "ibis") == []
    assert "Undid" in pi.command("/pith undo")
    assert (known(pi, provider, "ibis", "step-0 line 7"), provider.rejected) == (
        ["step-0 line 7"],
        [],
    )


def test_what_the_old_session_forgets_leaves_the_new_one_while_that_runs(world, provider):
    new = compacted(world)
    old_file, odd = session_file(new), note_id(new, "is odd")
    provider.summarize = enough("## Goal\n- Ship it.")
    new.command("/pith new")
    words = ["osprey", "stork", "is odd", "heron"]
    assert known(new, provider, *words) == words
    world.start("--session", old_file).command(f"/pith forget 1 p1 {odd}")
    assert known(new, provider, *words) == ["heron"]
    new.command("/pith pin Always mind the stork.")
    new.request("switch_session", sessionPath=session_file(new))
    assert known(new, provider, *words) == ["stork", "heron"]


def test_notes_that_follow_do_not_bring_back_what_was_forgotten_meanwhile(world, provider):
    release = Event()

    def echo(request):
        heard = "osprey" if "osprey" in request.text else "heron"
        return enough(f"## Learned\n- It is about the {heard}.", hold=release)(request)

    provider.summarize = echo
    pi = world.start()
    pi.prompt("The password hint is osprey.")
    pi.prompt("Work.", *steps(3, 1000))
    pi.compact(awaits_notes=False)
    eventually(lambda: provider.summary_requests)
    pi.command("/pith forget 1")
    release.set()
    eventually(lambda: known(pi, provider, "osprey", "heron"))
    assert known(pi, provider, "osprey", "heron") == ["heron"]


class Walk:
    """A user who does things at random. Each message, pin and note has a mark of its own."""

    def __init__(self, world, seed):
        self.pi, self.provider, self.random = world.start(), world.provider, random.Random(seed)
        self.numbers, self.sent, self.done = count(100), [], []
        self.inherited = {session_file(self.pi): []}  # The messages of earlier sessions.
        self.forgotten = {}  # Each mark has the number of requests before it was forgotten.
        self.quoted = ""  # This is the text of all summaries of branches, which never change.
        self.provider.summarize = enough(lambda: f"## Learned\n- It is {self.mark('note')}.")

    def mark(self, kind):
        return f"{kind}-{next(self.numbers)}"

    def message(self):
        self.sent.append(self.mark("said"))
        return self.sent[-1]

    def said(self):
        return [*self.inherited[session_file(self.pi)], *prompts(self.pi).values()]

    def prompt(self):
        self.pi.prompt(self.message(), *steps(2, 500, self.mark("step")))
        kept = set(self.said()) - self.forgotten.keys()
        assert {m for m in kept if m not in self.provider.chat_requests[-1].text} == set()

    def type_ahead(self):
        finish = self.pi.begin(self.message(), Reply(filler("talk", 500), hold=(typed := Event())))
        self.pi.request("prompt", message=self.message(), streamingBehavior="followUp")
        typed.set()
        finish()

    def compact(self):
        self.pi.compact(awaits_notes=self.random.random() < 0.5)

    def new(self):
        said = self.said()
        command = self.pi.send("prompt", message=f"/pith new {self.message()}")
        for _ in range(self.random.randrange(3)):
            self.pi.request("prompt", message=self.message())
        self.pi.response(command)
        eventually(lambda: self.sent[-1] in prompts(self.pi).values())
        eventually(lambda: not self.pi.request("get_state")["isStreaming"])
        self.inherited[session_file(self.pi)] = said

    def fork(self):
        inherited = self.inherited[session_file(self.pi)]
        self.pi.request("fork", entryId=self.random.choice([*prompts(self.pi)][-4:]))
        self.inherited[session_file(self.pi)] = inherited

    def tree(self):
        targets = [e["id"] for e in self.pi.entries("message") if e["message"]["role"] == "user"]
        go_back(self.pi, self.random.choice(targets[-4:]), summarize=self.random.random() < 0.3)
        self.quoted += str(self.pi.entries("branch_summary"))

    def resume(self):
        self.pi.request("switch_session", sessionPath=self.random.choice([*self.inherited]))

    def pin(self):
        self.pi.command(f"/pith pin Always mind {self.mark('pin')}.")

    def forget(self):
        text = self.provider.chat_requests[-1].text.partition("</summary>")[0]
        found = re.findall(r"(?m)^(?:- )?\[?(\w+)[].]? .*\b((?:said|pin|note)-\d+)", text)
        names = [pair for pair in found if pair[1] not in self.quoted and pair[0] != "User"]
        for name, mark in self.random.sample(names, min(len(names), 2)):
            assert mark in self.pi.command(f"/pith forget {name}")
            self.forgotten[mark] = len(self.provider.requests)

    def take(self, step):
        self.done.append(step)
        getattr(self, step)()
        if step != "prompt":
            self.prompt()


STEPS = ["type_ahead", "pin", "compact", "forget", "fork", "compact", "forget", "tree", "new"]
LONG_WALKS = [pytest.param(seed, 4, marks=pytest.mark.release) for seed in range(1, 7)]


@pytest.mark.parametrize(("seed", "rounds"), [(0, 1), *LONG_WALKS])
def test_a_walk_loses_no_message_and_brings_back_nothing_forgotten(world, provider, seed, rounds):
    walk, more = Walk(world, seed), [*STEPS, "resume"] * rounds
    for step in ["prompt", *STEPS[:4], *walk.random.sample(more, len(more))]:
        walk.take(step)
    heard = re.findall(r"said-\d+", "".join(request.text for request in provider.chat_requests))
    assert list(dict.fromkeys(heard)) == walk.sent
    returned = [
        mark
        for mark, since in walk.forgotten.items()
        if any(mark in request.text for request in provider.requests[since:])
    ]
    assert (returned, bool(walk.forgotten), provider.rejected) == ([], True, []), walk.done
