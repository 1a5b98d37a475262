"""`/pith`: the state of compaction, and acting on it by hand."""

import asyncio
from functools import partial

from pith.errors import ConfigError
from pith.host.command import CommandCall, UsageError
from pith.host.commands import corrections, views
from pith.host.commands.doctor import diagnose, session_checks
from pith.host.greeting import HOW_TO_TURN_ON, summarizer_text, turn_on
from pith.host.handover import new_session
from pith.host.overview import overview
from pith.host.protocol.events import NewSession
from pith.host.protocol.services import Compact
from pith.host.session import PiSession
from pith.loop import events
from pith.loop.effects import StoreCancel
from pith.session.cuts import pi_cut

USAGE = (
    "/pith [on | off | show | history | preview | compact [instructions] | new [message] | "
    "cancel | undo | pin [text | @path] | forget [ids] | recall [--all] <query or id> | doctor | "
    "help]"
)
_SUBCOMMANDS = {
    "show": "Read and correct the checkpoint that the agent has",
    "history": "Read the conversation that has left the screen",
    "preview": "Show what compacting now would keep and drop",
    "compact": "Compact now, however small the session",
    "new": "Start a new session from a checkpoint of this one, with an optional first message",
    "cancel": "Cancel the summary that is being prepared",
    "undo": "Bring back what the last compaction dropped",
    "pin": "Keep a text or a @file in every checkpoint, or list the pins",
    "forget": "Remove pins, notes or dropped messages",
    "recall": "Search the dropped history, or with --all every session",
    "on": "Turn Pith on, with the recommended policy if there is no config",
    "off": "Hand compaction back to Pi for this session",
    "doctor": "Check the installation",
    "help": "List these commands",
}
_IS_OFF = "Pith is off for this session, and Pi compacts as usual. /pith on turns it on."


async def choices(session: PiSession, words: list[str]) -> dict[str, str]:
    if words[:1] == ["forget"]:
        return await corrections.forget_choices(session, words[1:])
    return {} if words else _SUBCOMMANDS


async def run(call: CommandCall) -> NewSession | None:
    session, rest = call.session, "".join(call.text.split(maxsplit=1)[1:])
    match call.words:
        case []:
            session.notifier.answer(await _state(call))
        case ["on"]:
            await _turn_on(call)
        case ["off"]:
            await call.wait_for_idle()
            session.memory.is_off = True
            session.notifier.answer(_IS_OFF)
        case ["show"]:
            await views.read(call, views.checkpoint)
        case ["history"]:
            await views.read(call, views.history)
        case ["preview"]:
            _require_valid_config(session)
            await views.read(call, views.preview)
        case ["compact", *_]:
            await _compact(call, rest)
        case ["new", *_]:
            _require_valid_config(session)
            return await new_session(call, rest)
        case ["help"]:
            lines = [f"/pith {name:<8} {text}" for name, text in _SUBCOMMANDS.items()]
            session.notifier.answer("\n".join([f"/pith {'':<8} Show the state", *lines]))
        case ["cancel"]:
            await _cancel(call)
        case ["undo"]:
            await corrections.undo(call)
        case ["pin", *_]:
            await corrections.pin(call, rest)
        case ["forget"] if session.hello.mode == "tui":
            await views.read(call, views.checkpoint)
        case ["forget"]:
            listed = (await corrections.forget_choices(session, [])).items()
            none = "There is no pin, note or dropped message to forget."
            session.notifier.answer("\n".join(f"{name} {text}" for name, text in listed) or none)
        case ["forget", *names]:
            await corrections.forget(call, names)
        case ["recall", _, *_]:
            await views.read(call, partial(views.recall, rest))
        case ["doctor"]:
            checks = await asyncio.to_thread(diagnose, await session.places())
            checks += session_checks(session.hello.lost_parts, session.memory.rival)
            session.notifier.answer("\n".join(map(str, checks)))
        case _:
            raise UsageError
    return None


async def _state(call: CommandCall) -> str:
    session = call.session
    if session.memory.is_off:
        return _IS_OFF
    if not session.is_active:
        return f"Pith has no config, so Pi compacts as usual; {HOW_TO_TURN_ON}."
    if session.config_error:
        return session.config_complaint
    return "\n".join(overview(session, await call.observe(), call.pi))


async def _turn_on(call: CommandCall) -> None:
    session = call.session
    session.memory.is_off = False
    if not (session.files.has_config or session.config_error):
        await turn_on(session)
    else:
        _require_valid_config(session)
        session.notifier.answer(f"Pith is on, with your config: {summarizer_text(session.policy)}.")


async def _cancel(call: CommandCall) -> None:
    had_work = StoreCancel() in call.runner.send(events.Cancel(), await call.session.situation())
    done = "Cancelled. No summary is prepared early until the next compaction."
    call.session.notifier.answer(done if had_work else "No summary is being prepared.")


async def _compact(call: CommandCall, instructions: str) -> None:
    session, runner = call.session, call.runner
    await call.wait_for_idle()
    _require_valid_config(session)
    if pi_cut(await session.cache.branch(), session.state.settings.keep_recent_tokens):
        await session.bridge.call(Compact(instructions))
        return
    if session.memory.is_off:
        session.notifier.say(_IS_OFF, "warning")
        return
    call.require_saving()
    situation = await session.situation()
    if situation.cut("forced") is None:
        session.notifier.answer("There is nothing to compact yet.")
    elif offer := (await runner.ask(events.CompactNow(instructions), situation)).offer:
        await call.wait_for_idle()
        if not await session.commit_offer(runner, offer):
            session.notifier.say("Pith did not compact: the session changed meanwhile.", "warning")


def _require_valid_config(session: PiSession) -> None:
    if session.config_error:
        raise ConfigError(session.config_error)
