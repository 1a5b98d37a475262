"""`python -m pith.host`: the engine, as the bridge starts it."""

import asyncio
import gc
import os
import sys

from pith.host.connection import Connection
from pith.host.engine import Engine


async def main() -> None:
    connection = Connection(sys.stdin.buffer, sys.stdout.buffer)
    engine = Engine(connection)
    # The heap is mostly a session that only grows, so frequent collections would free nothing.
    gc.freeze()
    gc.set_threshold(20_000, 20, 100)
    await connection.serve(engine.handle, engine.listen)
    os._exit(0)  # Pi is gone: there is nobody left to tell about cancelled work.


if __name__ == "__main__":
    asyncio.run(main())
