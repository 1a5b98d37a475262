"""Reading a file that a person wrote. Every error names the file, the place and the fix.

The JSON may have `//` comments and trailing commas, which is what Pi allows in models.json. Both
are read by turning them into spaces, so that every position in the text stays what it was.
"""

import json
import re
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, TypeVar, get_args, get_origin

import msgspec
from msgspec import Meta, Struct

from pith.errors import ConfigError

S = TypeVar("S", bound=Struct)

MAX_BYTES = 2**20
MAX_DEPTH = 64
# A pattern matches a string too, so that nothing inside it is taken for a comment or a comma.
STRING = r'"(?:\\.|[^"\\])*+"?'
_VALIDATION_ERRORS = (msgspec.ValidationError, UnicodeError)
# The advice for a syntax error, by how the json module's own message starts.
_SYNTAX_FIXES = {
    "Expecting ','": 'a comma or a closing bracket is missing before it, or text needs "quotes"',
    "Expecting ':'": "a colon is missing before it",
    "Expecting property": 'a key goes in straight "double quotes"',
    "Expecting value": 'write a JSON value, with any text in straight "double quotes"',
    "Invalid control": "close the string, or write a line break as \\n and a tab as \\t",
    "Invalid \\": "write a backslash as \\\\",
    "Unterminated": "close the string that starts here",
    "Extra data": "remove what follows the object",
}


def read_bytes(path: Path) -> bytes | None:
    """The file's content, or None if there is no such file."""
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise ConfigError(f"{path} is not a regular file")
        if status.st_size > MAX_BYTES:
            raise ConfigError(f"{path} is larger than the limit of {MAX_BYTES >> 20} MB")
        return path.read_bytes()
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        raise ConfigError(f"cannot read {path}: {error.strerror}") from error


def decode_text(path: Path, content: bytes) -> str:
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise ConfigError(f"{path}, line {line}: this is not UTF-8; save it as UTF-8") from None


def parse_object(path: Path, content: bytes, *, strict: bool = False) -> dict[str, Any]:
    """`//` comments and trailing commas are allowed, unless `strict` is set."""
    text = decode_text(path, content)
    too_deep = ConfigError(f"{path} is nested deeper than the limit of {MAX_DEPTH} levels")
    try:
        document = json.loads(text if strict else _as_plain_json(text), parse_float=_number)
    except json.JSONDecodeError as error:
        raise ConfigError(f"{path}, {_explain_syntax(error, strict)}") from None
    except RecursionError:
        raise too_deep from None
    except ValueError:
        raise ConfigError(f"{path} holds a number with too many digits") from None
    if not isinstance(document, dict):
        raise ConfigError(f"{path} must hold one JSON object, such as {{}}")
    if _depth(document) > MAX_DEPTH:
        raise too_deep
    return document


def validate(path: Path, document: dict[str, Any], kind: type[S]) -> S:
    try:
        return msgspec.convert(document, kind)
    except _VALIDATION_ERRORS as error:
        raise ConfigError(f"{path}: {_explain(document, kind, '') or error}") from None


def misspellings(path: Path, document: dict[str, Any], kind: type[Struct]) -> list[str]:
    """A warning for each unknown key that resembles a known one, as the format may ignore it."""
    known = kind.__struct_encode_fields__
    return [
        f'{path}: "{key}" is ignored; did you mean "{meant}"?'
        for key in document
        if key not in known and (meant := _closest(key, known)) and meant not in document
    ]


def read_settings(path: Path) -> dict[str, Any]:
    """Pi's own settings.json, in which Pi allows no comment or trailing comma."""
    return parse_object(path, read_bytes(path) or b"{}", strict=True)


def merged(base: Any, override: Any) -> Any:
    """Pi merges two objects key by key. Any other value, even null, replaces the one before."""
    if isinstance(base, dict) and isinstance(override, dict):
        return base | {key: merged(base.get(key), value) for key, value in override.items()}
    return override


def is_on(switch: Any) -> bool:
    """Pi does not check a switch's type, so whatever JavaScript takes for true is on.

    That includes "false" in quotes. Null stands for the default, which is on.
    """
    return switch not in (False, 0, "")


def _as_plain_json(text: str) -> str:
    for extra in (r"//[^\n]*", r",(?=\s*+[}\]])"):
        text = re.sub(f"{STRING}|({extra})", lambda m: " " * len(m[1]) if m[1] else m[0], text)
    return text


def _number(text: str) -> float:
    """JSON has one kind of number, so 1e5 must be accepted wherever 100000 is."""
    number = float(text)
    return int(number) if number.is_integer() else number


def _depth(document: dict[str, Any]) -> int:
    depth, level = 0, list[Any]([document])
    while level := [value for value in level if isinstance(value, dict | list)]:
        level = [item for v in level for item in (v.values() if isinstance(v, dict) else v)]
        depth += 1
    return depth


