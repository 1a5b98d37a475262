"""Policies by conversation model: the pickers that add, edit and remove them."""

from msgspec.structs import replace

from pith.errors import ConfigError
from pith.host.editor.document import Target
from pith.host.editor.editor import BACK, DELETE_KEY, DISCARD, SAVE, SAVE_KEY, Editor, starred
from pith.host.editor.policies import edit_policies
from pith.host.editor.selection import Selection
from pith.host.ui.screens import CANCEL, Answer, Menu, Row
from pith.policy.places import Scope
from pith.policy.resolve import merge

TITLE = "Policies by conversation model"
_ADD = Row("add", "Add models", detail="Give one or more models a policy of their own.")
_EDIT = Row("edit", "Edit models", detail="Change or remove policies, several at once if you like.")


def count_text(count: int) -> str:
    return f"{count} added" if count else "none"


async def edit_models(editor: Editor, scope: Scope) -> None:
    draft, at = editor.draft, ""
    while chosen := await editor.choose(
        Menu(
            title=f"{TITLE} · {scope}",
            text="A policy applies while you converse with its model.",
            rows=[
                _ADD,
                replace(_EDIT, value=count_text(len(draft.models(scope)))),
                SAVE,
                DISCARD,
                BACK,
            ],
            at=at,
        )
    ):
        at = chosen
        if targets := await _pick(editor, scope, adding=chosen == _ADD.id):
            try:
                draft.add(scope, targets)
            except ConfigError as error:
                editor.problem = str(error)
            else:
                await edit_policies(editor, Selection(draft, scope, targets))


async def _pick(editor: Editor, scope: Scope, *, adding: bool) -> list[Target]:
    answer = Answer(CANCEL)
    while True:
        menu = _picker(editor, scope, answer, adding=adding)
        answer = await editor.ask(menu)
        if answer.key == CANCEL:
            return []
        # Ctrl+S may be meant to save earlier changes, so it does not add the highlighted model.
        highlighted = [answer.value] if answer.value and answer.key != SAVE_KEY else []
        targets: list[Target] = [*(answer.checked or highlighted)]
        if answer.key != DELETE_KEY:
            return targets
        editor.draft.remove(scope, targets)
        shown = menu.views.get(answer.view, [])
        if answer.value in targets and answer.value in shown and answer.view == "Added models":
            place = shown.index(answer.value)
            neighbours = [*shown[place:], *reversed(shown[:place])]
            answer.value = next((key for key in neighbours if key not in targets), "")


def _picker(editor: Editor, scope: Scope, last: Answer, *, adding: bool) -> Menu:
    draft, catalogue = editor.draft, editor.catalogue
    added, changed = draft.models(scope), set(draft.changed_targets(scope))
    everything = list(
        dict.fromkeys([*catalogue.scoped, *catalogue.available, *added, *catalogue.models])
    )
    views = {"Scoped models": catalogue.scoped, "All models": everything}
    style = merge(draft.files(), None).style
    rows = catalogue.rows(everything, style)
    marked = changed.union(added)
    for place, row in enumerate(rows):
        if row.id in marked:
            state = " added" if row.id in draft.policies[scope] else " removed"
            rows[place] = replace(row, tag=starred(row.tag + state, row.id in changed))
    return Menu(
        title=f"{(_ADD if adding else _EDIT).label} · {scope}",
        text=catalogue.legend(style),
        rows=rows,
        views=views if adding else {"Added models": added, **views},
        multiple=True,
        keys={} if adding else {DELETE_KEY: "remove"},
        at=last.value,
        query=last.query,
        view=last.view,
    )
