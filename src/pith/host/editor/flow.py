"""The editor from its first screen: the scope, a repair if one is needed, and the main menu."""

from contextlib import suppress
from functools import partial

from pith.errors import ConfigError
from pith.host.editor import models
from pith.host.editor.draft import Draft
from pith.host.editor.editor import DISCARD, SAVE, Editor, EditorClosed, starred
from pith.host.editor.policies import RECOMMEND, edit_policies
from pith.host.editor.prompts import manage_prompts
from pith.host.editor.result import SaveResult
from pith.host.editor.selection import Selection
from pith.host.ui.models import PricedCatalogue
from pith.host.ui.screens import UI, Entry, Menu, Row
from pith.policy.places import Scope
from pith.policy.reading import decode_text

TITLE = "Compaction settings"
_SCOPES: dict[Scope, str] = {"global": "Global", "project": "This project"}
_EDIT_FILE = Row("edit", "Edit the file", detail="It is checked when you confirm.")
_START_AGAIN = Row(
    "again", "Start again", detail="Empty settings. Saving keeps a copy of the file."
)
_LEAVE = Row("leave", "Leave it as it is", detail="Compaction is cancelled until it is valid.")


async def run_editor(ui: UI, draft: Draft, catalogue: PricedCatalogue) -> SaveResult:
    """Run until the editor closes. Changes that remain in the draft then were not saved."""
    editor = Editor(ui, draft, catalogue)
    with suppress(EditorClosed):
        for scope in list(draft.invalid_files):
            await _repair(editor, scope)
        if chosen := await _choose_scope(editor, None):
            await _main_menu(editor, chosen)
    return editor.result


async def _choose_scope(editor: Editor, current: Scope | None) -> Scope | None:
    draft = editor.draft
    while True:
        rows = [
            Row(
                scope,
                starred(_SCOPES[scope], draft.path(scope) in draft.changed_paths()),
                "invalid" if scope in draft.invalid_files else "",
                detail=str(draft.path(scope)),
            )
            for scope in draft.places.scopes
        ]
        menu = Menu(
            title=TITLE,
            text="" if draft.places.project else "/trust lets this project have its own.",
            rows=rows if current else [*rows, RECOMMEND],
            at=current or "",
            cancel="back" if current else "close",
        )
        if (chosen := await editor.choose(menu)) is None:
            return current
        scope: Scope = "project" if chosen == "project" else "global"
        if scope not in draft.invalid_files or await _repair(editor, scope):
            if chosen == RECOMMEND.id:
                await _recommend(editor, scope)
            return scope


async def _main_menu(editor: Editor, scope: Scope) -> None:
    draft, at = editor.draft, ""
    while chosen := await editor.choose(_menu(draft, scope, at)):
        at = chosen
        if chosen == "defaults":
            await edit_policies(editor, Selection(draft, scope, [None]))
        elif chosen == "models":
            await models.edit_models(editor, scope)
        elif chosen == "prompts":
            await manage_prompts(editor, scope)
        elif chosen == RECOMMEND.id:
            await _recommend(editor, scope)
        else:
            scope = await _choose_scope(editor, scope) or scope


def _menu(draft: Draft, scope: Scope, at: str) -> Menu:
    changed, prefix = draft.changed_targets(scope), f"{scope}/"
    prompts = sum(key.startswith(prefix) for key in draft.prompts)
    new_prompts = any(key.startswith(prefix) for key in draft.changed_prompts())
    set_fields = len(draft.policies[scope][None].keys() - {"prompt"})
    rows = [
        Row(
            "defaults",
            starred("Defaults", None in changed),
            f"{set_fields} set" if set_fields else "none set",
            detail="For every conversation model.",
        ),
        Row(
            "models",
            starred(models.TITLE, any(changed)),
            models.count_text(len(draft.models(scope))),
            detail="For one conversation model each, over the defaults.",
        ),
        Row(
            "prompts",
            starred("Saved prompts", new_prompts),
            str(prompts or "none"),
            detail="Your own summary formats, which a policy can use as its style.",
        ),
        RECOMMEND,
    ]
    if draft.places.project:
        rows.append(Row("scope", "Scope", _SCOPES[scope], detail="Changes in both stay pending."))
    pending = [path.name for path in draft.changed_paths()] + draft.changed_prompts()
    return Menu(
        title=f"{TITLE} · {scope}",
        text=f"Not saved yet: {', '.join(dict.fromkeys(pending))}" if pending else "",
        problem="\n".join(draft.problems),
        rows=[*rows, SAVE, DISCARD],
        at=at,
        cancel="discard" if pending else "close",
    )


async def _recommend(editor: Editor, scope: Scope) -> None:
    """Show the recommended fields with Save highlighted, so that the user sees them first."""
    selection = Selection(editor.draft, scope, [None])
    selection.recommend()
    await edit_policies(editor, selection, at=SAVE.id)


async def _repair(editor: Editor, scope: Scope) -> bool:
    draft = editor.draft
    error, content = draft.invalid_files[scope]
    title, rows, text = f"The {scope} compaction.json is invalid", [_LEAVE], ""
    if content is not None:
        rows.insert(0, _START_AGAIN)
        with suppress(ConfigError):  # Editing would corrupt a file that is not UTF-8.
            text = decode_text(draft.path(scope), content)
            rows.insert(0, _EDIT_FILE)
    entry = Entry(title=title, problem=error, value=text, multiline=True)
    while scope in draft.invalid_files:
        chosen = await editor.choose(Menu(title=title, problem=error, rows=rows))
        if chosen == _EDIT_FILE.id:
            await editor.enter(entry, partial(draft.repair, scope))
        elif chosen == _START_AGAIN.id:
            draft.repair(scope, None)
        else:
            return False
    return True
