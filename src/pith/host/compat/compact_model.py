"""`/compact-model`: chooses the model and thinking level in compact-model.json."""

from pith.errors import PithError
from pith.host.command import CommandCall, UsageError, model_choices
from pith.host.editor.catalogue import PricedCatalogue
from pith.host.models import look_up
from pith.host.protocol import Model
from pith.host.protocol.screens import CONFIRM, UI, Menu, Row
from pith.host.session import PiSession
from pith.host.ui import open_ui
from pith.policy.compat import COMPACT_MODEL
from pith.policy.files import Files, merge
from pith.policy.policy import CURRENT_MODEL
from pith.policy.writing import OWNER_ONLY, editing, keep_comments, remove, settings_lock

USAGE = "/compact-model [<provider/id> [<thinking level>] | default]"
FOLLOW = Row("default", "Follow main conversation model (default)")


async def choices(session: PiSession, words: list[str]) -> dict[str, str]:
    match words:
        case []:
            return {FOLLOW.id: FOLLOW.label} | await model_choices(session)
        case [key] if model := await look_up(session.bridge, key):
            return dict.fromkeys(model.levels, "Thinking level")
    return {}


async def run(call: CommandCall) -> None:
    session = call.session
    match call.words:
        case [] if session.hello.is_headless:
            session.notifier.answer(f"{_current_text(session)}. With no list to show, use {USAGE}")
        case []:
            async with open_ui(session) as ui:
                choice = await _pick(ui, session)
            if choice == FOLLOW.id:
                await _follow(call)
            elif isinstance(choice, tuple):
                await _save(call, *choice)
        case [FOLLOW.id]:
            await _follow(call)
        case [key]:
            model = await usable_model(session, key)
            await _save(call, model, _likely_level(session, model))
        case [key, level]:
            model = await usable_model(session, key)
            if level not in model.levels:
                raise UsageError(f"{key} has the thinking levels {', '.join(model.levels)}.")
            await _save(call, model, level)
        case _:
            raise UsageError


async def usable_model(session: PiSession, key: str) -> Model:
    if (model := await look_up(session.bridge, key)) is None:
        raise UsageError(f'Pi has no model "{key}".')
    if not model.authenticated:
        raise PithError(f"{key} has no credentials; /login adds them")
    return model


async def _pick(ui: UI, session: PiSession) -> tuple[Model, str] | str | None:
    catalogue, saved = await PricedCatalogue.of(session), session.files.compat.compact_model
    if saved:
        at = f"{saved.provider}/{saved.model}"
    else:
        at = "" if _is_damaged(session.files) else FOLLOW.id
    title = _current_text(session)
    answer = await ui.show(model_menu(session, catalogue, title, COMPACT_MODEL, [FOLLOW], at))
    if answer.key != CONFIRM:
        return None
    if answer.value == FOLLOW.id:
        return FOLLOW.id
    model = catalogue.models[answer.value]
    if model.levels == ["off"]:
        return model, "off"
    answer = await ui.show(
        Menu(
            title=f"Thinking level for {model.key}",
            rows=[Row(level, level) for level in model.levels],
            at=_likely_level(session, model),
            cancel="cancel",
        )
    )
    return (model, answer.value) if answer.key == CONFIRM else None


def _likely_level(session: PiSession, model: Model) -> str:
    saved = session.files.compat.compact_model
    wishes = [
        saved.thinking_level if saved else session.state.thinking_level,
        "medium",
        *model.levels,
    ]
    return next(level for level in wishes if level in model.levels)


def _is_damaged(files: Files) -> bool:
    return files.compat.compact_model is None and files.places.path(COMPACT_MODEL).exists()


def _current_text(session: PiSession) -> str:
    policy = merge(session.files, session.model_key)
    if saved := session.files.compat.compact_model:
        state = f"{saved.provider}/{saved.model}, thinking {saved.thinking_level}"
    elif _is_damaged(session.files):
        state = f"{COMPACT_MODEL} is damaged"
    elif policy.model != CURRENT_MODEL:
        state = f"{policy.model}, from {policy.sources['model'].path.name}"
    else:
        state = "follows the conversation"
    return f"Compaction model: {state}"


async def _save(call: CommandCall, model: Model, level: str) -> None:
    places = call.session.files.places
    path = places.path(COMPACT_MODEL)
    notes = [f"Saved: {model.key}, thinking {level}."]
    with editing(places, path, mode=OWNER_ONLY, on_repair=notes.append) as document:
        document |= {"provider": model.provider, "model": model.id, "thinkingLevel": level}
    await call.report_change("".join(notes), path, "model", "effort")


async def _follow(call: CommandCall) -> None:
    places = call.session.files.places
    path, done = places.path(COMPACT_MODEL), f"There is no {COMPACT_MODEL} to remove."
    if path.exists():
        with settings_lock(places):
            done = f"Removed {COMPACT_MODEL}.{keep_comments(path)}"
            remove(path)
    await call.report_change(done, path, "model", "effort")


# The list of models that `/compact-model` and `/cpt model` share.


def model_menu(
    session: PiSession, catalogue: PricedCatalogue, title: str, file: str, first: list[Row], at: str
) -> Menu:
    """The models that can be used, for a command that saves to `file`."""
    keys = sorted(catalogue.available, key=lambda key: key != at)
    path, style = str(session.files.places.path(file)), session.policy.style
    problems = [text for text in session.files.errors + session.files.warnings if path in text]
    return Menu(
        title=title,
        text=catalogue.legend(style),
        problem="\n".join(problems if keys else ["No model has credentials; /login adds them."]),
        rows=first + catalogue.rows(keys, style),
        at=at,
        checked=[at] if at else [],
        query="",
        cancel="cancel",
    )
