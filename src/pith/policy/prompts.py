"""Saved prompts: Markdown files with a title, whose body is the summarizer's system prompt."""

import re
import unicodedata
from collections.abc import Container
from functools import lru_cache
from itertools import count
from pathlib import Path
from typing import Any

from pith.errors import ConfigError
from pith.policy.places import PROMPTS, Places, Scope
from pith.policy.policy import PROMPT_NAME, SavedPrompt
from pith.policy.reading import decode_text, read_bytes
from pith.policy.writing import back_up, write_text

_FRONT_MATTER = r"(?ms)\s*^---[ \t]*\n(.*?)^---[ \t]*$(.*)"
_NAME_RULE = "a name starts with a letter or digit, then letters, digits, _ and -"
# In characters. There is a limit because the YAML reader is slow, and a turn may wait for it.
MAX_FRONT_MATTER = 4096


def prompt_path(places: Places, prompt_id: str) -> Path:
    prefix, _, name = prompt_id.partition("/")
    scope: Scope = "project" if prefix == "project" else "global"
    if scope not in places.scopes:
        raise ConfigError(f'the prompt "{prompt_id}" needs a trusted project; /trust enables it')
    return places.path(PROMPTS, scope) / f"{name}.md"


def load_prompt(places: Places, prompt_id: str) -> SavedPrompt:
    path = prompt_path(places, prompt_id)
    if (content := read_bytes(path)) is None:
        raise ConfigError(f'the prompt "{prompt_id}" is missing: create {path} or choose another')
    return _parse(prompt_id, path, content)


def list_prompts(places: Places) -> tuple[list[SavedPrompt], list[str]]:
    """The valid prompts of every scope, and what is wrong with each of the others."""
    prompts, problems = [], []
    for scope in places.scopes:
        for path in sorted(places.path(PROMPTS, scope).glob("*.md")):
            try:
                if not re.fullmatch(PROMPT_NAME, path.stem):
                    raise ConfigError(f"{path}: {_NAME_RULE}")
                prompts.append(load_prompt(places, f"{scope}/{path.stem}"))
            except ConfigError as error:
                problems.append(str(error))
    return prompts, problems


def new_prompt_id(places: Places, scope: Scope, title: str, taken: Container[str] = ()) -> str:
    """An id made from the title, which no file has and which is not in `taken`."""
    plain = unicodedata.normalize("NFKD", title).encode("ascii", "ignore").decode().lower()
    name = "-".join(re.findall(r"[a-z0-9]+", plain))[:60].rstrip("-") or "prompt"
    candidates = (f"{scope}/{name}" + (f"-{n}" if n > 1 else "") for n in count(1))
    return next(c for c in candidates if c not in taken and not prompt_path(places, c).exists())


def save_prompt(places: Places, prompt: SavedPrompt, opened: SavedPrompt | None) -> str:
    """Write a prompt over the one that was `opened`, and say so. Other front matter is kept.

    A copy of the old file keeps what would be lost: YAML comments, or a change made meanwhile.
    """
    path, others, note = prompt_path(places, prompt.id), None, ""
    if content := read_bytes(path):
        others, _, has_comments = _split(path, content)
        if has_comments or _parse(prompt.id, path, content) != opened:
            why = "had comments" if has_comments else "changed meanwhile"
            note = f" The old file {why}, so it is kept as {back_up(path)}."
    write_text(path, render_prompt(prompt, others))
    return f"Saved {path}.{note}"


def render_prompt(prompt: SavedPrompt, others: dict[str, Any] | None = None) -> str:
    import yaml

    front = (others or {}) | {"title": prompt.title, "description": prompt.description}
    if not prompt.description:
        del front["description"]
    header = yaml.safe_dump(front, allow_unicode=True, sort_keys=False, width=2**16)
    return f"---\n{header}---\n\n{prompt.body.strip()}\n"


def _split(path: Path, content: bytes) -> tuple[dict[str, Any], str, bool]:
    """The front matter, the body, and whether the front matter has comments."""
    import yaml  # It is imported here because it takes 15 ms, and only saved prompts need it.

    text = "\n".join(re.split(r"\r\n?", decode_text(path, content)))
    if not (match := re.match(_FRONT_MATTER, text)):
        raise ConfigError(f'{path}, line 1: start with "---", "title: …" and "---" on three lines')
    if len(match[1]) > MAX_FRONT_MATTER:
        raise ConfigError(f'{path}: keep the text between the "---" lines under 4,096 characters')
    # YAML accepts neither a tab nor a no-break space after a key, so both become spaces.
    front = re.sub(r"(?m)^(\w+:)\xa0|\t", r"\1 ", match[1])
    try:
        # BaseLoader reads every value as text, so a title of `2024` or `no` stays a string.
        fields = yaml.load(front, yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError, ValueError, OverflowError) as error:
        mark = getattr(error, "problem_mark", None)
        line = text.count("\n", 0, match.start(1)) + 1 + (mark.line if mark else 0)
        raise ConfigError(f'{path}, line {line}: invalid YAML; put the value in "quotes"') from None
    has_comments = re.search(r"(?<!\S)#", re.sub(r"""(?<=: )(["']).*?\1""", "", front))
    return fields if isinstance(fields, dict) else {}, match[2].strip(), bool(has_comments)


@lru_cache(maxsize=16)
def _parse(prompt_id: str, path: Path, content: bytes) -> SavedPrompt:
    fields, body, _ = _split(path, content)
    title, description = fields.get("title", ""), fields.get("description", "")
    if not isinstance(title, str) or not isinstance(description, str):
        raise ConfigError(f'{path}: the title and description must be text; put them in "quotes"')
    if not title.strip():
        raise ConfigError(f'{path}: the title is missing; add "title: …" between the "---" lines')
    if not body:
        raise ConfigError(f'{path}: the prompt is empty; write it under the second "---"')
    return SavedPrompt(prompt_id, title.strip(), description.strip(), body)
