"""The editor from its first screen: the scope, a repair if one is needed, and the main menu."""

import asyncio
from contextlib import suppress
from functools import partial

from pith.errors import ConfigError
from pith.host.command import CommandCall, UsageError
from pith.host.editor import policies as models
from pith.host.editor.catalogue import PricedCatalogue
from pith.host.editor.draft import Draft, SaveResult
from pith.host.editor.editor import DISCARD, SAVE, Editor, EditorClosed, Selection, starred
from pith.host.editor.policies import RECOMMEND, edit_policies
from pith.host.editor.prompts import manage_prompts
from pith.host.protocol.screens import UI, Entry, Menu, Row
from pith.host.session import PiSession
from pith.host.ui import open_ui
from pith.policy.files import describe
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


# `/compaction-settings`: the resolved policy, or the editor.

USAGE = "/compaction-settings [show | edit]"


async def choices(_: PiSession, words: list[str]) -> dict[str, str]:
    subcommands = {"show": "Each value in effect, and its file", "edit": "Open the editor"}
    return {} if words else subcommands


async def run(call: CommandCall) -> None:
    match call.words:
        case ["show"]:
            _show(call.session)
        case [] | ["edit"] if call.session.hello.is_headless:
            _show(call.session)
            call.session.notifier.answer(
                "Editing needs Pi's terminal, or an RPC client with dialogs."
            )
        case [] | ["edit"]:
            await _edit(call)
        case _:
            raise UsageError


def _show(session: PiSession) -> None:
    if session.config_error:
        session.notifier.say(session.config_complaint, "error")
    else:
        title = f"Compaction policy for {session.model_key or 'any model'}"
        session.notifier.answer("\n".join([title, *describe(session.policy)]))


async def _edit(call: CommandCall) -> None:
    session = call.session
    async with open_ui(session) as ui:
        draft, catalogue = Draft(await session.places()), await PricedCatalogue.of(session)
        # The models are priced while the user reads the first screen.
        asyncio.get_running_loop().call_soon(catalogue.legend, session.policy.style)
        result = await run_editor(ui, draft, catalogue)
    done = str(result)
    if draft.is_changed:
        done = f"{done} Discarded the unsaved changes.".lstrip()
    if result.changes:
        await _report(call, draft, result, done)
    else:
        session.notifier.answer(done or "Nothing was changed.")


async def _report(call: CommandCall, draft: Draft, result: SaveResult, done: str) -> None:
    """Say what now applies to the conversation model, or else to the first model that changed."""
    own = [change for change in result.changes if change.target in (None, call.session.model_key)]
    changes = own or result.changes[:1]
    names = dict.fromkeys(name for change in changes for name in change.names) or ["style", "model"]
    path = draft.path(changes[0].scope)
    await call.report_change(done, path, *names, model=None if own else changes[0].target)
