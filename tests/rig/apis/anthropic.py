"""Anthropic's Messages."""

import json
import zlib

from rig.apis.base import (
    Api,
    cached_settings,
    content_blocks,
    event,
    pieces,
    tool_call,
    without_markers,
)
from rig.cache import Part
from rig.tokens import count_messages, count_tokens

MAX_BREAKPOINTS = 4
STOP_REASONS = {"stop": "end_turn", "tool_calls": "tool_use", "length": "max_tokens"}
ERROR_TYPES = {
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    529: "overloaded_error",
}


class Anthropic(Api):
    name = "anthropic-messages"
    path = "/v1/messages"
    overflow_message = "prompt is too long: {tokens} tokens > {window} maximum"
    reports_input_first = True

    def system(self, body):
        return [{"role": "system", "content": body["system"]}] if body.get("system") else []

    def is_effort(self, item):
        return item["role"] == "system" and "output_config" in item and not item["content"]

    def convert(self, item):
        role, blocks = item["role"], content_blocks(item["content"])
        results = [_tool_message(block) for block in blocks if block["type"] == "tool_result"]
        calls = [_tool_call(block) for block in blocks if block["type"] == "tool_use"]
        content = _content(blocks)
        if not content and not calls:
            return results
        if role != "user":
            content = "".join(part["text"] for part in content) or None
        message = {"role": role, "content": content}
        if calls:
            message["tool_calls"] = calls
        return [*results, message]

    def violation(self, body):
        items = [*self.system(body), *self.items(body)]
        blocks = [block for item in items for block in content_blocks(item["content"])]
        marked = sum("cache_control" in block for block in [*body.get("tools", []), *blocks])
        if marked > MAX_BREAKPOINTS:
            return f"A maximum of {MAX_BREAKPOINTS} blocks with cache_control may be provided."
        return super().violation(body)

    def parts(self, body):
        """Each tool and each content block is a part, and only those with a marker are cached."""
        parts = []
        for tool in body.get("tools", []):
            plain = without_markers(tool)
            parts.append(Part(plain, count_tokens(json.dumps(plain)), "cache_control" in tool))
        for item in self.system(body):
            parts += self._block_parts(item)
        # A change of settings loses the messages, but leaves the tools and system prompt cached.
        parts.append(Part(cached_settings(body), 0))
        for item in self.items(body):
            parts += [Part(item, 0)] if self.is_effort(item) else self._block_parts(item)
        return parts

    def _block_parts(self, item):
        for block in content_blocks(item["content"]):
            alone = {"role": item["role"], "content": [block]}
            tokens = count_messages(self.convert(alone))
            yield Part(without_markers(alone), tokens, "cache_control" in block)

    def error(self, status, message):
        kind = ERROR_TYPES.get(status, "api_error" if status >= 500 else "invalid_request_error")
        return {"type": "error", "error": {"type": kind, "message": message}}

    def opening(self, request):
        message = {"id": f"msg_{id(request)}", "type": "message", "role": "assistant"}
        message |= {"model": request.model, "content": [], "usage": _usage(request)}
        return [event("message_start", message=message)]

    def closing(self, request, reply, finish):
        events = []
        for index, (block, *deltas) in enumerate(output_blocks(request, reply)):
            events += [
                event("content_block_start", index=index, content_block=block),
                *(event("content_block_delta", index=index, delta=delta) for delta in deltas),
                event("content_block_stop", index=index),
            ]
        stop = {"stop_reason": STOP_REASONS.get(finish, finish)}
        events.append(event("message_delta", delta=stop, usage=_usage(request)))
        return [*events, event("message_stop")]


def signature(body, end=None):
    """Thinking is bound to the system prompt, the tools, and the messages before position `end`."""
    messages = [item for item in body["messages"][:end] if "output_config" not in item]
    signed = [*content_blocks(body.get("system", [])), *body.get("tools", []), *messages]
    text = json.dumps(list(map(without_markers, signed)), sort_keys=True)
    return f"{zlib.crc32(text.encode()):08x}"


def _content(blocks):
    parts = []
    for block in blocks:
        if block["type"] == "text":
            parts.append({"type": "text", "text": block["text"]})
        elif block["type"] == "image":
            url = "data:{media_type};base64,{data}".format_map(block["source"])
            parts.append({"type": "image_url", "image_url": {"url": url}})
    return parts


def _tool_message(block):
    content = block["content"] if isinstance(block["content"], str) else _content(block["content"])
    return {"role": "tool", "content": content, "tool_call_id": block["tool_use_id"]}


def _tool_call(block):
    arguments = json.dumps(block["input"], ensure_ascii=False, separators=(",", ":"))
    return tool_call(block["id"], block["name"], arguments)


def _usage(request):
    return {
        "input_tokens": request.plain_input,
        "output_tokens": request.output,
        "cache_read_input_tokens": request.cache_read,
        "cache_creation_input_tokens": request.cache_write,
    }


def output_blocks(request, reply):
    """Each block as it opens, and the deltas that fill it."""
    if reply.thinking:
        yield (
            {"type": "thinking", "thinking": ""},
            *({"type": "thinking_delta", "thinking": piece} for piece in pieces(reply.thinking)),
            {"type": "signature_delta", "signature": signature(request.body)},
        )
    if text := reply.text:
        deltas = ({"type": "text_delta", "text": piece} for piece in pieces(text))
        yield {"type": "text", "text": ""}, *deltas
    for call in reply.calls:
        block = {"type": "tool_use", "id": call.id, "name": call.name, "input": {}}
        yield block, {"type": "input_json_delta", "partial_json": json.dumps(call.arguments)}
