"""Telling the text in a chat block from its encoded data, and estimating the size of that data.

A provider decodes a PDF, a recording or an encrypted result before its model reads it. So the
base64 must not be treated as text, but what it stands for still takes room in the window.
"""

import base64
from collections.abc import Iterator
from typing import Any

from pith.api.pdf import count_pages
from pith.session.tokens import CHARS_PER_TOKEN, IMAGE_TOKENS

PAGE_TOKENS = IMAGE_TOKENS + 800  # The model gets a picture of the page, and its text.
_AUDIO_BYTES_PER_TOKEN = 1600  # This is ten tokens for each second at 128 kbit/s.
_BOOKKEEPING_KEYS = frozenset(
    {"type", "id", "tool_use_id", "caller", "cache_control", "signature", "encrypted_index"}
)


def text_and_tokens(block: dict[str, Any]) -> tuple[str, int]:
    """All that can be read in a block, and the estimated tokens of all that cannot."""
    pieces = list(_pieces(block))
    text = "\n".join(piece for piece in pieces if isinstance(piece, str))
    return text, sum(piece for piece in pieces if isinstance(piece, int))


def encrypted_tokens(data: str) -> int:
    """Encrypted text is taken to be as long as the text itself."""
    return _decoded_length(data) // CHARS_PER_TOKEN


def _pieces(value: Any) -> Iterator[str | int]:
    """Each text inside a JSON value, and a number of tokens for each piece of encoded data."""
    match value:
        case {"type": "image" | "image_url"}:
            yield IMAGE_TOKENS
        case {"type": "text", "data": str(text)}:
            yield text
        case {"type": "base64", "data": str(data)}:
            yield _file_tokens(data)
        case {"file_data": str(data), **others}:
            yield from _pieces(others)
            yield _file_tokens(data)
        case {"type": "input_audio", "input_audio": {"data": str(data)}}:
            yield max(1, _decoded_length(data) // _AUDIO_BYTES_PER_TOKEN)
        case {"type": "url", "url": name} | {"type": "file", "file_id": name}:
            yield str(name)
            yield PAGE_TOKENS  # Only the provider has the file, so its length is unknown.
        case {"type": "file", "file": {"file_id": _} as file}:
            yield from _pieces({"type": "file"} | file)
        case dict():
            for key, inner in value.items():
                if key in _BOOKKEEPING_KEYS:
                    continue
                if key.startswith("encrypted_") and isinstance(inner, str):
                    yield encrypted_tokens(inner)
                else:
                    yield from _pieces(inner)
        case list() | tuple():
            for inner in value:
                yield from _pieces(inner)
        case str() | int() | float():
            yield str(value)


def _file_tokens(data: str) -> int:
    """`data` is base64, which OpenAI's callers put in a `data:` URL."""
    try:
        content = base64.b64decode(data.rpartition(",")[2] + "==")
    except ValueError:
        return PAGE_TOKENS
    return PAGE_TOKENS * count_pages(content)


def _decoded_length(data: str) -> int:
    return len(data) * 3 // 4
