"""Masking credentials, for checkpoints, transcripts, messages and the log.

A credential is known by its form, such as an issuer's prefix or its place in a line, or by the name
in front of it. What is masked by mistake is lost to the summarizer, so both rules leave alone what
could as well be code or prose.

Mask first and shorten afterwards: half a key no longer has its shape.
"""

import re
from collections.abc import Iterator
from functools import cache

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
    for start, end in sorted([*_shaped_credentials(text), *_named_credentials(text)]):
        if MASK in text[start:end]:
            continue
        if start >= copied:
            parts += [text[copied:start], MASK]
        copied = max(copied, end)
    return "".join([*parts, text[copied:]])


# What a value looks like: a stand-in for a credential, a piece of code, or a random string.

# A variable, a template, a format or a blank: $KEY, ${key}, {{ key }}, <key>, %s, ***, your-key.
_PLACEHOLDER = (
    r"\$(?:[A-Z_][A-Z_\d]*|[a-z_]+|\d|env:\w+)$|.{0,64}?(?:\$[{(]|\{\{|\{[\w.]*\}|\*\*\*|\.\.\.|…)"
    r"|[<{\[]|%(?:s\b|\(|\w+%)|\W*$|[A-Z][A-Z\d]*(?:_[A-Z][A-Z\d]{0,15})+$"
    r"|(?i:your|[\w-]{0,8}x{3,}$|(?:env|op|vault|arn|urn|file|https?):)"
)
# Types, constants, and the words with which a message or a manual describes a credential.
_VOCABULARY = (
    r"(?i)(?:str|string|bytes?|text|char|varchar|int|integer|number|float|bool|boolean|object|dict"
    r"|list|any|unknown|never|void|buffer|secretstr|none|null|nil|undefined|true|false|yes|no|on"
    r"|off|self|this|await|new|required|optional|missing|invalid|incorrect|expired|empty|unset|set"
    r"|hidden|masked|redacted|inherit|read|write|ok|value|flags?|options?|arguments?|header)$"
    r"|(?:u?int|bytes|float|base|sha|md|utf|aes|rsa|[hre]s|ed|argon|pbkdf|oauth|x)-?\d+"
    r"(?:[a-z]{0,5}|-[a-z]+)$|\d+-(?:bit|byte|char|digit)"
)
_EXPRESSION = (
    r"[A-Za-z_$][\w$]*+(?:[?!]?\.|::|->)[A-Za-z_#$]|[\w.?!:$]*+[(\[]"
    r"|[!&*@:+-]++[A-Za-z_.]*+$|[/?|=>-]"
)


def _is_placeholder(value: str) -> bool:
    return bool(re.match(_PLACEHOLDER, value))


def _is_vocabulary(value: str) -> bool:
    return bool(re.match(_VOCABULARY, value))


def _is_style(value: str) -> bool:
    """A colour, a length or a step on a palette, such as "#f0a", "1.5rem" or "gray-100"."""
    style = r"#[\da-fA-F]{3,8}|-?[\d.]+(?:px|r?em|pt|v[hw]|m?s|%)|(?:[a-z]+[.-])+(?:[1-9]00|50)"
    return bool(re.fullmatch(style, value))


def _is_words(value: str) -> bool:
    """It is a name of several words, such as "test_v2_export" or "parseV2Header"."""
    return bool(re.search(r"[A-Za-z\d][_./-][A-Za-z]|[a-z]{3}[A-Z]", value))


def _is_path(value: str) -> bool:
    return bool(re.match(r"(?:~|\.{1,2})/|/[a-z]+(?:/|$)|/Users/|[A-Z]:(?:\\|$)", value))


def _is_expression(value: str) -> bool:
    """An attribute, a call, a subscript or an operator with its operand."""
    return bool(re.match(_EXPRESSION, value)) and not _is_random(value)


def _is_mixed(value: str) -> bool:
    """It has letters and digits, as "hunter2" does, and so it is no ordinary word."""
    is_one_word = len(value) >= 6 and " " not in value
    return is_one_word and bool(re.search(r"\d", value) and re.search(r"[A-Za-z]", value))


