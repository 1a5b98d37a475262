"""A `Summarizer` that reaches its model through Pi."""

import re
from collections.abc import Callable
from typing import Any

import msgspec

from pith.budgets import SAFETY_TOKENS, Limits
from pith.errors import SummaryError
from pith.host.connection import Bridge, RemoteError
from pith.host.protocol import Model, ModelReply
from pith.host.protocol.services import ForkBody, GetModel, NativeBody, PromptBody, Summarize
from pith.loop.events import ForkEnded
from pith.policy.policy import CURRENT_MODEL, STYLES, Policy
from pith.session.branch import Item
from pith.session.messages import ContentMessage, Message, Text, ToolCall
from pith.session.tokens import CHARS_PER_TOKEN, least_tokens, weight
from pith.summarize.fork import question_items
from pith.summarize.model import Fork, ModelUsed, NativeRequest, Prompt, Reply, Request
from pith.summarize.providers import APIS, JOB_HEADERS
from pith.summarize.transcript import abridged_transcript

_Tell = Callable[[ForkEnded], object]
_LIMIT_REFUSED = re.compile(r"(?is)max_\w{0,12}tokens.{0,200}(exceed|too large|context l)")
_SMALLEST_CONTEXT_TOKENS = 1000  # A server that reports fewer does not count them.


async def look_up(
    bridge: Bridge, key: str, level: str = "off", *, route: bool = False
) -> Model | None:
    provider, _, model_id = key.partition("/")
    return await bridge.call(GetModel(provider, model_id, level, route))


async def choose_model(bridge: Bridge, policy: Policy, current: str | None, level: str) -> Model:
    """The policy's summarizer, given the conversation's model and thinking level."""
    key = current if policy.model == CURRENT_MODEL else policy.model
    if key is None:
        raise SummaryError("no model is selected")
    origin = f" (set in {policy.sources['model']})" if "model" in policy.sources else ""
    try:
        model = await look_up(bridge, key, policy.effort or level, route=True)
    except RemoteError as error:  # A virtual model's router has failed.
        raise SummaryError(f"{key}{origin} could not be routed: {error}") from error
    if model is None:
        raise SummaryError(f"Pi has no model {key}{origin}; /compact-model chooses another")
    if not model.authenticated:
        raise SummaryError(f"{key}{origin} has no credentials; use /login or /compact-model")
    if policy.exact_effort and policy.effort not in model.levels:
        raise SummaryError(
            f'{key} has no thinking level "{policy.effort}" (set in {policy.sources["effort"]}), '
            f"only {', '.join(model.levels)}; /compact-model chooses one"
        )
    if policy.effort is None and STYLES[policy.style].request == "notes":
        lower = model.levels[: model.levels.index(model.level)]
        # Pi lists the levels in order. A model without a low one gets the next above that.
        model.level = next((low for low in lower if low not in ("off", "minimal")), model.level)
    return model


