"""A conversation that can be compacted again and again, and never forgets what it dropped."""

import json
import os
import time
import uuid
from collections.abc import Iterable
from datetime import UTC, datetime
from functools import reduce
from pathlib import Path
from typing import Any, Generic, Literal, TypeVar

import msgspec

from pith.api import compacting, records
from pith.api.chat import ChatReader, Json, plain
from pith.api.compacting import CallableSummarizer, Compacted, ModelSource, Summarize
from pith.api.outgoing import chat_context
from pith.budgets import ASSUMED_WINDOW, Limits, PiSettings
from pith.checkpoint.pins import new_pin, pins
from pith.errors import ConfigError, SessionError
from pith.loop.assembly import Compaction, revision
from pith.loop.forgettable import id_to_forget, with_sources
from pith.loop.situation import Situation
from pith.loop.snapshot import Setup
from pith.policy.policy import STYLES, Policy, SavedPrompt, StyleName
from pith.policy.writing import write_text
from pith.recall.answers import recall
from pith.recall.documents import Reach, open_entry, split_id
from pith.recall.finding import Hit, search
from pith.session.branch import Branch, Tree
from pith.session.entries import FORGET_ENTRY, PIN_ENTRY, parse_entry
from pith.session.file import FORMAT, read_records
from pith.session.messages import SystemMessage
from pith.session.stored import inherited

M = TypeVar("M")
N = TypeVar("N")
_IS_CHAT = "pithChat"  # This key marks the header of a session made from chat messages.


