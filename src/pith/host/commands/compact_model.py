from pith.host.commands.call import Call, UsageError
from pith.host.live import Live

USAGE = "/compact-model"


async def choices(_: Live, words: list[str]) -> dict[str, str]:
    return {}


async def run(call: Call) -> None:
    raise UsageError
