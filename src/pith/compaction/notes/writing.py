"""Having a model write notes: on a fork of the conversation if possible, else from a transcript."""

import asyncio
from dataclasses import dataclass

from pith.compaction.checkpoint.page import notes_room
from pith.compaction.chunking import Room, fold
from pith.compaction.fork import ForkPlan, WarmRequest, plan_fork
from pith.compaction.notes.notebook import Notebook
from pith.compaction.notes.question import Allowance, expected_tokens, lines_deserved, notes_task
from pith.compaction.notes.reply import NotesReply, apply_reply, parse_reply
from pith.compaction.notes.stored import CoveringNotes
from pith.compaction.prompts import prompt, tagged
from pith.compaction.summarizer import Answer, Fork, Prompt, Summarizer, accept
from pith.compaction.transcript import Piece, whole_transcript
from pith.errors import SummaryError
from pith.session.branch import Branch, Item
from pith.session.tokens import CHARS_PER_TOKEN, count_tokens, weight

_TASK_WEIGHT = 3400  # The system prompt and the longest task, without the user's own focus.


@dataclass(frozen=True)
class NotesWriter:
    """All that notes are written from. It does not change as the branch grows."""

    notebook: Notebook  # The notes so far.
    history: list[Item]  # What they do not cover yet.
    history_tokens: int
    room: int  # The weight that a checkpoint leaves for notes.
    focus: str
    density: float
    fork: ForkPlan | None

    @classmethod
    def of(
        cls,
        branch: Branch,
        notes: CoveringNotes,
        first_kept: int,
        cap_tokens: int,
        focus: str,
        warm: WarmRequest | None,
    ) -> "NotesWriter":
        tokens = branch.span_tokens(notes.end, first_kept)
        reply_tokens = expected_tokens(tokens, cap_tokens)
        return cls(
            notebook=notes.notebook,
            history=branch.history(notes.end, first_kept),
            history_tokens=tokens,
            room=notes_room(branch, first_kept, cap_tokens),
            focus=focus,
            density=branch.scale.density,
            fork=plan_fork(branch, notes, first_kept, warm, reply_tokens) if warm else None,
        )

    async def write(self, summarizer: Summarizer) -> Notebook:
        if self.fork and (reply := await _ask_fork(self, self.fork, summarizer)):
            return apply_reply(self.notebook, reply)
        return await _from_transcript(self, summarizer)


def notes_in(answer: Answer) -> NotesReply | None:
    """A fork's notes. None if it failed, or the model went on with the conversation instead."""
    try:
        reply = parse_reply(accept(answer, sectioned=True))
    except SummaryError:
        return None
    return reply if reply.sections else None


async def _ask_fork(
    writer: NotesWriter, plan: ForkPlan, summarizer: Summarizer
) -> NotesReply | None:
    allowance = Allowance(writer.room, plan.reply_tokens * CHARS_PER_TOKEN)
    task = notes_task(
        writer.notebook, lines_deserved(writer.history_tokens), allowance, writer.focus
    )
    question = "\n\n".join(filter(None, [plan.before_task, task, plan.after_task]))
    return notes_in(await summarizer.ask(Fork(plan, question)))


async def _from_transcript(writer: NotesWriter, summarizer: Summarizer) -> Notebook:
    room = Room.of(summarizer.limits, writer.density).less(_TASK_WEIGHT + weight(writer.focus))
    allowance = Allowance(writer.room, room.reply * 3 // 4)
    # Masking a long history takes a while, in which the engine must go on answering Pi.
    pieces = await asyncio.to_thread(whole_transcript, writer.history)
    total = sum(count_tokens(piece.text) for piece in pieces) or 1
    notebook = writer.notebook

    def shown() -> Notebook:
        """Beside a small window the model sees only some notes. The others stay as they are."""
        return notebook.within(room.request // 3)

    async def ask(chunk: list[Piece], earlier: str | None) -> str:
        nonlocal notebook
        conversation = "\n\n".join(piece.text for piece in chunk)
        deserved = round(lines_deserved(total) * count_tokens(conversation) / total)
        parts = [
            tagged("notes", earlier) if earlier else "",
            tagged("conversation", conversation),
            notes_task(shown(), deserved, allowance, writer.focus),
        ]
        request = Prompt(prompt("notes-system"), "\n\n".join(filter(None, parts)))
        text = accept(await summarizer.ask(request), sectioned=True)
        notebook = apply_reply(notebook, parse_reply(text))
        return shown().markdown()

    await fold(pieces, shown().markdown(), ask, room)
    return notebook