def _is_random(value: str) -> bool:
    """It is long, and digits and letters alternate more often than they do in a name."""
    return bool(
        re.fullmatch(r"[\w+/=.~:-]{16,}", value) and len(re.findall(r"\d[A-Za-z]", value)) >= 2
    )


# Credentials that are known by their form.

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


def _shaped_credentials(text: str) -> Iterator[tuple[int, int]]:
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
                if not (_is_placeholder(match[group]) or _is_vocabulary(match[group])):
                    yield match.span(group)


# Credentials that are known by their name, as in `password: hunter2` or `--api-key hunter2`.
#
# The less a name and its separator say, the more the value has to look like a credential. After
# `password =` any quoted text is one. After `token =` or `password is`, it takes letters and
# digits. After `cache_key =` nothing is, and after `STRIPE_KEY=` only a long random string.

# How such names end: a literal, to which the matcher can skip ahead, and a pattern for the rest.
_ENDINGS = {
    "pass": "(?:word|wd|phrase)?",
    "pwd": "",
    "secret": "(?:_key_base)?",
    "token": "",
    "key": "",
    "auth": "(?:orization)?",
    "credential": "s?",
}
_QUOTE = r"""\\{0,3}+["'`]"""
_ASSIGNS = (
    r": ?[\w&]{1,16}+ =",  # password: str = "x"
    r"[ \t]{0,32}+(?::=|=>|=(?!=)|:(?!:)(?:\*\*(?= ))?)",  # The stars end a bold label.
    r" provided:",  # A provider's error.
    rf",?(?:\s|\\n){{1,32}}+(?:{_QUOTE})?value(?:{_QUOTE})?[:=]",  # key="password" value="x"
)
_SEPARATOR = (
    rf"(?:{_QUOTE}\]?|\*\*)?(?:(?P<assigns>{'|'.join(_ASSIGNS)})[ \t]{{0,32}}+"
    r"""|(?P<tag>>)|(?P<comma>(?<=["']), ?)| (?:is |to )?)"""
)
_VALUE = (
    r"""(?:[bru]?(?P<quote>\\{0,3}+["'`])"""
    r"(?P<quoted>(?:(?!(?P=quote))(?:\\.|.)){1,4096}+)(?P=quote)"
    r"""|(?P<bare>[^\s"'`\\,;&)}\]<]{1,256})(?<![.:]))"""
)
# What follows a part that was judged and still belongs to it, up to the next `name=` of a list.
_REST = r"""(?:[^\s"'`\\,;&)}\]<]++|[,;&)}\]<](?=[\w!@#$%^*])(?![\w -]{1,32}+[=:]))*+"""
_END_OF_ITEM = r"""[ \t]*+(?:$|\r?\n|\\[nr]|#|\\*+["'`])|[&<]| --?[a-z]|\.(?:\s|$)"""

_SURE_NAME = (
    r"(?:password|passwd|passphrase|pwd|secret|secret_key_base"
    r"|(?:db|smtp|mail|admin|user|root|redis|mysql|ftp|require|ssh|store|key)_?pass"
    r"|(?:api|access|secret|private|signing|encryption|master|license|account|subscription)_?key"
    r"|(?:api|access|auth|refresh|bearer|session|private|bot|github|gh|npm|hf|slack)_?token)$"
)
_LIKELY_NAME = r"(?:token|(?<![a-z])pass|(?<![a-z])auth|authorization|credentials?)$"
_CREDENTIAL_WORD = r"pass(?:word|wd)?|pwd?|secret|token|key|credentials?"
# Such a name says which stored secret to use, or which entry of it.
_REFERENCE_NAME = (
    r"existing\w*(?:secret|key)$|(?:pull|tls|ssl|(?<![a-z])ca|cert(?:ificate)?s?|credentials?|creds"
    r"|password|registry|docker|config|from|env_?vars|external|sealed|k8s|kubernetes)_?secret$"
)
_DESIGN_NAME = r"(?:colou?r|design|theme|style|font|spacing|size|radius|shadow|border)\w*token$"
# After these words, "pass", "token" and "secret" mean a credential even in a sentence.
_OWNER = (
    r"(?i)\b(?:(?:my|your|client|app|api|jwt|webhook|shared|signing|session|consumer|oauth|wifi"
    r"|generated)|(?:user|username|login)\b.*) $"
)
_SPEAKER = (
    r"(?i)\b(?:(?:test|check|case|spec|suite|build|linter)s?|all|both|they|now|still|should"
    r"|first|second|next|last|unexpected|unknown) $"
)


