"""Masking credentials, for checkpoints, transcripts, messages and the log.

A credential is known by its form (`shapes`) or by the name in front of it (`named`). What is masked
by mistake is lost to the summarizer, so both leave alone what could as well be code or prose.

Mask first and shorten afterwards: half a key no longer has its shape.
"""

from pith.masking.named import named_credentials
from pith.masking.shapes import shaped_credentials

MASK = "[masked]"
_MAX_PASSES = 4  # The limit keeps the time linear.


def mask(text: str) -> str:
    """`text` with each credential replaced by `[masked]`. Masking it again changes nothing."""
    # A pattern looks only so far ahead, and a long key that is masked can bring another in reach.
    for _ in range(_MAX_PASSES):
        if (masked := _masked_once(text)) == text:
            break
        text = masked
    return text


def _masked_once(text: str) -> str:
    parts, copied = [], 0
    for start, end in sorted([*shaped_credentials(text), *named_credentials(text)]):
        if MASK in text[start:end]:
            continue
        if start >= copied:
            parts += [text[copied:start], MASK]
        copied = max(copied, end)
    return "".join([*parts, text[copied:]])
