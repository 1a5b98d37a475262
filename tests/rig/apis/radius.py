"""Radius, which takes Pi's own messages. A request is read as the one that Anthropic would get."""

from rig.apis.anthropic import Anthropic, signature
from rig.apis.base import content_blocks, event, pieces

STOP_REASONS = {"tool_calls": "toolUse"}


class Radius(Anthropic):
    name = "pi-messages"
    path = "/radius/messages"
    base_path = "/radius"
    reports_input_first = False

    def read(self, path, sent):
        """The system messages become one prompt, and the gateway places the cache markers."""
        sections, tools, messages = {}, {}, []
        for message in sent["context"]["messages"]:
            assert "timestamp" in message, "each of Pi's messages has one"
            if message["role"] == "system":
                sections |= {message["content"]: message["content"]} | message.get("sections", {})
                for tool in message.get("toolsRemoved", []):
                    del tools[tool["name"]]
                tools |= {tool["name"]: tool for tool in message.get("toolsAdded", [])}
            elif message.get("stopReason") not in ("error", "aborted"):
                messages.append(_message(message))
        system = content_blocks("\n\n".join(filter(None, sections.values())))
        options = sent["options"]
        if options.get("cacheRetention") != "none":
            for blocks in (system, messages[-1]["content"]):
                blocks[-1]["cache_control"] = {"type": "ephemeral"}
        return {
            "model": sent["model"],
            "max_tokens": options.get("maxTokens"),
            "reasoning": options.get("reasoning"),
            "system": system,
            "tools": list(tools.values()),
            "messages": messages,
        }

    def opening(self, request):
        return [event("start")]

    def closing(self, request, reply, finish):
        events, index = [], 0
        for kind, text in (("thinking", reply.thinking), ("text", reply.text)):
            if text:
                at, signed = {"contentIndex": index}, {"contentSignature": signature(request.body)}
                events.append(event(f"{kind}_start", **at))
                events += [event(f"{kind}_delta", delta=piece, **at) for piece in pieces(text)]
                events.append(event(f"{kind}_end", content=text, **signed, **at))
                index += 1
        for position, call in enumerate(reply.calls, index):
            at = {"contentIndex": position}
            events.append(event("toolcall_start", id=call.id, toolName=call.name, **at))
            events.append(event("toolcall_end", toolCall={"arguments": call.arguments}, **at))
        tokens = {
            "input": request.plain_input,
            "output": request.output,
            "cacheRead": request.cache_read,
            "cacheWrite": request.cache_write,
        }
        cost = dict.fromkeys([*tokens, "total"], 0)  # The real gateway works this out, and not Pi.
        usage = tokens | {"totalTokens": request.usage, "cost": cost}
        return [*events, event("done", reason=STOP_REASONS.get(finish, finish), usage=usage)]


def _message(message):
    content = list(map(_block, content_blocks(message["content"])))
    if message["role"] != "toolResult":
        return {"role": message["role"], "content": content}
    result = {"type": "tool_result", "tool_use_id": message["toolCallId"], "content": content}
    return {"role": "user", "content": [result]}


def _block(block):
    match block["type"]:
        case "image":
            source = {"media_type": block["mimeType"], "data": block["data"]}
            return {"type": "image", "source": source}
        case "toolCall":
            call = {"id": block["id"], "name": block["name"], "input": block["arguments"]}
            return {"type": "tool_use", **call}
        case "thinking":
            signed = block["thinkingSignature"]
            return {"type": "thinking", "thinking": block["thinking"], "signature": signed}
    return {"type": "text", "text": block["text"]}
