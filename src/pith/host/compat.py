"""The older extensions' commands. Each saves to its extension's global file, and only its keys.

`/autocompact` and `/set-auto-compact-limit` write auto-compact.json, `/compact-model` writes
compact-model.json, and `/cpt model` writes pi-cpt.json.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from msgspec import UNSET

from pith.errors import ConfigError, PithError
from pith.host.command import CommandCall, UsageError, model_choices
from pith.host.editor.catalogue import LEGEND, PricedCatalogue
from pith.host.models import look_up
from pith.host.protocol import Model
from pith.host.protocol.screens import CONFIRM, UI, Menu, Row
from pith.host.session import PiSession
from pith.host.ui import open_ui
from pith.policy.compat import AUTO_COMPACT, COMPACT_MODEL, CPT
from pith.policy.files import FORMATS, describe, merge
from pith.policy.policy import CURRENT_MODEL
from pith.policy.reading import validate
from pith.policy.writing import OWNER_ONLY, editing, keep_comments, remove, settings_lock

AUTOCOMPACT_USAGE = (
    "/autocompact [set <percent> | model <id> <percent> | unset <id> | toggle | continue [on|off]]"
)
SET_LIMIT_USAGE = "/set-auto-compact-limit <percent> [model <id>]"
COMPACT_MODEL_USAGE = "/compact-model [<provider/id> [<thinking level>] | default]"
CPT_USAGE = "/cpt [model [<provider/id>]]"

_FOLLOW = Row("default", "Follow main conversation model (default)")


async def autocompact(call: CommandCall) -> None:
    session = call.session
    match call.words:
        case []:
            session.notifier.answer("\n".join(_limits_text(session)))
        case ["set", percent]:
            await _set_limit(call, percent)
        case ["model", model, percent]:
            await _set_limit(call, percent, model)
        case ["unset", model]:
            if model not in (known := _model_limits(session)):
                others = ", ".join(known) or "none"
                raise UsageError(f"{model} has no limit of its own (these have: {others}).")
            with _editing(session, AUTO_COMPACT) as document:
                document.get("models", {}).pop(model, None)
            await _report_limit(call, f"Removed the limit for {model}.", model)
        case ["toggle"]:
            with _editing(session, AUTO_COMPACT) as document:
                # With no file there is no limit, so the first toggle turns one on.
                was_on = document.get("enabled", bool(session.files.compat.auto_compact))
                document["enabled"] = not was_on
            await _report_limit(call, f"Saved: auto-compact is {'off' if was_on else 'on'}.")
        case ["continue"]:
            policy = merge(session.files, session.model_key)
            await _set_continue(call, not policy.continue_after_compact)
        case ["continue", "on" | "off" as switch]:
            await _set_continue(call, switch == "on")
        case _:
            raise UsageError


async def autocompact_choices(session: PiSession, words: list[str]) -> dict[str, str]:
    match words:
        case []:
            return {
                "set": "Set the limit for all models",
                "model": "Set the limit for one model",
                "unset": "Remove one model's limit",
                "toggle": "Switch these limits off or on",
                "continue": "Whether a run goes on after compaction",
            }
        case ["model"]:
            return await model_choices(session)
        case ["unset"]:
            return {key: f"{percent:g}%" for key, percent in _model_limits(session).items()}
        case ["continue"]:
            return {"on": "The run goes on", "off": "The run ends at a compaction"}
    return {}


async def set_limit(call: CommandCall) -> None:
    match call.words:
        case [percent]:
            await _set_limit(call, percent)
        case [percent, "model", model]:
            await _set_limit(call, percent, model)
        case _:
            raise UsageError


async def set_limit_choices(session: PiSession, words: list[str]) -> dict[str, str]:
    if words[1:] == ["model"]:
        return await model_choices(session)
    return {"model": "For one model only"} if len(words) == 1 else {}


def _model_limits(session: PiSession) -> dict[str, float]:
    file = session.files.compat.auto_compact.get("global")
    return file.models if file else {}


def _limits_text(session: PiSession) -> list[str]:
    files, policy = session.files, merge(session.files, session.model_key)
    lines = [f"Auto-compact limits: {'on' if files.compat.limits_are_on else 'off'}"]
    for scope, file in files.compat.auto_compact.items():
        limits = ({"all models": file.percent_used} if file.percent_used else {}) | file.models
        listed = ", ".join(f"{key} {value:g}%" for key, value in limits.items())
        lines.append(f"{files.places.path(AUTO_COMPACT, scope)}: {listed or 'no limit of its own'}")
    names = ["enabled", "threshold", "cooldown_turns", "continue_after_compact", "continue_prompt"]
    return [*lines, f"In effect for {session.model_key}:", *describe(policy, names)]


async def _set_limit(call: CommandCall, word: str, model: str | None = None) -> None:
    try:
        percent = float(word.removesuffix("%"))
    except ValueError:
        percent = 0
    if not 0 < percent <= 100:
        raise UsageError(f'"{word}" is not a percentage above 0, up to 100.')
    percent = int(percent) if percent == int(percent) else percent
    with _editing(call.session, AUTO_COMPACT) as document:
        if model:
            document.setdefault("models", {})[model] = percent
        else:
            document["compactAtPercent"] = percent
            document.pop("percentRemaining", None)
    done = f"Saved: compact at {percent:g}% used{f' for {model}' if model else ''}."
    await _report_limit(call, done, model)


async def _set_continue(call: CommandCall, goes_on: bool) -> None:
    with _editing(call.session, AUTO_COMPACT) as document:
        document["continueAfterCompact"] = goes_on
    done = f"Saved: a run {'goes on' if goes_on else 'ends'} after compaction."
    await _report_limit(call, done, None, "continue_after_compact")


async def _report_limit(call: CommandCall, done: str, model: str | None = None, *more: str) -> None:
    """The threshold is always reported, since the file implies one as soon as it exists."""
    session = call.session
    await session.read_config()
    places, files = session.files.places, session.files.compat.auto_compact
    state = "on" if session.files.compat.limits_are_on else "off"
    if "project" in files and files["project"].enabled is not UNSET:
        done += f" {places.path(AUTO_COMPACT, 'project')} keeps these limits {state} here."
    elif state == "off":
        done += " These limits are off until /autocompact toggle."
    if model:
        # The user may have given a bare id, which can hold a slash too. The report needs the
        # full key, so it is looked up in the catalogue.
        models = [m for m in (session.state.model, *(await session.catalogue()).all) if m]
        keys = [m.key for m in models if model in (m.key, m.id) and m.authenticated]
        if not keys:
            done += " No model that you can use now has this id."
        model = next(iter(keys), model if "/" in model else f"*/{model}")
    await call.report_change(done, places.path(AUTO_COMPACT), *more, "threshold", model=model)


async def compact_model(call: CommandCall) -> None:
    session = call.session
    match call.words:
        case [] if session.hello.is_headless:
            text = f"{_summarizer_text(session)}. With no list to show, use {COMPACT_MODEL_USAGE}"
            session.notifier.answer(text)
        case []:
            await _pick_compact_model(call)
        case [_FOLLOW.id]:
            await _follow_conversation(call)
        case [key]:
            model = await _usable_model(session, key)
            await _save_compact_model(call, model, _likely_level(session, model))
        case [key, level]:
            model = await _usable_model(session, key)
            if level not in model.levels:
                raise UsageError(f"{key} has the thinking levels {', '.join(model.levels)}.")
            await _save_compact_model(call, model, level)
        case _:
            raise UsageError


async def compact_model_choices(session: PiSession, words: list[str]) -> dict[str, str]:
    match words:
        case []:
            return {_FOLLOW.id: _FOLLOW.label} | await model_choices(session)
        case [key] if model := await look_up(session.bridge, key):
            return dict.fromkeys(model.levels, "Thinking level")
    return {}


async def _pick_compact_model(call: CommandCall) -> None:
    session, saved = call.session, call.session.files.compat.compact_model
    at = saved.key if saved else "" if _is_damaged(session) else _FOLLOW.id
    async with open_ui(session) as ui:
        chosen = await _pick_model(ui, session, COMPACT_MODEL, _summarizer_text(session), at)
        level = await _pick_level(ui, session, chosen) if isinstance(chosen, Model) else None
    if chosen is _FOLLOW:
        await _follow_conversation(call)
    elif isinstance(chosen, Model) and level:
        await _save_compact_model(call, chosen, level)


async def _pick_level(ui: UI, session: PiSession, model: Model) -> str | None:
    if model.levels == ["off"]:
        return "off"
    title, rows = f"Thinking level for {model.key}", [Row(level, level) for level in model.levels]
    menu = Menu(title=title, rows=rows, at=_likely_level(session, model), cancel="cancel")
    answer = await ui.show(menu)
    return answer.value if answer.key == CONFIRM else None


def _likely_level(session: PiSession, model: Model) -> str:
    saved = session.files.compat.compact_model
    wish = saved.thinking_level if saved else session.state.thinking_level
    return next(level for level in (wish, "medium", *model.levels) if level in model.levels)


def _is_damaged(session: PiSession) -> bool:
    files = session.files
    return files.compat.compact_model is None and files.places.path(COMPACT_MODEL).exists()


def _summarizer_text(session: PiSession) -> str:
    policy = merge(session.files, session.model_key)
    if saved := session.files.compat.compact_model:
        state = f"{saved.key}, thinking {saved.thinking_level}"
    elif _is_damaged(session):
        state = f"{COMPACT_MODEL} is damaged"
    elif policy.model != CURRENT_MODEL:
        state = f"{policy.model}, from {policy.sources['model'].path.name}"
    else:
        state = "follows the conversation"
    return f"Compaction model: {state}"


async def _save_compact_model(call: CommandCall, model: Model, level: str) -> None:
    places = call.session.files.places
    path, notes = places.path(COMPACT_MODEL), [f"Saved: {model.key}, thinking {level}."]
    with editing(places, path, on_repair=notes.append) as document:
        document |= {"provider": model.provider, "model": model.id, "thinkingLevel": level}
    path.chmod(OWNER_ONLY)  # pi-compact-model leaves it so too.
    await call.report_change("".join(notes), path, "model", "effort")


async def _follow_conversation(call: CommandCall) -> None:
    places = call.session.files.places
    path, done = places.path(COMPACT_MODEL), f"There is no {COMPACT_MODEL} to remove."
    if path.exists():
        with settings_lock(places):
            done = f"Removed {COMPACT_MODEL}.{keep_comments(path)}"
            remove(path)
    await call.report_change(done, path, "model", "effort")


async def cpt(call: CommandCall) -> None:
    session = call.session
    match call.words:
        case []:
            await call.wait_for_idle()
            session.notifier.answer(_toggle_pith(session))
        case ["model"] if session.hello.is_headless:
            session.notifier.answer("With no list to show, use /cpt model <provider/id>")
        case ["model"]:
            await call.wait_for_idle()
            at = saved.key if (saved := session.files.compat.cpt) else ""
            title = f"Compaction model in {CPT}: {at or 'none'}"
            async with open_ui(session) as ui:
                chosen = await _pick_model(ui, session, CPT, title, at)
            if isinstance(chosen, Model):
                await _save_cpt(call, chosen)
        case ["model", key]:
            await _save_cpt(call, await _usable_model(session, key))
        case _:
            raise UsageError


async def cpt_choices(session: PiSession, words: list[str]) -> dict[str, str]:
    if words == ["model"]:
        return await model_choices(session)
    return {} if words else {"model": "Choose the model that compacts"}


def _toggle_pith(session: PiSession) -> str:
    if not session.is_active and not session.memory.is_off:
        return "Pith has no config to switch off. /cpt model creates one."
    session.memory.is_off = not session.memory.is_off
    off = "Pith is off for this session: Pi compacts as usual. /cpt turns it on again."
    return off if session.memory.is_off else "Pith is on again."


async def _save_cpt(call: CommandCall, model: Model) -> None:
    await call.wait_for_idle()
    with _editing(call.session, CPT) as document:
        document |= {"provider": model.provider, "model": model.id}
    path = call.session.files.places.path(CPT)
    await call.report_change(f"Saved: {model.key}.", path, "model", "effort")


@contextmanager
def _editing(session: PiSession, name: str) -> Iterator[dict[str, Any]]:
    """A change that would leave the file invalid, and so ignored, is refused."""
    path = session.files.places.path(name)
    with editing(session.files.places, path) as document:
        if name == AUTO_COMPACT and not isinstance(document.get("models", {}), dict):
            raise ConfigError(f'{path}: "models" must be an object')
        yield document
        validate(path, document, FORMATS[name].struct)


async def _usable_model(session: PiSession, key: str) -> Model:
    if (model := await look_up(session.bridge, key)) is None:
        raise UsageError(f'Pi has no model "{key}".')
    if not model.authenticated:
        raise PithError(f"{key} has no credentials; /login adds them")
    return model


async def _pick_model(
    ui: UI, session: PiSession, file: str, title: str, at: str
) -> Model | Row | None:
    """One of the models that can be used, for a command that saves to `file`, or `_FOLLOW`."""
    catalogue = PricedCatalogue(await session.catalogue(), session.state.model)
    rows = catalogue.rows(sorted(catalogue.available, key=lambda key: key != at))
    path = str(session.files.places.path(file))
    problems = [text for text in session.files.errors + session.files.warnings if path in text]
    menu = Menu(
        title=title,
        text=LEGEND,
        problem="\n".join(problems if rows else ["No model has credentials; /login adds them."]),
        rows=[_FOLLOW, *rows] if file == COMPACT_MODEL else rows,
        at=at,
        checked=[at] if at else [],
        query="",
        cancel="cancel",
    )
    answer = await ui.show(menu)
    return catalogue.models.get(answer.value, _FOLLOW) if answer.key == CONFIRM else None
