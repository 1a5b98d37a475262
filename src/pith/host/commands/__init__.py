"""The slash commands: running each, and completing its arguments."""

from collections.abc import Awaitable, Callable
from typing import NamedTuple

from pith.errors import PithError
from pith.host import compat, editor
from pith.host.command import CommandCall, UsageError
from pith.host.commands import pith
from pith.host.effects import PiSurroundings
from pith.host.protocol.events import Completion, NewSession
from pith.host.session import PiSession


class Command(NamedTuple):
    run: Callable[[CommandCall], Awaitable[NewSession | None]]
    # It is given the words so far, and returns those that may follow.
    choices: Callable[[PiSession, list[str]], Awaitable[dict[str, str]]]
    usage: str


COMMANDS = {
    "pith": Command(pith.run, pith.choices, pith.USAGE),
    "compaction-settings": Command(editor.run, editor.choices, editor.USAGE),
    "compact-model": Command(
        compat.compact_model, compat.compact_model_choices, compat.COMPACT_MODEL_USAGE
    ),
    "cpt": Command(compat.cpt, compat.cpt_choices, compat.CPT_USAGE),
    "autocompact": Command(
        compat.autocompact, compat.autocompact_choices, compat.AUTOCOMPACT_USAGE
    ),
    "set-auto-compact-limit": Command(
        compat.set_limit, compat.set_limit_choices, compat.SET_LIMIT_USAGE
    ),
}


async def run(session: PiSession, pi: PiSurroundings, name: str, text: str) -> NewSession | None:
    command, new_session = COMMANDS[name], None
    try:
        new_session = await command.run(CommandCall(session, pi, text.strip()))
    except UsageError as error:
        session.notifier.say(f"{error} Usage: {command.usage}".strip(), "warning")
    except PithError as error:
        session.notifier.say(f"Pith: {error}", "error")
    await session.read_config()
    return new_session


async def complete(session: PiSession, name: str, prefix: str) -> list[Completion] | None:
    """Pi replaces the whole argument text with an item's value."""
    before, space, partial = prefix.rpartition(" ")
    choices = await COMMANDS[name].choices(session, before.split())
    wanted = partial.lower()
    items = [
        Completion(before + space + word, word, description)
        for word, description in choices.items()
        if word.lower().startswith(wanted) or ("/" in word and wanted in word.lower())
    ]
    # Once a whole word is typed no list is shown, since Enter would pick from it and not submit.
    is_whole = partial[:1].isdigit() or any(partial in (w, w.split("/", 1)[-1]) for w in choices)
    return items if items and not is_whole else None
