"""One path through a session, and what the model sees of it.

    entries:  0 ........ start ......... compaction ........ end
              |- dropped -|- kept tail -|            |- newer -|

The context is the latest compaction's summary, then the entries from `start` on, with each
`context_edit` applied. Entries are named by position: their index on the branch.
"""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Generic, NamedTuple, TypeVar
from weakref import WeakKeyDictionary

from msgspec.structs import replace

from pith.errors import SessionError
from pith.session.entries import (
    FORGET_ENTRY,
    PIN_ENTRY,
    CompactionEntry,
    ContextEdit,
    CustomEntry,
    Entry,
    MessageEntry,
    UsageEntry,
    is_own_shortening,
    marked_timestamp,
)
from pith.session.messages import (
    AssistantMessage,
    BashExecution,
    CompactionSummary,
    ContentMessage,
    CustomMessage,
    Message,
    SystemMessage,
    ToolResult,
    UnknownMessage,
    UserMessage,
)
from pith.session.tokens import Scale, Size, size_of

T = TypeVar("T")

_NO_SIZE = Size(0, 0, 0)
_SHORTEST_PAUSE_MS = 60_000


class Item(NamedTuple):
    """A message of the conversation, with the id of its entry."""

    id: str
    message: Message


class Branch:
    def __init__(
        self, entries: Iterable[Entry] = (), cwd: str = "", *, is_measured: bool = True
    ) -> None:
        """A branch that is only searched need not be measured against the reported usage."""
        self.cwd, self.is_measured = cwd, is_measured
        self.entries: list[Entry] = []
        self.positions: dict[str, int] = {}
        self.compactions: list[CompactionEntry] = []
        self.edits: list[ContextEdit] = []
        self.custom_entries: list[CustomEntry] = []
        self.corrections = 0  # How often the user has pinned or forgotten something.
        self.forgotten: set[str] = set()
        self.user_positions: list[int] = []  # Of the messages that the user sent.
        self.reply_positions: list[int] = []
        self.result_positions: list[int] = []
        self.start = 0
        self.turns_since_compaction = 0
        self.scale = Scale()
        # Each model has found the conversation in its cache after a pause of so many seconds.
        self.warm_pauses: dict[str, float] = {}
        self.system = SystemMessage()  # This has the prompt and the tools in force.
        self._system_size = _NO_SIZE
        self._first_overhead: int | None = None
        self._edits_of: dict[str, list[ContextEdit]] = {}
        self._sizes: dict[int, Size] = {}
        self._marked_timestamp: object = None
        self._sent_by_extension: set[str] = set()
        # The latest reply whose reported usage still describes the context, and its position.
        self._anchor: tuple[int, AssistantMessage] | None = None
        for entry in entries:
            self.append(entry)

    def __len__(self) -> int:
        return len(self.entries)

    @property
    def compaction(self) -> CompactionEntry | None:
        return self.compactions[-1] if self.compactions else None

    def append(self, entry: Entry) -> None:
        position = self.positions[entry.id] = len(self.entries)
        self.entries.append(entry)
        # Nearly all entries are of these two kinds, and `match` takes several times as long.
        message = entry.message if isinstance(entry, MessageEntry) else None
        if isinstance(message, AssistantMessage):
            self.reply_positions.append(position)
            self.turns_since_compaction += 1
            if self.is_measured and message.reported_tokens:
                self._calibrate(position, message)
        elif isinstance(message, ToolResult):
            self.result_positions.append(position)
        else:
            self._take_in(position, entry)

    def _take_in(self, position: int, entry: Entry) -> None:
        match entry:
            case MessageEntry(message=UserMessage(timestamp=timestamp)):
                if timestamp == self._marked_timestamp:
                    self._sent_by_extension.add(entry.id)
                else:
                    self.user_positions.append(position)
                self._marked_timestamp = None
            case CustomEntry():
                self.custom_entries.append(entry)
                self.corrections += entry.custom_type in (PIN_ENTRY, FORGET_ENTRY)
                if entry.custom_type == FORGET_ENTRY:
                    self.forgotten.add(entry.text_field("id"))
                self._marked_timestamp = marked_timestamp(entry) or self._marked_timestamp
            case MessageEntry(message=SystemMessage() as update):
                self._set_system(self.system.then(update))
            case CompactionEntry():
                self.compactions.append(entry)
                self.start = self.first_kept(entry)
                self._set_system(entry.system_message or SystemMessage())
                self.turns_since_compaction = 0
                self._anchor = None
            case ContextEdit():
                self.edits.append(entry)
                self._edits_of.setdefault(entry.target_id, []).append(entry)
                self._sizes.pop(self.positions.get(entry.target_id, -1), None)
                self._anchor = None

    def followed_by(self, entries: Iterable[Entry]) -> "Branch":
        """A copy with more entries, to see what they would do."""
        return Branch([*self.entries, *entries], self.cwd, is_measured=self.is_measured)

    def first_kept(self, compaction: CompactionEntry) -> int:
        """Where a compaction's kept tail starts. With an unknown id it keeps nothing."""
        own = self.positions[compaction.id]
        return min(self.positions.get(compaction.first_kept_entry_id or "", own), own)

    def custom_since(self, position: int, *types: str) -> list[CustomEntry]:
        """The `custom` entries of these types from a position on."""
        first = bisect_left(self.custom_entries, position, key=lambda e: self.positions[e.id])
        return [entry for entry in self.custom_entries[first:] if entry.custom_type in types]

    # The projection

    def message(self, position: int) -> Message | None:
        """What the entry gives the model while it is in the context."""
        entry = self.entries[position]
        return _edited(entry, self._edits_of.get(entry.id))

    def context(self) -> list[int]:
        """The positions that follow the summary in the context."""
        if self.compaction is None:
            return list(range(len(self)))
        own = self.positions[self.compaction.id]
        kept = [p for p in range(self.start, own) if not isinstance(self.message(p), SystemMessage)]
        return kept + list(range(own + 1, len(self)))

    def messages(self) -> list[Message]:
        """The context, as Pi projects it."""
        projected = [m for p in self.context() if (m := self.message(p)) is not None]
        if self.compaction is None:
            return projected
        system = [self.compaction.system_message] if self.compaction.system_message else []
        return [*system, CompactionSummary(summary=self.compaction.summary), *projected]

    def history(self, start: int = 0, end: int | None = None, *, whole: bool = True) -> list[Item]:
        """The conversation between two positions, in the context or not."""
        return [
            Item(self.entries[position].id, message)
            for position in range(len(self))[start:end]
            if (message := self.recorded(position, whole=whole)) is not None
        ]

    def has_history(self, start: int = 0, end: int | None = None) -> bool:
        return any(self.recorded(position) is not None for position in range(len(self))[start:end])

    def recorded(self, position: int, *, whole: bool = True) -> Message | None:
        """An entry's message as summaries, checkpoints and recall may read it.

        They never see `!!` commands, system messages, what the user has forgotten, or what an
        edit removed or replaced. With `whole`, a result that Pith shortened is given in full.
        """
        entry = self.entries[position]
        if entry.id in self.forgotten:
            return None
        edits = self._edits_of.get(entry.id)
        message = _edited(entry, _without_shortenings(edits) if edits and whole else edits)
        if isinstance(message, (AssistantMessage, ToolResult)):
            return message
        match message:
            case SystemMessage() | UnknownMessage() | BashExecution(exclude_from_context=True):
                return None
            case UserMessage() if entry.id in self._sent_by_extension:
                return CustomMessage(content=message.content)
        return message

    def is_intact(self, position: int) -> bool:
        """Whether nobody has removed, replaced or forgotten the entry."""
        entry_id = self.entries[position].id
        return entry_id not in self.forgotten and self.content_holder(entry_id) == entry_id

    def content_holder(self, entry_id: str) -> str:
        """The id of the entry that has this entry's recorded content: itself, or an edit."""
        edits = self._edits_of.get(entry_id)
        return kept[-1].id if edits and (kept := _without_shortenings(edits)) else entry_id

    def edits_before(self, end: int) -> list[ContextEdit]:
        """What others have removed or replaced among the entries before a position."""
        return [
            edit
            for edit in self.edits
            if self.positions.get(edit.target_id, end) < end and not is_own_shortening(edit)
        ]

    # Sizes

    def size(self, position: int) -> Size:
        if (size := self._sizes.get(position)) is None:
            message = self.message(position)
            size = self._sizes[position] = _NO_SIZE if message is None else size_of(message)
        return size

    def span_tokens(self, start: int, end: int | None = None) -> int:
        """The conversation's tokens between two positions, as the provider would count them."""
        return sum(map(self.scale.tokens, self._conversation_sizes(start, end)))

    def overhead_tokens(self) -> int:
        """What no compaction can remove: the system prompt and the tools."""
        return self.scale.tokens(self._system_size) or self._first_overhead or 0

    def summary_tokens(self) -> int:
        return self.scale.tokens(self._summary_size)

    def tokens_with(self, summary: str, start: int, end: int | None = None) -> int:
        """The size of a context made of `summary` and the entries between two positions."""
        summary_tokens = self.scale.tokens(size_of(CompactionSummary(summary=summary)))
        return self.overhead_tokens() + summary_tokens + self.span_tokens(start, end)

    def margin(self, tokens: int) -> int:
        """What Pi adds to a context of this size for the part that no provider has counted."""
        measured = self._anchor[1].reported_tokens if self._anchor else 0
        return round(max(0, tokens - measured) * (self.scale.caution - 1))

    def tokens(self, incoming: Message | None = None) -> int:
        """The best estimate of the context's size, with a message that is not yet an entry."""
        if isinstance(incoming, AssistantMessage) and incoming.reported_tokens:
            return incoming.reported_tokens
        extra = self.scale.tokens(size_of(incoming)) if incoming else 0
        if self._anchor is None:
            fixed = self.overhead_tokens() + self.summary_tokens()
            return fixed + self.span_tokens(self.start) + extra
        position, reply = self._anchor
        return reply.reported_tokens + self.span_tokens(position + 1) + extra

    def pi_tokens(self) -> int:
        """Pi's estimate of the context's size, which decides when Pi compacts."""
        if self._anchor is not None:
            position, reply = self._anchor
            newer = range(position + 1, len(self))
            return reply.reported_tokens + sum(self.size(p).pi_tokens for p in newer)
        sizes = [self._system_size, self._summary_size, *self._conversation_sizes(self.start)]
        return sum(size.pi_tokens for size in sizes)

    @property
    def _summary_size(self) -> Size:
        return size_of(CompactionSummary(self.compaction.summary)) if self.compaction else _NO_SIZE

    def _set_system(self, message: SystemMessage) -> None:
        self.system, self._system_size = message, size_of(message)

    def _conversation_sizes(self, start: int, end: int | None = None) -> list[Size]:
        return [
            self.size(position)
            for position, entry in enumerate(self.entries[start:end], start)
            if isinstance(entry, MessageEntry) and not isinstance(entry.message, SystemMessage)
        ]

    def _calibrate(self, position: int, reply: AssistantMessage) -> None:
        if self._anchor is not None:
            previous, earlier = self._anchor
            self.scale.learn(earlier, self._conversation_sizes(previous + 1, position), reply)
            if reply.timestamp - earlier.timestamp > _SHORTEST_PAUSE_MS:
                self._note_pause(previous, earlier, reply)
        elif self._first_overhead is None and not self.compactions:
            # Sessions from before Pi stored its system prompt show it only in the first count.
            self._first_overhead = max(0, reply.usage.prompt_tokens - self.span_tokens(0, position))
        self._anchor = position, reply

    def _note_pause(
        self, previous: int, earlier: AssistantMessage, reply: AssistantMessage
    ) -> None:
        """Another session may have kept the system prompt warm, so reading that proves nothing."""
        overhead, cached = self.overhead_tokens(), earlier.usage.prompt_tokens
        if reply.usage.cache_read > (overhead + cached) / 2 > 1.1 * overhead:
            last, *between = self.entries[previous:-1]
            # A refresh or a fork leaves one of these, and a failed request a reply.
            uses = [e for e in between if isinstance(e, UsageEntry | CustomEntry) or _is_reply(e)]
            used_at = max(earlier.timestamp / 1000, *(entry.seconds for entry in [last, *uses]))
            key = f"{reply.provider}/{reply.model}"
            pause = reply.timestamp / 1000 - used_at
            self.warm_pauses[key] = max(pause, self.warm_pauses.get(key, 0))