class _Candidate:
    """A name, a separator and a value, with the text on both sides."""

    def __init__(self, text: str, match: re.Match[str]) -> None:
        name_end = match.end("name_end")
        start, end = match.span("quoted" if match["quote"] else "bare")
        head = text[max(0, name_end - 64) : name_end]
        self.name = re.split(r"\\[nt]|[^\w-]", head)[-1]
        self.before, self.after = head.removesuffix(self.name), text[end : end + 64]
        self.separator, self.value = text[name_end:start], text[start:end]
        self.is_quoted = bool(match["quote"])
        self.is_option = self.name.startswith("--") and not match["comma"]
        self.is_element = bool(match["tag"]) and self.after.startswith("</")
        self.is_assignment = bool(match["assigns"]) or self.is_option or self.is_element
        self.is_variable = self.name.isupper() and self.is_assignment
        # A name in prose has several words, as in "API key".
        self.long_name = head.lower().replace("-", "_").replace(" ", "_")[-24:]


def _named_credentials(text: str) -> Iterator[tuple[int, int]]:
    """Where each starts and ends."""
    # Searching a lower-case copy is several times faster than ignoring case. In ASCII, the copy
    # has the same offsets.
    lower = text.encode("ascii", "replace").lower().decode()
    for start_of_ending, rest_of_ending in _ENDINGS.items():
        if start_of_ending not in lower:
            continue
        pattern = re.compile(f"{start_of_ending}{rest_of_ending}(?P<name_end>){_SEPARATOR}{_VALUE}")
        position = 0
        while match := pattern.search(lower, position):
            position = match.end("name_end")
            if _is_worth_judging(match) and _is_credential(_Candidate(text, match)):
                start, position = _whole_value(text, match)
                yield start, position


def _is_worth_judging(match: re.Match[str]) -> bool:
    """Most matches are prose, such as "the token count", and this turns them away quickly."""
    if match["assigns"] or match["tag"] or _is_mixed(match["quoted"] or match["bare"]):
        return True
    return "--" in match.string[max(0, match.start() - 16) : match.start()]


def _whole_value(text: str, match: re.Match[str]) -> tuple[int, int]:
    if match["quote"]:
        return match.span("quoted")
    rest = re.compile(_REST).match(text, match.end())
    assert rest, "it may be empty"
    return match.start("bare"), match.end() + len(rest[0].rstrip(".:"))


def _is_credential(found: _Candidate) -> bool:
    value = found.value
    is_sure = bool(re.search(_SURE_NAME, found.long_name))
    if not (is_sure or re.search(_LIKELY_NAME, found.long_name)):
        is_key = found.is_variable or found.before.endswith(("?", "&"))
        return is_key and _is_random(value)
    if _is_placeholder(value) or found.after.startswith("...") or _is_code(found):
        return False
    if _is_about_something_else(found, is_sure) and not _is_random(value):
        return False
    if not found.is_assignment:
        return _is_random(value) or (is_sure and _is_mixed(value))
    if not (is_sure or found.is_variable or found.is_option):
        return _is_mixed(value)
    if value.isdigit():
        return is_sure and len(value) >= 4
    if found.is_quoted or found.is_element:
        return not _is_label(value)
    return _is_mixed(value) or _is_literal_word(found)


