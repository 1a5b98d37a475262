"""Running recall beside Pi. It reads files in a thread, so that the engine goes on answering."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TypeVar
from weakref import WeakKeyDictionary

from pith.errors import SessionError
from pith.host.protocol.events import Hello, Recall, RecallAnswer
from pith.host.session import PiSession
from pith.recall.answers import recall
from pith.recall.documents import PAGE_TOKENS, has_key
from pith.recall.hidden import may_hide
from pith.recall.project import History
from pith.recall.sessions import SessionFile, default_folder, relatives, session_file
from pith.session.branch import Branch
from pith.session.file import images_in

T = TypeVar("T")

_PROGRESS_SECONDS = 0.25
_MIN_PAGE_TOKENS = 500

_THREAD = ThreadPoolExecutor(1)
# The engine's branch grows while a search runs, so the thread has a copy that only it touches.
_COPIES: WeakKeyDictionary[Branch, Branch] = WeakKeyDictionary()


async def answer_agent(session: PiSession, call: Recall) -> RecallAnswer:
    """Other sessions may not be meant for this provider, so the policy decides and not the call."""
    wants_project = has_key(call.id) if call.id and call.id.strip() else call.all
    is_project = wants_project and session.policy.recall == "project"
    ask = partial(recall, query=call.query, entry_id=call.id, page_tokens=page_tokens(session))

    def answer(history: History) -> RecallAnswer:
        text, images_of, other = ask(history)
        if other and images_of:
            return RecallAnswer(text, None, images_in(Path(other.path), images_of))
        return RecallAnswer(text, images_of, [])

    return await with_history(session, answer, is_project=is_project)


def page_tokens(session: PiSession) -> int:
    return max(min(PAGE_TOKENS, session.unread().budgets.tail // 2), _MIN_PAGE_TOKENS)


async def with_history(
    session: PiSession, work: Callable[[History], T], *, is_project: bool = False
) -> T:
    """The user sees the progress of `work` if it takes a while. Cancelling this ends it."""
    branch = await session.cache.branch()
    all_entries = session.cache.all_entries()
    length, is_over, doing = len(branch), threading.Event(), "Searching"

    def progress(text: str) -> None:
        nonlocal doing
        doing = text
        if is_over.is_set():
            raise CancelledError

    def run() -> T:
        copy = _COPIES.setdefault(branch, Branch(cwd=branch.cwd, is_measured=False))
        for entry in branch.entries[len(copy) : length]:
            copy.append(entry)
        file, root = _place(session.hello)
        return work(History(file, copy, root, is_project, progress, all_entries))

    running = asyncio.get_running_loop().run_in_executor(_THREAD, run)
    try:
        while not (await asyncio.wait([running], timeout=_PROGRESS_SECONDS))[0]:
            session.show_progress(f"{doing} (Esc cancels)")
        return running.result()
    finally:
        is_over.set()
        running.cancel()
        session.show_progress(None)


def relatives_may_hide(hello: Hello) -> bool:
    """This needs only headers and a look at some bytes, and not the session to be read."""
    file, root = _place(hello)
    if not (file.size or file.parent_path):
        return False
    with suppress(SessionError):
        return any(may_hide(other.path) for other in relatives([file], root))
    return True


def _place(hello: Hello) -> tuple[SessionFile, Path]:
    """The session's file, which Pi may not have written yet, and Pi's `sessions` folder."""
    root = Path(hello.agent_dir, "sessions").absolute()
    if hello.session_file is None:
        return SessionFile(default_folder(root, hello.cwd) / "-", cwd=hello.cwd), root
    path = Path(hello.cwd, hello.session_file)
    with suppress(SessionError):
        return session_file(path), root
    return SessionFile(path, cwd=hello.cwd, parent_path=hello.parent_session), root
