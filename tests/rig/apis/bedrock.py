"""Bedrock's Converse, in front of Claude. A request is read as the one that Anthropic would get."""

import json
import struct
import zlib
from urllib.parse import unquote

from rig.apis.anthropic import STOP_REASONS, Anthropic, output_blocks

# Pi then speaks HTTP/1.1, as the server does, and Amazon's library asks no other host for anything.
ENVIRONMENT = {"AWS_BEDROCK_FORCE_HTTP1": "1", "AWS_EC2_METADATA_DISABLED": "true"}


class Bedrock(Anthropic):
    name = "bedrock-converse-stream"
    path = "/converse-stream"
    reports_input_first = False

    def read(self, path, sent):
        specs = [tool["toolSpec"] for tool in sent.get("toolConfig", {}).get("tools", [])]
        return sent.get("additionalModelRequestFields", {}) | {
            "model": unquote(path.split("/")[-2]),
            "max_tokens": sent["inferenceConfig"].get("maxTokens"),
            "system": [block for run in _runs(sent.get("system", [])) for block in run],
            "tools": specs,
            "messages": [
                {"role": message["role"], "content": run}
                for message in sent["messages"]
                for run in _runs(message["content"])
            ],
        }

    def error(self, status, message):
        kind = "ServiceUnavailableException" if status >= 500 else "ValidationException"
        return {"__type": "ThrottlingException" if status == 429 else kind, "message": message}

    def opening(self, request):
        return [_event("messageStart", role="assistant")]

    def closing(self, request, reply, finish):
        events = []
        for index, (block, *deltas) in enumerate(output_blocks(request, reply)):
            at = {"contentBlockIndex": index}
            if block["type"] == "tool_use":
                start = {"toolUse": {"toolUseId": block["id"], "name": block["name"]}}
                events.append(_event("contentBlockStart", start=start, **at))
            events += [_event("contentBlockDelta", delta=_delta(delta), **at) for delta in deltas]
            events.append(_event("contentBlockStop", **at))
        usage = {
            "inputTokens": request.plain_input,
            "outputTokens": request.output,
            "cacheReadInputTokens": request.cache_read,
            "cacheWriteInputTokens": request.cache_write,
            "totalTokens": request.usage,
        }
        stop = _event("messageStop", stopReason=STOP_REASONS.get(finish, finish))
        return [*events, stop, _event("metadata", usage=usage)]


def _runs(content):
    """The blocks up to each cache point, which becomes a marker on the last, and those after it."""
    runs = [[]]
    for block in content:
        if "cachePoint" in block:
            runs[-1][-1]["cache_control"] = {"type": "ephemeral"}
            runs.append([])
        else:
            runs[-1].append(_block(block))
    return filter(None, runs)


def _block(block):
    [(kind, value)] = block.items()  # Converse allows a block only one member.
    match kind:
        case "text":
            return {"type": "text", "text": value}
        case "image":
            source = {"media_type": f"image/{value['format']}", "data": value["source"]["bytes"]}
            return {"type": "image", "source": source}
        case "toolUse":
            return {"type": "tool_use", "id": value["toolUseId"], **value}
        case "toolResult":
            content = list(map(_block, value["content"]))
            return {"type": "tool_result", "tool_use_id": value["toolUseId"], "content": content}
    return {"type": "thinking", **value["reasoningText"]}


def _delta(delta):
    match delta["type"]:
        case "text_delta":
            return {"text": delta["text"]}
        case "thinking_delta":
            return {"reasoningContent": {"text": delta["thinking"]}}
        case "signature_delta":
            return {"reasoningContent": {"signature": delta["signature"]}}
    return {"toolUse": {"input": delta["partial_json"]}}


def _event(kind, **fields):
    """A frame of Amazon's event stream: two lengths, headers and JSON, with two checksums."""
    headers, payload = b"", json.dumps(fields).encode()
    for name, value in ((b":message-type", b"event"), (b":event-type", kind.encode())):
        headers += bytes([len(name)]) + name + struct.pack(">BH", 7, len(value)) + value
    lengths = struct.pack(">II", 16 + len(headers) + len(payload), len(headers))
    return _checked(_checked(lengths) + headers + payload)


def _checked(data):
    return data + struct.pack(">I", zlib.crc32(data))