def _is_about_something_else(found: _Candidate, is_sure: bool) -> bool:
    """Whether it refers to a stored secret, is a design token, or is a word of a sentence."""
    name, value = found.name.lower().replace("-", "_"), found.value
    is_reference = re.search(_REFERENCE_NAME, name) or (
        name.endswith("secret") and re.search(r"-(?:tls|certs?|creds|credentials|auth)$", value)
    )
    # A variable of the environment is as likely to hold the secret, so its value has to be a name.
    if is_reference and (not found.is_variable or _is_words(value) or value.isalpha()):
        return bool(re.fullmatch(r"[a-z\d][a-z\d_./-]*|[A-Z_]+", value))
    is_css = found.is_option and found.separator.startswith(":")
    if _is_style(value) and (is_css or not is_sure):
        return True
    if not is_sure and (is_css or re.search(_DESIGN_NAME, name)):
        return name != "__token" or not _is_mixed(value)
    return name in ("pass", "token", "secret") and _is_prose(found)


def _is_prose(found: _Candidate) -> bool:
    """Whether the name is the last word before the colon of a sentence or of a test's result."""
    word, value = found.name.lower(), found.value
    if not found.separator.startswith(":") or re.search(_OWNER, found.before):
        return False
    if word == "pass" and re.match(r"[Tt]ests?(?:[A-Z]|[_/-][A-Za-z])", value):
        return True
    has_qualifier = re.search(_SURE_NAME, found.long_name.removesuffix("secret"))
    if has_qualifier or not re.search(r"(?<!\\)[A-Za-z\d] $", found.before):
        return False
    # What looks like "hunter2" is still a credential, unless a test or a parser is speaking.
    is_spoken = re.search(_SPEAKER, found.before)
    return bool(is_spoken) or _is_words(value) or not _is_mixed(value)


def _is_code(found: _Candidate) -> bool:
    if _is_vocabulary(found.value) or _is_path(found.value):
        return True
    if found.is_quoted:
        # The quote may close an earlier string, or the name may be one result of `a ? b : c`.
        closes_string = re.match(r"[\s,;)}\]]|[+.] |\\n", found.value)
        return bool(closes_string or re.search(r"""\? ?["']$""", found.before))
    if found.is_element:
        return False
    is_name = re.fullmatch(r"\w+(?:Token|Credentials?|Key)", found.value)  # It may hold digits.
    return bool(is_name) or found.after.startswith("<") or _is_expression(found.value)


def _is_label(value: str) -> bool:
    """Whether it is text about a credential, such as "API key", "access_token" or "Try again."."""
    if " " in value:
        return value[0].isupper() or bool(re.search(rf"{_CREDENTIAL_WORD}|[.:?]$", value))
    name = value.lower().replace("-", "_")
    is_name = re.match(rf"(?:x_|new_|current_)?(?:{_SURE_NAME}|token$)", name)
    return bool(is_name) and value != "secret"


def _is_literal_word(found: _Candidate) -> bool:
    """Whether a word without quotes is the value itself, and not a variable, a type or prose."""
    is_in_code = re.search(r"(?:\(|, |(?:self|this)\.|(?:const|let|var) )$", found.before)
    if is_in_code and "=" in found.separator:
        return False
    if found.separator == "=" and not found.after.startswith((",", ")")):
        return found.is_variable or found.is_option or not _is_identifier(found)
    if found.separator == ":" or _is_identifier(found):
        return False
    return bool(re.match(_END_OF_ITEM, found.after)) or not re.fullmatch(r"[\w/-]+", found.value)


def _is_identifier(found: _Candidate) -> bool:
    """A variable that holds a credential has several words, or is named after the credential."""
    value = found.value
    if re.fullmatch(r"_\w+|[a-z]+(?:_[a-z]+)+|[A-Za-z][a-z]+(?:[A-Z]++[a-z]*){1,4}|[A-Z]+", value):
        return True
    if found.is_variable or (value == "secret" and not found.long_name.endswith(value)):
        return False
    return bool(re.fullmatch(_CREDENTIAL_WORD, value))
