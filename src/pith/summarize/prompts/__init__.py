"""The texts that are sent to models. Each is a Markdown file here, with `$name` for a value."""

import re
from functools import cache
from pathlib import Path
from string import Template


def prompt(name: str, /, **values: object) -> str:
    return _template(name).substitute(values)


def tagged(tag: str, text: str) -> str:
    """Text from a session, between tags that nothing inside it can close."""
    inert = re.sub(r"(?i)<(?=/\s*(?:conversation|previous-summary|notes|quote)\b)", r"<\\", text)
    return f"<{tag}>\n{inert}\n</{tag}>"


def without_tagged(request: str) -> str:
    """What Pith itself says in a request."""
    return re.sub(r"(?ms)^<(conversation|notes|quote)>$.*?^</\1>$", "", request)


@cache
def _template(name: str) -> Template:
    return Template((Path(__file__).parent / f"{name}.md").read_text("utf-8").strip())
