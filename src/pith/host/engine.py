"""The server: routes the bridge's messages, and tells it what to show and to watch."""

import os
from collections.abc import Awaitable, Callable
from typing import Any

import msgspec

from pith.checkpoint.calls import RECALL_TOOL
from pith.errors import PithError
from pith.host.adapter import Adapter
from pith.host.connection import Connection
from pith.host.effects import PiSurroundings
from pith.host.forgetting import catch_up
from pith.host.greeting import greet
from pith.host.protocol import VERSION, Json, PiState, events
from pith.host.protocol.services import View
from pith.host.servers import bound_thinking
from pith.host.session import PiSession
from pith.host.status import status_parts
from pith.loop.control import watched
from pith.loop.events import Closed
from pith.policy.policy import Policy
from pith.summarize.providers import APIS

_WAITING = "Pith is waiting for the summary · {seconds} s (Esc cancels)"
# Each of these may lead to a request.
_BEGINNINGS = events.Changed, events.Input, events.Command, events.BeforeCompact, events.BeforeTree


class Engine:
    # These exist once the bridge has said hello.
    _session: PiSession
    _pi: PiSurroundings
    _adapter: Adapter
    _routes: dict[type, Callable[[Any], Awaitable[object]]]

    def __init__(self, bridge: Connection) -> None:
        self._bridge = bridge
        self._shown_view: Json = {}
        self._bound_thinking: dict[str, list[str]] = {}  # A router may return to any of these.

    async def handle(self, message: Json) -> object:
        if message["method"] == "hello" and message.get("protocol") != VERSION:
            raise PithError("Pith was upgraded while Pi ran, and needs a /reload")
        event = msgspec.convert(message, events.Event)
        if isinstance(event, events.Hello):
            return self._hello(event)
        if isinstance(event, events.Close):
            self._pi.runner.send(Closed())
            return None
        if isinstance(event, events.RunStarting | events.Command):
            self._session.forget_lookups()
        await self._session.update(msgspec.convert(message["state"], PiState))
        await greet(self._session, self._adapter.changed)
        try:
            if isinstance(event, _BEGINNINGS):
                await catch_up(self._session)
            return await self._routes[type(event)](event)
        finally:
            self._show()

    def listen(self, message: Json) -> None:
        self._pi.hear(msgspec.convert(message, events.Report))

    def _hello(self, hello: events.Hello) -> int:
        self._session = PiSession(self._bridge, hello, self._show)
        self._pi = PiSurroundings(self._session, self._show)
        self._adapter = adapter = Adapter(self._session, self._pi.runner)
        self._routes = {
            events.Changed: adapter.changed,
            events.BeforeTree: self._before_tree,
            events.AfterTree: self._after_tree,
            events.Input: adapter.input,
            events.RunStarting: adapter.run_starting,
            events.Incoming: adapter.incoming,
            events.BeforeRequest: adapter.before_request,
            events.ToolCalled: adapter.tool_call,
            events.LastMessage: adapter.last_message,
            events.TurnEnd: adapter.turn_end,
            events.BeforeSettle: adapter.before_settle,
            events.RunEnded: adapter.run_ended,
            events.BeforeCompact: adapter.before_compact,
            events.AfterOffer: adapter.after_offer,
            events.Recall: self._recall,
            events.Command: self._command,
            events.Complete: self._complete,
        }
        return os.getpid()

    def _show(self) -> None:
        session, runner, setup = self._session, self._pi.runner, self._session.setup
        model = session.state.answering if session.is_active else None
        api = APIS.get(model.api) if model else None
        if answering := session.state.answering:
            self._bound_thinking |= bound_thinking(answering)
        # While Pith is switched off, thinking that it has left out must not come back.
        mends = session.is_active or session.files.has_config
        tool = definition(session.policy)
        view = View(
            watch=watched(runner.state, setup),
            bound_thinking=self._bound_thinking if mends else {},
            joins_summary_to_prompt=bool(api and api.may_need_alternation),
            status=status_parts(session, setup, runner.state, runner.snapshot, self._pi.progress),
            waiting=_WAITING if runner.state.waiting else session.progress,
            # An invalid config leaves the tool as it was, since a change empties the prompt cache.
            tool=self._shown_view.get("tool") if session.config_error else tool,
            memory=session.memory,
        )
        if (copy := msgspec.to_builtins(view)) != self._shown_view:
            self._shown_view = copy
            self._bridge.tell(view)

    # Recall and the commands are imported on first use, to keep them out of Pi's start-up.

    async def _recall(self, event: events.Recall) -> events.RecallAnswer:
        from pith.host.recalling import answer_agent

        return await answer_agent(self._session, event)

    async def _command(self, event: events.Command) -> events.NewSession | None:
        from pith.host.commands import run

        new_session = await run(self._session, self._pi, event.name, event.args)
        if new_session is None:
            await self._adapter.changed()
        return new_session

    async def _before_tree(self, event: events.BeforeTree) -> events.TreeAnswer:
        from pith.host.handover import before_tree

        return await before_tree(self._session, self._pi, event)

    async def _after_tree(self, event: events.AfterTree) -> None:
        from pith.host.handover import after_tree

        await after_tree(self._session, event)
        await self._adapter.changed()

    async def _complete(self, event: events.Complete) -> list[events.Completion] | None:
        from pith.host.commands import complete

        return await complete(self._session, event.name, event.prefix)


# The `pith_recall` tool, as the model is told of it.

_DESCRIPTION = (
    "Find what compaction dropped from this conversation: earlier messages, commands, tool "
    "output, file contents and older notes. Give `query` to search, or `id` to read one entry "
    "in full, with its images. A `query` that is a file's path gives its last known text. "
    "Use it before redoing work or asking the user to repeat something."
)
_PARAMETERS = {
    "query": {"type": "string", "description": "Words, an identifier, a path or an error."},
    "id": {"type": "string", "description": "An entry id from the checkpoint or a search."},
}
_ALL = {"all": {"type": "boolean", "description": "Also search this project's other sessions."}}


def definition(policy: Policy) -> Json | None:
    if not policy.recall:
        return None
    properties = _PARAMETERS | _ALL if policy.recall == "project" else _PARAMETERS
    return {
        "name": RECALL_TOOL,
        "label": "Recall",
        "description": _DESCRIPTION,
        "parameters": {"type": "object", "properties": properties},
    }