def _is_reply(entry: Entry) -> bool:
    return isinstance(entry, MessageEntry) and isinstance(entry.message, AssistantMessage)


def _without_shortenings(edits: list[ContextEdit]) -> list[ContextEdit]:
    return [edit for edit in edits if not is_own_shortening(edit)]


def _edited(entry: Entry, edits: list[ContextEdit] | None) -> Message | None:
    if not isinstance(entry, MessageEntry):
        return None
    if not edits:
        return entry.message
    if (replacement := edits[-1].replacement) is None:
        return None
    if isinstance(entry.message, ContentMessage) and not isinstance(entry.message, SystemMessage):
        return replace(entry.message, content=replacement.content)
    return entry.message


class Tree:
    """All entries of a session, and the branch that ends at a given leaf."""

    def __init__(self, cwd: str = "", *, is_measured: bool = True) -> None:
        self.cwd = cwd
        self.entries: dict[str, Entry] = {}
        self.leaf_id: str | None = None
        self._branch = Branch(cwd=cwd, is_measured=is_measured)

    def add(self, entry: Entry) -> None:
        """Add an entry and make it the leaf, as Pi does."""
        self.entries[entry.id] = entry
        self.leaf_id = entry.id

    def extend(self, entries: Sequence[Entry]) -> None:
        self.entries.update({entry.id: entry for entry in entries})
        self.leaf_id = entries[-1].id if entries else self.leaf_id

    def branch(self) -> Branch:
        """The path from the root to the leaf.

        While the leaf only moves forward this is one object that grows, at a cost that does not
        depend on its length.
        """
        tip = self._branch.entries[-1] if self._branch.entries else None
        path, reaches_tip = self._path(self.leaf_id, tip)
        if not reaches_tip:
            self._branch = Branch(cwd=self.cwd, is_measured=self._branch.is_measured)
        for entry in path:
            self._branch.append(entry)
        return self._branch

    def branch_at(self, leaf_id: str | None) -> Branch:
        """The path from the root to any entry, as an object of its own."""
        return Branch(self._path(leaf_id)[0], self.cwd, is_measured=self._branch.is_measured)

    def _path(self, leaf_id: str | None, tip: Entry | None = None) -> tuple[list[Entry], bool]:
        """The entries after `tip` up to a leaf, and whether `tip` is on the way at all."""
        path: list[Entry] = []
        entry = None if leaf_id is None else self.entries.get(leaf_id)
        while entry is not None and entry is not tip:
            if len(path) == len(self.entries):
                raise SessionError(f"the session's entries form a cycle at {entry.id!r}")
            path.append(entry)
            entry = self.entries.get(entry.parent_id) if entry.parent_id else None
        return path[::-1], entry is tip


@dataclass
class _Known(Generic[T]):
    revision: tuple[int, int]
    end: int = 0
    positions: list[int] = field(default_factory=list)
    values: list[T] = field(default_factory=list)


class PerEntry(Generic[T]):
    """Values that are worked out from each entry of a branch, and remembered as it grows.

    `derive` gives the values for one position, and may read only the entries up to it.
    """

    def __init__(self, derive: Callable[[Branch, int], Iterable[T]]) -> None:
        self._derive = derive
        self._known: WeakKeyDictionary[Branch, _Known[T]] = WeakKeyDictionary()

    def before(self, branch: Branch, end: int) -> list[T]:
        # Only an edit or a forgetting changes what an earlier entry holds.
        revision = len(branch.edits), len(branch.forgotten)
        known = self._known.get(branch)
        if known is None or known.revision != revision:
            known = self._known[branch] = _Known(revision)
        for position in range(known.end, end):
            for value in self._derive(branch, position):
                known.positions.append(position)
                known.values.append(value)
            known.end = position + 1
        return known.values[: bisect_left(known.positions, end)]
