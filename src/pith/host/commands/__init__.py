"""The slash commands. Each module has `run`, and `choices` for argument completion."""

from collections.abc import Awaitable, Callable
from typing import NamedTuple

from pith.errors import PithError
from pith.host.commands import pith, settings
from pith.host.commands.call import CommandCall, UsageError
from pith.host.compat import autocompact, compact_model, cpt
from pith.host.conductor import Conductor
from pith.host.live import Live


class Command(NamedTuple):
    run: Callable[[CommandCall], Awaitable[None]]
    choices: Callable[[Live, list[str]], Awaitable[dict[str, str]]]  # What may follow these words.
    usage: str


COMMANDS = {
    "pith": Command(pith.run, pith.choices, pith.USAGE),
    "compaction-settings": Command(settings.run, settings.choices, settings.USAGE),
    "compact-model": Command(compact_model.run, compact_model.choices, compact_model.USAGE),
    "cpt": Command(cpt.run, cpt.choices, cpt.USAGE),
    "autocompact": Command(autocompact.run, autocompact.choices, autocompact.USAGE),
    "set-auto-compact-limit": Command(
        autocompact.run_alias, autocompact.alias_choices, autocompact.ALIAS_USAGE
    ),
}


async def run(live: Live, conductor: Conductor, name: str, text: str) -> None:
    command = COMMANDS[name]
    try:
        await command.run(CommandCall(live, conductor, text.strip()))
    except UsageError as error:
        live.voice.say(f"{error} Usage: {command.usage}".strip(), "warning")
    except PithError as error:
        live.voice.say(f"Pith: {error}", "error")
    await live.read_config()
    await conductor.look()


async def complete(live: Live, name: str, prefix: str) -> list[dict[str, str]] | None:
    """Pi replaces the whole argument text with an item's value."""
    before, space, partial = prefix.rpartition(" ")
    choices = await COMMANDS[name].choices(live, before.split())
    wanted = partial.lower()
    items = [
        {"value": before + space + word, "label": word, "description": description}
        for word, description in choices.items()
        if word.lower().startswith(wanted) or ("/" in word and wanted in word.lower())
    ]
    # With a whole word typed, a list would take the Enter that is meant for the command.
    is_whole = partial[:1].isdigit() or any(partial in (w, w.split("/", 1)[-1]) for w in choices)
    return items if items and not is_whole else None
