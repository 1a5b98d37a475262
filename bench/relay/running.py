"""One run: real Pi with its real tools, whose every request waits for a reply from outside."""

import json
import shutil
import tempfile
import threading
import time
from contextlib import closing
from pathlib import Path
from queue import SimpleQueue

from pith.policy.files import RECOMMENDED
from relay import task
from relay.mailbox import BROKEN_OFF, write_parts
from relay.meter import Meter
from relay.text import render_messages, render_request
from rig import rpc
from rig.provider import Call, Reply
from rig.world import MODULES, World

MODEL, WINDOW_TOKENS, TRIGGER_TOKENS, TAIL_TOKENS = "main/chat", 200_000, 40_000, 10_000
PI_RESERVE_TOKENS = 16_384  # This default is left alone, because it can also limit Pi's summary.
PATIENCE_SECONDS = 86_400


def run(mailbox, system):
    """Write the results, and return them as text."""
    mailbox.announce("pi", "Waiting for Pi to start.")
    path = mailbox.folder / "results.json"
    with tempfile.TemporaryDirectory() as root, closing(World(Path(root))) as world:
        try:
            task.set_up(world.project)
            relay = Relay(mailbox, world, start_pi(world, system))
            relay.serve()
            mailbox.write(path, {"system": system, **relay.results()})
        finally:
            mailbox.announce("nothing", "The task is over." if path.exists() else BROKEN_OFF)
            shutil.copytree(root, mailbox.private / "world", symlinks=True)
    return path.read_text()


def start_pi(world, system):
    window = TRIGGER_TOKENS + PI_RESERVE_TOKENS if system == "stock" else WINDOW_TOKENS
    world.add_model(MODEL, window, real_window=WINDOW_TOKENS)
    world.settings(
        compaction={"enabled": system != "none", "keepRecentTokens": TAIL_TOKENS},
        httpIdleTimeoutMs=0,
        retry={"enabled": False},
        cacheWarming="off",
    )
    if system == "pith":
        auto = RECOMMENDED["auto"] | {"background": False, "thresholdTokens": TRIGGER_TOKENS}
        world.configure(**RECOMMENDED | {"auto": auto})
    else:
        world.uninstall()
    rpc.TIMEOUT_SECONDS = PATIENCE_SECONDS
    command = [MODULES / ".bin/pi", "--mode", "rpc", "--skill", world.project / task.SKILL]
    return world.adopt(rpc.Pi(command, world))


class Relay:
    def __init__(self, mailbox, world, pi):
        self.mailbox, self.world, self.pi = mailbox, world, pi
        self.meter = Meter(world.project, task.SKILL)
        self.prompt, self.turns, self.summaries, self.player = 0, 0, 0, 1
        self.compactions = []  # For each, the prompt of the first turn after it.
        self._arrivals, self._messages, self._calls = SimpleQueue(), [], []
        world.provider.chat.append(self._hold)
        world.provider.summarize = self._hold

    def serve(self):
        """Answer requests until the last prompt has its last reply."""
        threading.Thread(target=self._send_prompts, daemon=True).start()
        summarized = False
        while True:
            arrival = self._arrivals.get()
            if isinstance(arrival, Exception):
                raise arrival
            request, reply = arrival
            if request.is_summary:
                reply.text = self._summary(request)
            else:
                reply.text, reply.calls = self._turn(request, summarized)
            summarized = request.is_summary
            self.mailbox.announce("pi", "Waiting for Pi.")
            if request.is_chat and not reply.calls and self.prompt == len(task.PROMPTS):
                return  # Pi is not sent this reply, so that it starts no needless compaction.
            reply.hold.set()

    def results(self):
        checks, meter = task.check(self.world.project), self.meter
        markdown = sum(n for path, n in meter.again.items() if path.endswith(".md"))
        return {
            "checks": checks,
            "checks passed": f"{list(checks.values()).count('passed')} of {len(checks)}",
            "turns": self.turns,
            "largest request, tokens": max(r.tokens for r in self.world.provider.chat_requests),
            "compactions": len(self.compactions),
            "prompt of the first turn after each compaction": self.compactions,
            "calls of pith_recall": meter.recalls,
            "tool output by prompt, tokens": {
                n + 1: meter.output[n + 1] for n in range(self.prompt)
            },
            "tool output, tokens": meter.output.total(),
            "read again, tokens": meter.again.total(),
            "of that, the skill": meter.again[task.SKILL],
            "of that, other Markdown": markdown - meter.again[task.SKILL],
            "read again by file, tokens": dict(meter.again.most_common()),
            "complaints": self.pi.complaints(),
        }

    def _hold(self, request):
        """The stream opens at once and then stays silent, so no wait for headers can time out."""
        if request.is_chat:
            self.world.provider.chat.append(self._hold)
        reply = Reply(hold=threading.Event())
        self._arrivals.put((request, reply))
        return reply

    def _send_prompts(self):
        try:
            for self.prompt, text in enumerate(task.PROMPTS, 1):
                self.pi.prompt(text)
                if failed := self.pi.failed_turns():
                    raise RuntimeError(f"A turn failed: {failed[-1].get('errorMessage')}")
                while self.pi.request("get_state")["isCompacting"]:
                    time.sleep(0.2)
            raise RuntimeError("Pi ended the last prompt before the player did.")
        except Exception as error:
            self._arrivals.put(error)

    def _turn(self, request, summarized):
        self.meter.count(self.prompt, [(call, self._output(call)) for call in self._calls])
        compactions = len(self.pi.compactions()) - len(self.compactions)
        if compactions:
            self.compactions += [self.prompt] * compactions
            self.meter.compacted()
        self.player += bool(compactions or summarized)
        self.turns += 1
        tools, messages = _tools(request), request.messages
        new = [m for n, m in enumerate(messages) if [m] != self._messages[n : n + 1]]
        state = {"turn": self.turns, "player": self.player}
        self.mailbox.announce(
            "player",
            f"Waiting for player {self.player}: turn {self.turns}, prompt {self.prompt} of "
            f"{len(task.PROMPTS)}, {request.tokens:,} tokens.",
            tools={tool["name"]: tool["parameters"] for tool in tools},
            whole=render_request(tools, messages),
            new=render_messages(m for m in new if m["role"] != "assistant"),
            **state,
        )
        answer = json.loads(self._await(self.mailbox.reply(state), settle_seconds=0))
        self._messages, self._calls = messages, [Call(**call) for call in answer["calls"]]
        return answer["text"], self._calls

    def _summary(self, request):
        self.summaries += 1
        folder = self.mailbox.folder / "summaries" / str(self.summaries)
        paths = write_parts(folder, "request", render_request(_tools(request), request.messages))
        line = f"Waiting for a summarizer to read {' '.join(paths)} and write {folder}/reply.txt"
        self.mailbox.announce("summary", line)
        return self._await(folder / "reply.txt", settle_seconds=2)

    def _await(self, path, settle_seconds):
        """The text of a file, once it has some and has not been written to for a while."""
        while True:
            stat = path.stat() if path.exists() else None
            if stat and stat.st_size and time.time() - stat.st_mtime >= settle_seconds:
                return path.read_text("utf-8")
            if self.pi.process.poll() is not None:
                raise RuntimeError(f"Pi exited: {self.pi.stderr.read_text()}")
            time.sleep(0.05)

    def _output(self, call):
        end = self.pi.wait_for(
            lambda event: event["type"] == "tool_execution_end" and event["toolCallId"] == call.id
        )
        return "".join(part.get("text", "") for part in end["result"]["content"])


def _tools(request):
    return [tool["function"] for tool in request.body.get("tools", [])]
