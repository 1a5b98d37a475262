"""How the scripted server counts tokens. Messages here have the shape of chat completions."""

IMAGE_TOKENS = 5000


def message_text(message):
    content = message.get("content") or ""
    if not isinstance(content, str):
        content = "".join(part.get("text", "") for part in content)
    calls = (call["function"] for call in message.get("tool_calls") or [])
    return content + "".join(call["name"] + call["arguments"] for call in calls)


def count_tokens(text):
    """One for each CJK character, one for four of the others."""
    wide = 0 if text.isascii() else sum(char >= "\u2e80" for char in text)
    return wide + -(-(len(text) - wide) // 4)


def count_messages(messages):
    tokens = 0
    for message in messages:
        tokens += count_tokens(message_text(message) + message.get("reasoning_content", ""))
        if isinstance(message.get("content"), list):
            tokens += IMAGE_TOKENS * sum(part["type"] == "image_url" for part in message["content"])
    return tokens
