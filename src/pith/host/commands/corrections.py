"""Correcting what is kept: `/pith pin`, `forget` and `undo`, and a note that is edited by hand."""

import re

from pith.checkpoint.kept import checked_text
from pith.checkpoint.pins import MAX_WEIGHT, new_pin, pins
from pith.checkpoint.quoting import excerpt, one_line
from pith.display import short_tokens
from pith.errors import PithError, SessionError
from pith.host.command import CommandCall
from pith.host.forgetting import link, show_corrections
from pith.host.protocol.screens import CONFIRM, UI, Entry
from pith.host.protocol.services import Append
from pith.host.recalling import with_history
from pith.host.session import PiSession
from pith.host.status import with_way_back
from pith.loop import assembly
from pith.loop.forgettable import forgettables, id_to_forget, with_sources
from pith.masking import mask
from pith.session.entries import FORGET_ENTRY, PIN_ENTRY, CustomEntry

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
    _require_pins(session)
    new = new_pin(branch, text)
    when = "from the next request on" if branch.compaction else "from the next compaction on"
    if not new.path:
        effect = f"The agent has it {when}."
    elif checked_text(branch, new.path, is_pinned=True)[0] is None:
        effect = f"The agent gets only its name while {new.path} is missing, too large or not text."
    else:
        effect = f"The agent has the text of {new.path} {when}, if it fits."
    await _record(session, f"Pinned as {new.id}. {effect}", Append(PIN_ENTRY, new.stored))


async def forget(call: CommandCall, names: list[str]) -> str:
    """Forget all of these, or none if one of them is wrong. It returns what the reader says."""
    session = call.session
    names = " ".join(names).replace(",", " ").split() or names
    ids = {await _id_to_forget(session, name): name for name in names}
    branch = await session.cache.branch()
    known = {each.id: each.text for each in forgettables(branch)}
    lines = [
        f'Forgot {name}: "{one_line(excerpt(known[each], 200), 200)}"'
        if each in known
        else f"Forgot {name}."
        for each, name in ids.items()
    ]
    if ids.keys() - {pin.id for pin in pins(branch)} and not assembly.shows_forgetting(branch):
        lines.append("The present summary is not a checkpoint of Pith's, so it stays as it is.")
    elif not all(re.fullmatch(r"(.*/)?[np]\d+", each) for each in ids):
        lines.append("Notes that were written from a message stay, until you forget them too.")
    gone = [source for each in ids for source in with_sources(branch, each)]
    await _record(session, "\n".join(lines), *(Append(FORGET_ENTRY, {"id": i}) for i in gone))
    return " ".join(["Forgotten.", *lines[len(ids) :]])


async def _id_to_forget(session: PiSession, name: str) -> str:
    try:
        return id_to_forget(await session.cache.branch(), name)
    except SessionError:
        if inherited := await with_history(session, lambda history: history.name_to_forget(name)):
            return inherited
        raise


async def forget_choices(session: PiSession, chosen: list[str]) -> dict[str, str]:
    found = forgettables(await session.cache.branch())[:_LISTED]
    return {item.id: one_line(item.text, 100) for item in found if item.id not in chosen}


async def correct(call: CommandCall, ui: UI, name: str) -> str:
    """Let the user edit a note or a pin, and pin the result in its place."""
    session = call.session
    _require_pins(session)
    known = {each.id: each.text for each in forgettables(await session.cache.branch())}
    # A pin is never masked, so a note's credential must not get into one unasked.
    text = old = mask(known.get(name, "")) if name.startswith("n") else known.get(name, "")
    title, about, problem = f"Correct {name}", "Your text is pinned in its place.", ""
    while True:
        screen = Entry(title=title, text=about, problem=problem, value=text, multiline=True)
        answer = await ui.show(screen)
        if answer.key != CONFIRM or (text := answer.value) == old:
            return "Nothing changed"
        await session.refresh()
        branch = await session.cache.branch()
        if name.startswith("p"):  # The old pin gives its room to the new one.
            branch = branch.followed_by([CustomEntry(custom_type=FORGET_ENTRY, data={"id": name})])
        try:
            new = new_pin(branch, text)
        except SessionError as error:
            problem = f"Not pinned: {error}."
            continue
        done = f"Pinned {new.id} in place of {name}"
        entries = Append(PIN_ENTRY, new.stored), Append(FORGET_ENTRY, {"id": name})
        await _record(session, f"{done}.", *entries)
        return done


async def undo(call: CommandCall) -> None:
    await call.wait_for_idle()
    situation = await call.session.situation()
    restored = assembly.undo(situation.branch, situation.sizes)
    call.require_saving()
    if not await call.session.commit(restored):
        raise PithError("the session changed meanwhile, so nothing was undone")
    size = short_tokens(restored.tokens_after)
    text = f"Undid the last compaction. The context has {size} tokens."
    await show_corrections(call.session)
    call.session.notifier.say_after_redraw(with_way_back(call.session, text), is_answer=True)


def _require_pins(session: PiSession) -> None:
    if not session.is_active:
        raise PithError("pins work only while Pith is on; /pith on turns it on")


async def _record(session: PiSession, text: str, *entries: Append) -> None:
    for entry in entries:
        session.bridge.tell(entry)
    await show_corrections(session)
    if entries[-1].custom_type == FORGET_ENTRY:
        link(session)
    session.notifier.answer(text)
