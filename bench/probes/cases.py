"""Where the recordings are compacted. The choice depends only on their sizes.

    start ........ first_kept ......... live ........ end ........
    |--- dropped ---|------------ kept tail -----------|-- next --

The messages from `live` to `end` are one prompt and its replies, which happen again in real Pi just
before it compacts. They may begin before `first_kept`.
"""

from dataclasses import dataclass, replace

from pith.session.branch import Branch
from pith.session.cuts import pi_cut
from pith.session.messages import AssistantMessage, ToolResult, UserMessage
from pith.session.tokens import size_of
from probes.recordings import Recording

KEEP_RECENT_TOKENS = 20_000  # Pi's default.
TARGET_TOKENS = 72_000
FULL_TOKENS = range(60_000, 100_001)
SMALL_TOKENS = range(5_000, 60_000)  # What a recording may drop if it has no full case.
LEAST_NEXT_TOKENS = 1_000
CHAIN_STEPS = 4
REPLAYED_TOOLS = {"read", "bash", "edit", "write"}


@dataclass(frozen=True)
class Case:
    """One compaction. The numbers are positions among the recording's messages."""

    name: str
    recording: Recording
    start: int
    first_kept: int
    live: int
    end: int
    previous: "Case | None" = None  # The step before this one in a chain.

    @property
    def steps(self) -> list["Case"]:
        """The compactions of this session, up to and including this one."""
        return [*self.previous.steps, self] if self.previous else [self]

    @property
    def is_scored(self):
        return len(self.steps) in (1, CHAIN_STEPS)

    @property
    def dropped_tokens(self):
        return _tokens(self.recording.entries[self.start : self.first_kept])

    def messages(self, start, end=None):
        return [entry.message for entry in self.recording.entries[start:end]]


def plan_cases(recordings: list[Recording]) -> list[Case]:
    """Every first compaction, then the later steps of a chain on the longest recording."""
    cases = [case for recording in recordings for case in _first_compactions(recording)]
    if not cases:
        return []
    return cases + _later_steps(max(cases, key=lambda case: _tokens(case.recording.entries)))


def _first_compactions(recording):
    """Stretches that do not overlap, each of which starts at a user message."""
    cases = []
    for start, entry in enumerate(recording.entries):
        if isinstance(entry.message, UserMessage) and (not cases or start >= cases[-1].end):
            name = f"{recording.name}-{len(cases) + 1}"
            if case := _best_case(name, recording, start, FULL_TOKENS):
                cases.append(case)
    if not cases and (small := _best_case(f"{recording.name}-1", recording, 0, SMALL_TOKENS)):
        return [small]
    return cases


def _later_steps(first):
    """The rest of a chain, or nothing if the recording is too short for all of it."""
    last = first
    for number in range(2, CHAIN_STEPS + 1):
        name = f"{first.recording.name}-chain-{number}"
        step = _best_case(name, first.recording, last.first_kept, FULL_TOKENS, last.end)
        if step is None:
            return []
        last = replace(step, previous=last)
    return last.steps[1:]


def _best_case(name, recording, start, allowed_tokens, earliest_live=0):
    """The compaction of the context from `start` on whose size is nearest to the target."""
    entries, candidates = recording.entries, []
    for live, end in _replayable_runs(entries, max(start, earliest_live)):
        if cut := pi_cut(Branch(entries[start:end]), KEEP_RECENT_TOKENS):
            case = Case(name, recording, start, start + cut.first_kept, live, end)
            if case.dropped_tokens >= allowed_tokens.stop:
                break
            if (
                case.dropped_tokens in allowed_tokens
                and _tokens(entries[end:]) >= LEAST_NEXT_TOKENS
            ):
                candidates.append(case)
    return min(candidates, key=lambda case: abs(case.dropped_tokens - TARGET_TOKENS), default=None)


def _replayable_runs(entries, start):
    """The start and end of each run, from prompt to closing reply, that the rig can repeat."""
    prompt = None
    for position, entry in enumerate(entries[start:], start):
        message = entry.message
        if not _is_replayable(message):
            prompt = None
        elif isinstance(message, UserMessage):
            prompt = position
        elif isinstance(message, AssistantMessage) and not message.calls and prompt is not None:
            yield prompt, position + 1
            prompt = None


def _is_replayable(message):
    if size_of(message).images:
        return False
    if isinstance(message, UserMessage):
        return not message.text.startswith("/")  # Pi might take it for a command.
    if isinstance(message, AssistantMessage):
        return all(call.name in REPLAYED_TOOLS for call in message.calls)
    return isinstance(message, ToolResult)


def _tokens(entries):
    return sum(size_of(entry.message).pi_tokens for entry in entries)
