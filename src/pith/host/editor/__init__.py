"""`/compaction-settings`: the resolved policy, or the editor's menus that lead to a policy."""

from contextlib import suppress

from msgspec.structs import replace

from pith.errors import ConfigError
from pith.host.command import CommandCall, UsageError
from pith.host.editor.catalogue import LEGEND, PricedCatalogue
from pith.host.editor.draft import Draft, Selection, starred
from pith.host.editor.editor import CLOSING_KEYS, DISCARD, SAVE, SAVE_KEY, Editor, EditorClosed
from pith.host.editor.policies import DELETE_KEY, edit_policies
from pith.host.editor.prompts import manage_prompts
from pith.host.protocol.screens import CANCEL, CONFIRM, UI, Answer, Menu, Row
from pith.host.session import PiSession
from pith.host.ui import open_ui
from pith.policy.files import describe
from pith.policy.places import COMPACTION, Places, Scope

USAGE = "/compaction-settings [show | edit]"
_TITLE = "Compaction settings"
_SCOPES: dict[Scope, str] = {"global": "Global", "project": "This project"}
_MODELS = "Policies by conversation model"
RECOMMEND = Row(
    "/recommend",
    "Recommended policy",
    detail="Pith checkpoints, prepared in the background, with recall, earlier where that "
    "is cheaper, and made without a model if the summarizer fails.",
)


async def choices(_: PiSession, words: list[str]) -> dict[str, str]:
    subcommands = {"show": "Each value in effect, and its file", "edit": "Open the editor"}
    return {} if words else subcommands


async def run(call: CommandCall) -> None:
    session = call.session
    match call.words:
        case ["show"]:
            _show(session)
        case [] | ["edit"] if session.hello.is_headless:
            _show(session)
            session.notifier.answer("Editing needs Pi's terminal, or an RPC client with dialogs.")
        case [] | ["edit"]:
            async with open_ui(session) as ui:
                catalogue = PricedCatalogue(await session.catalogue(), session.state.model)
                draft = await run_editor(ui, await session.places(), catalogue)
            await _report(call, draft)
        case _:
            raise UsageError


def _show(session: PiSession) -> None:
    if session.config_error:
        session.notifier.say(session.config_complaint, "error")
    else:
        title = f"Compaction policy for {session.model_key or 'any model'}"
        session.notifier.answer("\n".join([title, *describe(session.policy)]))


async def _report(call: CommandCall, draft: Draft | None) -> None:
    if draft is None or not (draft.notes or draft.is_changed):
        call.session.notifier.answer("Nothing was changed.")
        return
    done = " ".join(draft.notes + (["Discarded the unsaved changes."] if draft.is_changed else []))
    # This says what now applies to the conversation model, or else to the first that changed.
    own = [target for target in draft.saved if target in (None, call.session.model_key)]
    if targets := own or list(draft.saved)[:1]:
        names = dict.fromkeys(n for t in targets for n in draft.saved[t]) or ["style", "model"]
        await call.report_change(done, draft.path, *names, model=None if own else targets[0])
    else:
        call.session.notifier.answer(done)


async def run_editor(ui: UI, places: Places, catalogue: PricedCatalogue) -> Draft | None:
    """Run until the editor closes. Changes that are pending in the draft then were not saved."""
    rows = [Row(s, _SCOPES[s], detail=str(places.path(COMPACTION, s))) for s in places.scopes]
    hint = "" if places.project else "/trust lets this project have its own."
    menu = Menu(title=_TITLE, text=hint, rows=[*rows, RECOMMEND], keys=CLOSING_KEYS, cancel="close")
    if (answer := await ui.show(menu)).key != CONFIRM:
        return None
    scope: Scope = "project" if answer.value == "project" else "global"
    editor = Editor(ui, Draft(places, scope), catalogue)
    with suppress(EditorClosed):
        await _main_menu(editor, RECOMMEND.id if answer.value == RECOMMEND.id else "")
    return editor.draft


async def _main_menu(editor: Editor, chosen: str) -> None:
    """`chosen` is the row to open first, if any."""
    defaults = Selection(editor.draft, [None])
    while True:
        if chosen == "defaults":
            await edit_policies(editor, defaults)
        elif chosen == "models":
            await _edit_models(editor)
        elif chosen == "prompts":
            await manage_prompts(editor)
        elif chosen == RECOMMEND.id:
            defaults.recommend()
            await edit_policies(editor, defaults, at=SAVE.id)  # The user sees the fields first.
        if not (chosen := await editor.choose(_menu(editor.draft, chosen)) or ""):
            return


def _menu(draft: Draft, at: str) -> Menu:
    changed, has_prompts = draft.changed_targets(), bool(draft.changed_prompts())
    rows = [
        Row("defaults", starred("Defaults", None in changed), detail="For every model."),
        Row("models", starred(_MODELS, any(changed)), detail="They override the defaults."),
        Row("prompts", starred("Saved prompts", has_prompts), detail="Your own summary formats."),
    ]
    return Menu(
        title=f"{_TITLE} · {draft.scope}",
        text="Not saved yet." if draft.is_changed else "",
        problem="\n".join(draft.files.errors + draft.files.warnings),
        rows=[*rows, RECOMMEND, SAVE, DISCARD],
        at=at,
        cancel="discard" if draft.is_changed else "close",
    )


async def _edit_models(editor: Editor) -> None:
    answer = Answer(CANCEL)
    while (answer := await editor.ask(_picker(editor, answer))).key != CANCEL:
        # Ctrl+S may be meant to save earlier changes, so it does not add the highlighted model.
        highlighted = [answer.value] if answer.value and answer.key != SAVE_KEY else []
        selection = Selection(editor.draft, [*(answer.checked or highlighted)])
        if answer.key == DELETE_KEY:
            selection.remove()
        elif selection.targets:
            try:
                selection.set()  # Each model gets a policy, even if no field is set in it.
            except ConfigError as error:
                editor.problem = str(error)
            else:
                await edit_policies(editor, selection)
                return


def _picker(editor: Editor, last: Answer) -> Menu:
    draft, catalogue = editor.draft, editor.catalogue
    added, changed = [key for key in draft.policies if key], set(draft.changed_targets())
    keys = list(dict.fromkeys([*catalogue.scoped, *catalogue.available, *added, *catalogue.models]))
    views = {"Scoped models": catalogue.scoped, "All models": keys}
    rows, marked = catalogue.rows(keys), changed.union(added)
    for place, row in enumerate(rows):
        if row.id in marked:
            state = " added" if row.id in draft.policies else " removed"
            rows[place] = replace(row, tag=starred(row.tag + state, row.id in changed))
    return Menu(
        title=f"{_MODELS} · {draft.scope}",
        text=LEGEND,
        rows=rows,
        views={"Added models": added, **views} if added else views,
        multiple=True,
        keys={DELETE_KEY: "remove"},
        at=last.value,
        query=last.query,
        view=last.view if added else "",
    )
