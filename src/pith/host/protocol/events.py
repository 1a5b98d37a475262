"""What the bridge sends. Each call but `Hello` and `Close` comes with Pi's state."""

from typing import Any, Literal

from msgspec import field

from pith.host.protocol import (
    Call,
    EngineMemory,
    FilePaths,
    JobRequest,
    Json,
    Message,
    ModelReply,
    PrivatePart,
)
from pith.loop.assembly import Compaction
from pith.loop.state import Reason
from pith.session.messages import Record, Usage


class Hello(Call[int], tag="hello"):
    """The answer is the engine's process id."""

    protocol: int
    agent_dir: str
    cwd: str
    mode: Literal["tui", "rpc", "json", "print"]
    session_id: str = ""
    session_file: str | None = None
    parent_session: str = ""
    is_new_fork: bool = False
    can_bill: bool = False  # Pi has `appendUsage` from 1.8.0.
    taken_commands: list[str] = field(default_factory=list)
    lost_parts: list[PrivatePart] = field(default_factory=list)
    memory: EngineMemory = field(default_factory=EngineMemory)

    @property
    def is_headless(self) -> bool:
        return self.mode in ("json", "print")


class Close(Call[None], tag="close"):
    pass


class Changed(Call[None], tag="changed"):
    """The session has begun, or its model has changed."""


class LeftSummary(Record, omit_defaults=True):
    summary: str
    details: Json
    usage: Usage | None = None


class TreeAnswer(Record, omit_defaults=True):
    """With neither field set, Pi does what it would do without Pith."""

    summary: LeftSummary | None = None
    cancel: bool = False


class BeforeTree(Call[TreeAnswer], tag="before_tree"):
    """The user is leaving the branch, and wants a summary of it."""

    common_ancestor_id: str | None
    instructions: str = ""


class AfterTree(Call[None], tag="after_tree"):
    old_leaf_id: str | None
    has_summary: bool


class Input(Call[None], tag="input"):
    """Someone has sent a prompt. Pi has not expanded or queued it yet."""

    text: str
    source: str
    is_queued: bool


class RunStarting(Call[None], tag="run_starting"):
    pass


class Incoming(Call[None], tag="incoming"):
    """A prompt, a queued message or an extension's message, which is not an entry yet."""

    message: Json
    pi_tokens: float | None = None


class LastMessage(Call[None], tag="last_message"):
    """A turn's last message, which is not an entry yet."""

    message: Json
    too_long: bool


class Drafts(Record):
    """Entries for Pi to save at the end of a turn or a run."""

    drafts: list[Json]
    continue_run: bool = False


class TurnEnd(Call[Drafts | None], tag="turn_end"):
    outcome: str
    drafts: list[Json]  # These are from the extensions that came before Pith.


class BeforeSettle(Call[Drafts | None], tag="before_settle"):
    """The run is about to end."""

    outcome: str


class RunEnded(Call[None], tag="run_ended"):
    """The agent is idle, and nothing is queued."""


class HookAnswer(Record):
    """With neither field set, the compaction is cancelled."""

    compaction: Compaction | None = None
    leave_to_pi: FilePaths | None = None  # Pi should carry these files on.


class BeforeCompact(Call[HookAnswer], tag="before_compact"):
    """Pi's own hook: for `/compact`, for Pi's threshold and for an overflow."""

    reason: Reason
    instructions: str = ""


class AfterOffer(Call[None], tag="after_offer"):
    """Pi has saved the compaction that it was offered, or someone else's, or none."""


class BeforeRequest(Call[Compaction | None], tag="before_request"):
    """The answer is saved at once, and this request is made from it."""


class Blocked(Record):
    reason: str


class ToolCalled(Call[Blocked | None], tag="tool_call"):
    pass


class RecallAnswer(Record):
    text: str
    images_of: str | None
    images: list[Json]  # These are from another session, whose entries Pi does not have.


class Recall(Call[RecallAnswer], tag="recall"):
    query: str | None = None
    id: str | None = None
    all: bool = False


class CustomData(Record):
    custom_type: str
    data: Any


class NewSession(Record):
    """The bridge starts it once the command has ended, since that ends the engine."""

    entries: list[CustomData]
    compaction: Compaction
    warning: str
    first_message: str


class Command(Call[NewSession | None], tag="command"):
    name: str
    args: str


class Completion(Record):
    value: str
    label: str
    description: str


class Complete(Call[list[Completion] | None], tag="complete"):
    name: str
    prefix: str


class RequestStarted(Message, tag="request_start"):
    request: JobRequest


class RequestProgressed(Message, tag="request_progress"):
    request: JobRequest
    characters: int  # The reply's text is so long by now. It is 0 while the model thinks.


class RequestEnded(Message, tag="request_end"):
    request: JobRequest
    reply: ModelReply
    duration_ms: int


Event = (
    Hello
    | Close
    | Changed
    | BeforeTree
    | AfterTree
    | Input
    | RunStarting
    | Incoming
    | LastMessage
    | TurnEnd
    | BeforeSettle
    | RunEnded
    | BeforeCompact
    | AfterOffer
    | BeforeRequest
    | ToolCalled
    | Recall
    | Command
    | Complete
)
Report = RequestStarted | RequestProgressed | RequestEnded
