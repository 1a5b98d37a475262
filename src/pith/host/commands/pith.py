"""`/pith`: the state of compaction, and acting on it by hand."""

import asyncio
from bisect import bisect_left

from pith.display import counted, short_tokens
from pith.errors import ConfigError
from pith.host.command import CommandCall, UsageError
from pith.host.commands import corrections
from pith.host.commands.doctor import diagnose, session_checks
from pith.host.greeting import HOW_TO_TURN_ON, summarizer_text, turn_on
from pith.host.handover import new_session
from pith.host.overview import overview
from pith.host.protocol.events import NewSession
from pith.host.protocol.services import Compact
from pith.host.reader import preview, show, show_recall, summary_blocks
from pith.host.session import PiSession
from pith.host.status import report_line
from pith.loop import events
from pith.loop.corrections import revision
from pith.loop.effects import StoreCancel
from pith.session.cuts import pi_cut
from pith.session.stored import latest_with_new_cut

USAGE = (
    "/pith [on | off | show | preview | compact [instructions] | new [message] | cancel | undo | "
    "pin [text | @path] | forget [id] | recall [--all] <query or id> | doctor | help]"
)
_SUBCOMMANDS = {
    "show": "Show the checkpoint that the agent has",
    "preview": "Show what compacting now would keep and drop",
    "compact": "Compact now, however small the session",
    "new": "Start a new session from a checkpoint of this one, with an optional first message",
    "cancel": "Cancel the summary that is being prepared",
    "undo": "Bring back what the last compaction dropped",
    "pin": "Keep a text or a @file in every checkpoint, or list the pins",
    "forget": "Remove a pin, a note or a dropped message",
    "recall": "Search the dropped history, or with --all every session",
    "on": "Turn Pith on, with the recommended policy if there is no config",
    "off": "Hand compaction back to Pi for this session",
    "doctor": "Check the installation",
    "help": "List these commands",
}
_IS_OFF = "Pith is off for this session, and Pi compacts as usual. /pith on turns it on."


async def choices(session: PiSession, words: list[str]) -> dict[str, str]:
    if words == ["forget"]:
        return await corrections.forget_choices(session)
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
            await _show(session)
        case ["preview"]:
            _require_valid_config(session)
            figures, text = preview(await call.observe(), call.runner.state.summary)
            await show(session, "Preview", figures, summary_blocks(text), text)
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
        case ["forget"] | ["forget", _]:
            await corrections.forget(call, rest)
        case ["recall", _, *_]:
            await show_recall(session, rest)
        case ["doctor"]:
            diagnosis = await asyncio.to_thread(diagnose, await session.places())
            diagnosis.checks.extend(session_checks(session.hello.lost_parts, session.memory.rival))
            session.notifier.answer("\n".join(diagnosis.lines))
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


async def _show(session: PiSession) -> None:
    situation = await session.situation()
    branch = situation.branch
    if branch.compaction is None:
        session.notifier.answer(
            "Nothing has been compacted yet. /pith preview shows how it would be."
        )
        return
    revised = revision(branch, situation.sizes)
    text = revised.summary if revised else branch.compaction.summary
    dropped = counted(bisect_left(branch.reply_positions, branch.start), "turn")
    figures = (
        f"{short_tokens(branch.summary_tokens())} tokens stand for {dropped}. "
        f"{report_line(latest_with_new_cut(branch) or branch.compaction)}"
    )
    await show(session, "Checkpoint", figures, summary_blocks(text), text)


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
