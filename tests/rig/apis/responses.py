"""OpenAI's Responses, and Codex, which is the same format at another path."""

import base64
import json
from itertools import count

from rig.apis.base import Api, event, pieces, tool_call

_CLAIMS = {"https://api.openai.com/auth": {"chatgpt_account_id": "rig"}}
# Pi reads an account id out of a Codex key, so this made-up one has the shape of a JWT.
CODEX_KEY = f"rig.{base64.b64encode(json.dumps(_CLAIMS).encode()).decode()}.unsigned"
MIN_REPLY_TOKENS = 16
_message_numbers = count(1)


class Responses(Api):
    name = "openai-responses"
    path = "/responses"
    items_field = "input"
    overflow_message = (
        "Your input exceeds the context window of this model. "
        "Please adjust your input and try again."
    )

    def system(self, body):
        instructions = body.get("instructions")
        return [{"role": "system", "content": instructions}] if instructions else []

    def tools(self, body):
        """For GPT-6, Pi declares them all in items."""
        items = (item for item in self.items(body) if item.get("type") == "additional_tools")
        return [*super().tools(body), *(tool for item in items for tool in item["tools"])]

    def is_effort(self, item):
        return item.get("type") == "configuration_update"

    def convert(self, item):
        kind = item.get("type", "message")
        if kind == "function_call":
            call = tool_call(item["call_id"], item["name"], item["arguments"])
            return [{"role": "assistant", "content": None, "tool_calls": [call]}]
        if kind == "function_call_output":
            content = _content(item["output"])
            return [{"role": "tool", "content": content, "tool_call_id": item["call_id"]}]
        if kind != "message":
            return []
        content = _content(item["content"])
        if item["role"] == "assistant" and isinstance(content, list):
            content = "".join(part["text"] for part in content)
        return [{"role": item["role"], "content": content}]

    def messages(self, body):
        """Each call is an item here, but belongs to its reply's message in chat completions."""
        merged = []
        for message in super().messages(body):
            if "tool_calls" in message and merged and merged[-1]["role"] == "assistant":
                merged[-1].setdefault("tool_calls", []).extend(message["tool_calls"])
            else:
                merged.append(message)
        return merged

    def violation(self, body):
        if body.get("max_output_tokens", MIN_REPLY_TOKENS) < MIN_REPLY_TOKENS:
            return f"Invalid 'max_output_tokens': expected a value >= {MIN_REPLY_TOKENS}."
        return super().violation(body)

    def error(self, status, message):
        kind = "server_error" if status >= 500 else "invalid_request_error"
        code = "rate_limit_exceeded" if status == 429 else None
        if message == self.overflow_message:
            code = "context_length_exceeded"
        return {"error": {"message": message, "type": kind, "param": None, "code": code}}

    def opening(self, request):
        response = {"id": _response_id(request), "status": "in_progress"}
        return [event("response.created", response=response)]

    def closing(self, request, reply, finish):
        events, output = [], []
        for index, (item, empty, delta_kind, delta) in enumerate(_output_items(reply)):
            output.append(item | {"status": "completed"})
            events += [
                event("response.output_item.added", output_index=index, item=item | empty),
                *(
                    event(f"response.{delta_kind}.delta", output_index=index, delta=piece)
                    for piece in pieces(delta)
                ),
                event("response.output_item.done", output_index=index, item=output[-1]),
            ]
        usage = {
            "input_tokens": request.tokens,
            "output_tokens": request.output,
            "total_tokens": request.usage,
            "input_tokens_details": {
                "cached_tokens": request.cache_read,
                "cache_write_tokens": request.cache_write,
            },
        }
        status = "completed" if finish in ("stop", "tool_calls") else "incomplete"
        response = {"id": _response_id(request), "status": status, "output": output, "usage": usage}
        if status == "incomplete":
            reason = "max_output_tokens" if finish == "length" else finish
            response["incomplete_details"] = {"reason": reason}
        return [*events, event(f"response.{status}", response=response)]


class Azure(Responses):
    name = "azure-openai-responses"
    path = "/azure/responses"
    base_path = "/azure"

    def wants_cache(self, body):
        # Pi sends a cache key with every request, so only a lack of tools shows a summary.
        return bool(self.tools(body))


class Codex(Responses):
    name = "openai-codex-responses"
    path = "/codex/responses"


def _content(content):
    if isinstance(content, str):
        return content
    return [
        {"type": "image_url", "image_url": {"url": part["image_url"]}}
        if part["type"] == "input_image"
        else {"type": "text", "text": part["text"]}
        for part in content
    ]


def _response_id(request):
    return f"resp_{id(request)}"


def _output_items(reply):
    """Each item, with the fields that are empty when it opens, and the delta that fills them."""
    if text := reply.text:
        item = {"type": "message", "id": f"msg_{next(_message_numbers)}", "role": "assistant"}
        item["content"] = [{"type": "output_text", "text": text, "annotations": []}]
        yield item, {"content": []}, "output_text", text
    for call in reply.calls:
        item = {"type": "function_call", "id": f"fc_{call.id}", "call_id": call.id}
        item |= {"name": call.name, "arguments": json.dumps(call.arguments)}
        yield item, {"arguments": ""}, "function_call_arguments", item["arguments"]
