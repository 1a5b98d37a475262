"""Credentials that are known by their name, as in `password: hunter2` or `--api-key hunter2`.

The less a name and its separator say, the more the value has to look like a credential. After
`password =` any quoted text is one. After `token =` or `password is`, it takes letters and digits.
After `cache_key =` nothing is, and after `STRIPE_KEY=` only a long random string.
"""

import re
from collections.abc import Iterator

from pith.masking import values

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


def named_credentials(text: str) -> Iterator[tuple[int, int]]:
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
    if match["assigns"] or match["tag"] or values.is_mixed(match["quoted"] or match["bare"]):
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
        return is_key and values.is_random(value)
    if values.is_placeholder(value) or found.after.startswith("...") or _is_code(found):
        return False
    if _is_about_something_else(found, is_sure) and not values.is_random(value):
        return False
    if not found.is_assignment:
        return values.is_random(value) or (is_sure and values.is_mixed(value))
    if not (is_sure or found.is_variable or found.is_option):
        return values.is_mixed(value)
    if value.isdigit():
        return is_sure and len(value) >= 4
    if found.is_quoted or found.is_element:
        return not _is_label(value)
    return values.is_mixed(value) or _is_literal_word(found)


def _is_about_something_else(found: _Candidate, is_sure: bool) -> bool:
    """Whether it refers to a stored secret, is a design token, or is a word of a sentence."""
    name, value = found.name.lower().replace("-", "_"), found.value
    is_reference = re.search(_REFERENCE_NAME, name) or (
        name.endswith("secret") and re.search(r"-(?:tls|certs?|creds|credentials|auth)$", value)
    )
    # A variable of the environment is as likely to hold the secret, so its value has to be a name.
    if is_reference and (not found.is_variable or values.is_words(value) or value.isalpha()):
        return bool(re.fullmatch(r"[a-z\d][a-z\d_./-]*|[A-Z_]+", value))
    is_css = found.is_option and found.separator.startswith(":")
    if values.is_style(value) and (is_css or not is_sure):
        return True
    if not is_sure and (is_css or re.search(_DESIGN_NAME, name)):
        return name != "__token" or not values.is_mixed(value)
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
    return bool(is_spoken) or values.is_words(value) or not values.is_mixed(value)


def _is_code(found: _Candidate) -> bool:
    if values.is_vocabulary(found.value) or values.is_path(found.value):
        return True
    if found.is_quoted:
        # The quote may close an earlier string, or the name may be one result of `a ? b : c`.
        closes_string = re.match(r"[\s,;)}\]]|[+.] |\\n", found.value)
        return bool(closes_string or re.search(r"""\? ?["']$""", found.before))
    if found.is_element:
        return False
    is_name = re.fullmatch(r"\w+(?:Token|Credentials?|Key)", found.value)  # It may hold digits.
    return bool(is_name) or found.after.startswith("<") or values.is_expression(found.value)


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
