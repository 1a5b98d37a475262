"""`/autocompact` and `/set-auto-compact-limit`, which write the global auto-compact.json."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from pith.errors import ConfigError
from pith.host.commands.call import Call, UsageError, model_choices
from pith.host.live import Live
from pith.policy.describe import source_text, value_text
from pith.policy.formats import AutoCompactFile
from pith.policy.places import AUTO_COMPACT
from pith.policy.reading import validate
from pith.policy.resolve import auto_compact_enabled, auto_compact_percent, merge
from pith.policy.writing import editing

USAGE = (
    "/autocompact [set <percent> | model <id> <percent> | unset <id> | toggle | continue [on|off]]"
)
ALIAS_USAGE = "/set-auto-compact-limit <percent> [model <id>]"
_PERCENTS = {str(n): f"Compact when {n}% of the window is used" for n in (20, 40, 50, 60, 70, 80)}


async def choices(live: Live, words: list[str]) -> dict[str, str]:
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
            return await model_choices(live)
        case ["unset"]:
            return {key: f"{percent:g}%" for key, percent in _global_file(live).models.items()}
        case ["continue"]:
            return {"on": "The run goes on", "off": "The run ends at a compaction"}
    return {}


async def alias_choices(live: Live, words: list[str]) -> dict[str, str]:
    match words:
        case []:
            return _PERCENTS
        case [_]:
            return {"model": "For one model only"}
        case [_, "model"]:
            return await model_choices(live)
    return {}


async def run(call: Call) -> None:
    match call.words:
        case []:
            call.live.voice.answer("\n".join(_show(call.live)))
        case ["set", percent]:
            await _set_limit(call, _percent(percent))
        case ["model", model, percent]:
            await _set_limit(call, _percent(percent), model)
        case ["unset", model]:
            await _unset(call, model)
        case ["toggle"]:
            await _toggle(call)
        case ["continue"]:
            await _set_continue(call, not call.live.policy.continue_after_compact)
        case ["continue", "on" | "off" as switch]:
            await _set_continue(call, switch == "on")
        case _:
            raise UsageError


async def run_alias(call: Call) -> None:
    match call.words:
        case [percent]:
            await _set_limit(call, _percent(percent))
        case [percent, "model", model]:
            await _set_limit(call, _percent(percent), model)
        case _:
            raise UsageError


def _show(live: Live) -> list[str]:
    files, policy = live.files, merge(live.files, live.model_key)
    lines = [f"Auto-compact limits: {'on' if auto_compact_enabled(files) else 'off'}"]
    for scope, file in files.auto_compact.items():
        percent = auto_compact_percent(file)
        limits = ({"all models": percent} if percent else {}) | file.models
        listed = ", ".join(f"{key} {value:g}%" for key, value in limits.items())
        lines.append(f"{files.places.path(AUTO_COMPACT, scope)}: {listed or 'no limit of its own'}")
    labels = {
        "threshold": f"Limit for {live.model_key}",
        "cooldown_turns": "Cooldown in turns",
        "continue_after_compact": "Continue after compaction",
        "continue_prompt": "Continue prompt",
    }
    return lines + [
        f"{label}: {value_text(policy, name)} · {source_text(policy, name)}"
        for name, label in labels.items()
    ]


async def _set_limit(call: Call, percent: float, model: str | None = None) -> None:
    with _editing(call) as document:
        if model:
            document.setdefault("models", {})[model] = percent
        else:
            document["compactAtPercent"] = percent
            document.pop("percentRemaining", None)
    done = f"Saved: compact at {percent:g}% used{f' for {model}' if model else ''}."
    if document.get("enabled") is False:
        done += " These limits are switched off; /autocompact toggle turns them on."
    await _report(call, done, "threshold", model)


async def _unset(call: Call, model: str) -> None:
    if model not in (known := _global_file(call.live).models):
        raise UsageError(
            f"{model} has no limit of its own (these have: {', '.join(known) or 'none'})."
        )
    with _editing(call) as document:
        document.get("models", {}).pop(model, None)
    await _report(call, f"Removed the limit for {model}.", "threshold", model)


async def _toggle(call: Call) -> None:
    existed = "global" in call.live.files.auto_compact
    with _editing(call) as document:
        # With no file there is no limit, so the first toggle turns one on.
        was_on = document.get("enabled", existed or auto_compact_enabled(call.live.files))
        document["enabled"] = not was_on
    await _report(call, f"Auto-compact limits are {'off' if was_on else 'on'}.", "threshold")


async def _set_continue(call: Call, goes_on: bool) -> None:
    with _editing(call) as document:
        document["continueAfterCompact"] = goes_on
    done = f"Saved: a run {'goes on' if goes_on else 'ends'} after compaction."
    await _report(call, done, "continue_after_compact")


@contextmanager
def _editing(call: Call) -> Iterator[dict[str, Any]]:
    """A change that would leave the file invalid, and so ignored, is refused."""
    places = call.live.files.places
    path = places.path(AUTO_COMPACT)
    with editing(places, path) as document:
        if not isinstance(document.get("models", {}), dict):
            raise ConfigError(f'{path}: "models" must be an object')
        yield document
        validate(path, document, AutoCompactFile)


async def _report(call: Call, done: str, field: str, model: str | None = None) -> None:
    live = call.live
    if model:  # A bare id, which may itself hold a slash, stands for the model that has it.
        models = [m for m in (live.state.model, *(await live.catalogue()).all) if m]
        keys = (m.key for m in models if model in (m.key, m.id) and m.authenticated)
        model = next(keys, model if "/" in model else f"*/{model}")
    await call.report_change(done, live.files.places.path(AUTO_COMPACT), field, model=model)


def _global_file(live: Live) -> AutoCompactFile:
    return live.files.auto_compact.get("global", AutoCompactFile())


def _percent(word: str) -> float:
    try:
        percent = float(word.removesuffix("%"))
    except ValueError:
        percent = 0
    if not 0 < percent <= 100:
        raise UsageError(f'"{word}" is not a percentage above 0, up to 100.')
    return int(percent) if percent == int(percent) else percent
