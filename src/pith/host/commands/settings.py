"""`/compaction-settings`: the resolved policy, or the editor."""

from pith.host.commands.call import Call, UsageError
from pith.host.live import Live
from pith.policy.describe import describe

USAGE = "/compaction-settings [show | edit]"


async def choices(_: Live, words: list[str]) -> dict[str, str]:
    subcommands = {"show": "Each value in effect, and its file", "edit": "Open the editor"}
    return {} if words else subcommands


async def run(call: Call) -> None:
    match call.words:
        case ["show"] | []:
            _show(call.live)
        case _:
            raise UsageError


def _show(live: Live) -> None:
    if live.config_error:
        live.voice.say(live.config_complaint, "error")
    else:
        title = f"Compaction policy for {live.model_key or 'any model'}"
        live.voice.answer("\n".join([title, *describe(live.policy)]))
