"""What Pith says when a session starts."""

import asyncio
from collections.abc import Awaitable, Callable
from pathlib import Path

from pith.display import short_tokens
from pith.errors import ConfigError
from pith.host.protocol.events import Hello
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
_HOW_TO_CHANGE = 'run /compaction-settings and choose "Recommended"'
_YES, _NO = Row("yes", "Turn it on"), Row("no", "Not now", "/pith on does it later")
_questions: set[asyncio.Task[None]] = set()  # A task that nothing refers to can be collected.


async def greet(session: PiSession, on_change: Callable[[], Awaitable[None]]) -> None:
    """`on_change` is called if the answer to the first start's question writes a config."""
    if session.memory.greeted:
        return
    # Pi loads a project's extensions only once the project is trusted.
    places = (
        await session.places() if has_pi_folder(Path(session.hello.cwd)) else session.files.places
    )
    if not session.memory.greeted:  # Another event may have got here during the wait.
        session.memory.greeted = True
        if _is_first_start(session, places):
            _questions.add(asyncio.create_task(_ask(session, on_change)))
        else:
            _say_hello(session, places)
            await _report_handover(session)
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


async def _ask(session: PiSession, on_change: Callable[[], Awaitable[None]]) -> None:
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
        session.notifier.say(
            f"Pith leaves {names} to the extension that has it already.", "warning"
        )


async def _report_handover(session: PiSession) -> None:
    """Pi saves a session at its first message, so only an unsaved one can have just begun."""
    if not session.is_active or _is_saved(session.hello):
        return
    branch = await session.cache.branch()
    if branch.compaction and not branch.history():
        session.notifier.say(report_line(branch.compaction))


def _is_saved(hello: Hello) -> bool:
    return hello.session_file is not None and Path(hello.cwd, hello.session_file).exists()


def _state_line(session: PiSession) -> str:
    """It also points to what the config has not chosen yet, as nothing else would."""
    policy, sizes = session.policy, session.unread().sizes
    start = "from" if sizes.budgets.cause == "cost" else "at"  # It is later in a fast session.
    when = f"{start} {short_tokens(sizes.budgets.trigger)} tokens"
    when = when if sizes.setup.is_automatic else "only on request"
    line = f"Pith compacts {when}: {summarizer_text(policy)}. /pith help lists its commands."
    if "style" not in policy.sources:
        return f"{line} For the recommended policy, {_HOW_TO_CHANGE}."
    if sizes.setup.prices.is_known and not (policy.threshold or "save_cost" in policy.sources):
        return f"{line} To compact earlier where that is cheaper (auto.saveCost), {_HOW_TO_CHANGE}."
    return line


def summarizer_text(policy: Policy) -> str:
    if not STYLES[policy.style].uses_model:
        return f"{policy.style} style, with no model"
    model = "the conversation model" if policy.model == CURRENT_MODEL else policy.model
    effort = f", thinking {policy.effort}" if policy.effort else ""
    return f"{policy.style} style, summarized by {model}{effort}"
