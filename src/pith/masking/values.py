"""What a value looks like: a stand-in for a credential, a piece of code, or a random string."""

import re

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


def is_placeholder(value: str) -> bool:
    return bool(re.match(_PLACEHOLDER, value))


def is_vocabulary(value: str) -> bool:
    return bool(re.match(_VOCABULARY, value))


def is_style(value: str) -> bool:
    """A colour, a length or a step on a palette, such as "#f0a", "1.5rem" or "gray-100"."""
    style = r"#[\da-fA-F]{3,8}|-?[\d.]+(?:px|r?em|pt|v[hw]|m?s|%)|(?:[a-z]+[.-])+(?:[1-9]00|50)"
    return bool(re.fullmatch(style, value))


def is_words(value: str) -> bool:
    """It is a name of several words, such as "test_v2_export" or "parseV2Header"."""
    return bool(re.search(r"[A-Za-z\d][_./-][A-Za-z]|[a-z]{3}[A-Z]", value))


def is_path(value: str) -> bool:
    return bool(re.match(r"(?:~|\.{1,2})/|/[a-z]+(?:/|$)|/Users/|[A-Z]:(?:\\|$)", value))


def is_expression(value: str) -> bool:
    """An attribute, a call, a subscript or an operator with its operand."""
    return bool(re.match(_EXPRESSION, value)) and not is_random(value)


def is_mixed(value: str) -> bool:
    """It has letters and digits, as "hunter2" does, and so it is no ordinary word."""
    is_one_word = len(value) >= 6 and " " not in value
    return is_one_word and bool(re.search(r"\d", value) and re.search(r"[A-Za-z]", value))


def is_random(value: str) -> bool:
    """It is long, and digits and letters alternate more often than they do in a name."""
    return bool(
        re.fullmatch(r"[\w+/=.~:-]{16,}", value) and len(re.findall(r"\d[A-Za-z]", value)) >= 2
    )
