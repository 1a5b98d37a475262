"""JSON with `//` comments and trailing commas, which is what Pi allows in models.json.

Both are read by turning them into spaces, so that every position in the text stays what it was.
"""

import re

# A string is matched too, so that nothing inside it is taken for a comment or a comma.
_STRING = r'"(?:\\.|[^"\\])*+"?'


def without_comments(text: str) -> str:
    return _blank(r"//[^\n]*", text)


def as_plain_json(text: str) -> str:
    return _blank(r",(?=\s*+[}\]])", without_comments(text))


def comments_in(text: str) -> list[str]:
    """Also the kinds that make a file invalid, since the user would miss those as much."""
    return list(filter(None, re.findall(rf"{_STRING}|((?://|/\*|#)[^\n]*)", text)))


def _blank(pattern: str, text: str) -> str:
    return re.sub(f"{_STRING}|({pattern})", lambda m: " " * len(m[1]) if m[1] else m[0], text)
