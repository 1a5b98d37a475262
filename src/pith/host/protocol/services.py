"""What the engine asks the bridge to do."""

from typing import Any, Literal

from pith.checkpoint.calls import FileLists
from pith.host.protocol import Call, EngineMemory, Json, Message, Model, ModelReply, PiState
from pith.host.protocol.screens import Answer, Entry, Menu, Page
from pith.loop.assembly import Compaction
from pith.loop.state import Reason, Watchable
from pith.session.messages import Record, Usage

Level = Literal["info", "warning", "error"]

# Looking things up


class GetState(Call[PiState]):
    pass


class GetBranch(Call[list[Json]]):
    pass


class TrustFacts(Record):
    trusted: bool
    saved: bool | None
    by_default: str
    asked: bool
    approved: bool | None = None

    @property
    def was_decided(self) -> bool:
        """Pi trusts a folder unasked where `.pi` holds only files that Pi does not know."""
        decided = self.saved or self.approved or self.asked
        return self.trusted and bool(
            decided or (self.by_default == "always" and self.saved is None)
        )


class GetTrust(Call[TrustFacts]):
    pass


class GetModel(Call[Model | None]):
    provider: str
    id: str
    level: str
    route: bool  # For a virtual model, answer with the one that a summary would be sent to.


class Catalogue(Record):
    all: list[Model]
    scoped: list[str]


class GetModels(Call[Catalogue]):
    pass


class Defaults(Record):
    level: str
    model: str | None = None


class GetDefaults(Call[Defaults]):
    """The model and the thinking level that a new session would have."""


# Asking a model


class PromptBody(Record, tag="prompt"):
    system: str
    user: str


class NativeBody(Record, tag="native"):
    """For Pi's own `compact()`."""

    preparation: Json
    instructions: str


class ForkBody(Record, tag="fork"):
    number: int  # The conversation's request has this number.
    path: list[str | int]  # It leads to the list that takes the items.
    items: list[Json]
    before: list[Json]  # An item stays last if it has all the fields of one of these.
    effort: Json | None  # This item comes last, in place of one with the same keys.
    has_images: bool


class Summarized(Record):
    replies: list[ModelReply]  # Every request has one, also those that Pi retried.
    summary: str | None = None  # Pi's `compact()` has made this of them.
    error: str | None = None


class Summarize(Call[Summarized]):
    job_id: str
    provider: str
    id: str
    level: str
    reply_limit: int  # This is in tokens, and Pi may lower it further.
    body: PromptBody | NativeBody | ForkBody
    headers: dict[str, str]


class PrimeCache(Call[None]):
    """Send the present context to the conversation's model, and ask for no reply."""


# Changing the session


class Append(Message):
    custom_type: str
    data: Any


class AddUsage(Message):
    provider: str
    model: str
    usage: Usage
    note: str
    kind: str = "compaction"


class Steer(Message):
    content: str
    custom_type: str = "pith-continue"
    display: bool = True


class Compact(Call[None]):
    """Pi's `/compact`. It is answered when that has ended, however it went."""

    instructions: str


class Commit(Call[None]):
    """Save a compaction while Pi is idle, unless the leaf has moved."""

    leaf_id: str | None
    compaction: Compaction


class Edit(Message):
    """Save these drafts of `context_edit` entries, if Pi is idle."""

    drafts: list[Json]


class WaitForIdle(Call[None]):
    pass


# Other extensions


class Emit(Message):
    channel: str
    data: Any


class Gate(Record):
    cancel: bool
    handoff_entry_id: Any = None
    rival: str = ""  # The extension at this path has cancelled, or else has written a summary.


class Preparation(Record):
    """Pi's `preparation`, with ids for the bridge to turn into messages."""

    first_kept_entry_id: str
    history_ids: list[str]
    turn_prefix_ids: list[str]
    is_split_turn: bool
    tokens_before: int
    files: FileLists
    previous_summary: str | None


class HandOff(Call[Gate]):
    """They may act before a compaction, stop it, or write its summary."""

    reason: Reason
    instructions: str
    preparation: Preparation | None  # It is None inside Pi's hook, whose own event is passed on.
    asks_rivals: bool  # It is False where Pith leaves compaction to Pi in any case.
    channel: str = "compact-handoff:before-compact"


# The screen


class Notify(Message):
    text: str
    level: Level
    stderr: bool  # It goes to stderr where Pi has no UI.
    after_redraw: bool = False


class View(Message):
    """All that the engine wants in force. It is sent again whenever a part changes."""

    watch: list[Watchable]
    # The thinking of these models is left out once anything before it has changed. A system message
    # is such a change if it has one of the model's fields.
    bound_thinking: dict[str, list[str]]
    joins_summary_to_prompt: bool
    status: list[str]
    waiting: str | None  # What the agent is waiting for. `{seconds}` in it is kept up to date.
    tool: Json | None
    forbids_fallback: bool  # Pi must not compact by itself if the engine fails.
    memory: EngineMemory


class HoldPanel(Call[None]):
    """It opens a panel, which closes when this call is cancelled or the engine dies."""

    panel: str


class ShowScreen(Call[Answer]):
    panel: str
    screen: Menu | Entry | Page


class GetTyped(Call[str]):
    """What the user has typed into Pi's editor, and not yet sent."""


class SelectDialog(Call[str | None]):
    title: str
    options: list[str]


class EditDialog(Call[str | None]):
    title: str
    value: str
