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
CHAIN_STEPS = 6
LEAST_STEP_TOKENS = 12_000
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
    cap_tokens: int | None = None  # The policy has this as `summaryTokens`.
    is_in_chain: bool = False
    previous: "Case | None" = None  # The step before this one in a chain.

    @property
    def steps(self) -> list["Case"]:
        """The compactions of this session, up to and including this one."""
        return [*self.previous.steps, self] if self.previous else [self]

    @property
    def is_whole(self):
        """Whether nothing is kept, as for a new session or for a branch that is left."""
        return self.first_kept == self.end

    @property
    def is_scored(self):
        return not self.is_in_chain or len(self.steps) == CHAIN_STEPS

    @property
    def dropped_tokens(self):
        return _tokens(self.recording.entries[self.start : self.first_kept])

    def messages(self, start, end=None):
        return [entry.message for entry in self.recording.entries[start:end]]


def plan_cases(recordings: list[Recording]) -> list[Case]:
    """Every first compaction, a chain on each long recording, and one whole stretch of each."""
    firsts = list(map(_first_compactions, recordings))
    chains = [step for recording in recordings for step in _chain(recording)]
    wholes = [
        replace(case, name=f"{case.recording.name}-whole", first_kept=case.end)
        for case, *_ in filter(None, firsts)
    ]
    return [case for cases in firsts for case in cases] + chains + wholes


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


def _chain(recording):
    """Compactions in a row that share the recording evenly, or none if it is too short.

    Short steps get a smaller cap, so that their notes outgrow it as well.
    """
    droppable = _tokens(recording.entries) - KEEP_RECENT_TOKENS - 2 * LEAST_NEXT_TOKENS
    if droppable < CHAIN_STEPS * LEAST_STEP_TOKENS:
        return []
    cap_tokens = None if droppable > CHAIN_STEPS * 40_000 else 12_800
    last = None
    for number in range(1, CHAIN_STEPS + 1):
        start, earliest_live = (last.first_kept, last.end) if last else (0, 0)
        left = droppable - _tokens(recording.entries[:start])
        target = min(left // (CHAIN_STEPS + 1 - number), TARGET_TOKENS)
        name, allowed = f"{recording.name}-chain-{number}", range(target // 2, FULL_TOKENS.stop)
        step = _best_case(name, recording, start, allowed, earliest_live, target)
        if step is None:
            return []
        last = replace(step, cap_tokens=cap_tokens, is_in_chain=True, previous=last)
    return last.steps


def _best_case(name, recording, start, allowed_tokens, earliest_live=0, target=TARGET_TOKENS):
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
    return min(candidates, key=lambda case: abs(case.dropped_tokens - target), default=None)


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
