"""`/autocompact` and `/set-auto-compact-limit`, which write the global auto-compact.json."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from msgspec import UNSET

from pith.errors import ConfigError
from pith.host.command import CommandCall, UsageError, model_choices
from pith.host.session import PiSession
from pith.policy.compat import AUTO_COMPACT, AUTO_COMPACT_PERCENT, AutoCompactFile
from pith.policy.files import describe, merge
from pith.policy.reading import validate
from pith.policy.writing import editing

USAGE = (
    "/autocompact [set <percent> | model <id> <percent> | unset <id> | toggle | continue [on|off]]"
)
ALIAS_USAGE = "/set-auto-compact-limit <percent> [model <id>]"
_PERCENTS = {str(n): f"Compact when {n}% of the window is used" for n in (20, 40, 50, 60, 70, 80)}


async def choices(session: PiSession, words: list[str]) -> dict[str, str]:
    match words:
        case []:
            return {
                "set": "Set the limit for all models",
                "model": "Set the limit for one model",
                "unset": "Remove one model's limit",
                "toggle": "Switch these limits off or on",
                "continue": "Whether a run goes on after compaction",
            }
        case ["set"] | ["model", _]:
            return _PERCENTS
        case ["model"]:
            return await model_choices(session)
        case ["unset"]:
            return {key: f"{percent:g}%" for key, percent in _global_file(session).models.items()}
        case ["continue"]:
            return {"on": "The run goes on", "off": "The run ends at a compaction"}
    return {}


async def alias_choices(session: PiSession, words: list[str]) -> dict[str, str]:
    match words:
        case []:
            return _PERCENTS
        case [_]:
            return {"model": "For one model only"}
        case [_, "model"]:
            return await model_choices(session)
    return {}


async def run(call: CommandCall) -> None:
    match call.words:
        case []:
            call.session.notifier.answer("\n".join(_show(call.session)))
        case ["set", percent]:
            await _set_limit(call, _percent(percent))
        case ["model", model, percent]:
            await _set_limit(call, _percent(percent), model)
        case ["unset", model]:
            await _unset(call, model)
        case ["toggle"]:
            await _toggle(call)
        case ["continue"]:
            policy = merge(call.session.files, call.session.model_key)
            await _set_continue(call, not policy.continue_after_compact)
        case ["continue", "on" | "off" as switch]:
            await _set_continue(call, switch == "on")
        case _:
            raise UsageError


async def run_alias(call: CommandCall) -> None:
    match call.words:
        case [percent]:
            await _set_limit(call, _percent(percent))
        case [percent, "model", model]:
            await _set_limit(call, _percent(percent), model)
        case _:
            raise UsageError


def _show(session: PiSession) -> list[str]:
    files, policy = session.files, merge(session.files, session.model_key)
    lines = [f"Auto-compact limits: {'on' if files.compat.limits_are_on else 'off'}"]
    for scope, file in files.compat.auto_compact.items():
        percent = file.percent_used
        limits = ({"all models": percent} if percent else {}) | file.models
        listed = ", ".join(f"{key} {value:g}%" for key, value in limits.items())
        lines.append(f"{files.places.path(AUTO_COMPACT, scope)}: {listed or 'no limit of its own'}")
    labels = {
        "threshold": f"Limit for {session.model_key}",
        "cooldown_turns": "Cooldown in turns",
        "continue_after_compact": "Continue after compaction",
        "continue_prompt": "Continue prompt",
    }
    if not policy.enabled:
        labels["enabled"] = "Automatic compaction"
    return lines + describe(policy, labels)


async def _set_limit(call: CommandCall, percent: float, model: str | None = None) -> None:
    with _editing(call) as document:
        if model:
            document.setdefault("models", {})[model] = percent
        else:
            document["compactAtPercent"] = percent
            document.pop("percentRemaining", None)
    done = f"Saved: compact at {percent:g}% used{f' for {model}' if model else ''}."
    await _report(call, done, "threshold", model)


async def _unset(call: CommandCall, model: str) -> None:
    if model not in (known := _global_file(call.session).models):
        raise UsageError(
            f"{model} has no limit of its own (these have: {', '.join(known) or 'none'})."
        )
    with _editing(call) as document:
        document.get("models", {}).pop(model, None)
    await _report(call, f"Removed the limit for {model}.", "threshold", model)


async def _toggle(call: CommandCall) -> None:
    with _editing(call) as document:
        # With no file there is no limit, so the first toggle turns one on.
        was_on = document.get("enabled", bool(call.session.files.compat.auto_compact))
        document["enabled"] = not was_on
    await _report(call, f"Saved: auto-compact is {'off' if was_on else 'on'}.", "threshold")


async def _set_continue(call: CommandCall, goes_on: bool) -> None:
    with _editing(call) as document:
        document["continueAfterCompact"] = goes_on
    done = f"Saved: a run {'goes on' if goes_on else 'ends'} after compaction."
    await _report(call, done, "continue_after_compact")


@contextmanager
def _editing(call: CommandCall) -> Iterator[dict[str, Any]]:
    """A change that would leave the file invalid, and so ignored, is refused."""
    places = call.session.files.places
    path = places.path(AUTO_COMPACT)
    with editing(places, path) as document:
        if not isinstance(document.get("models", {}), dict):
            raise ConfigError(f'{path}: "models" must be an object')
        yield document
        validate(path, document, AutoCompactFile)


async def _report(call: CommandCall, done: str, field: str, model: str | None = None) -> None:
    session = call.session
    had_file = bool(session.files.compat.auto_compact)
    await session.read_config()
    notes = [done, _switch_note(session) if field == "threshold" else ""]
    if not had_file and _global_file(session).compact_at_percent is UNSET:
        notes.append(
            f"With {AUTO_COMPACT}, the limit is {AUTO_COMPACT_PERCENT}% unless one is set."
        )
    if model:
        # The user may have given a bare id, which can hold a slash too. The report needs the
        # full key, so it is looked up in the catalogue.
        models = [m for m in (session.state.model, *(await session.catalogue()).all) if m]
        keys = [m.key for m in models if model in (m.key, m.id) and m.authenticated]
        if not keys:
            notes.append("No model that you can use now has this id.")
        model = next(iter(keys), model if "/" in model else f"*/{model}")
    path = session.files.places.path(AUTO_COMPACT)
    await call.report_change(" ".join(filter(None, notes)), path, field, model=model)


def _switch_note(session: PiSession) -> str:
    state = "on" if session.files.compat.limits_are_on else "off"
    if (
        project := session.files.compat.auto_compact.get("project")
    ) and project.enabled is not UNSET:
        return (
            f"{session.files.places.path(AUTO_COMPACT, 'project')} keeps these limits {state} here."
        )
    return "" if state == "on" else "These limits are off until /autocompact toggle."


def _global_file(session: PiSession) -> AutoCompactFile:
    return session.files.compat.auto_compact.get("global", AutoCompactFile())


def _percent(word: str) -> float:
    try:
        percent = float(word.removesuffix("%"))
    except ValueError:
        percent = 0
    if not 0 < percent <= 100:
        raise UsageError(f'"{word}" is not a percentage above 0, up to 100.')
    return int(percent) if percent == int(percent) else percent
