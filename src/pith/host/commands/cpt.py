"""`/cpt`: hands compaction back to stock Pi for this session, or chooses pi-cpt.json's model."""

from pith.host.commands.call import Call, UsageError
from pith.host.live import Live

USAGE = "/cpt [model]"


async def choices(_: Live, words: list[str]) -> dict[str, str]:
    return {} if words else {"model": "Choose the model that compacts"}


async def run(call: Call) -> None:
    match call.words:
        case []:
            await _toggle(call)
        case _:
            raise UsageError


async def _toggle(call: Call) -> None:
    live = call.live
    await call.wait_for_idle()
    if not live.is_active and not live.memory.stock:
        live.voice.answer("Pith has no config to switch off. /cpt model creates one.")
        return
    live.memory.stock = not live.memory.stock
    off = "Pith is off for this session: Pi compacts as usual. /cpt turns it on again."
    live.voice.answer(off if live.memory.stock else "Pith is on again.")
