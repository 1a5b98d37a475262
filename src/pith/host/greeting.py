"""What Pith says when a session starts."""

import asyncio
from collections.abc import Awaitable, Callable
from pathlib import Path

from pith.display import short_tokens
from pith.errors import ConfigError
from pith.host.protocol.screens import CONFIRM, Menu, Row
from pith.host.protocol.services import GetTyped
from pith.host.session import PiSession
from pith.host.status import report_line
from pith.host.ui import open_ui
from pith.install.loader import still_installed
from pith.policy.files import RECOMMENDED, WHAT_RECOMMENDED_DOES
from pith.policy.places import COMPACTION, Places, has_pi_folder
from pith.policy.policy import CURRENT_MODEL, STYLES, Policy
from pith.policy.writing import editing, write_text

HOW_TO_TURN_ON = "/pith on turns the recommended policy on"
_HOW_TO_CHANGE = 'For the recommended policy, run /compaction-settings and choose "Recommended".'
_YES, _NO = Row("yes", "Turn it on"), Row("no", "Not now", "/pith on does it later")
_questions: set[asyncio.Task[None]] = set()  # A task that nothing refers to can be collected.


async def greet(session: PiSession, on_change: Callable[[], Awaitable[object]]) -> None:
    """`on_change` is called if the answer to the first start's question writes a config."""
    if session.memory.greeted:
        return
    places = session.files.places
    if has_pi_folder(Path(session.hello.cwd)):  # Pi loads its extensions only if it is trusted.
        places = await session.places()
    if session.memory.greeted:  # Another event got here during the wait.
        return
    session.memory.greeted = True
    if _is_first_start(session, places):
        _questions.add(asyncio.create_task(_ask(session, on_change)))
        return
    _say_hello(session, places)
    if _may_be_handed_over(session):
        branch = await session.cache.branch()
        if branch.compaction and not branch.has_history():
            session.notifier.say(report_line(branch.compaction))
    if session.hello.is_new_fork and session.is_active:
        from pith.host.handover import after_fork

        await after_fork(session)


async def turn_on(session: PiSession) -> None:
    """Write the recommended policy. There must be no config yet."""
    path = session.files.places.path(COMPACTION)
    with editing(session.files.places, path) as document:
        document.setdefault("defaults", RECOMMENDED)
    await session.read_config()
    lines = [f"Pith is on, with the recommended policy in {path}.", *WHAT_RECOMMENDED_DOES]
    session.notifier.answer("\n".join(lines))


def _is_first_start(session: PiSession, places: Places) -> bool:
    """Someone who still has an extension that Pith replaces is told to remove it first."""
    if session.hello.mode != "tui" or session.is_active:
        return False
    return not (places.asked.exists() or still_installed(places))


async def _ask(session: PiSession, on_change: Callable[[], Awaitable[object]]) -> None:
    # A dialog must not catch the Enter that was meant for a prompt, so it waits for the next start.
    if await session.bridge.call(GetTyped()):
        _say_hello(session, session.files.places)
        return
    question = Menu(
        title="Turn on Pith's recommended policy?",
        text="\n".join(WHAT_RECOMMENDED_DOES),
        rows=[_YES, _NO],
        cancel="not now",
    )
    async with open_ui(session) as ui:
        answer = await ui.show(question)
    try:
        write_text(session.files.places.asked, "")
        if (answer.key, answer.value) == (CONFIRM, _YES.id):
            await turn_on(session)
            await on_change()
        else:
            _say_hello(session, session.files.places)
    except ConfigError as error:
        session.notifier.say(f"Pith: {error}", "error")


def _say_hello(session: PiSession, places: Places) -> None:
    if not session.is_active:
        session.notifier.say(
            "Pith: Pi compacts as usual, with the conversation model. "
            f"/compact-model chooses another; {HOW_TO_TURN_ON}."
        )
    elif not session.config_error:
        session.notifier.say(_state_line(session))
    for warning in still_installed(places):
        session.notifier.say(warning, "warning")
    if taken := session.hello.taken_commands:
        names = ", ".join(f"/{name}" for name in taken)
        session.notifier.say(f"Pith leaves {names} to another extension.", "warning")


def _may_be_handed_over(session: PiSession) -> bool:
    """Pi saves a session at its first message, so only an unsaved one can have just begun."""
    file = session.hello.session_file
    return session.is_active and not (file and Path(session.hello.cwd, file).exists())


def _state_line(session: PiSession) -> str:
    """It also points to what the config has not chosen yet, as nothing else would."""
    policy, sizes = session.policy, session.unread().sizes
    start = "from" if sizes.budgets.cause == "cost" else "at"  # It is later in a fast session.
    when = f"{start} {short_tokens(sizes.budgets.trigger)} tokens"
    when = when if sizes.setup.is_automatic else "only on request"
    line = f"Pith compacts {when}: {summarizer_text(policy)}. /pith help lists its commands."
    could_save = sizes.setup.prices.is_known and not policy.threshold
    has_chosen = "style" in policy.sources and ("save_cost" in policy.sources or not could_save)
    return line if has_chosen else f"{line} {_HOW_TO_CHANGE}"


def summarizer_text(policy: Policy) -> str:
    if not STYLES[policy.style].uses_model:
        return f"{policy.style} style, with no model"
    model = "the conversation model" if policy.model == CURRENT_MODEL else policy.model
    effort = f", thinking {policy.effort}" if policy.effort else ""
    return f"{policy.style} style, summarized by {model}{effort}"
