"""Having a model write a summary that is one text, from Pi's abridged transcript."""

from typing import Protocol

from pith.checkpoint.pins import pin_remover
from pith.policy.policy import STYLES, InlinePrompt, Policy, SavedPrompt
from pith.session.branch import Branch
from pith.session.cuts import Cut
from pith.session.messages import UserMessage
from pith.session.stored import own_summary
from pith.session.tokens import weight
from pith.summarize.jobs import Content, Summary
from pith.summarize.model import NativeRequest, Prompt, Summarizer, accept
from pith.summarize.prompts import prompt, tagged
from pith.summarize.transcript import Piece, Room, abridged_transcript, fold

NATIVE_PROMPT_WEIGHT = 1900  # Pi's own system prompt and instructions weigh this much.


class Writer(Protocol):
    """It holds all that one summary is written from, which does not change as the branch grows."""

    async def write(self, summarizer: Summarizer) -> Content: ...


class TextWriter:
    def __init__(
        self, branch: Branch, cut: Cut, policy: Policy, focus: str = "", base: Summary | None = None
    ) -> None:
        """`base` is an uncommitted summary to extend."""
        self.policy, self.focus, self.density = policy, focus, branch.scale.density
        start = base.cut(branch).first_kept if base else branch.start
        turn_start = max(cut.turn_start, start)
        self.history = branch.history(start, turn_start, whole=False)
        # This is the start of the turn that the cut splits.
        self.turn_prefix = branch.history(turn_start, cut.first_kept, whole=False)
        self.previous = base.text if base else None
        if branch.compaction and not base:
            # Pins follow each summary anew. One that is copied into it could not be forgotten.
            self.previous = pin_remover(branch)(own_summary(branch.compaction))

    def _pieces(self) -> list[Piece]:
        """What the summarizer reads, in order."""
        return abridged_transcript(self.history + self.turn_prefix)

    async def write(self, summarizer: Summarizer) -> str:
        room = Room.of(summarizer.limits, self.density)
        if STYLES[self.policy.style].request == "pi":
            return await self._write_as_pi(summarizer, room)
        return await self._write_from_prompt(summarizer, room)

    async def _write_as_pi(self, summarizer: Summarizer, room: Room) -> str:
        pieces = self._pieces()

        async def ask(chunk: list[Piece], previous: str | None) -> str:
            messages = [piece.message or UserMessage(content=piece.text) for piece in chunk]
            # Only a history that is read at once is split at the turn, exactly as Pi does it.
            split = len(self.history) if chunk == pieces else len(chunk)
            request = NativeRequest(messages[:split], messages[split:], previous, self.focus)
            return accept(await summarizer.ask(request), sectioned=True)

        room = room.less(NATIVE_PROMPT_WEIGHT + weight(self.focus))
        return await fold(pieces, self.previous, ask, room)

    async def _write_from_prompt(self, summarizer: Summarizer, room: Room) -> str:
        system, demands = self._prompts()
        if self.turn_prefix:
            demands.insert(0, prompt("task-split"))
        if self.focus:
            demands.append(f"Additional focus: {self.focus}")
        # The user's own prompt may ask for any shape, even for one line.
        sectioned = not STYLES[self.policy.style].takes_prompt

        async def ask(chunk: list[Piece], previous: str | None) -> str:
            parts = [
                tagged("previous-summary", previous) if previous else "",
                tagged("conversation", "\n\n".join(piece.text for piece in chunk if piece.text)),
                prompt("task-update" if previous else "task-first"),
                *demands,
            ]
            reply = await summarizer.ask(Prompt(system, "\n\n".join(filter(None, parts))))
            return accept(reply, sectioned=sectioned).strip()

        room = room.less(sum(map(weight, [system, prompt("task-update"), *demands])))
        return await fold(self._pieces(), self.previous, ask, room)

    def _prompts(self) -> tuple[str, list[str]]:
        """The system prompt, and what to ask for after the conversation."""
        match self.policy.prompt if STYLES[self.policy.style].takes_prompt else None:
            case InlinePrompt(system=system, summary=summary):
                return system, [summary]
            case SavedPrompt(body=body):
                return body, []
        return prompt(self.policy.style), []
