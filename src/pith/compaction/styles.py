"""What each style gives a model to read, and asks of it."""

import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from pith.compaction.chunking import Room, fold
from pith.compaction.digest import digest
from pith.compaction.ledger import narrative_tokens
from pith.compaction.narrative import Narrative, previous_narrative
from pith.compaction.summarizer import NativeRequest, Prompt, Summarizer, accept
from pith.compaction.transcript import Piece, transcribe
from pith.policy.formats import InlinePrompt
from pith.policy.policy import Policy, SavedPrompt
from pith.session.branch import Branch, Item
from pith.session.cuts import Cut
from pith.session.messages import UserMessage
from pith.session.tokens import CHARS_PER_TOKEN, head, weight

NATIVE_PROMPT_WEIGHT = 1900  # Pi's own system prompt and instructions.
WORDS_PER_TOKEN = 0.55


@dataclass(frozen=True)
class Brief:
    """All that a summary is written from. It does not change as the branch grows."""

    policy: Policy
    history: list[Item]
    turn_prefix: list[Item]  # The start of the turn that the cut splits.
    previous: str | None
    instructions: str
    cap_tokens: int
    density: float
    cwd: str

    @classmethod
    def of(
        cls,
        branch: Branch,
        cut: Cut,
        policy: Policy,
        cap_tokens: int,
        *,
        instructions: str = "",
        base: Narrative | None = None,
    ) -> "Brief":
        """`instructions` are those of `/compact`. `base` is an uncommitted summary to extend."""
        is_pith = policy.style == "pith"
        if base is None:
            summary = branch.compaction.summary if branch.compaction else None
            base = previous_narrative(branch) if is_pith else Narrative(summary, branch.start)
        turn_start = max(cut.turn_start, base.end)
        return cls(
            policy=policy,
            history=branch.history(base.end, turn_start, whole=is_pith),
            turn_prefix=branch.history(turn_start, cut.first_kept, whole=is_pith),
            previous=base.text,
            instructions="\n\n".join(filter(str.strip, [policy.instructions, instructions])),
            cap_tokens=cap_tokens,
            density=branch.scale.density,
            cwd=branch.cwd,
        )

    def pieces(self) -> list[Piece]:
        """What the summarizer reads, in order."""
        items = self.history + self.turn_prefix
        if self.policy.style == "pith":
            return [Piece(text) for text in digest(items, self.cwd)]
        return [transcribe(item.message) for item in items]


async def write_summary(brief: Brief, summarizer: Summarizer) -> str:
    """The model's part of a compaction: a narrative for `pith`, else the summary itself."""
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
    system, demands = _style_prompts(brief, summarizer)
    if brief.turn_prefix:
        demands.insert(0, _text("task-split"))
    if brief.instructions:
        demands.append(f"Additional focus: {brief.instructions}")
    room = room.less(sum(map(weight, [system, _text("task-update"), *demands])))

    async def ask(chunk: list[Piece], previous: str | None) -> str:
        parts = [
            _quoted("previous-summary", previous) if previous else "",
            _quoted("conversation", "\n\n".join(piece.text for piece in chunk if piece.text)),
            _text("task-update" if previous else "task-first"),
            *demands,
        ]
        answer = await summarizer.ask(Prompt(system, "\n\n".join(filter(None, parts))))
        summary = accept(answer, sectioned=style != "custom").strip()
        if style == "pith":  # It is carried into every later request, so it may not grow freely.
            return head(summary, min(brief.cap_tokens * CHARS_PER_TOKEN, room.request // 3))
        return summary

    return await fold(brief.pieces(), brief.previous, ask, room)


def _style_prompts(brief: Brief, summarizer: Summarizer) -> tuple[str, list[str]]:
    """The system prompt, and what to ask for after the conversation."""
    match brief.policy.style, brief.policy.prompt:
        case "pith", _:
            tokens = min(narrative_tokens(brief.cap_tokens), summarizer.limits.usable // 5)
            return _text("narrative"), [f"Use at most {round(tokens * WORDS_PER_TOKEN)} words."]
        case "custom", InlinePrompt(system=system, summary=summary):
            return system, [summary]
        case "custom", SavedPrompt(body=body):
            return body, []
        case style, _:
            return _text(style), []


def _quoted(tag: str, text: str) -> str:
    """Text between tags that nothing inside it can close."""
    inert = re.sub(r"(?i)<(?=/\s*(?:conversation|previous-summary))", r"<\\", text)
    return f"<{tag}>\n{inert}\n</{tag}>"


@cache
def _text(name: str) -> str:
    return (Path(__file__).parent / "prompts" / f"{name}.md").read_text("utf-8").strip()
