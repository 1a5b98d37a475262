"""`/cpt`: hands compaction back to stock Pi for this session, or chooses pi-cpt.json's model."""

from pith.host.command import CommandCall, UsageError, model_choices
from pith.host.compat.compact_model import model_menu, usable_model
from pith.host.editor.catalogue import PricedCatalogue
from pith.host.protocol import Model
from pith.host.protocol.screens import CONFIRM
from pith.host.session import PiSession
from pith.host.ui import open_ui
from pith.policy.compat import CPT, CptFile
from pith.policy.reading import validate
from pith.policy.writing import editing

USAGE = "/cpt [model [<provider/id>]]"


async def choices(session: PiSession, words: list[str]) -> dict[str, str]:
    if words == ["model"]:
        return await model_choices(session)
    return {} if words else {"model": "Choose the model that compacts"}


async def run(call: CommandCall) -> None:
    match call.words:
        case []:
            await _toggle(call)
        case ["model"] if call.session.hello.is_headless:
            call.session.notifier.answer("With no list to show, use /cpt model <provider/id>")
        case ["model"]:
            await call.wait_for_idle()
            if model := await _pick(call.session):
                await _save(call, model)
        case ["model", key]:
            await _save(call, await usable_model(call.session, key))
        case _:
            raise UsageError


async def _toggle(call: CommandCall) -> None:
    session = call.session
    await call.wait_for_idle()
    if not session.is_active and not session.memory.is_off:
        session.notifier.answer("Pith has no config to switch off. /cpt model creates one.")
        return
    session.memory.is_off = not session.memory.is_off
    off = "Pith is off for this session: Pi compacts as usual. /cpt turns it on again."
    session.notifier.answer(off if session.memory.is_off else "Pith is on again.")


async def _pick(session: PiSession) -> Model | None:
    async with open_ui(session) as ui:
        catalogue, saved = await PricedCatalogue.of(session), session.files.compat.cpt
        at = f"{saved.provider}/{saved.model}" if saved else ""
        title = f"Compaction model in {CPT}: {at or 'none'}"
        answer = await ui.show(model_menu(session, catalogue, title, CPT, [], at))
    return catalogue.models[answer.value] if answer.key == CONFIRM else None


async def _save(call: CommandCall, model: Model) -> None:
    """A save that would leave the file invalid, and so ignored, is refused."""
    await call.wait_for_idle()
    places = call.session.files.places
    path = places.path(CPT)
    with editing(places, path) as document:
        document |= {"provider": model.provider, "model": model.id}
        validate(path, document, CptFile)
    await call.report_change(f"Saved: {model.key}.", path, "model", "effort")