class Session(Generic[M]):
    """Made by `load` or `from_messages`. `M` is the type of the caller's messages."""

    def __init__(self, header: Json, source: Path | None = None) -> None:
        self._header, self._source = header, source
        self._is_chat = bool(header.get(_IS_CHAT))
        self._records: list[Json] = []
        self._by_id: dict[str, Json] = {}
        self._tree = Tree(str(header.get("cwd", "")))
        self._reader = ChatReader()

    @staticmethod
    def load(path: str | os.PathLike[str]) -> "Session[dict[str, Any]]":
        """Read a session file of Pi's, or one that `save` wrote. The file is never changed."""
        found = read_records(Path(path))
        session: Session[Json] = Session(next(found), Path(path).absolute())
        if session._is_chat:
            found = session._reader.read_again(found)
        for record in found:
            session._add(record)
        return session

    @staticmethod
    def from_messages(messages: Iterable[N] = ()) -> "Session[N]":
        """Start from messages of OpenAI's Chat Completions or Anthropic's Messages API."""
        header = {"type": "session", "version": FORMAT, "cwd": "", _IS_CHAT: True}
        session: Session[N] = Session(header | _identity())
        session.extend(messages)
        return session

    @property
    def tokens(self) -> int:
        """An estimate of the size of `messages()`."""
        return self.branch.tokens()

    def append(self, message: M) -> None:
        self.extend([message])

    def extend(self, messages: Iterable[M]) -> None:
        """Add the conversation's next messages: all of them, or none if one cannot be read."""
        if not self._is_chat:
            raise SessionError("this session is Pi's, and only Pi adds messages to it")
        for kind, fields in self._reader.read_all(messages):
            self._append(kind, fields)

    def messages(self, *, keep_thinking: bool = False) -> list[M]:
        """What to send to the model now: system messages, the checkpoint and the kept messages.

        They are the objects that were given, or copies where the provider would reject those.
        Replies from before the latest compaction lose their citations and, unless `keep_thinking`,
        their signed thinking. For a session of Pi's they are Pi's own messages.
        """
        if self._is_chat:
            return chat_context(self.branch, self._by_id, keep_thinking=keep_thinking)
        found: Iterable[Any] = records.pi_context(self.branch, self._by_id)
        return list(found)

    async def compact(
        self,
        summarize: Summarize | None = None,
        *,
        style: StyleName | None = None,
        instructions: str = "",
        prompt: str | None = None,
        summary_tokens: int | None = None,
        keep_tokens: int = PiSettings().keep_recent_tokens,
        window: int = ASSUMED_WINDOW,
        summarizer_window: int | None = None,
        timeout_seconds: float | None = None,
        on_error: Literal["cancel", "extractive"] = "cancel",
        recall_tool: bool = False,
    ) -> Compacted:
        """Replace older messages with a checkpoint. If this raises, the session is unchanged.

        The style is `custom` given a `prompt`, else `pith` given a summarizer, else `extractive`.
        """
        policy = Policy(
            style=style or ("custom" if prompt else "pith" if summarize else "extractive"),
            prompt=SavedPrompt("inline", "", "", prompt) if prompt else None,
            summary_tokens=summary_tokens,
            timeout_seconds=timeout_seconds,
            on_error=on_error,
            recall=recall_tool,
        )
        _check_policy(policy, summarize)
        _at_least(0, keep_tokens=keep_tokens, timeout_seconds=timeout_seconds)
        _at_least(100, summary_tokens=summary_tokens)
        _at_least(1000, window=window, summarizer_window=summarizer_window)
        settings = PiSettings(keep_recent_tokens=keep_tokens)
        summarizer = CallableSummarizer(summarize, Limits(summarizer_window or window))
        return await self.compact_by(policy, Limits(window), settings, summarizer, instructions)

    def recall(
        self, query: str | None = None, *, id: str | None = None, everything: bool = False
    ) -> str:
        """The answer of the `pith_recall` tool: matches for a query, or a page of one entry."""
        return recall(self._reach(), query=query, entry_id=id, everything=everything).text

    def images(self, id: str) -> list[dict[str, Any]]:
        """The image blocks of the entry that `recall` opens for this id, as they were given."""
        holder = open_entry(self._reach(), id).images_of
        return records.images_of(self.branch, self._by_id, holder) if holder else []

    def search(self, query: str, limit: int = 8, *, everything: bool = False) -> list[Hit]:
        """The best matches among what was dropped, or with `everything` among all messages."""
        return search(self.branch, query, limit, everything=everything)

    @property
    def pins(self) -> dict[str, str]:
        """The pinned texts, by id."""
        return {pin.id: pin.text for pin in pins(self.branch)}

    def pin(self, text: str) -> str:
        """Keep a text or the file `@PATH` in every checkpoint from now. Returns the pin's id."""
        pin = new_pin(self.branch, text)
        self._correct(PIN_ENTRY, pin.stored)
        return pin.id

    def forget(self, id: str) -> None:
        """Remove a pin, a note or a dropped message from the checkpoint, later ones and recall."""
        wanted = id_to_forget(self.branch, split_id(self.branch, id)[0])
        self._correct(FORGET_ENTRY, *({"id": name} for name in with_sources(self.branch, wanted)))

    def save(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write the whole history, atomically. Pi's own file is never the target.

        A copy of Pi's session names the current folder if the recorded one is gone, since Pi
        does not resume a session without its folder.
        """
        source = None if self._is_chat else self._source
        check_target(Path(path), source, overwrite=overwrite, remedy="overwrite=True")
        header = self._header
        if source:  # A copy is a session of its own, as a fork is, so that an id names one file.
            moved = {} if self.has_folder else {"cwd": str(Path.cwd())}
            header = header | moved | _identity() | {"parentSession": str(source)}
        encode = json.JSONEncoder(separators=(",", ":"), default=plain).encode
        write_text(Path(path), "".join(encode(each) + "\n" for each in [header, *self._records]))

    # These serve the `pith` command, which has a policy from files and reaches models through Pi.

    @property
    def branch(self) -> Branch:
        return self._tree.branch()

    @property
    def has_folder(self) -> bool:
        return bool(self._tree.cwd) and os.path.isdir(self._tree.cwd)  # noqa: PTH112 (never raises)

    @property
    def thinking_level(self) -> str | None:
        found = (self._by_id[entry.id].get("thinkingLevel") for entry in self.branch.entries[::-1])
        level = next(filter(None, found), self._header.get("thinkingLevel"))
        return level if isinstance(level, str) else None

    async def compact_by(
        self,
        policy: Policy,
        limits: Limits,
        pi: PiSettings,
        models: ModelSource | None = None,
        instructions: str = "",
    ) -> Compacted:
        models = models or CallableSummarizer(None, limits)
        setup = Setup(policy, limits, pi, has_recall=bool(policy.recall))
        compact = compacting.to_fit if self._is_chat and self.branch.entries else compacting.once
        result, entry, edits = await compact(Situation(self.branch, setup), models, instructions)
        for edit in edits:
            replacement = msgspec.to_builtins(edit.replacement)
            self._append("context_edit", {"targetId": edit.target_id, "replacement": replacement})
        self._append_compaction(entry)
        return result

    def _reach(self) -> Reach:
        reach = Reach(self.branch)
        if inherited(self.branch).session_id:
            reach.problems.append(
                "This session continues earlier sessions, which were not searched. "
                "`pith recall` searches them too."
            )
        return reach

    def _correct(self, custom_type: str, *entries: Json) -> None:
        for data in entries:
            self._append("custom", {"customType": custom_type, "data": data})
        self._append_compaction(revision(self.branch, Situation(self.branch, Setup()).sizes))

    def _append_compaction(self, compaction: Compaction | None) -> None:
        if compaction:
            self._append("compaction", msgspec.to_builtins(compaction) | {"fromHook": True})

    def _append(self, kind: str, fields: Json) -> None:
        if kind == "compaction":
            fields = fields | _system_checkpoint(self.branch)
        number = len(self._records) + 1
        while (entry_id := f"{number:08x}") in self._tree.entries:
            number += 1
        links = {"id": entry_id, "parentId": self._tree.leaf_id}
        self._add({"type": kind, **links, "timestamp": _now(), **fields})
        self._tree.branch()  # A compaction that is under way sees the branch grow.

    def _add(self, record: Json) -> None:
        self._records.append(record)
        self._tree.add(entry := parse_entry(record))
        self._by_id[entry.id] = record


def check_target(path: Path, source: Path | None, *, overwrite: bool, remedy: str) -> None:
    """Refuse a path whose writing would lose something. `remedy` is how to allow overwriting."""
    try:
        if source and path.exists() and source.exists() and path.samefile(source):
            raise SessionError(f"{path} is the session that was read, which Pith never changes")
        if path.exists() and not path.is_file():
            raise SessionError(f"{path} is not a regular file")
        if not path.parent.is_dir() or not os.access(path.parent, os.W_OK):
            raise SessionError(f"cannot write {path}: its folder is missing or read-only")
    except OSError as error:
        raise SessionError(f"cannot write {path}: {error.strerror}") from error
    if os.path.lexists(path) and not overwrite:
        raise SessionError(f"{path} exists; choose another name, or replace it with {remedy}")


def _check_policy(policy: Policy, summarize: Summarize | None) -> None:
    if policy.style not in STYLES:
        raise ConfigError(f"style is {policy.style!r}, but must be one of {', '.join(STYLES)}")
    style = STYLES[policy.style]
    if style.request == "pi":
        raise ConfigError('the style "native" is Pi\'s own; run `pith compact`, or use another')
    if style.uses_model and summarize is None:
        raise ConfigError(f'the style "{policy.style}" needs a summarizer')
    if style.takes_prompt != (policy.prompt is not None):
        raise ConfigError('the style "custom" needs a prompt, and no other style takes one')
    if policy.on_error not in ("cancel", "extractive"):
        raise ConfigError(f'on_error is {policy.on_error!r}, but must be "cancel" or "extractive"')


def _at_least(minimum: int, **values: float | None) -> None:
    for name, value in values.items():
        if value is not None and value < minimum:
            raise ConfigError(f"{name} is {value}, but must be {minimum} or more")


def _identity() -> Json:
    """These fields of a header make a session one of its own."""
    return {"id": str(uuid.uuid4()), "timestamp": _now()}


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def _system_checkpoint(branch: Branch) -> Json:
    """The prompt and tools in force, which Pi stores with each compaction."""
    updates = [message for message in branch.messages() if isinstance(message, SystemMessage)]
    if not updates:
        return {}
    system = reduce(SystemMessage.then, updates, SystemMessage())
    system.sections = {name: text for name, text in system.sections.items() if text is not None}
    stored = {key: value for key, value in msgspec.to_builtins(system).items() if value}
    return {"systemMessage": {"content": "", **stored, "timestamp": round(1000 * time.time())}}
