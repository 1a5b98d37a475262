"""`/compaction-settings`: the resolved policy, or the editor."""

import asyncio

from pith.host.commands.call import CommandCall, UsageError
from pith.host.editor.draft import Draft
from pith.host.editor.flow import run_editor
from pith.host.editor.result import SaveResult
from pith.host.session import PiSession
from pith.host.ui.backends import open_ui
from pith.host.ui.models import PricedCatalogue
from pith.policy.describe import describe

USAGE = "/compaction-settings [show | edit]"


async def choices(_: PiSession, words: list[str]) -> dict[str, str]:
    subcommands = {"show": "Each value in effect, and its file", "edit": "Open the editor"}
    return {} if words else subcommands


async def run(call: CommandCall) -> None:
    match call.words:
        case ["show"]:
            _show(call.session)
        case [] | ["edit"] if call.session.hello.is_headless:
            _show(call.session)
            call.session.notifier.answer(
                "Editing needs Pi's terminal, or an RPC client with dialogs."
            )
        case [] | ["edit"]:
            await _edit(call)
        case _:
            raise UsageError


def _show(session: PiSession) -> None:
    if session.config_error:
        session.notifier.say(session.config_complaint, "error")
    else:
        title = f"Compaction policy for {session.model_key or 'any model'}"
        session.notifier.answer("\n".join([title, *describe(session.policy)]))


async def _edit(call: CommandCall) -> None:
    session = call.session
    async with open_ui(session) as ui:
        draft, catalogue = Draft(await session.places()), await PricedCatalogue.of(session)
        # The models are priced while the user reads the first screen.
        asyncio.get_running_loop().call_soon(catalogue.legend, session.policy.style)
        result = await run_editor(ui, draft, catalogue)
    done = str(result)
    if draft.is_changed:
        done = f"{done} Discarded the unsaved changes.".lstrip()
    if result.changes:
        await _report(call, draft, result, done)
    else:
        session.notifier.answer(done or "Nothing was changed.")


async def _report(call: CommandCall, draft: Draft, result: SaveResult, done: str) -> None:
    """Say what now applies to the conversation model, or else to the first model that changed."""
    own = [change for change in result.changes if change.target in (None, call.session.model_key)]
    changes = own or result.changes[:1]
    names = dict.fromkeys(name for change in changes for name in change.names) or ["style", "model"]
    path = draft.path(changes[0].scope)
    await call.report_change(done, path, *names, model=None if own else changes[0].target)
