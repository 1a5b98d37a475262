"""`/compaction-settings`: the resolved policy, or the editor."""

import asyncio

from pith.host.commands.call import CommandCall, UsageError
from pith.host.editor.draft import Draft
from pith.host.editor.flow import run_editor
from pith.host.editor.result import SaveResult
from pith.host.live import Live
from pith.host.ui.backends import open_ui
from pith.host.ui.models import PricedCatalogue
from pith.policy.describe import describe

USAGE = "/compaction-settings [show | edit]"


async def choices(_: Live, words: list[str]) -> dict[str, str]:
    subcommands = {"show": "Each value in effect, and its file", "edit": "Open the editor"}
    return {} if words else subcommands


async def run(call: CommandCall) -> None:
    match call.words:
        case ["show"]:
            _show(call.live)
        case [] | ["edit"] if call.live.hello.is_headless:
            _show(call.live)
            call.live.voice.answer("Editing needs Pi's terminal, or an RPC client with dialogs.")
        case [] | ["edit"]:
            await _edit(call)
        case _:
            raise UsageError


def _show(live: Live) -> None:
    if live.config_error:
        live.voice.say(live.config_complaint, "error")
    else:
        title = f"Compaction policy for {live.model_key or 'any model'}"
        live.voice.answer("\n".join([title, *describe(live.policy)]))


async def _edit(call: CommandCall) -> None:
    live = call.live
    async with open_ui(live) as ui:
        draft, catalogue = Draft(await live.places()), await PricedCatalogue.of(live)
        # The models are priced while the user reads the first screen.
        asyncio.get_running_loop().call_soon(catalogue.legend, live.policy.style)
        result = await run_editor(ui, draft, catalogue)
    done = str(result)
    if draft.is_changed:
        done = f"{done} Discarded the unsaved changes.".lstrip()
    if result.changes:
        await _report(call, draft, result, done)
    else:
        live.voice.answer(done or "Nothing was changed.")


async def _report(call: CommandCall, draft: Draft, result: SaveResult, done: str) -> None:
    """Say what now applies to the conversation model, or else to the first model that changed."""
    own = [change for change in result.changes if change.target in (None, call.live.model_key)]
    changes = own or result.changes[:1]
    names = dict.fromkeys(name for change in changes for name in change.names) or ["style", "model"]
    path = draft.path(changes[0].scope)
    await call.report_change(done, path, *names, model=None if own else changes[0].target)
