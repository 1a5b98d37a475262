"""What Anthropic and OpenAI accept as `messages`: their SDKs' types, and the rules of order."""

import json
from collections.abc import Iterator

from anthropic.types import MessageParam
from anthropic.types.beta import BetaMessageParam
from openai.types.chat import ChatCompletionMessageParam
from pydantic import TypeAdapter

_ANTHROPIC = TypeAdapter(list[MessageParam])
_ANTHROPIC_BETA = TypeAdapter(list[BetaMessageParam])
_OPENAI = TypeAdapter(list[ChatCompletionMessageParam])


def as_sent(messages):
    """The messages as JSON, with the SDKs' objects written out as the SDKs write them."""

    def dumped(model):
        return model.model_dump(mode="json", by_alias=True, exclude_unset=True)

    return json.loads(json.dumps(messages, default=dumped))


def blocks_of(message):
    return message["content"] if isinstance(message.get("content"), list) else []


def check_anthropic(messages, *, beta=False):
    sent = as_sent(messages)
    _consume((_ANTHROPIC_BETA if beta else _ANTHROPIC).validate_python(sent))
    unanswered, running, server_calls = set(), set(), set()
    for index, message in enumerate(sent):
        role, blocks = message["role"], blocks_of(message)
        assert message.keys() <= {"role", "content", "clear_at"}
        assert message["content"], "a message is empty"
        if role == "system":
            assert index > 0, "a later system message came first"
            assert [m["role"] for m in sent[index + 1 : index + 2]] != ["user"]
        results = [block for block in blocks if block["type"] == "tool_result"]
        answered = {result["tool_use_id"] for result in results}
        assert blocks[: len(results)] == results, "results must come first"
        assert unanswered <= answered <= unanswered | running, "a call and its result are apart"
        running |= {r["tool_use_id"] for r in results if r.get("status") == "running"}
        unanswered = {block["id"] for block in blocks if block["type"] == "tool_use"}
        for block in blocks:
            if block["type"].endswith("_tool_use"):
                server_calls.add(block["id"])
            if block["type"].endswith("_tool_result"):
                assert block["tool_use_id"] in server_calls
            if "tool_id" in block.get("caller", {}):
                assert block["caller"]["tool_id"] in server_calls


def check_openai(messages):
    sent = as_sent(messages)
    _consume(_OPENAI.validate_python(sent))
    unanswered = set()
    for message in sent:
        if message["role"] == "tool":
            unanswered.remove(message["tool_call_id"])
        else:
            assert not unanswered, "a call and its result are apart"
            unanswered = {call["id"] for call in message.get("tool_calls", [])}


def _consume(value):
    """Pydantic checks the items of an `Iterable` field only when they are read."""
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list | Iterator):
        for item in value:
            _consume(item)
