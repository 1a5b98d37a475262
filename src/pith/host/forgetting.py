"""One rule: what the user forgets is forgotten on every branch and in every related session.

Recall works out what that is, in `Hidden`. Here a branch takes the result over as entries of its
own, so all else that reads the branch needs no rule for forks, `/tree` or hand-overs.
"""

import asyncio
import os
from contextlib import suppress
from pathlib import Path

from pith.host.protocol.services import Append, Edit
from pith.host.session import PiSession
from pith.loop.assembly import revision
from pith.loop.forgettable import blanks
from pith.session.entries import FORGET_ENTRY


def link(session: PiSession) -> None:
    """List this session where its relatives find it, and notice that they must catch up."""
    if file := session.hello.session_file:
        linked = session.files.places.linked_sessions
        with suppress(OSError):  # Relatives in the same folder are found without the list.
            linked.parent.mkdir(exist_ok=True)
            with linked.open("ab") as lines:
                lines.write(os.fsencode(Path(session.hello.cwd, file)) + b"\n")


async def catch_up(session: PiSession, *, has_moved: bool = False) -> None:
    """Take over what has been forgotten elsewhere. Without news, this costs one `stat`."""
    if not session.is_active:
        return
    async with session.catching_up:
        size = 0
        with suppress(OSError):
            size = session.files.places.linked_sessions.stat().st_size
        has_news = size != session.linked_size and bool(size or session.hello.parent_session)
        if has_moved or has_news:
            from pith.host import recalling  # It is kept out of most start-ups.

            if has_moved or await asyncio.to_thread(recalling.relatives_may_hide, session.hello):
                for name in await recalling.with_history(session, lambda each: each.forgotten):
                    session.bridge.tell(Append(FORGET_ENTRY, {"id": name}))
                await show_corrections(session)
        elif session.cache.load_has_ended and blanks(session.cache.current()):
            await show_corrections(session)
        session.linked_size = size


async def show_corrections(session: PiSession) -> None:
    """Make the context agree with the pins and the forgetting.

    During a run nothing is saved. The next request then brings the revision, and the next prompt
    the blanks.
    """
    await session.refresh()
    if edits := blanks(await session.cache.branch()):
        session.bridge.tell(Edit(edits))
        await session.refresh()
    situation = await session.situation()
    if revised := revision(situation.branch, situation.sizes):
        await session.commit(revised)
