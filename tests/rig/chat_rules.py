"""What Anthropic and OpenAI accept as `messages`: the SDKs' types, order and citations."""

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
    _check_citations(sent)


def sources_in(value, kind):
    """The blocks of one type at any depth, in the order in which citations count them."""
    if isinstance(value, dict):
        return [value] if value.get("type") == kind else sources_in(value.get("content"), kind)
    if isinstance(value, list):
        return [source for item in value for source in sources_in(item, kind)]
    return []


def has_citations_on(source):
    return bool((source.get("citations") or {}).get("enabled"))


def _check_citations(sent):
    for kind in ("document", "search_result"):
        settings = set(map(has_citations_on, sources_in(sent, kind)))
        assert len(settings) <= 1, f"citations are on for only some blocks of the type {kind}"
    blocks = [block for message in sent for block in blocks_of(message)]
    for index, block in enumerate(blocks):
        if block["type"] == "text":
            for citation in block.get("citations") or []:
                assert _has_source(citation, blocks[:index]), "a citation dangles"


def _has_source(citation, earlier):
    if citation["type"] == "web_search_result_location":
        return citation["url"] in [page["url"] for page in sources_in(earlier, "web_search_result")]
    if citation["type"] == "search_result_location":
        kind, key, name = "search_result", "source", citation["source"]
    else:
        kind, key, name = "document", "title", citation["document_title"]
    source = dict(enumerate(sources_in(earlier, kind))).get(citation[f"{kind}_index"])
    return source is not None and source.get(key) == name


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
