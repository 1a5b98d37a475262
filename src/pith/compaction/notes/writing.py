"""Having a model write notes: on a fork of the conversation if possible, else from a transcript."""

from dataclasses import dataclass

from pith.compaction.chunking import Room, fold
from pith.compaction.fork import ForkPlan
from pith.compaction.notes.notebook import Notebook
from pith.compaction.notes.question import Allowance, lines_deserved, notes_task
from pith.compaction.notes.reply import apply_reply, parse_reply
from pith.compaction.prompts import prompt, tagged
from pith.compaction.summarizer import Fork, Prompt, Summarizer, accept
from pith.compaction.transcript import Piece, whole_transcript
from pith.errors import SummaryError
from pith.session.branch import Item
from pith.session.tokens import CHARS_PER_TOKEN, count_tokens, weight

_TASK_WEIGHT = 3400  # The system prompt and the longest task, without the user's own focus.


@dataclass(frozen=True)
class NotesOrder:
    """All that notes are written from. It does not change as the branch grows."""

    notebook: Notebook  # The notes so far.
    history: list[Item]  # What they do not cover yet.
    history_tokens: int
    room: int  # The weight that a checkpoint leaves for notes.
    focus: str
    density: float
    fork: ForkPlan | None


async def write_notes(order: NotesOrder, summarizer: Summarizer) -> Notebook:
    if order.fork:
        try:
            return await _from_fork(order, order.fork, summarizer)
        except SummaryError:
            pass  # The request is in the log. The transcript may work where the fork did not.
    return await _from_transcript(order, summarizer)


async def _from_fork(order: NotesOrder, plan: ForkPlan, summarizer: Summarizer) -> Notebook:
    allowance = Allowance(order.room, plan.reply_tokens * CHARS_PER_TOKEN)
    task = notes_task(order.notebook, lines_deserved(order.history_tokens), allowance, order.focus)
    question = "\n\n".join(filter(None, [plan.before_task, task, plan.after_task]))
    reply = parse_reply(accept(await summarizer.ask(Fork(plan, question)), sectioned=True))
    if not reply.sections:
        raise SummaryError("the model went on with the conversation instead of writing notes")
    return apply_reply(order.notebook, reply)


async def _from_transcript(order: NotesOrder, summarizer: Summarizer) -> Notebook:
    room = Room.of(summarizer.limits, order.density).less(_TASK_WEIGHT + weight(order.focus))
    allowance = Allowance(order.room, room.reply * 3 // 4)
    pieces = whole_transcript(order.history)
    total = sum(count_tokens(piece.text) for piece in pieces) or 1
    notebook = order.notebook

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
            notes_task(shown(), deserved, allowance, order.focus),
        ]
        request = Prompt(prompt("notes-system"), "\n\n".join(filter(None, parts)))
        text = accept(await summarizer.ask(request), sectioned=True)
        notebook = apply_reply(notebook, parse_reply(text))
        return shown().markdown()

    await fold(pieces, shown().markdown(), ask, room)
    return notebook
