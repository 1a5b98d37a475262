"""OpenAI's chat completions."""

import json

from rig.apis.base import Api, pieces, tool_call


class Completions(Api):
    name = "openai-completions"
    path = "/chat/completions"
    overflow_message = "This model's maximum context length is {window} tokens."

    def convert(self, item):
        return [item]

    def wants_cache(self, body):
        # Pi sends a cache key only to OpenAI's own address. Elsewhere, the only sign of a request
        # with caching off is that it has no tools.
        return super().wants_cache(body) or bool(body.get("tools"))

    def error(self, status, message):
        return {"error": {"message": message}}

    def opening(self, request):
        return [_chunk({"role": "assistant"})]

    def closing(self, request, reply, finish):
        tool_calls = [
            {"index": index} | tool_call(call.id, call.name, json.dumps(call.arguments))
            for index, call in enumerate(reply.calls)
        ]
        usage = {
            "prompt_tokens": request.tokens,
            "completion_tokens": request.output,
            "prompt_tokens_details": {
                "cached_tokens": request.cache_read,
                "cache_write_tokens": request.cache_write,
            },
        }
        return [
            *(_chunk({"reasoning_content": piece}) for piece in pieces(reply.thinking)),
            *(_chunk({"content": piece}) for piece in pieces(reply.text)),
            _chunk({"tool_calls": tool_calls}),
            _chunk({}, finish, usage=usage),
            "data: [DONE]\n\n",
        ]


def _chunk(delta, finish=None, **fields):
    choice = {"index": 0, "delta": delta, "finish_reason": finish}
    return f"data: {json.dumps({'choices': [choice], **fields})}\n\n"
