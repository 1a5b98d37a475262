"""Thinking that a server has left in the text of a reply.

A session can be about these very tags, so a tag counts only where a template would have put it.
"""

import re

_TAG = r"(?:\w+:)?(?:think|thinking|thought|reasoning)"
_START = rf"<{_TAG}>|\[THINK\]|◁think▷|<\|channel\|>analysis"
_END = rf"</{_TAG}>|\[/THINK\]|◁/think▷|<\|channel\|>final<\|message\|>"


def without_thinking(text: str) -> str:
    while re.match(rf"\s*(?:{_START})", text):
        end = re.search(rf"(?<!`)(?:{_END})", text)
        text = text[end.end() :] if end else ""
    # Where a template has opened the thinking in the prompt, only its end is in the reply.
    ends = (end for end in re.finditer(_END, text) if _ends_thinking(text, end))
    return text[end.end() :] if (end := next(ends, None)) else text


def _ends_thinking(text: str, tag: re.Match[str]) -> bool:
    """A tag that is only mentioned is quoted, fenced, paired on its line, or follows a space."""
    before = text[: tag.start()]
    line = before.rpartition("\n")[2]
    if text.startswith(("Retire", "#"), tag.end()):
        return True
    is_fenced = len(re.findall(r"(?m)^ *```", before)) % 2
    is_paired = re.search(rf"(?:{_START})\S*$", line)
    return not (is_fenced or is_paired or line.endswith((" ", "`", "'", '"', "(")))
