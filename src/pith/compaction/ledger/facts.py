"""What the ledger knows of one entry.

The user's words and the files touched count from the start of a session, and are read at once.
The rest is needed only near a cut, and is read when first asked for.
"""

from functools import cached_property
from typing import NamedTuple

from pith.compaction.ledger.calls import RECALL_TOOL, Touch, argument_text, file_shown, touches
from pith.compaction.ledger.names import declared_in, names_in
from pith.compaction.ledger.speech import Skill, Speech, skill_at, split_skill
from pith.compaction.ledger.steps import Step, call_step, shell_step
from pith.compaction.ledger.text import excerpt
from pith.session.messages import (
    AssistantMessage,
    BashExecution,
    BranchSummary,
    CompactionSummary,
    ContentMessage,
    Message,
    ToolCall,
    ToolResult,
    UserMessage,
)

_MINED_END = 30_000  # Characters read at each end of a text. Pi's own tools return less in all.


class Mentions(NamedTuple):
    """Names, and how strongly their place suggests that the agent will need each again."""

    names: tuple[str, ...]
    strength: float


class Reading(NamedTuple):
    mentions: tuple[Mentions, ...] = ()
    declared: tuple[str, ...] = ()
    step: Step | None = None
    characters: int = 0


class Facts:
    """A call's facts are kept with its result, which says whether it did anything."""

    def __init__(
        self, entry_id: str, position: int, message: Message | None, call: ToolCall | None, cwd: str
    ) -> None:
        self.id = entry_id
        self.position = position
        self.message = message
        self.call = call
        self.cwd = cwd
        self.speech: Speech | None = None
        self.skill: Skill | None = None
        self.file = ""  # The file that the call names.
        self.edits_file = False
        self.is_about_file = False  # The call reached its file.
        self.touches: list[Touch] = []
        if isinstance(message, UserMessage):
            self.skill, text = split_skill(message)
            self.speech = Speech(entry_id, text) if text.strip() else None
        elif isinstance(message, ToolResult):
            own = touches(call, cwd) or file_shown(call, cwd) if call else []
            self.file, self.edits_file = own[0] if own else ("", False)
            self.touches = [] if message.is_error else own
            self.is_about_file = bool(self.touches)
            if self.is_about_file and not self.edits_file:
                self.skill = skill_at(self.file)
            for nested in message.nested_calls.calls if message.nested_calls else ():
                self.touches += touches(nested, cwd) if nested.status == "ok" else []

    @cached_property
    def reading(self) -> Reading:
        match self.message:
            case ToolResult(tool_name=name) if name != RECALL_TOOL:
                return self._read_result(self.message)
            case BashExecution() as run:
                output = excerpt(run.output, _MINED_END)
                mentions = _mentions(excerpt(run.command, _MINED_END), 8), _mentions(output, 2)
                return Reading(mentions, (), shell_step(run, output, self.cwd), len(output))
        text = self.speech.text if self.speech else self.prose
        if isinstance(self.message, AssistantMessage) and self.message.failed:
            # These calls never ran, but they show what the agent was about to do.
            text = "\n".join([text, *map(argument_text, self.message.calls)])
        text = excerpt(text, _MINED_END)
        return Reading((_mentions(text, 8 if self.speech else 4),), characters=len(text))

    @cached_property
    def subject(self) -> str:
        """Equal for entries that share a line of the checkpoint."""
        if self.is_about_file:
            return f"file {self.file}"
        return f"run {step.goal}" if (step := self.reading.step) else f"entry {self.id}"

    @property
    def prose(self) -> str:
        """What the assistant, an extension or a summary says here. It is not masked."""
        match self.message:
            case UserMessage() | ToolResult():
                return ""
            case ContentMessage():
                return self.message.text
            case BranchSummary() | CompactionSummary():
                return self.message.summary
        return ""

    def _read_result(self, result: ToolResult) -> Reading:
        call = self.call or ToolCall(name=result.tool_name)
        arguments = excerpt(argument_text(call), _MINED_END)
        output = excerpt(result.text, _MINED_END)
        step = call_step(call, output, result.is_error, self.cwd)
        changes = self.edits_file
        given = _mentions(arguments, 4 if changes else 8)
        found = _mentions("" if changes else output, 2)  # An edit's result repeats the edit.
        declared = declared_in(arguments if changes else output) if self.file else set()
        own = tuple(name for name in (given if changes else found).names if name in declared)
        mentions = tuple(m for m in (given, found, Mentions(own, 0.5)) if m.names)
        return Reading(mentions, own, step, len(arguments) + len(output))


def _mentions(text: str, strength: float) -> Mentions:
    """A name among few stands out; one among hundreds hardly does."""
    names = tuple(names_in(text))
    return Mentions(names, strength / (1 + len(names) / 4) ** 0.5)
