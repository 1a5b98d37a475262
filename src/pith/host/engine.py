"""The server: routes the bridge's messages, and tells it what to show and to watch."""

import os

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
from pith.loop import events as loop
from pith.loop.control import watched
from pith.policy.policy import Policy
from pith.summarize.providers import APIS

_WAITING = "Pith is waiting for the summary · {seconds} s (Esc cancels)"
# Each of these may lead to a request.
_BEGINNINGS = loop.Changed, events.Input, events.Command, loop.PiAsks, events.BeforeTree


class Engine:
    # These exist once the bridge has said hello.
    _session: PiSession
    _pi: PiSurroundings
    _adapter: Adapter

    def __init__(self, bridge: Connection) -> None:
        self._bridge = bridge
        self._shown_view: Json = {}
        self._bound_thinking: dict[str, list[str]] = {}  # A router may return to any of these.

    async def handle(self, message: Json) -> object:
        if message.get("protocol", VERSION) != VERSION:
            raise PithError("Pith was upgraded while Pi ran, and needs a /reload")
        event = msgspec.convert(message, events.CALLS[message["method"]])
        if isinstance(event, events.Hello):
            self._session = PiSession(self._bridge, event, self._show)
            self._pi = PiSurroundings(self._session)
            self._adapter = Adapter(self._session, self._pi.runner)
            return os.getpid()
        if isinstance(event, loop.Closed):
            self._pi.runner.send(event)
            return None
        if isinstance(event, loop.RunStarting | events.Command):
            self._session.forget_lookups()
        await self._session.update(msgspec.convert(message["state"], PiState))
        await greet(self._session, self._changed)
        try:
            if isinstance(event, _BEGINNINGS):
                await catch_up(self._session)
            return await self._answer(event)
        finally:
            self._show()

    def listen(self, message: Json) -> None:
        self._pi.hear(msgspec.convert(message, events.Report))

    async def _answer(self, event: events.Errand | events.RunEvent | loop.Event) -> object:
        """The code for an errand is imported on first use, to keep it out of Pi's start-up."""
        session = self._session
        match event:
            case events.Recall():
                from pith.host.recalling import answer_agent

                return await answer_agent(session, event)
            case events.Complete(name, prefix):
                from pith.host.commands import complete

                return await complete(session, name, prefix)
            case events.Command(name, args):
                from pith.host.commands import run

                return await run(session, self._pi, name, args) or await self._changed()
            case events.BeforeTree():
                from pith.host.handover import before_tree

                return await before_tree(session, self._pi, event)
            case events.AfterTree():
                from pith.host.handover import after_tree

                await after_tree(session, event)
                return await self._changed()
        return await self._adapter.answer(event)

    async def _changed(self) -> object:
        return await self._adapter.answer(loop.Changed())

    def _show(self) -> None:
        session, runner = self._session, self._pi.runner
        model = session.state.answering
        api = APIS.get(model.api) if model and session.is_active else None
        self._bound_thinking |= bound_thinking(model) if model else {}
        # While Pith is switched off, thinking that it has left out must not come back.
        mends = session.is_active or session.files.has_config
        tool = _recall_tool(session.policy)
        view = View(
            watch=watched(runner.state, session.setup),
            bound_thinking=self._bound_thinking if mends else {},
            joins_summary_to_prompt=bool(api and api.may_need_alternation),
            status=status_parts(session, runner, self._pi.summarizers),
            waiting=_WAITING if runner.state.waiting else session.progress,
            # An invalid config leaves the tool as it was, since a change empties the prompt cache.
            tool=self._shown_view.get("tool") if session.config_error else tool,
            forbids_fallback=session.forbids_fallback,
            memory=session.memory,
        )
        if (copy := msgspec.to_builtins(view)) != self._shown_view:
            self._shown_view = copy
            self._bridge.tell(view)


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


def _recall_tool(policy: Policy) -> Json | None:
    if not policy.recall:
        return None
    properties = _PARAMETERS | _ALL if policy.recall == "project" else _PARAMETERS
    return {
        "name": RECALL_TOOL,
        "label": "Recall",
        "description": _DESCRIPTION,
        "parameters": {"type": "object", "properties": properties},
    }
