"""Requests and replies as plain text, in which nothing is escaped."""

import json
import re

FORMAT = """\
===== how to reply (from the relay, not part of the conversation) =====
Write your text first, then any number of tool calls. A reply with no call ends your answer to the
prompt. Each call starts with "@@call TOOL". Each argument starts with "@@NAME", and its value is
either the rest of that line or all the lines below it. Nothing is quoted or escaped. For several
edits in one call, repeat @@oldText and @@newText.

I will rename it and look at the result.
@@call edit
@@path shop/cart.py
@@oldText
def total(items):
@@newText
def price(items):
@@call bash
@@command grep -n "price" shop/*.py"""


class ReplyError(Exception):
    pass


def render_request(tools, messages):
    described = [f"{t['name']}: {t['description']}\n{json.dumps(t['parameters'])}" for t in tools]
    return "\n\n".join(["===== tools =====", *(described or ["none"]), render_messages(messages)])


def render_messages(messages):
    lines = []
    for message in messages:
        content = message.get("content") or ""
        if not isinstance(content, str):
            content = "\n".join(part.get("text", "[an image]") for part in content)
        role = message["role"]
        label = f"result of {message['tool_call_id']}" if role == "tool" else role
        lines += [f"===== {label} =====", *filter(None, [content])]
        for call in message.get("tool_calls") or []:
            lines.append(f"@@call {call['function']['name']} ({call['id']})")
            lines += _arguments(json.loads(call["function"]["arguments"]))
        lines.append("")
    return "\n".join(lines)


def _arguments(arguments):
    for name, value in arguments.items():
        if isinstance(value, list) and value and all(isinstance(item, dict) for item in value):
            for item in value:
                yield from _arguments(item)
        else:
            text = value if isinstance(value, str) else json.dumps(value)
            yield f"@@{name}\n{text}" if "\n" in text else f"@@{name} {text}"


def parse_reply(reply, tools):
    """The text and the calls. `tools` has the JSON schema of each tool's parameters."""
    text, *pieces = re.split(r"^@@(\w+) ?(.*)\n?", reply, flags=re.MULTILINE)
    calls = []
    for name, inline, below in zip(pieces[::3], pieces[1::3], pieces[2::3], strict=True):
        if inline.strip() and below.strip():
            raise ReplyError(f"@@{name} has text both on its line and below it. Use one of them.")
        if name == "call":
            tool = inline.strip().partition(" ")[0]
            if tool not in tools:
                raise ReplyError(f"@@call must be followed by one of: {', '.join(tools)}.")
            calls.append({"name": tool, "arguments": {}})
        elif not calls:
            raise ReplyError(f"@@{name} comes before any @@call.")
        else:
            # Only the content of a file keeps the line break at its end.
            block = below if name == "content" else below.removesuffix("\n")
            value = inline if inline.strip() else block
            _put(calls[-1]["arguments"], tools[calls[-1]["name"]], name, value)
    for call in calls:
        _require(call["name"], call["arguments"], tools[call["name"]])
    return {"text": text.strip(), "calls": calls}


def _put(arguments, schema, name, value):
    properties = schema["properties"]
    for key, inner in properties.items():
        if name in inner.get("items", {}).get("properties", {}):
            items = arguments.setdefault(key, [{}])
            if name in items[-1]:
                items.append({})
            _put(items[-1], inner["items"], name, value)
            return
    if name not in properties:
        raise ReplyError(f"@@{name} is not one of this tool's parameters: {', '.join(properties)}.")
    if name in arguments:
        raise ReplyError(f"@@{name} is given twice in one call.")
    kind = properties[name].get("type", "string")
    try:
        arguments[name] = value if kind == "string" else json.loads(value)
    except ValueError:
        raise ReplyError(f"@@{name} must be JSON of the type {kind}.") from None


def _require(tool, arguments, schema):
    for name, inner in schema["properties"].items():
        if name in schema.get("required", []) and name not in arguments:
            names = inner.get("items", {}).get("required", [name])
            raise ReplyError(f"A call of {tool} lacks @@{' and @@'.join(names)}.")
        if "properties" in inner.get("items", {}):
            items = arguments.get(name, [])
            if not isinstance(items, list) or not all(isinstance(item, dict) for item in items):
                raise ReplyError(f"@@{name} must be a list of objects.")
            for item in items:
                _require(tool, item, inner["items"])
