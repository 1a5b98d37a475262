"""The screens for saved prompts: listing, choosing, creating, editing and deleting them."""

from functools import partial

from pith.errors import ConfigError
from pith.host.editor.draft import Draft
from pith.host.editor.editor import BACK, Editor, starred
from pith.host.protocol.screens import Entry, Menu, Row
from pith.policy.places import Scope
from pith.policy.policy import SavedPrompt
from pith.policy.prompts import MAX_FRONT_MATTER, new_prompt_id

CREATE = Row("/create", "Create a prompt")
DELETE = Row("/delete", "Delete a prompt")
# A title and a description of this length fit in the front matter, even after YAML's escaping.
_LONGEST_LINE = MAX_FRONT_MATTER // 8
_PARTS = {
    "title": ("Title", "Shown in the list of prompts."),
    "description": ("Description", "Optional."),
    "body": ("System prompt", "All that the summarizer is told, the format included."),
}


async def manage_prompts(editor: Editor, scope: Scope) -> None:
    draft, at = editor.draft, ""
    while True:
        menu = Menu(
            title=f"Saved prompts · {scope}",
            problem=_problems(draft, scope),
            rows=[CREATE, *_rows(draft, scope), *_delete_row(draft, scope), BACK],
            at=at,
        )
        if (at := await editor.choose(menu) or "") == DELETE.id:
            await _delete(editor, scope)
        elif at:
            at = await _edit(editor, scope, draft.prompts.get(at)) or at
        else:
            return


def _delete_row(draft: Draft, scope: Scope) -> list[Row]:
    return [DELETE] if _rows(draft, scope) else []


async def _delete(editor: Editor, scope: Scope) -> None:
    menu = Menu(
        title=f"Delete a prompt · {scope}",
        text="Its file is removed when you save.",
        rows=[*_rows(editor.draft, scope), BACK],
    )
    if chosen := await editor.choose(menu):
        try:
            editor.draft.delete_prompt(chosen)
        except ConfigError as error:
            editor.problem = str(error)


async def pick_prompt(editor: Editor, scope: Scope, current: str) -> str | None:
    """Let the user pick a prompt of either scope, or create one in this scope. Returns its id."""
    draft = editor.draft
    rows = [row for each in draft.places.scopes for row in _rows(draft, each)]
    if scope == "global":
        for row in rows:
            if row.id.startswith("project/"):
                row.detail += "\nIn a project that lacks it, compaction is cancelled."
    menu = Menu(
        title="Saved prompt",
        text="" if rows else "There are no saved prompts yet. Create one?",
        problem=_problems(draft, *draft.places.scopes),
        rows=[*rows, CREATE, BACK],
        at=current,
        checked=[current] if current in draft.prompts else [],
    )
    while (chosen := await editor.choose(menu)) == CREATE.id:
        if created := await _edit(editor, scope, None):
            return created
    return chosen


def _problems(draft: Draft, *scopes: Scope) -> str:
    """Only the first three are spelled out, to leave room for the list of prompts."""
    problems = [problem for scope in scopes for problem in draft.prompt_problems[scope]]
    rest = [f"Invalid files in all: {len(problems)}."] if problems[3:] else []
    return "\n".join(problems[:3] + rest)


def _rows(draft: Draft, scope: Scope) -> list[Row]:
    changed = draft.changed_prompts()
    return [
        Row(key, starred(title, key in changed), key, about, detail=about or title)
        for key, title, about, _ in draft.prompts.values()
        if key.startswith(f"{scope}/")
    ]


async def _edit(editor: Editor, scope: Scope, before: SavedPrompt | None) -> str | None:
    """Ask for each part of a prompt. Returns the prompt's id, or None if the user cancels.

    A new prompt enters the draft only when it has all its parts, so Ctrl+S cannot save half of one.
    """
    draft, prompt = editor.draft, before or SavedPrompt("", "", "", "")

    def accept(part: str, text: str) -> None:
        nonlocal prompt
        prompt = prompt._replace(**{part: _checked(part, text)})
        if before:
            draft.prompts[before.id] = prompt
        else:
            editor.note_if_saved_now = (
                f'The prompt "{prompt.title}" had no text yet, and was left out.'
            )

    for step, (part, (label, text)) in enumerate(_PARTS.items(), 1):
        entry = Entry(
            title=f"{before.title if before else 'New prompt'} · {label} ({step}/{len(_PARTS)})",
            text=text,
            value=getattr(prompt, part),
            multiline=part == "body",
        )
        if not (is_whole := await editor.enter(entry, partial(accept, part))):
            break
    editor.note_if_saved_now = ""
    if not is_whole:
        if before:
            draft.prompts[before.id] = before
        return None
    prompt_id = prompt.id or new_prompt_id(draft.places, scope, prompt.title, draft.prompts)
    draft.prompts[prompt_id] = prompt._replace(id=prompt_id)
    return prompt_id


def _checked(part: str, text: str) -> str:
    label, text = _PARTS[part][0].lower(), text.strip()
    if not text and part != "description":
        raise ConfigError(f"The {label} cannot be empty.")
    if len(text) > _LONGEST_LINE and part != "body":
        raise ConfigError(f"Keep the {label} within {_LONGEST_LINE} characters.")
    return text
