"""Pi's messages, with the fields that compaction reads. Image bytes and signatures are dropped."""

from typing import Any

from msgspec import Struct, field


class Record(Struct, rename="camel", gc=False):
    """A JSON object of Pi's, whose keys are camelCase."""


class FrozenRecord(Struct, rename="camel", frozen=True):
    """A `Record` that never changes."""


class Text(Record, tag="text"):
    text: str = ""


class Attachment(Text, tag="attachment"):
    """The text of a document that came with a chat message. Pi has no such block."""


class Image(Record, tag="image"):
    pass


class Encoded(Record, tag="encoded"):
    """The size of a PDF or other encoded data in a chat message. Pi has no such block."""

    tokens: int = 0


class Thinking(Record, tag="thinking"):
    thinking: str = ""


class ToolCall(Record, tag="toolCall"):
    id: str = ""
    name: str = ""
    arguments: dict[str, Any] = {}


Block = Text | Attachment | Image | Encoded | Thinking | ToolCall


class Cost(Record):
    """Dollars that were spent."""

    input: float = 0
    output: float = 0
    cache_read: float = 0
    cache_write: float = 0
    total: float = 0

    def __add__(self, other: "Cost") -> "Cost":
        return Cost(**{f: getattr(self, f) + getattr(other, f) for f in self.__struct_fields__})


class Usage(Record):
    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0
    total_tokens: int = 0
    cost: Cost = field(default_factory=Cost)

    @property
    def prompt_tokens(self) -> int:
        return self.input + self.cache_read + self.cache_write

    @property
    def context_tokens(self) -> int:
        return self.total_tokens or self.prompt_tokens + self.output

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(**{f: getattr(self, f) + getattr(other, f) for f in self.__struct_fields__})


class ContentMessage(Record, tag_field="role"):
    """A message made of blocks."""

    content: str | list[Block] = ""

    @property
    def blocks(self) -> list[Block]:
        return [Text(text=self.content)] if isinstance(self.content, str) else self.content

    @property
    def text(self) -> str:
        """The text blocks. Never thinking."""
        return "\n".join([block.text for block in self.blocks if isinstance(block, Text)])

    @property
    def images(self) -> int:
        return sum(isinstance(block, Image) for block in self.blocks)


class SystemMessage(ContentMessage, tag="system"):
    sections: dict[str, str | None] = {}
    tools_added: list[dict[str, Any]] = []
    tools_removed: list[dict[str, Any]] = []

    def then(self, update: "SystemMessage") -> "SystemMessage":
        """The prompt and tools in force once `update` has followed this message."""
        gone = [tool.get("name") for tool in update.tools_removed + update.tools_added]
        return SystemMessage(
            content="\n\n".join(filter(None, [self.text, update.text])),
            sections=self.sections | update.sections,
            tools_added=[t for t in self.tools_added if t.get("name") not in gone]
            + update.tools_added,
        )


class UserMessage(ContentMessage, tag="user"):
    timestamp: float = 0  # In Unix milliseconds.
    inside_server_call: bool = False  # As in `AssistantMessage`.


class AssistantMessage(ContentMessage, tag="assistant"):
    provider: str = ""
    model: str = ""
    usage: Usage = field(default_factory=Usage)
    stop_reason: str = "stop"
    error_message: str = ""
    timestamp: float = 0  # When the request was sent, in Unix milliseconds.
    # In a chat, a tool that the provider runs was called earlier and had not yet given its result.
    inside_server_call: bool = False

    @property
    def calls(self) -> list[ToolCall]:
        return [block for block in self.blocks if isinstance(block, ToolCall)]

    @property
    def failed(self) -> bool:
        return self.stop_reason in ("error", "aborted")

    @property
    def reported_tokens(self) -> int:
        """The provider's count of the context up to and including this reply, or 0."""
        return 0 if self.failed else self.usage.context_tokens


class NestedCall(Record):
    """A call that a tool made, as in code mode. Pi leaves out arguments above 8 KB."""

    name: str = ""
    arguments: dict[str, Any] = {}
    status: str = "unknown"  # Pi's are "ok", "error" and "unfinished".
    error: str = ""


class NestedCalls(Record):
    calls: list[NestedCall] = []
    complete: bool = True


class ToolResult(ContentMessage, tag="toolResult"):
    tool_call_id: str = ""
    tool_name: str = ""
    is_error: bool | None = None  # None where the format does not say, as in OpenAI's.
    nested_calls: NestedCalls | None = None


class CustomMessage(ContentMessage, tag="custom"):
    """An extension's message. The model gets it in the user's role, but it is not the user's."""

    custom_type: str = ""


class BashExecution(Record, tag_field="role", tag="bashExecution"):
    """A `!` command that the user ran. A `!!` command is excluded from the context."""

    command: str = ""
    output: str = ""
    exit_code: int | None = None
    cancelled: bool = False
    truncated: bool = False
    full_output_path: str | None = None
    exclude_from_context: bool = False


class BranchSummary(Record, tag_field="role", tag="branchSummary"):
    summary: str = ""


class CompactionSummary(Record, tag_field="role", tag="compactionSummary"):
    summary: str = ""


class UnknownMessage(Record, tag_field="role", tag="unknown"):
    """A role that some extension added. Pi sends it to no model."""


Message = (
    SystemMessage
    | UserMessage
    | AssistantMessage
    | ToolResult
    | CustomMessage
    | BashExecution
    | BranchSummary
    | CompactionSummary
    | UnknownMessage
)
