"""The screens for saved prompts: listing, creating and editing them."""

from itertools import starmap

from pith.host.editor.draft import Draft, starred
from pith.host.editor.editor import BACK, Editor
from pith.host.protocol.screens import Entry, Menu, Row
from pith.policy.places import PROMPTS
from pith.policy.prompts import new_prompt_id, parse_prompt

CREATE = Row("/create", "Create a prompt")
_PROBLEMS_SHOWN = 3  # More would leave no room for the list of prompts.
_BLANK_PROMPT = "---\ntitle: My prompt\ndescription:\n---\n\n"
_HOW_TO_WRITE = 'Under the second "---" goes all that the summarizer is told, the format included.'


async def manage_prompts(editor: Editor) -> None:
    draft, at = editor.draft, ""
    while chosen := await editor.choose(
        Menu(
            title=f"Saved prompts · {draft.scope}",
            text=f"To delete one, remove its file from {draft.places.path(PROMPTS, draft.scope)}.",
            problem="\n".join(draft.prompt_problems[:_PROBLEMS_SHOWN]),
            rows=[CREATE, *(r for r in prompt_rows(draft) if r.id.startswith(draft.scope)), BACK],
            at=at,
        )
    ):
        at = await edit_prompt(editor, chosen if chosen in draft.prompts else None) or chosen


def prompt_rows(draft: Draft) -> list[Row]:
    changed, rows = draft.changed_prompts(), []
    for key, title, about, _ in starmap(parse_prompt, draft.prompts.items()):
        detail = about or title
        if draft.scope == "global" and key.startswith("project/"):
            detail += "\nIn a project that lacks it, compaction is cancelled."
        rows.append(Row(key, starred(title, key in changed), key, about, detail=detail))
    return rows


async def edit_prompt(editor: Editor, prompt_id: str | None) -> str | None:
    """Edit the text of a prompt's file, or of a new one. A new one has no id if it is cancelled."""
    draft = editor.draft

    def accept(text: str) -> None:
        nonlocal prompt_id
        title = parse_prompt("", text).title
        prompt_id = prompt_id or new_prompt_id(draft.places, draft.scope, title, draft.prompts)
        draft.prompts[prompt_id] = text if text == opened else f"{text.rstrip()}\n"

    opened = draft.prompts[prompt_id] if prompt_id else _BLANK_PROMPT
    entry = Entry(title=prompt_id or "New prompt", text=_HOW_TO_WRITE, value=opened, multiline=True)
    await editor.enter(entry, accept)
    return prompt_id