class PiSummarizer:
    """`tell` hears whether each fork has worked."""

    def __init__(
        self, bridge: Bridge, job_id: str, model: Model, tell: _Tell = lambda _: None
    ) -> None:
        self._bridge, self._job_id, self._model, self._tell = bridge, job_id, model, tell
        self.request: Request | None = None  # This is the latest that it has been asked.
        self.progress = ""  # The status segment says this of how far the job is.
        self._was_refused = False  # The provider counts more tokens than Pith does.
        self._most_read: int | None = None  # The server has cut a request to this many tokens.

    @property
    def model(self) -> ModelUsed:
        return ModelUsed(self._model.provider, self._model.id, self._model.level)

    @property
    def limits(self) -> Limits:
        return self._model.limits

    async def ask(self, request: Request) -> Reply:
        from pith.summarize.notes import has_worked  # Pi's start-up does not need it.

        self.request = request
        reply = await self._send(request)
        if not isinstance(request, Fork):
            self._was_refused |= any(part.too_long for part in reply.parts)
        elif (verdict := has_worked(request, reply)) is not None:
            self._tell(ForkEnded(verdict))
        return reply

    async def _send(self, request: Request) -> Reply:
        provider, model_id, level = self.model
        if isinstance(request, Fork):
            level = request.plan.request.level_of_fork(level)
        sent = self._reply_limit(request), _body(request, level), JOB_HEADERS.get(provider, {})
        try:
            call = Summarize(self._job_id, provider, model_id, level, *sent)
            result = await self._bridge.call(call)
        except RemoteError as error:
            return Reply("", "error", str(error))
        replies = list(map(_reply, result.replies))
        # An error that another request follows is one that Pi retried.
        replies = [reply for reply in replies[:-1] if reply.stop_reason != "error"] + replies[-1:]
        if result.error is not None:  # The replies come first, since they say more exactly why.
            replies.append(Reply("", "error", result.error))
        else:
            read = sum(reply.parsed.usage.prompt_tokens for reply in result.replies)
            replies[-1] = replies[-1]._replace(read_share=self._read_share(request, read))
        return replies[-1]._replace(text=result.summary or replies[-1].text, parts=replies)

    def _read_share(self, request: Request, read_tokens: int) -> float:
        """Some servers cut a request to their own context size, and say so only in its usage.

        Tokenizers differ, so the first cut shows only if it is deep. After it the size is known.
        """
        if isinstance(request, Fork):
            sent_tokens = request.plan.least_tokens
        else:
            sent_tokens = sum(map(least_tokens, _texts(request)))
        limit = self._most_read
        is_cut = read_tokens >= 0.95 * limit if limit else read_tokens < 0.6 * sent_tokens
        if not is_cut or read_tokens < _SMALLEST_CONTEXT_TOKENS:
            return 1
        self._most_read = read_tokens
        return min(read_tokens / max(sent_tokens, 1), 0.95)

    def _reply_limit(self, request: Request) -> int:
        """Some providers refuse a request whose input and reply limit together exceed the window.

        Pi allows for that by counting characters, which is too few tokens for a dense script.
        """
        limits = self.limits
        if isinstance(request, Fork):
            return limits.window  # It keeps the limit of the conversation's request.
        if self._was_refused:
            return limits.reply_tokens
        size = sum(map(weight, _texts(request)))
        return max(
            limits.window - SAFETY_TOKENS // 2 - size // CHARS_PER_TOKEN, limits.reply_tokens
        )


def _texts(request: Prompt | NativeRequest) -> list[str]:
    if isinstance(request, Prompt):
        return [request.system, request.user]
    items = [Item("", message) for message in request.history + request.turn_prefix]
    transcript = [piece.text for piece in abridged_transcript(items)]
    return [*transcript, request.previous_summary or "", request.instructions]


def _reply(reply: ModelReply) -> Reply:
    message = reply.parsed
    return Reply(
        message.text,
        message.stop_reason,
        message.error_message,
        called_tool=bool(message.calls),
        too_long=reply.too_long or bool(_LIMIT_REFUSED.search(message.error_message)),
        cache_read=message.usage.cache_read,
    )


def _body(request: Request, level: str) -> PromptBody | NativeBody | ForkBody:
    if isinstance(request, Prompt):
        return PromptBody(request.system, request.user)
    if isinstance(request, Fork):
        sent = request.plan.request
        api = APIS[sent.api]
        return ForkBody(
            number=sent.number,
            path=list(api.path),
            items=question_items(request.plan, request.question),
            before=list(api.trailing),
            effort=None if level == sent.thinking_level else api.notes_effort,
            has_images=request.plan.has_images,
        )
    preparation = {
        "messagesToSummarize": list(map(_encoded, request.history)),
        "turnPrefixMessages": list(map(_encoded, request.turn_prefix)),
        "isSplitTurn": bool(request.turn_prefix),
        "previousSummary": request.previous_summary,
        "firstKeptEntryId": "unused",
        "tokensBefore": 0,
    }
    return NativeBody(preparation, request.instructions)


def _encoded(message: Message) -> Any:
    if isinstance(message, ContentMessage):
        readable = [block for block in message.blocks if isinstance(block, Text | ToolCall)]
        message = msgspec.structs.replace(message, content=[*readable])
    return msgspec.to_builtins(message)
