"""Saved prompts: Markdown files with a title, whose body is the summarizer's system prompt."""

import re
import unicodedata
from collections.abc import Container
from functools import lru_cache
from itertools import count
from pathlib import Path

from pith.errors import ConfigError
from pith.policy.places import PROMPTS, Places, Scope
from pith.policy.policy import PROMPT_NAME, SavedPrompt
from pith.policy.reading import decode_text, read_bytes
from pith.policy.writing import back_up, write_text

_FRONT_MATTER = r"(?ms)\s*^---[ \t]*\n(.*?)^---[ \t]*$(.*)"
_NAME_RULE = "a name starts with a letter or digit, then letters, digits, _ and -"
# In characters. There is a limit because the YAML reader is slow, and a turn may wait for it.
_MAX_FRONT_MATTER = 4096


def prompt_path(places: Places, prompt_id: str) -> Path:
    prefix, _, name = prompt_id.partition("/")
    scope: Scope = "project" if prefix == "project" else "global"
    if scope not in places.scopes:
        raise ConfigError(f'the prompt "{prompt_id}" needs a trusted project; /trust enables it')
    return places.path(PROMPTS, scope) / f"{name}.md"


def load_prompt(places: Places, prompt_id: str) -> SavedPrompt:
    return parse_prompt(prompt_id, _valid_text(places, prompt_id))


def list_prompts(places: Places) -> tuple[dict[str, str], list[str]]:
    """The text of each valid prompt's file by its id, and what is wrong with each other file."""
    texts, problems = {}, []
    for scope in places.scopes:
        for path in sorted(places.path(PROMPTS, scope).glob("*.md")):
            try:
                if not re.fullmatch(PROMPT_NAME, path.stem):
                    raise ConfigError(f"{path}: {_NAME_RULE}")
                prompt_id = f"{scope}/{path.stem}"
                texts[prompt_id] = _valid_text(places, prompt_id)
            except ConfigError as error:
                problems.append(str(error))
    return texts, problems


def new_prompt_id(places: Places, scope: Scope, title: str, taken: Container[str] = ()) -> str:
    """An id made from the title, which no file has and which is not in `taken`."""
    plain = unicodedata.normalize("NFKD", title).encode("ascii", "ignore").decode().lower()
    name = "-".join(re.findall(r"[a-z0-9]+", plain))[:60].rstrip("-") or "prompt"
    candidates = (f"{scope}/{name}" + (f"-{n}" if n > 1 else "") for n in count(1))
    return next(c for c in candidates if c not in taken and not prompt_path(places, c).exists())


def save_prompt(places: Places, prompt_id: str, text: str, opened: str | None) -> str:
    """Write a text over the one that was `opened`, and say so. A change made meanwhile is kept."""
    path, note = prompt_path(places, prompt_id), ""
    if _read(path) not in (None, opened):
        note = f" The old file changed meanwhile, so it is kept as {back_up(path)}."
    write_text(path, text)
    return f"Saved {path}.{note}"


@lru_cache(maxsize=256)
def parse_prompt(prompt_id: str, text: str) -> SavedPrompt:
    import yaml  # It is imported here because it takes 15 ms, and only saved prompts need it.

    if not (match := re.match(_FRONT_MATTER, text)):
        raise ConfigError('line 1: start with "---", "title: …" and "---" on three lines')
    if len(match[1]) > _MAX_FRONT_MATTER:
        raise ConfigError('keep the text between the "---" lines under 4,096 characters')
    # YAML accepts neither a tab nor a no-break space after a key, so both become spaces.
    front = re.sub(r"(?m)^(\w+:)\xa0|\t", r"\1 ", match[1])
    try:
        # BaseLoader reads every value as text, so a title of `2024` or `no` stays a string.
        fields = yaml.load(front, yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError, ValueError, OverflowError) as error:
        mark = getattr(error, "problem_mark", None)
        line = text.count("\n", 0, match.start(1)) + 1 + (mark.line if mark else 0)
        raise ConfigError(f'line {line}: invalid YAML; put the value in "quotes"') from None
    fields = fields if isinstance(fields, dict) else {}
    title, description = fields.get("title", ""), fields.get("description", "")
    if not isinstance(title, str) or not isinstance(description, str):
        raise ConfigError('the title and description must be text; put them in "quotes"')
    if not title.strip():
        raise ConfigError('the title is missing; add "title: …" between the "---" lines')
    if not match[2].strip():
        raise ConfigError('the prompt is empty; write it under the second "---"')
    return SavedPrompt(prompt_id, title.strip(), description.strip(), match[2].strip())


def _valid_text(places: Places, prompt_id: str) -> str:
    path = prompt_path(places, prompt_id)
    if (text := _read(path)) is None:
        raise ConfigError(f'the prompt "{prompt_id}" is missing: create {path} or choose another')
    try:
        parse_prompt(prompt_id, text)
    except ConfigError as error:
        raise ConfigError(f"{path}: {error}") from None
    return text


def _read(path: Path) -> str | None:
    content = read_bytes(path)
    return None if content is None else re.sub(r"\r\n?", "\n", decode_text(path, content))
