"""What each style gives a model to read, and asks of it."""

from dataclasses import dataclass

from pith.compaction.checkpoint.page import notes_room
from pith.compaction.chunking import Room, fold
from pith.compaction.fork import WarmRequest, plan_fork
from pith.compaction.jobs import Job
from pith.compaction.notes.question import expected_tokens
from pith.compaction.notes.stored import CoveringNotes, previous_notes
from pith.compaction.notes.writing import NotesOrder
from pith.compaction.prompts import prompt, tagged
from pith.compaction.summarizer import NativeRequest, Prompt, Summarizer, accept
from pith.compaction.transcript import Piece, abridged_transcript
from pith.policy.formats import InlinePrompt
from pith.policy.policy import Policy, SavedPrompt
from pith.session.branch import Branch, Item
from pith.session.cuts import Cut
from pith.session.messages import UserMessage
from pith.session.tokens import weight

NATIVE_PROMPT_WEIGHT = 1900  # Pi's own system prompt and instructions.


@dataclass(frozen=True)
class Brief:
    """All that a summary is written from. It does not change as the branch grows."""

    policy: Policy
    history: list[Item]
    turn_prefix: list[Item]  # The start of the turn that the cut splits.
    previous: str | None
    instructions: str
    density: float

    @classmethod
    def of(cls, branch: Branch, cut: Cut, policy: Policy, focus: str, base: Job | None) -> "Brief":
        """`base` is an uncommitted summary to extend."""
        previous = branch.compaction.summary if branch.compaction else None
        start = base.cut(branch).first_kept if base else branch.start
        turn_start = max(cut.turn_start, start)
        return cls(
            policy=policy,
            history=branch.history(start, turn_start, whole=False),
            turn_prefix=branch.history(turn_start, cut.first_kept, whole=False),
            previous=base.text if base else previous,
            instructions=focus,
            density=branch.scale.density,
        )

    def pieces(self) -> list[Piece]:
        """What the summarizer reads, in order."""
        return abridged_transcript(self.history + self.turn_prefix)


def notes_order(
    branch: Branch,
    cut: Cut,
    cap_tokens: int,
    focus: str,
    base: Job | None,
    warm: WarmRequest | None,
) -> NotesOrder:
    notes = previous_notes(branch)
    if base:
        notes = CoveringNotes(base.notes(branch), base.cut(branch).first_kept)
    tokens = branch.span_tokens(notes.end, cut.first_kept)
    reply_tokens = expected_tokens(tokens, cap_tokens)
    return NotesOrder(
        notebook=notes.notebook,
        history=branch.history(notes.end, cut.first_kept),
        history_tokens=tokens,
        room=notes_room(branch, cut.first_kept, cap_tokens),
        focus=focus,
        density=branch.scale.density,
        fork=plan_fork(branch, notes, cut.first_kept, warm, reply_tokens) if warm else None,
    )


async def write_summary(brief: Brief, summarizer: Summarizer) -> str:
    room = Room.of(summarizer.limits, brief.density)
    if brief.policy.style == "native":
        room = room.less(NATIVE_PROMPT_WEIGHT + weight(brief.instructions))
        return await _write_native(brief, summarizer, room)
    return await _write_prompted(brief, summarizer, room)


async def _write_native(brief: Brief, summarizer: Summarizer, room: Room) -> str:
    pieces = brief.pieces()

    async def ask(chunk: list[Piece], previous: str | None) -> str:
        messages = [piece.message or UserMessage(content=piece.text) for piece in chunk]
        # Only a history that is read at once is split at the turn, exactly as Pi does it.
        split = len(brief.history) if chunk == pieces else len(chunk)
        request = NativeRequest(messages[:split], messages[split:], previous, brief.instructions)
        return accept(await summarizer.ask(request), sectioned=True)

    return await fold(pieces, brief.previous, ask, room)


async def _write_prompted(brief: Brief, summarizer: Summarizer, room: Room) -> str:
    style = brief.policy.style
    system, demands = _style_prompts(brief)
    if brief.turn_prefix:
        demands.insert(0, prompt("task-split"))
    if brief.instructions:
        demands.append(f"Additional focus: {brief.instructions}")
    room = room.less(sum(map(weight, [system, prompt("task-update"), *demands])))

    async def ask(chunk: list[Piece], previous: str | None) -> str:
        parts = [
            tagged("previous-summary", previous) if previous else "",
            tagged("conversation", "\n\n".join(piece.text for piece in chunk if piece.text)),
            prompt("task-update" if previous else "task-first"),
            *demands,
        ]
        answer = await summarizer.ask(Prompt(system, "\n\n".join(filter(None, parts))))
        return accept(answer, sectioned=style != "custom").strip()

    return await fold(brief.pieces(), brief.previous, ask, room)


def _style_prompts(brief: Brief) -> tuple[str, list[str]]:
    """The system prompt, and what to ask for after the conversation."""
    match brief.policy.style, brief.policy.prompt:
        case "custom", InlinePrompt(system=system, summary=summary):
            return system, [summary]
        case "custom", SavedPrompt(body=body):
            return body, []
        case style, _:
            return prompt(style), []
