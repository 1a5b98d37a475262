"""A `Summarizer` that reaches its model through Pi."""

from typing import Any, Protocol

import msgspec

from pith.compaction.budgets import Limits
from pith.compaction.fork import FORKABLE_APIS, TRAILING_ITEMS, ForkPlan, question_item
from pith.compaction.jobs import Job
from pith.compaction.summarizer import Answer, Fork, NativeRequest, Prompt, Reply, Request
from pith.errors import SummaryError
from pith.host.protocol import Model
from pith.host.wire import RemoteError
from pith.policy.policy import CURRENT_MODEL, Policy
from pith.session.entries import parse_message
from pith.session.messages import AssistantMessage, ContentMessage, Message, Text, ToolCall


class Bridge(Protocol):
    async def call(self, method: str, /, **params: Any) -> Any: ...


async def look_up(bridge: Bridge, key: str, level: str = "off") -> Model | None:
    provider, _, model_id = key.partition("/")
    found = await bridge.call("model", provider=provider, id=model_id, level=level)
    return msgspec.convert(found, Model) if found else None


async def choose_model(bridge: Bridge, policy: Policy, current: str | None, level: str) -> Model:
    """The policy's summarizer, given the conversation's model and thinking level."""
    key = current if policy.model == CURRENT_MODEL else policy.model
    if key is None:
        raise SummaryError("no model is selected")
    origin = f" (set in {policy.sources['model']})" if "model" in policy.sources else ""
    if (model := await look_up(bridge, key, policy.effort or level)) is None:
        raise SummaryError(f"Pi has no model {key}{origin}; /compact-model chooses another")
    if not model.authenticated:
        raise SummaryError(f"{key}{origin} has no credentials; use /login or /compact-model")
    if policy.exact_effort and policy.effort not in model.levels:
        raise SummaryError(
            f'{key} has no thinking level "{policy.effort}" (set in {policy.sources["effort"]}), '
            f"only {', '.join(model.levels)}; /compact-model chooses one"
        )
    return model


class PiSummarizer:
    """It records its model on the job, and adds up the usage there as replies are heard."""

    def __init__(self, bridge: Bridge, job: Job, model: Model) -> None:
        self._bridge, self._job, self._model = bridge, job, model
        self._replies: list[Reply] = []
        self.fork: ForkPlan | None = None  # Of the latest request, if that was a fork.
        job.provider, job.model, job.thinking_level = model.provider, model.id, model.level

    @property
    def limits(self) -> Limits:
        return self._model.limits

    async def ask(self, request: Request) -> Answer:
        model, self._replies = self._model, []
        self.fork = request.plan if isinstance(request, Fork) else None
        try:
            summary = await self._bridge.call(
                "summarize",
                jobId=self._job.id,
                provider=model.provider,
                id=model.id,
                level=model.level,
                **_body(request),
            )
        except RemoteError as error:
            # The replies say more exactly why Pi's `compact()` gave up.
            return Answer("", [*self._replies, Reply("", "error", str(error))])
        return Answer(summary or self._replies[-1].text, self._replies)

    def hear(self, ended: dict[str, Any]) -> AssistantMessage:
        """Take in the bridge's `request_end`."""
        message = parse_message(ended["message"])
        assert isinstance(message, AssistantMessage)
        self._job.usage += message.usage
        if self._replies and self._replies[-1].stop_reason == "error":
            self._replies.pop()  # Pi retried it.
        self._replies.append(
            Reply(
                message.text,
                message.stop_reason,
                message.error_message,
                called_tool=bool(message.calls),
                too_long=ended["tooLong"],
            )
        )
        return message


def _body(request: Request) -> dict[str, Any]:
    if isinstance(request, Prompt):
        return {"prompt": request._asdict()}
    if isinstance(request, NativeRequest):
        return _native(request)
    number, api = request.plan.request.number, request.plan.request.api
    fork = {
        "number": number,
        "listKey": FORKABLE_APIS[api].list_key,
        "item": question_item(api, request.question),
        "before": TRAILING_ITEMS,
        "hasImages": request.plan.has_images,
    }
    return {"fork": fork}


def _native(request: NativeRequest) -> dict[str, Any]:
    preparation = {
        "messagesToSummarize": list(map(_encoded, request.history)),
        "turnPrefixMessages": list(map(_encoded, request.turn_prefix)),
        "isSplitTurn": bool(request.turn_prefix),
        "previousSummary": request.previous_summary,
        "firstKeptEntryId": "unused",
        "tokensBefore": 0,
    }
    return {"native": {"preparation": preparation, "instructions": request.instructions}}


def _encoded(message: Message) -> Any:
    if isinstance(message, ContentMessage):
        readable = [block for block in message.blocks if isinstance(block, Text | ToolCall)]
        message = msgspec.structs.replace(message, content=[*readable])
    return msgspec.to_builtins(message)
