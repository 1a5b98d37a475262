"""Masking of well-known credential shapes, for checkpoints, digests and the log.

Mask first and shorten afterwards: half a key no longer has its shape.
"""

import re

MASK = "[masked]"

# A value with a digit and a letter in it, which sets it apart from a word or a name.
_RANDOM = r"(?=[\w+/=.~-]{0,64}\d)(?=[\w+/=.~-]{0,64}[A-Za-z])"
_ASSIGNED = rf"""["']?[ ]?[:=][ ]?["']?)(?!\w{{1,64}}\.[A-Za-z_]){_RANDOM}"""
_VALUE = r"[\w+/=.~-]{16,}+"
_KEY_START = r"-----BEGIN[A-Z ]{0,24}PRIVATE KEY(?: BLOCK)?-----"
_KEY_END = _KEY_START.replace("BEGIN", "END")
_BASE64 = r"[A-Za-z0-9+/=]{16}"


def _prefixed(prefix: str, rest: str) -> tuple[str, str]:
    """A key that starts a word with `prefix`. A leading literal lets the matcher skip ahead."""
    literal = re.escape(prefix)
    return prefix, rf"{literal}(?:(?<![\w-]{literal})|(?<=\\[nt]{literal})){rest}()"


# A literal that the text must hold, and a pattern whose first group stays in front of the mask.
# Every repeat is bounded, or consumes what it scans, so the time is linear.
_SHAPES = (
    # A whole key, whatever is in front of its lines; then one whose end was cut off.
    (
        "PRIVATE KEY",
        rf"{_KEY_START}(?=[\s\S]{{0,200}}?{_BASE64})(?:[^-]++|-(?!----))*+{_KEY_END}()",
    ),
    ("PRIVATE KEY", rf"{_KEY_START}(?:(?:\s|\\[nr]){{1,64}}+{_BASE64}[A-Za-z0-9+/=]*+)++()"),
    _prefixed("sk-", r"(?=[\w-]{0,64}?(?:[A-Z]|\d[a-z]|\d{3}|[a-z]{20}))[\w-]{20,}+"),
    ("k_", r"(?<!\w)(?:[sr]k_(?:live|test)|gsk)_[A-Za-z0-9]{16,}+()"),
    _prefixed("gh", r"[pousr]_[A-Za-z0-9]{20,}+"),
    _prefixed("github_pat_", r"\w{20,}+"),
    _prefixed("glpat-", r"[\w-]{20,}+"),
    _prefixed("AKIA", r"[A-Z0-9]{16}\b"),
    _prefixed("ASIA", r"[A-Z0-9]{16}\b"),
    _prefixed("xox", r"[a-z]-[\w-]{10,}+"),
    ("hooks.slack.com", r"(hooks\.slack\.com/services/)[\w/]{20,}+"),
    _prefixed("AIza", r"[\w-]{30,}+"),
    _prefixed("ya29.", r"[\w.-]{20,}+"),
    _prefixed("npm_", r"[A-Za-z0-9]{36,}+"),
    _prefixed("pypi-", r"AgE[\w-]{40,}+"),
    _prefixed("hf_", r"[A-Za-z0-9]{30,}+"),
    _prefixed("eyJ", r"[\w-]{8,}+\.[\w-]{8,}+\.[\w-]*+"),
    ("earer ", rf"([Bb]earer )(?:{_RANDOM}[\w+/=.~-]{{12,}}+|[A-Za-z]{{24,}}+)"),
    ("uthorization", r"""(uthorization["']?: ?["']?(?:Basic|Bearer|[Tt]oken) )[\w+/=.~-]{8,}+"""),
    ("://", r"(://[^\s/:@]{0,128}+:)(?![$<{\[])[^\s/@]{1,256}+(?=@)"),
    ("KEY", rf"((?:API|ACCESS|SECRET|PRIVATE)_?KEY{_ASSIGNED}{_VALUE}"),
    ("_key", rf"(_key(?:(?<=api_key)|(?<=access_key)|(?<=secret_key)){_ASSIGNED}{_VALUE}"),
    ("piKey", rf"(piKey{_ASSIGNED}{_VALUE}"),
    ("pi-key", rf"(pi-key{_ASSIGNED}{_VALUE}"),
    ("TOKEN", rf"(TOKEN{_ASSIGNED}{_VALUE}"),
    ("SECRET", rf"(SECRET{_ASSIGNED}{_VALUE}"),
    ("PASSWORD", r"""(PASSWORD=["']?)(?![$<{\[])[^\s"']{6,}+"""),
)


def mask(text: str) -> str:
    """`text` with each credential replaced by `[masked]`."""
    for literal, pattern in _SHAPES:
        if literal in text:
            text = re.sub(pattern, rf"\1{MASK}", text, flags=re.ASCII)
    return text
