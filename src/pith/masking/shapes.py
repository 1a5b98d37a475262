"""Credentials that are known by their form: an issuer's prefix, or a place in a URL or command."""

import re
from collections.abc import Iterator

from pith.masking.values import is_placeholder, is_vocabulary

_KEY_START = r"-----BEGIN[A-Z ]{0,24}PRIVATE KEY(?: BLOCK)?-----"
_KEY_END = _KEY_START.replace("BEGIN", "END")
_BASE64 = r"[A-Za-z0-9+/=]{16}"
_TOKEN = r"[\w+/=.~-]*[\w+/=~-]"
_ARGUMENT = r"""(?:\\?"([^"\\\n]{1,256}+)|'([^'\n]{1,256}+)|(?!-)([^\s"'`\\]++))"""
_OTHER_ARGUMENTS = r"(?: ++(?:\\\n *+)?[^\s|;&]{1,200}+){0,16}? ++(?:\\\n *+)?"
# Branches and packages start with "sk-" too, but they are made of words and numbers.
_AFTER_SK = (
    r"(?:(?=[\w-]{0,64}?(?:[A-Za-z0-9]{20}|[a-z]\d++[A-Z]|[A-Z]\d++[a-z]|\d[a-z]++\d++[a-z]))"
    r"[\w-]{12,}+|(?=[a-z]*+\d)(?=\d*+[a-z])[a-z\d]{6,}+(?![\w-]))"
)


def _word(literal: str) -> str:
    """A pattern for `literal` at the start of a word. The matcher skips ahead to a literal."""
    literal = re.escape(literal)
    return rf"{literal}(?:(?<![\w-]{literal})|(?<=\\[nt]{literal}))"


def _prefixed(prefix: str, rest: str) -> tuple[str, str]:
    return prefix, f"({_word(prefix)}{rest})"


def _option(command: str, option: str) -> tuple[str, str]:
    return command, rf"{_word(command)}\w{{0,8}}+{_OTHER_ARGUMENTS}{option}{_ARGUMENT}"


# A literal that the text must hold, and a pattern whose last matched group is the credential.
# Every repeat is bounded, or consumes what it scans, so the time is linear.
_SHAPES = (
    # A whole key, whatever is in front of its lines; then one whose end was cut off.
    (
        "PRIVATE KEY",
        rf"({_KEY_START}(?=[\s\S]{{0,200}}?{_BASE64})(?:[^-]++|-(?!----))*+{_KEY_END})",
    ),
    ("PRIVATE KEY", rf"({_KEY_START}(?:(?:\s|\\[nr]){{1,64}}+{_BASE64}[A-Za-z0-9+/=]*+)++)"),
    _prefixed("sk-", _AFTER_SK),
    *(_prefixed(prefix, r"(?:live|test)_[A-Za-z0-9]{16,}+") for prefix in ("sk_", "rk_")),
    *(_prefixed(prefix, r"[A-Za-z0-9]{30,}+") for prefix in ("gsk_", "hf_", "xai-", "whsec_")),
    _prefixed("gh", r"[pousr]_[A-Za-z0-9]{20,}+"),
    _prefixed("github_pat_", r"\w{20,}+"),
    _prefixed("glpat-", r"[\w-]{20,}+"),
    *(_prefixed(prefix, r"[A-Z0-9]{16}\b") for prefix in ("AKIA", "ASIA")),
    _prefixed("xox", r"[a-z]-[\w-]{10,}+"),
    _prefixed("AIza", r"[\w-]{30,}+"),
    _prefixed("ya29.", r"[\w.-]{20,}+"),
    _prefixed("SG.", r"[\w-]{20,}+\.[\w-]{20,}+"),
    _prefixed("npm_", r"[A-Za-z0-9]{36,}+"),
    _prefixed("pypi-", r"AgE[\w-]{40,}+"),
    _prefixed("eyJ", r"[\w-]{8,}+\.[\w-]{8,}+\.[\w-]*+"),
    ("hooks.slack.com", r"hooks\.slack\.com/services/([\w/]{20,}+)"),
    ("/api/webhooks/", r"/api/webhooks/\d++/([\w-]{20,}+)"),
    # After "Bearer", words such as "token", "token-based" and "ACCESS_TOKEN" are prose.
    (
        "earer ",
        r"earer (?<=[Bb]earer )(?!(?i:token|auth)|[A-Z_]++\b)"
        rf"(?=[A-Za-z]++[-_+/=.~]?\d|\d|[A-Za-z]++[-_][A-Za-z]|[A-Za-z]{{24}})({_TOKEN})",
    ),
    (
        "uthorization",
        r"""uthorization[\\"'\]]{0,4}(?: ?[:=]|(?<=["']),) ?[\\"']{0,4}"""
        r"(?i:basic|bearer|token|bot|apikey) "
        rf"(?!(?i:token|auth))({_TOKEN})",
    ),
    ("ookie: ", r"""ookie: (?:[\w.-]{1,64}=[^\s;]{0,15}; ){0,8}[\w.-]{1,64}=([^\s;"'\\]{16,}+)"""),
    # In a URL, a number followed by "?" or "#" is a port, and a later "@" is not the host's.
    ("://", r"""://[^\s/:?#"'\[]{0,128}+:(?!\d++[?#,])([^\s/"'`]{1,256})@(?=[\w\[$<{])"""),
    _option("curl", r"""(?:-[a-zA-Z]{0,4}u ?|--(?:proxy-)?user[ =])[\\"']{0,2}[^\s:"']{0,128}+:"""),
    *(_option(command, "-p") for command in ("mysql", "mariadb")),
    ("sshpass", rf"sshpass -p ?{_ARGUMENT}"),
    ("login ", rf"login(?<= login){_OTHER_ARGUMENTS}-p {_ARGUMENT}"),
    _option("redis-cli", "-a "),
    ("IDENTIFIED ", r"IDENTIFIED (?:WITH \w++ )?BY '([^'\n]{1,256}+)'"),
    ("PASSWORD '", r"PASSWORD '(?<= PASSWORD ')([^'\n]{1,256}+)'"),
)


def shaped_credentials(text: str) -> Iterator[tuple[int, int]]:
    """Where each starts and ends."""
    for literal, pattern in _SHAPES:
        if literal in text:
            for match in re.finditer(pattern, text, re.ASCII):
                group = match.lastindex or 0
                if not (is_placeholder(match[group]) or is_vocabulary(match[group])):
                    yield match.span(group)
