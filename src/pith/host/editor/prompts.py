"""The screens for saved prompts: listing, choosing, creating and editing them."""

from functools import partial

from pith.errors import ConfigError
from pith.host.editor.draft import Draft
from pith.host.editor.editor import BACK, Editor, starred
from pith.host.protocol.screens import Entry, Menu, Row
from pith.policy.places import PROMPTS
from pith.policy.policy import SavedPrompt
from pith.policy.prompts import MAX_FRONT_MATTER, new_prompt_id

_CREATE = Row("/create", "Create a prompt")
# A title and a description of this length fit in the front matter, even after YAML's escaping.
_LONGEST_LINE = MAX_FRONT_MATTER // 8
_PROBLEMS_SHOWN = 3  # More would leave no room for the list of prompts.
_PARTS = {
    "title": ("Title", "Shown in the list of prompts. A new prompt is saved only with its text."),
    "description": ("Description", "Optional."),
    "body": ("System prompt", "All that the summarizer is told, the format included."),
}


async def manage_prompts(editor: Editor) -> None:
    draft, at = editor.draft, ""
    while chosen := await editor.choose(
        Menu(
            title=f"Saved prompts · {draft.scope}",
            text=f"To delete one, remove its file from {draft.places.path(PROMPTS, draft.scope)}.",
            problem="\n".join(draft.prompt_problems[:_PROBLEMS_SHOWN]),
            rows=[_CREATE, *(row for row in _rows(draft) if row.id.startswith(draft.scope)), BACK],
            at=at,
        )
    ):
        at = await _edit(editor, draft.prompts.get(chosen)) or chosen


async def pick_prompt(editor: Editor, current: str) -> str | None:
    """Let the user pick a prompt of either scope, or create one in this scope. Returns its id."""
    draft = editor.draft
    menu = Menu(
        title="Saved prompt",
        text="" if draft.prompts else "There are no saved prompts yet. Create one?",
        problem="\n".join(draft.prompt_problems[:_PROBLEMS_SHOWN]),
        rows=[*_rows(draft), _CREATE, BACK],
        at=current,
        checked=[current] if current in draft.prompts else [],
    )
    while (chosen := await editor.choose(menu)) == _CREATE.id:
        if created := await _edit(editor, None):
            return created
    return chosen


def _rows(draft: Draft) -> list[Row]:
    changed, rows = draft.changed_prompts(), []
    for key, title, about, _ in draft.prompts.values():
        detail = about or title
        if draft.scope == "global" and key.startswith("project/"):
            detail += "\nIn a project that lacks it, compaction is cancelled."
        rows.append(Row(key, starred(title, key in changed), key, about, detail=detail))
    return rows


async def _edit(editor: Editor, before: SavedPrompt | None) -> str | None:
    """Ask for each part of a prompt. Returns the prompt's id, or None if the user cancels.

    A new prompt enters the draft only when it has all its parts, so Ctrl+S cannot save half of one.
    """
    draft, prompt = editor.draft, before or SavedPrompt("", "", "", "")

    def accept(part: str, text: str) -> None:
        nonlocal prompt
        prompt = prompt._replace(**{part: _checked(part, text)})
        if before:
            draft.prompts[before.id] = prompt

    for step, (part, (label, text)) in enumerate(_PARTS.items(), 1):
        entry = Entry(
            title=f"{before.title if before else 'New prompt'} · {label} ({step}/{len(_PARTS)})",
            text=text,
            value=getattr(prompt, part),
            multiline=part == "body",
        )
        if not await editor.enter(entry, partial(accept, part)):
            if before:
                draft.prompts[before.id] = before
            return None
    prompt_id = prompt.id or new_prompt_id(draft.places, draft.scope, prompt.title, draft.prompts)
    draft.prompts[prompt_id] = prompt._replace(id=prompt_id)
    return prompt_id


def _checked(part: str, text: str) -> str:
    label, text = _PARTS[part][0].lower(), text.strip()
    if not text and part != "description":
        raise ConfigError(f"The {label} cannot be empty.")
    if len(text) > _LONGEST_LINE and part != "body":
        raise ConfigError(f"Keep the {label} within {_LONGEST_LINE} characters.")
    return text