def _explain_syntax(error: json.JSONDecodeError, strict: bool) -> str:
    before, after = error.doc[: error.pos].rstrip(), error.doc[error.pos :]
    if before.endswith(",") and after[:1] in ("}", "]"):
        error = json.JSONDecodeError("", error.doc, len(before) - 1)
        fix = "remove the trailing comma"
    elif after.startswith(",") and after[1:].lstrip()[:1] in ("}", "]"):
        fix = "remove the trailing comma"
    elif after.startswith(("//", "/*", "#")):
        fix = "remove the comment" if strict else "start each line of a comment with //"
    elif not error.doc.strip():
        fix = "the file is empty or all comments; delete it, or write a JSON object in it"
    elif not after:
        fix = "the file ends too early; close each { and ["
    else:
        advice = (fix for start, fix in _SYNTAX_FIXES.items() if error.msg.startswith(start))
        fix = f"found {after[0]!r}; {next(advice, 'this is not valid JSON')}"
    return f"line {error.lineno}, column {error.colno}: {fix}"


def _explain(value: Any, kind: Any, place: str) -> str | None:
    """The first thing in `value` that does not fit `kind`."""
    if not (problem := _misfit(value, kind)):
        return None
    for part in _parts(kind) if isinstance(value, dict) else ():
        if _is_struct(part):
            return next(filter(None, _explain_fields(value, part, place)), f"{place} {problem}")
        if get_origin(part) is dict:
            return next(filter(None, _explain_items(value, part, place)), None)
    found = json.dumps(value, ensure_ascii=False)
    is_quoted = isinstance(value, str) and not _misfit(value, kind, strict=False)
    fix = ", without quotes" if is_quoted else ""
    return f"{place} is {found:.60}, but must be {_wanted(kind)}{fix}"


def _misfit(value: Any, kind: Any, *, strict: bool = True) -> str:
    """Unless it is `strict`, msgspec takes "80" for 80 and "true" for true."""
    try:
        msgspec.convert(value, kind, strict=strict)
    except _VALIDATION_ERRORS as error:
        return str(error)
    return ""


def _explain_fields(value: dict[str, Any], kind: type[Struct], place: str) -> Iterator[str | None]:
    fields = {field.encode_name: field for field in msgspec.structs.fields(kind)}
    prefix = f"{place}." if place else ""
    for key, item in value.items():
        if key in fields:
            yield _explain(item, fields[key].type, prefix + key)
        elif kind.__struct_config__.forbid_unknown_fields:
            yield f"{prefix}{key} is not a field; {_fix_for_unknown(key, kind)}"
    for name, field in fields.items():
        if field.required and name not in value:
            yield f"{prefix}{name} is missing; it must be {_wanted(field.type)}"


def _explain_items(value: dict[str, Any], kind: Any, place: str) -> Iterator[str | None]:
    key_kind, item_kind = get_args(kind)
    for key, item in value.items():
        yield _explain(key, key_kind, f"a key of {place}")
        yield _explain(item, item_kind, f'{place}["{key}"]')


def _fix_for_unknown(key: str, kind: type[Struct]) -> str:
    known = kind.__struct_encode_fields__
    if home := _object_with_key(key, kind):
        return f'move it into "{home}"'
    if meant := _closest(key, known):
        return f'did you mean "{meant}"?'
    return f"use {', '.join(known)}"


def _object_with_key(key: str, kind: type[Struct]) -> str | None:
    """The path to an object inside `kind` that has this field."""
    for field in msgspec.structs.fields(kind):
        for inner in filter(_is_struct, _parts(field.type)):
            if key in inner.__struct_encode_fields__:
                return field.encode_name
            if home := _object_with_key(key, inner):
                return f"{field.encode_name}.{home}"
    return None


def _is_struct(kind: Any) -> bool:
    return isinstance(kind, type) and issubclass(kind, Struct)


def _parts(kind: Any) -> list[Any]:
    """A type, and everything that it is annotated with or a union of."""
    if get_origin(kind) is dict:
        return [kind]
    inner = (kind.__origin__, *kind.__metadata__) if get_origin(kind) is Annotated else None
    return [kind, *(part for arg in inner or get_args(kind) for part in _parts(arg))]


def _wanted(kind: Any) -> str:
    described = (part.description for part in _parts(kind) if isinstance(part, Meta))
    return next(filter(None, described), "an object")


def _closest(word: str, known: tuple[str, ...]) -> str | None:
    from difflib import get_close_matches  # Imported here, as only an invalid file needs it.

    by_lower = {name.lower(): name for name in known}
    matches = get_close_matches(word.lower(), by_lower, n=1, cutoff=0.75)
    return by_lower[matches[0]] if matches else None
