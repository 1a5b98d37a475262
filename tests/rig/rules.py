"""Rules that only some servers have. Each takes a request's body, and returns any error."""

from itertools import pairwise

from rig.apis.anthropic import signature
from rig.apis.base import content_blocks


def bound_thinking(body):
    """Claude has this rule from version 5.5."""
    if "drop_block" in str(body.get("thinking")):
        return ""
    for index, message in enumerate(body["messages"]):
        for block in content_blocks(message["content"]):
            if block["type"] == "thinking" and block["signature"] != signature(body, index):
                return f"messages.{index}: the thinking block is bound to a different conversation"
    return ""


def thinking_is_returned(body):
    """DeepSeek has this rule."""
    calling = [message for message in body["messages"] if message.get("tool_calls")]
    is_kept = all(message.get("reasoning_content") for message in calling)
    return "" if is_kept else "The reasoning_content must be passed back."


def system_prompt_first(body):
    """Every server caches from the top, and gives less weight to a prompt that comes later."""
    body = body.get("context", body)
    first = next(item for item in body.get("messages") or body["input"] if "role" in item)
    has_own_field = body.get("system") or body.get("instructions")
    is_first = has_own_field or first["role"] in ("system", "developer")
    return "" if is_first else "The system prompt must come first."


def roles_alternate(body):
    return "Conversation roles must alternate." * (("user", "user") in _role_pairs(body))


def no_user_after_result(body):
    return "Unexpected role 'user' after role 'tool'." * (("tool", "user") in _role_pairs(body))


def without_run_thinking(body):
    """The request as a chat template renders it that keeps only the last run's thinking."""
    messages = body["messages"]
    last = max(index for index, message in enumerate(messages) if message["role"] == "user")
    earlier = [{k: v for k, v in m.items() if k != "reasoning_content"} for m in messages[:last]]
    return body | {"messages": earlier + messages[last:]}


def _role_pairs(body):
    return pairwise(message["role"] for message in body["messages"])
