"""What the bridge sends. Each call but `Hello` and `Closed` comes with Pi's state."""

from typing import Any, Literal, get_args

from msgspec import field

from pith.checkpoint.calls import FileLists
from pith.host.protocol import Call, EngineMemory, Json, Message, ModelReply, PrivatePart
from pith.loop import events as loop
from pith.loop.assembly import Compaction
from pith.session.messages import Record, Usage


class Hello(Call[int]):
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


# The course of a run


class Input(Call[None]):
    """Someone has sent a prompt. Pi has not expanded or queued it yet."""

    text: str
    source: str
    is_queued: bool


class Incoming(Call[None]):
    """A prompt, a queued message or an extension's message, which is not an entry yet."""

    message: Json
    pi_tokens: float | None = None


class LastMessage(Call[None]):
    """A turn's last message, which is not an entry yet."""

    message: Json
    too_long: bool


class Drafts(Record):
    """Entries for Pi to save at the end of a turn or a run."""

    drafts: list[Json]
    continue_run: bool = False


class TurnEnd(Call[Drafts | None]):
    outcome: str
    drafts: list[Json]  # These are from the extensions that came before Pith.


class HookAnswer(Record):
    """With neither field set, the compaction is cancelled."""

    compaction: Compaction | None = None
    leave_to_pi: FileLists | None = None  # Pi should carry these files on.


RunEvent = Input | Incoming | LastMessage | TurnEnd
# The bridge sends these events of the loop as they are. Beside each is what it is answered with.
LOOP_EVENTS: dict[type[loop.Event], Any] = {
    loop.Changed: None,
    loop.RunStarting: None,
    loop.BeforeRequest: Compaction | None,  # It is saved at once, and the request is made from it.
    loop.ToolCalled: str | None,  # The call is blocked for this reason.
    loop.PiAsks: HookAnswer,
    loop.Settled: None,
    loop.BeforeRunEnds: Drafts | None,
    loop.RunEnded: None,
    loop.Closed: None,
}


# What the user or the agent asks for


class LeftSummary(Record, omit_defaults=True):
    summary: str
    details: Json
    usage: Usage | None = None


class TreeAnswer(Record, omit_defaults=True):
    """With neither field set, Pi does what it would do without Pith."""

    summary: LeftSummary | None = None
    cancel: bool = False


class BeforeTree(Call[TreeAnswer]):
    """The user is leaving the branch, and wants a summary of it."""

    common_ancestor_id: str | None
    instructions: str = ""


class AfterTree(Call[None]):
    old_leaf_id: str | None
    has_summary: bool


class RecallAnswer(Record):
    text: str
    images_of: str | None
    images: list[Json]  # These are from another session, whose entries Pi does not have.


class Recall(Call[RecallAnswer]):
    query: str | None = None
    id: str | None = None
    all: bool = False


class NewSession(Record):
    """The bridge starts it once the command has ended, since that ends the engine."""

    entries: list[tuple[str, Any]]  # Each is a custom entry's type and data.
    compaction: Compaction
    warning: str
    first_message: str


class Command(Call[NewSession | None]):
    name: str
    args: str


class Completion(Record):
    value: str
    label: str
    description: str


class Complete(Call[list[Completion] | None]):
    name: str
    prefix: str


Errand = BeforeTree | AfterTree | Recall | Command | Complete
CALLS = {kind.__name__: kind for kind in (*get_args(Hello | RunEvent | Errand), *LOOP_EVENTS)}


# Reports on the requests of a job


class JobRequest(Record):
    job_id: str
    request_id: str
    provider: str
    model: str
    base_url: str
    thinking_level: str
    message_count: int
    is_fork: bool
    max_tokens: int | None = None


class RequestStarted(Message):
    request: JobRequest


class RequestProgressed(Message):
    request: JobRequest
    characters: int  # The reply's text is so long by now. It is 0 while the model thinks.


class RequestEnded(Message):
    request: JobRequest
    reply: ModelReply
    duration_ms: int


Report = RequestStarted | RequestProgressed | RequestEnded
