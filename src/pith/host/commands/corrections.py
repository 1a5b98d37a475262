"""`/pith pin`, `/pith forget` and `/pith undo`."""

import re

from pith.checkpoint.file_texts import file_text
from pith.checkpoint.pins import MAX_WEIGHT, forgotten_history, new_pin, pins
from pith.checkpoint.text import excerpt, one_line
from pith.display import short_tokens
from pith.errors import PithError
from pith.host.command import CommandCall
from pith.host.protocol.screens import CONFIRM, Menu, Row
from pith.host.protocol.services import Append
from pith.host.recalling import with_history
from pith.host.session import PiSession
from pith.host.ui import open_ui
from pith.loop import corrections
from pith.session.entries import FORGET_ENTRY, PIN_ENTRY

_LISTED = 500  # Older messages are forgotten by their number.


async def pin(call: CommandCall, text: str) -> None:
    session = call.session
    branch = await session.cache.branch()
    if not text:
        lines = [f"{pin.id} {pin.text}" for pin in pins(branch)]
        none = (
            f"Nothing is pinned. /pith pin <text> pins up to {MAX_WEIGHT:,} characters in all, "
            "and /pith pin @PATH a file."
        )
        session.notifier.answer("\n".join(lines) or none)
        return
    if not session.is_active:
        raise PithError("pins work only while Pith is on; /pith on turns it on")
    new = new_pin(branch, text)
    await _record(call, Append(PIN_ENTRY, new.stored))
    when = "from the next request on" if branch.compaction else "from the next compaction on"
    text = f"Pinned as {new.id}. The agent has it {when}."
    if new.path and file_text(branch, new.path, len(branch)) is None:
        text = (
            f"Pinned as {new.id}. This session does not show the whole text of {new.path}, "
            "so the agent gets only its name until it has read that file."
        )
    elif new.path:
        text = f"Pinned as {new.id}. The agent has the text of {new.path} {when}, if it fits."
    session.notifier.say_after_redraw(text, is_answer=True)


async def forget(call: CommandCall, name: str) -> None:
    session = call.session
    if not (name := name or await _pick(session)):
        return
    branch = await session.cache.branch()
    inherited = await with_history(session, lambda history: history.name_to_forget(name))
    forgotten = inherited or corrections.id_to_forget(branch, name)
    known = next((c for c in corrections.forgettables(branch) if c.id == forgotten), None)
    await _record(call, Append(FORGET_ENTRY, {"id": forgotten}))
    text = (
        f'Forgot {name}: "{one_line(excerpt(known.text, 200), 200)}"'
        if known
        else f"Forgot {name}."
    )
    if forgotten in forgotten_history(branch) and not corrections.shows_forgetting(branch):
        text += " The present summary is not a checkpoint of Pith's, so it stays as it is."
    elif not re.fullmatch(r"(.*/)?[np]\d+", forgotten):
        text += " Notes that were written from it stay, until you forget them too."
    session.notifier.say_after_redraw(text, is_answer=True)


async def forget_choices(session: PiSession) -> dict[str, str]:
    found = corrections.forgettables(await session.cache.branch())[:_LISTED]
    return {item.id: one_line(item.text, 100) for item in found}


async def undo(call: CommandCall) -> None:
    await call.wait_for_idle()
    situation = await call.session.situation()
    restored = corrections.undo(situation.branch, situation.sizes)
    call.require_saving()
    if not await call.session.commit(restored):
        raise PithError("the session changed meanwhile, so nothing was undone")
    size = short_tokens(restored.tokens_after)
    text = f"Undid the last compaction. The context has {size} tokens."
    if forgotten_history(await call.session.cache.branch()):
        text += " It may hold things that you have forgotten, until the next compaction."
    call.session.notifier.say_after_redraw(text, is_answer=True)


async def _record(call: CommandCall, entry: Append) -> None:
    """During a run the revision cannot be saved here, and the next request sees to it."""
    session = call.session
    session.bridge.tell(entry)
    await session.refresh()
    situation = await session.situation()
    if revised := corrections.revision(situation.branch, situation.sizes):
        await session.commit(revised)


async def _pick(session: PiSession) -> str:
    choices = corrections.forgettables(await session.cache.branch())[:_LISTED]
    if not choices:
        session.notifier.answer("There is no pin, note or dropped message to forget.")
        return ""
    if session.hello.is_headless:
        session.notifier.answer("\n".join(f"{c.id} {one_line(c.text, 100)}" for c in choices))
        return ""
    rows = [
        Row(
            c.id,
            c.kind if c.kind.startswith(("message", "/")) else f"{c.id} {c.kind}",
            one_line(c.text, 200),
            detail=one_line(c.text, 300),
            keywords=f"{c.id} {c.kind} {one_line(c.text, 200)}",
        )
        for c in choices
    ]
    text = "It leaves the checkpoint, later checkpoints and recall."
    async with open_ui(session) as ui:
        answer = await ui.show(Menu(title="Forget", text=text, rows=rows, query="", cancel="close"))
    return answer.value if answer.key == CONFIRM else ""
