"""Credentials that are known by their form: an issuer's prefix, or their place in a line."""

import re
from collections.abc import Iterator
from functools import cache

from pith.masking.values import is_placeholder, is_vocabulary

_KEY_START = r"-----BEGIN[A-Z ]{0,24}PRIVATE KEY(?: BLOCK)?-----"
_KEY_END = _KEY_START.replace("BEGIN", "END")
_BASE64 = r"[A-Za-z0-9+/=]{16}"
_TOKEN = r"[\w+/=.~-]*[\w+/=~-]"
_ARGUMENT = r"""(?:\\?"([^"\\\n]{1,256}+)|'([^'\n]{1,256}+)|(?!-)([^\s"'`\\]++))"""
_OTHER_ARGUMENTS = r"(?: ++(?:\\\n *+)?(?:(?!mkdir)[^\s|;&]){1,200}+){0,16}? ++(?:\\\n *+)?"
_USER = r"""[\\"']{0,2}[^\s:"']{0,128}"""
# The second argument of a call or a tuple, which is the password if the first is a user.
_PAIR = (
    r"""(?:(?:\\?["'])? ?[=:] ?)?\([^,()]{1,128}+,\s{0,32}+b?\\?(["'])"""
    r"""((?:(?!\\?\1).){1,256}+)\\?\1\s{0,32}+[,)]"""
)
_SIGNATURE = r"""ig(?:nature)?=([^\s&#"'`\\<>),;]*[\w%+/=}-])"""
_PARAMETER = r"(?:[?&]|&amp;|\\u0026)(?:[\w-]{1,16}[_-])?"
_PGPASS = r"""(?::(?:[A-Za-z_][\w.@$-]{0,62}+|\*)){2}:((?:\\[:\\]|[^\s:"'`\\]){1,256}+)"""
_NO_FILE = r"(?<=\.(?:com|net|org):)|(?<=\.io:)|" + "".join(
    rf"(?<!\.[a-z]{{{length}}}:)" for length in range(1, 5)
)
_END_OF_LINE = r"""(?= *+(?:[\r\n>]|\Z)|\\[nr"]|["'`])"""
_START_OF_LINE = r"""(?:(?<![^\s"'`])|\\n|pgpass:(?:\d++:)?)"""
_REACH = 1024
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


def _option(programs: str, flag: str, rest: str = "[ =]?") -> tuple[str, str, str]:
    """A short option means a password only to some programs, and never in a mapping of ports."""
    return (
        f" {flag}",
        rf"{flag}(?<= {flag}){rest}(?![\d.:]+:\d++\s){_ARGUMENT}",
        rf"(?:(?<![\w.@-])|\\[nt])(?<!name )(?<!ssh )(?:{programs})(?:\.exe)?{_OTHER_ARGUMENTS}",
    )


# A literal that the text must hold, and a pattern whose last matched group is the credential.
# A second pattern must fit the text in front of the match. That text is read last, because the
# matcher can skip ahead to a literal but not to one of several names.
# Every repeat is bounded, or consumes what it scans, so the time is linear.
_SHAPES: tuple[tuple[str, ...], ...] = (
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
    (
        "uth",
        f"uth(?:enticate)?{_PAIR}",
        r"(?i:(?:\b|\\n|basic_?|digest_?|proxy_?|ntlm_?|http_?)a)",
    ),
    ("ogin(", f"ogin{_PAIR}", "[Ll]"),
    ("Credential", f"Credentials?{_PAIR}", "(?:Password|Network|Plain|Basic|AWS)"),
    ("=", _SIGNATURE, f"{_PARAMETER}[Ss]"),
    # A line of .pgpass looks like the output of grep, so on an unusual port its host must not end
    # as the name of a file does.
    (
        ":",
        rf":(?=[\d*])(?:\*|\d?[56]43\d|(?:{_NO_FILE})\d{{4,5}}+){_PGPASS}{_END_OF_LINE}",
        rf"{_START_OF_LINE}(?:\*|[\w.-]{{1,128}}+|/[\w/]{{1,64}}+)",
    ),
    # These are the lines of .netrc, and those of .htpasswd and /etc/shadow.
    ("password ", rf"password {_ARGUMENT}", r"(?:machine \S++|default)\s++login \S++\s++"),
    (":$", r":(\$(?:apr1|2[aby]|[156y])\$[\w./$=]{16,}+)"),
    ("IDENTIFIED ", r"IDENTIFIED (?:WITH \w++ )?BY '([^'\n]{1,256}+)'"),
    ("PASSWORD '", r"PASSWORD '(?<= PASSWORD ')([^'\n]{1,256}+)'"),
)
# These are apart because one search shows that a text has no options, and most texts have none.
_OPTIONS = (
    _option("curl", "-", rf"(?:[a-zA-Z]{{0,4}}u ?|-(?:proxy-)?user[ =]|U ){_USER}:"),
    _option(r"mysql\w*|mariadb[\w-]*|7z[ar]?|(?:un)?rar", "-p", ""),
    _option(
        "sshpass|twine|(?<= )login|mongo(?:sh|dump|restore|export|import|stat|top)?|cqlsh"
        "|cypher-shell|rabbitmqadmin|(?:poetry|uv|vsce) publish|useradd|usermod",
        "-p",
        "(?:[ =]|(?![a-z]+ ))",  # Without a space, it may be a longer option such as `-port`.
    ),
    _option(r"sqlcmd|bcp|[io]sql|(?:un)?zip|ipmitool|mosquitto_[ps]ub|ssh-keygen", "-P"),
    _option("ssh-keygen", "-N"),
    _option("ldap(?:search|add|modify|delete|passwd|whoami)", "-w"),
    _option("(?:redis|valkey|keydb)-(?:cli|benchmark)", "-a", " "),
    _option("https?|xh", "-a", rf" {_USER}:"),
    _option("smbclient|rpcclient", "-U", rf" ?{_USER}?%"),
    _option("lftp", "-u", rf" {_USER}?,"),
    _option("openssl|keytool|jarsigner|influx", "-", r"(?:pass\w* pass:|(?:\w+pass|password) )"),
    (
        "htpasswd -",
        rf"htpasswd -(?=\w*b)(?:(?=\w*n)\w++|\w++(?: -\w++){{0,4}}+ \S++) \S++ {_ARGUMENT}",
    ),
)


@cache
def _compiled(pattern: str) -> re.Pattern[str]:
    """Most texts are short, and for them the lookup in `re` takes longer than the search."""
    return re.compile(pattern, re.ASCII)


def shaped_credentials(text: str) -> Iterator[tuple[int, int]]:
    """Where each starts and ends."""
    for shape in _SHAPES + _OPTIONS if " -" in text else _SHAPES:
        if shape[0] in text:
            previous, (_, pattern, *front) = 0, shape
            for match in _compiled(pattern).finditer(text):
                group = match.lastindex or 0
                # Looking back no further than the previous match keeps the time linear.
                reach, previous = max(previous, match.start() - _REACH), match.start()
                if front and not _compiled(rf"{front[0]}\Z").search(text, reach, match.start()):
                    continue
                if not (is_placeholder(match[group]) or is_vocabulary(match[group])):
                    yield match.span(group)
